"""One local identity: what an agent's headers say of its session."""

from collections.abc import Callable

from .._service import Origin
from .options import Local
from .purposes import CLASS_HEADER

# The first that a request has is its session's id. A sub-agent belongs to the session that started it.
_PARENTS = ("x-opencode-parent-session-id", "x-parent-session-id")
_SESSIONS = (
    "x-ctxfold-session",
    "x-claude-code-session-id",
    "x-opencode-session-id",
    "session-id",
    "session_id",
    "x-session-id",
)
# Only a sub-agent's request has the first header of a pair, and the second says which sub-agent it is.
_SUB_AGENTS = (
    ("x-claude-code-agent-id", "x-claude-code-agent-id"),
    ("x-codex-parent-thread-id", "thread-id"),
    ("x-openai-subagent", "thread-id"),
    *((parent, "x-opencode-session-id") for parent in _PARENTS),
)
_LONGEST_NAME = 40


def origin_of(local: Local, header: Callable[[str], str]) -> Origin:
    """Where a request comes from. `header` gives the value under a name in lower case."""
    return Origin(
        agent=local.agent or header("user-agent").partition("/")[0][:_LONGEST_NAME],
        folder=local.folder,
        run=local.run,
        session=next(filter(None, map(header, (*_PARENTS, *_SESSIONS))), ""),
        helper=_helper(header)[:_LONGEST_NAME],
        always_has_tools=local.always_has_tools,
    )


def _helper(header: Callable[[str], str]) -> str:
    for sign, name in _SUB_AGENTS:
        if header(sign):
            return header(name) or header(sign)
    return "" if header(CLASS_HEADER) == "main" else header(CLASS_HEADER)
