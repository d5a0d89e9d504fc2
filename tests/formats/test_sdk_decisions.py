"""Every block, item and request field in the installed SDKs' types has a decision in `fixtures/sdk-decisions.toml`.

When a new release of an SDK fails this test, read what the new name means, teach its format if it needs that, and
list it under the decision that holds.
"""

import tomllib
from pathlib import Path
from typing import get_args, get_origin

import pytest
from typing_extensions import get_type_hints, is_typeddict

from ctxfold._formats import named

pytestmark = pytest.mark.xdist_group("sdks")  # They are slow to import.

DECISIONS = tomllib.loads((Path(__file__).parents[1] / "fixtures" / "sdk-decisions.toml").read_text())
# The fields that lead from a message to its blocks, and from those to the blocks inside them.
NESTING = ("content", "output", "tool_calls")


def alternatives(annotation):
    """The typed dicts in unions, lists and aliases."""
    if is_typeddict(annotation):
        yield annotation
    elif get_origin(annotation):
        for argument in get_args(annotation):
            yield from alternatives(argument)
    elif hasattr(annotation, "__value__"):
        yield from alternatives(annotation.__value__)


def literals(annotation):
    if isinstance(annotation, str):
        return [annotation]
    return [word for argument in get_args(annotation) for word in literals(argument)]


def typed_names(request, key):
    """`field` for a request's, `<type>` for a message, item or block, and `.field` for a field of any of those."""
    fields = get_type_hints(request)
    names, waiting, seen = set(fields), list(alternatives(fields[key])), set()
    while waiting:
        if (kind := waiting.pop()) not in seen:
            seen.add(kind)
            fields = get_type_hints(kind)
            names |= {f"<{tag}>" for name in ("type", "role") for tag in literals(fields.get(name))}
            names |= {f".{name}" for name in fields}
            waiting += [inner for name in NESTING for inner in alternatives(fields.get(name))]
    return names


def anthropic():
    from anthropic.types import message_create_params as stable
    from anthropic.types.beta import message_create_params as beta

    return set().union(*(typed_names(m.MessageCreateParamsStreaming, "messages") for m in (stable, beta)))


def responses():
    from openai.types.beta import response_create_params as beta
    from openai.types.responses import response_create_params as stable

    return set().union(*(typed_names(m.ResponseCreateParamsStreaming, "input") for m in (stable, beta)))


def chat():
    from openai.types.chat.completion_create_params import CompletionCreateParamsStreaming

    return typed_names(CompletionCreateParamsStreaming, "messages")


def gemini():
    from google.genai import types

    inner = (types.Content, types.FunctionCall, types.FunctionResponse, types.FunctionResponsePart)
    names = {f"<{name}>" for name in types.Part.model_fields} | {f".{name}" for m in inner for name in m.model_fields}
    return names | set(types.GenerateContentConfig.model_fields)


def bedrock():
    from botocore.session import Session

    model = Session().get_service_model("bedrock-runtime")

    def members(*shapes):
        return {name for shape in shapes for name in model.shape_for(shape).members}

    names = {f"<{name}>" for name in members("ContentBlock", "ToolResultContentBlock", "SystemContentBlock")}
    names |= {f"<{role}>" for role in model.shape_for("ConversationRole").enum}
    names |= {f".{name}" for name in members("Message", "ToolUseBlock", "ToolResultBlock", "CachePointBlock")}
    return names | members("ConverseRequest", "ConverseStreamRequest")


LISTERS = {
    "anthropic": anthropic,
    "openai-responses": responses,
    "openai-chat": chat,
    "gemini": gemini,
    "bedrock": bedrock,
}


@pytest.mark.parametrize("format", LISTERS)
def test_every_name_in_the_sdk_has_one_decision(format):
    decided = [name for names in DECISIONS[format].values() for name in names.split()]
    listed = LISTERS[format]()
    assert len(listed) > 30, "the SDK has moved its types"
    assert sorted(listed - set(decided)) == [] and len(decided) == len(set(decided))


@pytest.mark.parametrize("format", LISTERS)
def test_the_fields_that_are_said_to_count_do_and_no_others(format):
    body = {name: "Some text." for names in DECISIONS[format].values() for name in names.split()}
    assert set(named(format).fixed(body)) == set(DECISIONS[format]["counted"].split())


@pytest.mark.parametrize("format", LISTERS)
def test_what_is_said_to_be_carried_is_read_as_a_block_of_no_known_kind(format):
    for name in DECISIONS[format]["carried"].split():
        block = {name[1:-1]: {"a": "b"}} if format in ("gemini", "bedrock") else {"type": name[1:-1], "a": "b"}
        parts = [named(format).read_block(block, ())]
        if format == "openai-responses":
            parts += named(format).read(block).parts
        assert {part.kind for part in parts} == {"other"}, name


@pytest.mark.parametrize("format", ["gemini", "bedrock"])
def test_a_file_is_not_refused_for_blocks_that_are_carried(format):
    assert all(named(format).knows({name[1:-1]: {"a": "b"}}) for name in DECISIONS[format]["carried"].split())
