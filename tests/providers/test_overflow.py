"""Telling an overflow from the errors that look like one."""

# ruff: noqa: E501

import json

import anthropic
import botocore.config
import botocore.exceptions
import botocore.session
import httpx
import openai
import pytest
from google import genai
from support import upstream
from support.paths import CORPUS
from support.upstream import Failure, Upstream

from ctxfold import ErrorClass, InvalidInput, classify_error

ASK = [{"role": "user", "content": "Hello."}]
TOO_LONG = "prompt is too long: 9100 tokens > 8000 maximum"
FOUND = ErrorClass(overflow=True, kind="tokens", limit=8000, used=9100)

# Each line is the limit, the input and the output, then the message.
OVERFLOWS = """
2048 5152 - Prompt too long: 5152 tokens exceeds max_seq_len 2048 (leave room for output tokens)
64000 70111 - Error: 400 Input length (70111) exceeds model's maximum context length (64000).
4096 5000 - request (5000 tokens) exceeds the available context size (4096 tokens), try increasing it
32768 40123 - The prompt is too long: 40123, model maximum context length: 32768
32768 40123 - The decoder prompt (length 40123) is longer than the maximum model length of 32768.
4096 7001 - Input prompt (7001 tokens) is too long and exceeds limit of 4096
8192 9000 - The number of tokens to keep from the initial prompt is greater than the context length (n_keep: 9000>= n_ctx: 8192).
8192 9000 - prompt has 9,000 tokens, but the configured context size is 8,192 tokens
128000 130500 - Your conversation is 130,500 tokens long, which is over the model's 128,000-token limit.
128000 - - This chat is too long for the 128k context window.
7968 9100 - The estimated number of input and maximum output tokens (9100) exceeded this model context window limit (7968).
8192 9100 - the number of input tokens 9100 cannot exceed the total tokens limit 8192 for this model
131072 140000 - Unable to submit request because the input token count is 140000 but model only supports up to 131072. Reduce the input token count and try again.
4096 5100 - Input validation error: `inputs` must have less than 4096 tokens. Given: 5100
4081 6100 - too many tokens: size limit exceeded by 2019 tokens. Try using shorter inputs. The limit for this model is 4081 tokens, got 6100.
8192 9100 - Too many input tokens. Max input tokens: 8192, request input token count: 9100
16384 17000 - Requested generation length 1 is not possible! The provided prompt is 17000 tokens long, so generating 1 tokens requires a sequence length of 17001, but the maximum supported sequence length is just 16384!
1024 1500 - Token indices sequence length is longer than the specified maximum sequence length for this model (1500 > 1024).
65536 50000 20000 Requested token count exceeds the model's maximum context length of 65536 tokens. You requested a total of 70000 tokens: 50000 tokens from the input messages and 20000 tokens for the completion.
65536 42000 30000 This endpoint's maximum context length is 65536 tokens. However, you requested about 72000 tokens (40000 of text input, 2000 of tool input, 30000 in the output).
32768 30000 4096 'max_tokens' is too large: 4096. This model's maximum context length is 32768 tokens and your request has 30000 input tokens (4096 > 32768 - 30000).
32768 28673 4096 You passed 28673 input tokens and requested 4096 output tokens. However, the model's context length is only 32768 tokens, resulting in a maximum input length of 28672 tokens.
32768 31000 2000 This model's maximum context length is 32768 tokens. However, you requested 2000 output tokens and your prompt contains at least 31000 input tokens.
8000 7000 2000 input length and max_tokens exceed context limit: 7000 + 2000 > 8000
8000 9100 - Context length exceeded: 9100/8000 tokens
8000 9100 - Request has 9100 tokens; the limit is 8000.
8000 - - 输入长度超过模型最大上下文长度 8000
128000 - - You exceeded the maximum context length for this model of 128000.
4096 5000 - The history would exceed `max_seq_len`: 5000 tokens, max 4096
- - - Request is too large for the model's configured input limit
- - - Prompt 超长
- - - Prompt exceeds max length
- - - model_context_window_exceeded
- - - the input length exceeds the context length
- - - The conversation is too long to continue.
- - - prompt too long; exceeded max context length by 1234 tokens
- - - The input does not fit in the model's context.
- - - max_tokens must be at least 1, got -312.
"""
OTHERS = """
rate Too many tokens per day, please wait before trying again.
rate Tokens per minute limit exceeded - too many tokens processed.
rate Token limit exceeded for this API key
rate Too many concurrent tokens in flight
rate Your credit balance is too low to make this request.
rate You have exceeded your monthly token limit.
rate Resource has been exhausted (e.g. check quota).
output max_tokens is too large: 50000. This model supports at most 16384 completion tokens, whereas you provided 50000.
output The parameter `max_tokens` specified in the request are not valid: integer above maximum value, expected a value <= 32768, but got 65536
output Invalid max_tokens value, the valid range of max_tokens is [1, 8192]
output `max_tokens` must be less than or equal to `8192`, the maximum value for `max_tokens` is less than the `context_window` for this model
output Unable to submit request because it has a maxOutputTokens value of 100000 but the supported range is from 1 (inclusive) to 65537 (exclusive).
output Input validation error: `max_new_tokens` must be <= 1024. Given: 4096
output max_tokens=9000 cannot be greater than max_model_len=8192.
bytes Request payload size exceeds the limit: 20971520 bytes.
bytes total message size 10176584 exceeds limit 2097152
bytes At least one of the image dimensions exceed max allowed size for many-image requests: 2000 pixels
bytes At most 4 image(s) may be provided in one request.
bytes <html><title>413 Request Entity Too Large</title></html>
thinking messages.3.content.0: Invalid `signature` in `thinking` block. The block is bound to a different conversation.
thinking `thinking` or `redacted_thinking` blocks in the latest assistant message cannot be modified
thinking The encrypted content for item rs_1 could not be verified.
other `max_tokens` must be greater than `thinking.budget_tokens`
other Unsupported parameter: 'max_tokens' is not supported with this model. Use 'max_completion_tokens' instead.
other Invalid 'messages[2].tool_calls[0].id': string too long. Expected a string with maximum length 40, but got a string with length 51 instead.
other Invalid 'tools': array too long. Expected an array with maximum length 128.
other context deadline exceeded
other The access token is too long or has expired.
other Function call is missing a thought_signature in functionCall parts.
other A maximum of 4 blocks with cache_control may be provided. Found 5.
other unexpected `tool_use_id` found in `tool_result` blocks
other Your token has exceeded its lifetime
other Overloaded
"""


