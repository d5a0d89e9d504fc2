"""Our quick pricing agrees with genai-prices' own."""

from datetime import UTC, datetime

import pytest
from genai_prices import Usage, calc_price

from ctxfold._providers.prices import Tokens, rates


@pytest.mark.parametrize("model", ["claude-sonnet-4-5", "claude-opus-4-6", "gpt-5.4", "gemini-2.5-pro", "gpt-4"])
@pytest.mark.parametrize("prompt", [5000, 200_000, 200_001, 272_000, 400_000])
@pytest.mark.parametrize("month", [2, 6])
def test_tiers_dates_and_caches(model, prompt, month):
    when, tokens = datetime(2026, month, 1, tzinfo=UTC), Tokens(prompt - 3000, read=2000, written=1000, output=500)
    usage = Usage(input_tokens=prompt, cache_read_tokens=2000, cache_write_tokens=1000, output_tokens=500)
    expected = calc_price(usage, model, genai_request_timestamp=when).total_price
    assert rates(model, when, prompt).of(tokens) == pytest.approx(float(expected))


def test_names():
    assert rates("anthropic/claude-sonnet-4-5[1m]", None, 1) == rates("claude-sonnet-4-5", None, 1)
    assert rates("house-model", None, 1) is None and rates(None, None, 1) is None
