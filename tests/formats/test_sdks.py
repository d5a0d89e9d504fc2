"""Views against the providers' own request types and validators, and their SDKs' objects as input."""

import json
from base64 import b64decode
from collections.abc import Iterator
from functools import cache

import pytest
from jinja2 import Environment
from pydantic import ConfigDict, TypeAdapter
from support.dialects import ANTHROPIC, BEDROCK, CHAT, DIALECTS, GEMINI, RESPONSES, TEXTUAL, label, png, text_of
from support.histories import Script, conversation, lines

from ctxfold import Compactor

pytestmark = pytest.mark.xdist_group("sdks")  # They are slow to import.


def without_test_fields(value):
    if isinstance(value, dict):
        return {k: without_test_fields(v) for k, v in value.items() if k not in ("x_trace", "needs")}
    return list(map(without_test_fields, value)) if isinstance(value, list) else value


def views(dialect, broken=True, terse=False):
    """Views with stubs, clips, repairs and checkpoints, and each one's request."""
    for seed, settings in enumerate([{"budget": 3000}, {"budget": 6000, "layers": ["clear"]}, {"budget": 9000}] * 2):
        script, compactor = conversation(dialect, seed + 20, broken and seed > 2), Compactor(**settings)
        for message in (message for message in script.messages if terse and message.get("tool_calls")):
            message |= {"content": None, "reasoning_content": None}
        for length in script.requests[::3]:
            request = dialect.body(without_test_fields(script.messages[:length]))
            # The generator's lone surrogates are for other tests. These validators refuse them anywhere.
            request = json.loads(json.dumps(request, ensure_ascii=False).replace("\ud83d", ""))
            yield request, compactor.prepare(request)


def drained(value):
    """pydantic checks an `Iterable` field only as it is read."""
    for item in value.values() if isinstance(value, dict) else value if isinstance(value, (list, Iterator)) else ():
        drained(item)


@cache
def checker(dialect):
    if dialect is BEDROCK:
        from botocore.session import Session
        from botocore.validate import validate_parameters

        shape = Session().get_service_model("bedrock-runtime").operation_model("Converse").input_shape
        return lambda messages: validate_parameters({"modelId": "m", "messages": messages}, shape)
    if dialect.name == "gemini":
        from google.genai.types import Content

        return lambda messages: [Content.model_validate_json(json.dumps(message)) for message in messages]
    from anthropic.types import MessageParam
    from openai.types.chat import ChatCompletionMessageParam
    from openai.types.responses import ResponseInputItemParam

    kind = {CHAT: ChatCompletionMessageParam, ANTHROPIC: MessageParam, RESPONSES: ResponseInputItemParam}[dialect]
    # `reasoning_content` is other servers' addition to Chat Completions.
    adapter = TypeAdapter(list[kind], config=ConfigDict(extra="ignore" if dialect is CHAT else "forbid"))
    return lambda messages: drained(adapter.validate_python(messages))


@pytest.mark.parametrize(
    "dialect", [d for d in DIALECTS if d.name not in ("langchain", "pi-messages", "ollama")], ids=label
)
def test_views_pass_the_request_types_of_the_providers_sdk(dialect):
    seen = ""
    for _, view in views(dialect):
        checker(dialect)(view.messages)
        seen += text_of(view.messages)
    assert all(
        f" {what}" in seen for what in ("checkpoint ref=", "cleared ref=", "clipped ref=", "orphan ref=", "note]")
    )
    with pytest.raises(Exception, match=r"(?i)validation"):
        checker(dialect)([{"role": "user", "content": [{"type": "text", "txt": ""}], "parts": [{"txt": ""}]}])


@pytest.mark.parametrize("version", ["v7", "v13"])
def test_views_pass_mistrals_validator(version):
    from mistral_common.protocol.instruct.converters import convert_openai_messages
    from mistral_common.protocol.instruct.validator import ValidationMode, get_validator
    from mistral_common.tokens.tokenizers.base import TokenizerVersion

    validator, compacted = get_validator(TokenizerVersion(version), ValidationMode.serving), 0

    def accepts(messages):
        try:
            validator.validate_messages(convert_openai_messages(messages))
        except Exception:
            return False
        return True

    for request, view in views(CHAT, broken=False, terse=version == "v7"):  # It takes nothing beside calls.
        if accepts(request["messages"]):
            assert accepts(view.messages)
            compacted += view.report.compacted
    assert compacted > 5
    assert not accepts([CHAT.user("Go."), *CHAT.results([("call00000", "bash", "", None)])])


