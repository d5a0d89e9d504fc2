"""Other systems' compaction, as settings of the one engine. `docs/reference/presets.md` says where each differs."""

from typing import Any, Literal

Preset = Literal["claude-code", "openclaw", "claw-code", "offload"]

PRESETS: dict[Preset, dict[str, Any]] = {
    "claude-code": {
        "layers": ("clear", "snip", "fold"),
        "clear_trigger": 0.5,
        "clear_kinds": ("read", "run", "search", "failure"),
        "clear_arguments": True,
        "history_messages": 600,
        "headroom": 13_000,
        "target": 0.4,
        "recent_files": 5,
        "summary_template": "nine",
        "summary_on_prefix": True,
        "background": True,
        "auto_recall": 0,
    },
    "openclaw": {
        "layers": ("guard", "clear", "snip", "fold"),
        "max_result": 0.25,
        "clip": "head",
        "clear_trigger": 0.75,
        "clear_target": 0.6,
        "history_turns": 100,
        "tail_turns": 3,
        "target": 0.4,
        "recent_files": 0,
        "summary_template": "five",
        "auto_recall": 0,
    },
    "claw-code": {
        "layers": ("fold",),
        "trigger": 10_000,
        "min_messages": 5,
        "tail": 0,
        "tail_messages": 4,
        "target": 0.4,
        "recent_files": 0,
        "auto_recall": 0,
    },
    "offload": {
        "layers": ("guard", "clear", "fold"),
        "max_result": 0.05,
        "clear_trigger": 0.5,
        "clear_kinds": ("read", "write", "run", "search", "other"),
        "stub_paths": True,
        "auto_recall": 0,
    },
}