@pytest.mark.parametrize("line", OVERFLOWS.strip().split("\n"), ids=lambda line: line[:60])
def test_overflows_and_their_numbers(line):
    *figures, message = line.split(" ", 3)
    limit, used, output = (None if figure == "-" else int(figure) for figure in figures)
    expected = ErrorClass(overflow=True, kind="tokens", limit=limit, used=used, output=output)
    assert classify_error(400, {"error": {"message": message, "code": 400}}) == expected


@pytest.mark.parametrize("line", OTHERS.strip().split("\n"), ids=lambda line: line[:60])
def test_errors_that_teach_no_window(line):
    kind, message = line.split(" ", 1)
    found = classify_error(400, message)
    assert (found.overflow, found.kind, found.limit, found.used) == (False, kind, None, None)


def test_errors_that_providers_were_seen_to_send():
    if not (file := CORPUS.parent / "provider-errors.jsonl").is_file():
        pytest.skip("no provider-errors.jsonl beside the corpus: set TEST_CORPUS")
    for row in map(json.loads, file.read_text(encoding="utf-8").splitlines()):
        found = classify_error(row["status"], row["body"])
        assert (found.overflow, found.limit, found.used) == (row["overflow"], row["limit"], row["used"]), row["body"]


@pytest.mark.parametrize(
    "body",
    [
        TOO_LONG.encode() + b"\xff",
        [{"error": {"message": TOO_LONG}}],
        f"Error code: 400 - { ({'error': {'message': TOO_LONG, 'param': None}}) }",
        {"error": {"message": "Provider returned error", "metadata": {"raw": json.dumps({"message": TOO_LONG})}}},
        json.dumps({"message": json.dumps({"message": TOO_LONG}).replace(">", "\\u003e")}),
        f"event: error\ndata: {json.dumps({'error': TOO_LONG})}\n\n",
        {"type": "exceed_context_size_error", "n_prompt_tokens": 9100, "n_ctx": 8000},
    ],
)
def test_bodies_of_any_shape(body):
    assert classify_error(None, body) == FOUND


def test_an_echo_of_the_request_is_not_the_error():
    detail = {"msg": "Field required", "input": {"messages": [{"content": TOO_LONG}]}}
    assert classify_error(422, {"detail": [detail]}).kind == "other"


