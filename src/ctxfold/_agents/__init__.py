"""All that is known of each agent, in a folder named after its program. Adding an agent is adding a folder.

Every file in such a folder is optional:

- `agent.toml`: its tools, its harness's wrappers and its headers. `common/agent.toml` explains the fields.
- `launch.toml`: how `ctxfold run` starts it, and the size at which it compacts by itself.
- `log.py`: `READER`, the class that reads its logs, and `log_folders()`, which says where it keeps them.

The modules beside the folders are what all logs have in common.
"""