# One system message at the start, a user who has asked something, and roles that alternate apart from tool traffic.
STRICT = Environment().from_string("""
{% set state = namespace(expected='user', asked=false) %}
{% for m in messages %}
  {% if m.role == 'system' %}{% if not loop.first %}{{ refuse('a late system message') }}{% endif %}
  {% elif m.role != 'tool' and not m.tool_calls %}
    {% if m.role != state.expected %}{{ refuse('roles must alternate') }}{% endif %}
    {% set state.expected = 'assistant' if m.role == 'user' else 'user' %}
    {% set state.asked = state.asked or (m.role == 'user' and m.content) %}
  {% endif %}
{% endfor %}
{% if not state.asked %}{{ refuse('no query') }}{% endif %}
""")


@pytest.mark.parametrize("dialect", [CHAT, TEXTUAL], ids=label)
def test_a_strict_template_accepts_the_view_whenever_it_accepted_the_history(dialect):
    compacted = 0
    for request, view in views(dialect, broken=False):
        for messages in (request["messages"], view.messages):
            STRICT.render(messages=messages, refuse=pytest.fail)
        compacted += view.report.compacted
    assert compacted > 5


def assert_same_as_plain(mixed, plain, **options):
    compactor = Compactor(budget=3000)
    for size in (3, len(plain)):
        view = compactor.prepare(mixed[:size], **options)
        assert json.loads(json.dumps(view.messages)) == Compactor(budget=3000).prepare(plain[:size]).messages
        assert compactor.restore(view.messages) == plain[:size]
    assert view.report.compacted


def test_openai_chat_objects():
    from openai.types.chat import ChatCompletionMessage

    plain = Script().user("Go.").work(20).messages
    assert_same_as_plain([ChatCompletionMessage(**m) if m["role"] == "assistant" else m for m in plain], plain)


def test_openai_responses_objects():
    from openai.types.responses import ResponseFunctionToolCall, ResponseReasoningItem

    kinds = {"function_call": ResponseFunctionToolCall, "reasoning": ResponseReasoningItem}
    plain = without_test_fields(Script(RESPONSES).user("Go.").work(20, thinking="Hm.").messages)
    mixed = [kinds[m["type"]](**m) if m["type"] in kinds else m for m in plain]
    compactor = Compactor(budget=3000)
    view = compactor.prepare({"input": mixed})
    assert view.messages == Compactor(budget=3000).prepare(plain).messages and view.report.compacted
    assert compactor.restore(view.messages) == plain


def test_anthropic_blocks_inside_dicts():
    from anthropic.types import ContentBlock

    plain, blocks = Script(ANTHROPIC).user("Go.").work(20, thinking="Hm.").messages, TypeAdapter(list[ContentBlock])
    mixed = [{**m, "content": blocks.validate_python(m["content"])} if m["role"] == "assistant" else m for m in plain]
    assert_same_as_plain(mixed, plain)


def test_google_genai_objects_strings_and_config():
    from google.genai import types

    plain = Script(GEMINI).user("Go.").work(20).messages
    mixed = ["Go.", *(types.Content.model_validate_json(json.dumps(m)) for m in plain[1:])]
    assert_same_as_plain(mixed, plain)

    def lookup(order: int) -> str:
        """Find an order."""

    config = types.GenerateContentConfig(system_instruction=lines(50), tools=[lookup])
    view = Compactor(budget=3000).prepare({"contents": mixed, "config": config})
    assert view.request["config"] is config
    assert view.report.tokens_before > Compactor(budget=3000).prepare(mixed).report.tokens_before + 700


def test_boto3_takes_media_as_bytes(tmp_path):
    image = b64decode(png())
    messages = Script(BEDROCK).user("What is this?", image).work(20).call("bash", {}, "Shot.", image=image).messages
    view = Compactor(budget=3000, store=tmp_path).prepare(messages)
    checker(BEDROCK)(view.messages)
    assert view.report.compacted and view.messages[-1] == messages[-1]
    assert Compactor(store=tmp_path).restore(view.messages) == messages
