"""Model names as agents send them."""

from typing import get_args

import anthropic.types
import pytest

from ctxfold import Compactor, InvalidInput


def budget(model):
    return Compactor(model=model, reserve=0).prepare([{"role": "user", "content": "Hi."}]).report.budget


@pytest.mark.parametrize(
    ("model", "most_input"),
    [
        ("eu.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000),
        ("bedrock/global.anthropic.claude-sonnet-4-6", 1_000_000),
        ("arn:aws:bedrock:eu-west-1:1:inference-profile/eu.anthropic.claude-opus-5-6", 1_000_000),
        ("apac.amazon.nova-lite-v1:0", 300_000),
        ("us.meta.llama3-3-70b-instruct-v1:0", 128_000),
        ("claude-sonnet-4-5@20250929", 200_000),
        ("claude-opus-4-6[1m]", 1_000_000),
        ("anthropic/claude-opus-4.6:online", 1_000_000),
        ("models/gemini-2.5-pro", 1_048_576),
        ("gemini-3.1-pro-preview-customtools", 1_048_576),
        ("gemini-3-pro-image-preview", 65_536),
        ("openai/gpt-5.4-2026-03-05", 922_000),
        ("gpt-5.5-pro", 922_000),
        ("gpt-6-sol", 922_000),
        ("GPT-5.1-Codex-Max", 272_000),
        ("gpt-5-chat-latest", 128_000),
        ("gpt-4.1", 1_000_000),
        ("ft:gpt-4o-mini-2024-07-18:acme::9a8b7c", 128_000),
        ("chatgpt-4o-latest", 128_000),
        ("openai:gpt-5", 272_000),
        ("anthropic:claude-haiku-4-5", 200_000),
        ("google-gla:gemini-2.5-pro", 1_048_576),
        ("bedrock_converse:us.anthropic.claude-haiku-4-5-20251001-v1:0", 200_000),
        ("amazon.nova-2-lite-v1:0", 1_000_000),
        ("groq/qwen/qwen3-32b", 131_072),
    ],
)
def test_a_name_gives_the_most_input_that_its_model_takes(model, most_input):
    assert budget(model) == most_input


def test_every_model_in_anthropics_sdk_is_known():
    names = get_args(get_args(anthropic.types.Model)[0])
    assert names and all(budget(name) >= 200_000 for name in names)


@pytest.mark.parametrize("model", ["my.own-v1:0", "claude-opus-9", "claude-opus-5-40", "llama3.1:8b", "Qwen/Qwen3-32B"])
def test_an_unknown_model_is_an_error(model):
    with pytest.raises(InvalidInput, match="is not known; set window or budget"):
        budget(model)
