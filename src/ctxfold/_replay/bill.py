"""What input costs when the provider caches the prefix."""

from functools import lru_cache

CACHE_READ, CACHE_WRITE = 0.1, 1.25


def cost(tokens: int, cached: int) -> float:
    """A request's cost, where a token without a cache costs 1."""
    return CACHE_READ * cached + CACHE_WRITE * (tokens - cached)


def dollars(tokens: int, cached: int, model: str | None) -> float | None:
    """A request's cost at the model's own prices, if those are known."""
    if model is None or not _priced(name := model.rpartition("/")[2]):
        return None
    from genai_prices import Usage, calc_price

    usage = Usage(input_tokens=tokens, cache_read_tokens=cached, cache_write_tokens=tokens - cached)
    return float(calc_price(usage, name).input_price)


@lru_cache(maxsize=256)
def _priced(model: str) -> bool:
    from genai_prices import Usage, calc_price

    try:
        return bool(calc_price(Usage(input_tokens=1000), model).input_price)
    except LookupError:
        return False
