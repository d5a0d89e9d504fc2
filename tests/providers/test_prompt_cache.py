"""The one model of a provider's cache."""

import pytest

from ctxfold import Config
from ctxfold._formats.request import open_request
from ctxfold._formats.usage import billed_in
from ctxfold._providers.prices import Tokens

MARKED, AN_HOUR = {"cache_control": {"type": "ephemeral"}}, {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


def rules(model, asked=(), **settings):
    body = {"model": model, "messages": [{"role": "user", "content": "Hello."}], **dict(asked)}
    return open_request(body).cache_rules(Config(**settings))


@pytest.mark.parametrize(
    ("model", "asked", "read", "write", "warm", "cold"),
    [
        ("claude-sonnet-4-5", MARKED, 0.1, 1.25, 300, 300),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", AN_HOUR, 0.1, 2, 3600, 3600),
        ("claude-fable-5-1[1m]", AN_HOUR, 0.025, 2, 3600, 3600),
        ("gpt-4o", {"prompt_cache_retention": "in_memory"}, 0.5, 1, 300, 3600),
        ("gpt-5.5", {}, 0.1, 1, 300, 86_400),
        ("openai/gpt-5.6-sol", {}, 0.1, 1.25, 1800, 86_400),
        ("a-model-of-our-own", {}, 0.1, 1.25, 300, 7 * 86_400),
    ],
)
def test_prices_and_lifetimes_follow_the_model_and_the_request(model, asked, read, write, warm, cold):
    cache = rules(model, asked)
    assert (cache.read, cache.write) == pytest.approx((read, write))
    assert cache.is_warm(warm) and not cache.is_warm(warm + 1)
    assert cache.is_cold(cold + 1) and not cache.is_cold(cold)


def test_a_setting_wins_over_the_request_and_the_report():
    cache = rules("claude-fable-5-1", AN_HOUR, cache_read=0.1, cache_write=1.25, cache_ttl=300)
    cache = cache.corrected(Tokens(written_for_an_hour=9000), idle=0)
    assert (cache.read, cache.write, cache.is_cold(301)) == (0.1, 1.25, True)


def test_a_report_corrects_what_the_request_did_not_show():
    cache = rules("claude-sonnet-4-5")
    longer = cache.corrected(Tokens(written_for_an_hour=9000))
    assert longer.write == pytest.approx(2) and longer.is_warm(3600)
    assert not cache.corrected(Tokens(read=9000, written=100), idle=900).is_cold(5000)
    assert cache.corrected(Tokens(read=3000, written=6000), idle=900).is_cold(900)
    assert cache.corrected(Tokens(plain=9000)).billed(9500, 9000) == Tokens(plain=9500)


def test_a_short_prefix_is_not_cached():
    assert rules("claude-haiku-4-5", MARKED).billed(4000, 3000) == Tokens(plain=4000)
    assert rules("claude-haiku-4-5", MARKED).billed(5000, 3000) == Tokens(written=5000)
    assert rules("claude-opus-5-5", AN_HOUR).billed(4000, 3000) == Tokens(read=3000, written_for_an_hour=1000)


@pytest.mark.parametrize(
    ("usage", "billed"),
    [
        (
            {
                "input_tokens": 5,
                "cache_read_input_tokens": 70,
                "cache_creation_input_tokens": 25,
                "cache_creation": {"ephemeral_5m_input_tokens": 5, "ephemeral_1h_input_tokens": 20},
                "output_tokens": 9,
            },
            Tokens(5, 70, 5, 20, 9),
        ),
        (
            {"input_tokens": 100, "input_tokens_details": {"cached_tokens": 70, "cache_write_tokens": 25}},
            Tokens(5, 70, 25),
        ),
        ({"promptTokenCount": 100, "cachedContentTokenCount": 70, "thoughtsTokenCount": 9}, Tokens(30, 70, output=9)),
        ({"prompt_tokens": 100}, None),
    ],
)
def test_usage_is_read_by_how_it_is_billed(usage, billed):
    assert billed_in(usage) == billed
