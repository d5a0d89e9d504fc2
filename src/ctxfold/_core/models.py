"""What is known about models by name."""

from functools import lru_cache

from .errors import InvalidInput

_CLAUDE, _OTHERS = 1.4, 1.15
_O200K = ("gpt-4o", "gpt-4.1", "gpt-5", "gpt-6", "gpt-oss", "o1", "o3", "o4", "codex")


def factor(model: str | None) -> float:
    """How many of this model's tokens to allow for each one estimated."""
    name = (model or "").lower().rpartition("/")[2]
    if not name or name.startswith(_O200K):
        return 1.0
    return _CLAUDE if "claude" in name else _OTHERS


@lru_cache(maxsize=256)
def limits(model: str) -> tuple[int, int]:
    """A model's window, and the most of it that can be input."""
    from genai_prices.data_snapshot import get_snapshot

    try:
        _, known = get_snapshot().find_provider_model(model.rpartition("/")[2], None, None, None)
        window = known.context_window
    except LookupError:
        window = None
    if not window:
        raise InvalidInput(f"the window of model {model!r} is not known; set window or budget")
    # OpenAI sets 128,000 of this window aside for output, whatever the request asks for.
    return window, 272_000 if window == 400_000 and known.id.startswith("gpt-") else window
