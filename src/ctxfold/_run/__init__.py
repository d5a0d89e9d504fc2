"""The launcher: an agent, through a proxy of its own.

The launcher obeys three rules.

1. It changes no file of the user's. The agent is told what it needs by variables, flags and files in a private folder.
2. Requests go where the agent would have sent them.
3. What it knows of one agent is in that agent's `launch.toml`, under `_agents`.
"""
