"""The usage in a Claude Code log."""

from .._core.data import Json
from .._formats.base import nested
from .._providers.prices import USUAL, Tokens
from .charges import Charge, count_in, dollars_in, text_in, time_of


def charges_by_key(rows: list[Json]) -> dict[str, Charge]:
    """Each row of a reply repeats its usage as it stood then, so the highest is the final one."""
    charges: dict[str, Charge] = {}
    for row in rows:
        # A sub-agent's rows come wrapped in reports of its progress.
        charge = _charge(nested(nested(row, "data"), "message") if row.get("type") == "progress" else row)
        if charge and sum(charge.tokens) > sum(charges[charge.key].tokens if charge.key in charges else ()):
            charges[charge.key] = charge
    return _with_stated_prices(charges, rows)


def _with_stated_prices(charges: dict[str, Charge], rows: list[Json]) -> dict[str, Charge]:
    """The price list trails new models. For those, Claude Code's own running total is shared among the requests."""
    state = next((row for row in reversed(rows) if row.get("type") == "cost-state"), {})
    if state.get("hasUnknownModelCost") is not False:
        return charges
    totals = nested(state, "modelUsage")
    units = {model.partition("[")[0]: _price_of_a_plain_token(nested(totals, model)) for model in totals}
    for key, charge in charges.items():
        if (unit := units.get(str(charge.model))) and charge.dollars is None:
            charges[key] = charge._replace(stated_dollars=unit * USUAL.of(charge.tokens))
    return charges


def request_key(row: Json) -> str:
    """What the rows of one reply have in common."""
    return f"{nested(row, 'message').get('id') or row.get('uuid')} {row.get('requestId')}"


def _charge(row: Json) -> Charge | None:
    message = nested(row, "message")
    usage = nested(message, "usage")
    written = count_in(usage, "cache_creation_input_tokens")
    for_an_hour = min(written, count_in(nested(usage, "cache_creation"), "ephemeral_1h_input_tokens"))
    tokens = Tokens(
        plain=count_in(usage, "input_tokens"),
        read=count_in(usage, "cache_read_input_tokens"),
        written=written - for_an_hour,
        written_for_an_hour=for_an_hour,
        output=count_in(usage, "output_tokens"),
    )
    if row.get("type") != "assistant" or not tokens.input:
        return None
    return Charge(request_key(row), text_in(message, "model"), time_of(row.get("timestamp")), tokens)


def _price_of_a_plain_token(total: Json) -> float | None:
    written = count_in(total, "cacheCreationInputTokens")
    for_an_hour = min(written, count_in(total, "cacheCreationEphemeral1hInputTokens"))
    tokens = Tokens(
        plain=count_in(total, "inputTokens"),
        read=count_in(total, "cacheReadInputTokens"),
        written=written - for_an_hour,
        written_for_an_hour=for_an_hour,
        output=count_in(total, "outputTokens"),
    )
    dollars = dollars_in(total, "costUSD")
    return dollars / USUAL.of(tokens) if dollars and tokens.input else None
