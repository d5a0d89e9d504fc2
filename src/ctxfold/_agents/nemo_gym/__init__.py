"""NeMo Gym, which runs agents for training."""
