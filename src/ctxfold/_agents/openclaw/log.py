"""OpenClaw's logs, which are in pi's format."""

from ..log import LogFolder, folder_from
from ..pi.log import PiLog


def log_folders() -> list[LogFolder]:
    """Each of OpenClaw's agents has a folder of sessions."""
    agents = folder_from("OPENCLAW_STATE_DIR", "~/.openclaw") / "agents"
    return [LogFolder(PiLog.name, agents, ("*/sessions/*.jsonl",))]
