"""The usage in a Codex log. Its `token_count` events give the last request's figures beside a running total."""

from .._core.data import Json
from .._formats.base import nested
from .._providers.prices import Tokens
from .charges import Charge, count_in, text_in, time_of


def charges_by_row(rows: list[Json]) -> dict[int, Charge]:
    """Each request, by the place of the first row that reports it.

    An event is repeated whenever the rate limits change, and older forks copy their ancestors' events with new times.
    So a request is known by the total that it brought its family of sessions to.
    """
    metas = [nested(row, "payload") for row in rows if row.get("type") == "session_meta"]
    family = (metas[-1].get("forked_from_id") or metas[-1].get("id")) if metas else None
    charges: dict[int, Charge] = {}
    seen: set[str] = set()
    model = None
    for at, row in enumerate(rows):
        payload = nested(row, "payload")
        if row.get("type") == "turn_context":
            model = text_in(payload, "model") or model
        elif payload.get("type") == "token_count":
            info = nested(payload, "info")
            tokens, total = _tokens(nested(info, "last_token_usage")), _tokens(nested(info, "total_token_usage"))
            key = f"{family} {tuple(total)} {tuple(tokens)}"
            if tokens.input and key not in seen:
                seen.add(key)
                charges[at] = Charge(key, model, time_of(row.get("timestamp")), tokens)
    return charges


def _tokens(usage: Json) -> Tokens:
    """OpenAI's input includes what was cached, and its output includes reasoning."""
    prompt = count_in(usage, "input_tokens")
    read = min(prompt, count_in(usage, "cached_input_tokens"))
    written = min(prompt - read, count_in(usage, "cache_write_input_tokens"))
    return Tokens(plain=prompt - read - written, read=read, written=written, output=count_in(usage, "output_tokens"))
