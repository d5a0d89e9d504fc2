"""What input costs when the provider caches the prefix."""

from .._providers.prices import USUAL, Tokens, rates


def cost(tokens: int, cached: int) -> float:
    """A request's cost, where a token without a cache costs 1."""
    return USUAL.of(Tokens(read=cached, written=tokens - cached))


def dollars(tokens: int, cached: int, model: str | None) -> float | None:
    """A request's cost at the model's own prices, if those are known."""
    known = rates(model, None, tokens)
    return known.of(Tokens(read=cached, written=tokens - cached)) if known else None
