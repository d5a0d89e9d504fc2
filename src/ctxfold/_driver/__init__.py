"""The parts of `Compactor`: what stands between a request, the engine and the store."""
