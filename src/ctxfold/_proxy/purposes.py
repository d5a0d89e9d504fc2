"""What an agent says that a request is for."""

from collections.abc import Callable

from .._core.data import parse
from .._exchange.envelopes import Envelope
from .._exchange.exchange import Purpose

CLASS_HEADER = "x-claude-code-request-class"  # Claude Code sends it if CLAUDE_CODE_GATEWAY_HINT_HEADERS is 1.
# Only the names of work are listed, so that a kind of request that is new to us is left alone.
_CLAUDE_CODES_WORK = ("", "main", "subagent", "workflow")
_CODEXS_SUB_AGENTS = ("", "collab_spawn", "review", "memory_consolidation")
_CODEXS_WORK = (None, "turn", "prewarm")


def purpose_of(envelope: Envelope, header: Callable[[str], str]) -> Purpose:
    """`header` gives the value under a name in lower case."""
    if header(CLASS_HEADER) == "auxiliary":
        return Purpose.SIDE_OR_FORK
    metadata = parse(header("x-codex-turn-metadata"))
    is_side = (
        envelope.route.compacts
        or envelope.trigger
        or header(CLASS_HEADER) not in _CLAUDE_CODES_WORK
        or header("x-openai-subagent") not in _CODEXS_SUB_AGENTS
        or (isinstance(metadata, dict) and metadata.get("request_kind") not in _CODEXS_WORK)
    )
    return Purpose.SIDE if is_side else Purpose.UNSTATED