@pytest.mark.parametrize("body", [None, "", b"", {}, "{" * 50_000 + "}", "[" * 50_000, "9" * 50_000, r"{'a': '\d'}"])
def test_bodies_that_say_nothing(body):
    assert [classify_error(status, body).kind for status in (400, 413, 429)] == ["other", "bytes", "rate"]


def test_an_output_cap_above_the_window_is_no_overflow():
    """No compaction could help, so retrying would never end."""
    message = (
        "The maximum context length is 8000 tokens. You requested {} tokens (90 in the messages, {} in the completion)"
    )
    assert classify_error(400, message.format(9090, 9000)) == ErrorClass(overflow=False, kind="output", output=9000)
    assert classify_error(400, message.format(8080, 7990)).overflow


def test_a_throttle_is_no_overflow_whatever_it_says_of_tokens():
    assert classify_error(429, "Too many tokens").kind == "rate"
    assert classify_error(None, "Error code: 429 - token limit exceeded").kind == "rate"
    assert classify_error(400, "Too many tokens").overflow


def test_a_new_wording_is_known_by_its_code_or_by_a_pattern():
    assert classify_error(400, {"error": {"message": "Nope.", "code": "context_length_exceeded"}}).overflow
    assert not classify_error(400, "Eingabe zu lang").overflow
    assert classify_error(400, "Eingabe zu lang", patterns=["eingabe zu (lang|groß)"]).overflow


def test_bad_arguments():
    with pytest.raises(InvalidInput, match="status: expected an HTTP status"):
        classify_error(TOO_LONG)
    with pytest.raises(InvalidInput, match="not a regular expression"):
        classify_error(400, "", patterns=["("])


def by_openai(url):
    with openai.OpenAI(base_url=url, api_key="dummy", max_retries=0) as client:
        client.chat.completions.create(model="m", messages=ASK)


def by_anthropic(url):
    with anthropic.Anthropic(base_url=url, api_key="dummy", max_retries=0) as client:
        client.messages.create(model="m", max_tokens=10, messages=ASK)


def by_genai(url):
    with genai.Client(vertexai=False, api_key="dummy", http_options={"base_url": url, "api_version": "v1"}) as client:
        client.models.generate_content(model="m", contents="Hello.")


def by_botocore(url):
    config = botocore.config.Config(retries={"total_max_attempts": 1})
    keys = {"aws_access_key_id": "dummy", "aws_secret_access_key": "dummy"}
    client = botocore.session.Session().create_client(
        "bedrock-runtime", "us-east-1", endpoint_url=url, config=config, **keys
    )
    try:
        client.converse(modelId="m", messages=[{"role": "user", "content": [{"text": "Hello."}]}])
    finally:
        client.close()


def by_httpx(url):
    httpx.post(f"{url}/messages", json={}).raise_for_status()


def by_a_framework(url):
    try:
        by_openai(url)
    except openai.APIError as error:
        raise RuntimeError("the model call failed") from error


@pytest.mark.parametrize("send", [by_openai, by_anthropic, by_genai, by_botocore, by_httpx, by_a_framework])
@pytest.mark.parametrize(
    ("status", "message", "expected"),
    [(400, TOO_LONG, FOUND), (429, "Too many tokens", ErrorClass(overflow=False, kind="rate"))],
)
def test_the_exceptions_of_sdks(send, status, message, expected, monkeypatch):
    monkeypatch.setattr("os.environ", {})
    for path in ("/models/m:generateContent", "/model/m/converse"):
        monkeypatch.setitem(upstream._APIS, path, ("refused", None, None))
    failure = Failure(status, {"message": message} if send is by_botocore else {"error": {"message": message}})
    with Upstream(lambda _: failure) as server, pytest.raises(Exception) as caught:
        send(server.url)
    assert len(server.requests) == 1, caught.value
    assert classify_error(caught.value) == expected


def test_an_exception_that_says_it_only_by_its_name():
    class ContextWindowExceededError(Exception):
        status_code = 400

    assert classify_error(ContextWindowExceededError("The call failed.")).overflow


def test_an_exception_whose_response_was_never_read():
    response = httpx.Response(413, content=iter([b"x"]), request=httpx.Request("POST", "http://127.0.0.1"))
    with pytest.raises(httpx.HTTPStatusError) as caught:
        response.raise_for_status()
    assert classify_error(caught.value).kind == "bytes"
