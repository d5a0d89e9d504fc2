"""OpenAI Responses."""

from collections.abc import Collection, Sequence
from typing import Any

from msgspec.structs import replace

from .._core.data import Json, Path, fingerprint, readable
from .._core.history import COMPACTION, Image, Part, Role
from .._providers import media
from .._providers.models import OPENAI
from .base import ASKS_TO_COMPACT, Format, MessageParts, block_types, made_by, nested, objects, opaque, role_of, string
from .steps import Grammar

_ROLES: dict[str, Role] = {"system": "system", "developer": "system", "user": "user", "assistant": "assistant"}
_OWN_BLOCKS = {"input_text", "output_text", "input_image", "input_file"}
_SETTINGS = ("additional_tools", "configuration_update", "mcp_list_tools")  # Items that later requests depend on.
_REMINDERS = ("current_time_reminder", "reasoning_deadline")
_TEXT_OUTPUTS = ("function_call", "custom_tool_call", "local_shell_call", "shell_call", "apply_patch_call")
_CLIENT_CALLS = (*_TEXT_OUTPUTS, "computer_call", "tool_search_call", "tool_search")  # Calls that repair can close.
_SERVER_CALLS = ("program", "clock", "multi_agent")
_BLANK_SCREEN = "data:image/gif;base64,R0lGODlhAQABAIAAAAAAAP///ywAAAAAAQABAAACAUwAOw=="


class OpenAIResponses(Format):
    """A reply is a run of items, so its reasoning is in one step with all that follows from it."""

    name = "openai-responses"
    grammar = Grammar(long_replies=True, gathered_results=False, mixed_items=True)
    provider = OPENAI
    list_key = "input"
    fixed_keys = ("instructions", "tools", "text")
    output_paths = (("max_output_tokens",),)
    carried = ("refusal", "encrypted_content", "input_video_reference", "reasoning_text")
    stored_prompt_keys = ("previous_response_id", "conversation", "prompt")

    def claims(self, raw: Json) -> bool:
        if "role" not in raw:
            return self.is_message(raw)
        # Anthropic's replies are of type "message" too.
        typed = raw.get("type") == "additional_tools" or (raw.get("type") == "message" and raw["role"] != "assistant")
        return typed or bool(block_types(raw) & _OWN_BLOCKS)

    def is_message(self, raw: Json) -> bool:
        kind = str(raw.get("type"))
        items = ("reasoning", "compaction", "compaction_trigger", "item_reference", "agent_message", *_SETTINGS)
        return "role" in raw or kind in items or kind.endswith(("_call", "_call_output"))

    def shown_tool(self, tool: Json, loaded: Collection[str]) -> Json | None:
        """A deferred tool shows its name and description, or only its namespace's. A search's output has the rest."""
        if tool.get("defer_loading"):
            return {"name": tool.get("name"), "description": tool.get("description")}
        if isinstance(members := tool.get("tools"), list):
            return {**tool, "tools": [m for m in members if not (isinstance(m, dict) and m.get("defer_loading"))]}
        return tool

    def listed(self, messages: Any) -> Any:
        return [self.say("user", messages)] if isinstance(messages, str) else messages

    def off_limits(self, body: Json, messages: Sequence[Any]) -> str | None:
        for key in ("previous_response_id", "conversation"):
            if body.get(key):
                return f"the history is on the server ({key})"
        kinds = [
            (raw.get("type") or _type(raw)) if isinstance(raw, dict) else getattr(raw, "type", None) for raw in messages
        ]
        if "item_reference" in kinds:
            return "part of the history is on the server (item_reference)"
        return ASKS_TO_COMPACT if "compaction_trigger" in kinds else None

    def read(self, raw: Json) -> MessageParts:
        kind = _type(raw)
        if kind == "message":
            return MessageParts(role_of(raw, _ROLES), list(self.read_content(raw.get("content"), ("content",))))
        if kind == "agent_message":
            return MessageParts("user", self._agent_message(raw))
        if kind in _SETTINGS or kind in ("compaction", "compaction_summary"):
            return MessageParts("system", [replace(opaque(raw, ()), name="" if kind in _SETTINGS else COMPACTION)])
        if kind in _REMINDERS:
            return MessageParts("system", [opaque(raw, (), "text")])
        if kind == "image_generation_call":
            return MessageParts("assistant", [replace(media.part((), "image", raw.get("result")), rigid=True)])

        # A program's calls, and an approval's consequences, need what started them.
        program = nested(raw, "caller").get("caller_id")
        attached = "approval_request_id" in raw or nested(raw, "caller").get("type") == "program"
        id = raw.get("call_id") or (raw.get("id") if kind == "local_shell_call_output" else None)
        is_half_of_pair = id and kind.endswith(("_call", "_output"))
        if not is_half_of_pair or raw.get("execution") == "server" or kind.startswith(_SERVER_CALLS):
            part = opaque(raw, (), "thinking" if kind == "reasoning" else "other")
            role: Role = "tool" if kind == "mcp_approval_response" else "assistant"
            if kind == "tool_search_output":
                # The server's search has no call id, so its step is all that ties it to its call.
                part = replace(part, provides=_tools_loaded(raw))
            return MessageParts(role, [part], attached or kind.endswith("_output"))
        if kind.endswith("_output"):
            return MessageParts("tool", [self._result(raw, kind.removesuffix("_output"), str(id))])
        arguments: object = next((raw[key] for key in ("arguments", "input", "action", "operation") if key in raw), {})
        text = arguments if isinstance(arguments, str) else readable(arguments)
        name = str(raw.get("name") or kind.removesuffix("_call"))
        # Other agents go on while one waits, and nothing says by when a call of an unknown type needs an output.
        stays_open = bool(raw.get("async") or raw.get("async_") or raw.get("agent")) or kind not in _CLIENT_CALLS
        call = Part("call", (), text, id=str(id), name=name, stays_open=stays_open)
        return MessageParts("assistant", [made_by(call, program)], attached)

    def read_block(self, block: Json, path: Path) -> Part:
        match block.get("type"):
            case "input_text" | "output_text" | "text":
                return Part("text", path, string(block, "text"))
            case "input_image" | "computer_screenshot":
                return media.part(path, "image", block.get("image_url"))
            case "input_file":
                return media.part(path, "document", block.get("file_data"))
        return media.in_block(block, path) or opaque(block, path)

    def tool(self, name: str, description: str, schema: Json) -> Json:
        return {"type": "function", "name": name, "description": description, "parameters": schema, "strict": False}

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        blocks = [{"type": "input_image", "image_url": image.url, "detail": "auto"} for image in images]
        return [self.text_block(text), *blocks]

    def answer(self, call: Part, original: Json, error: str) -> Json:
        kind = original["type"]
        outputs: dict[str, Json] = {
            "shell_call": {"output": _shell_output(error, {"type": "exit", "exit_code": 1})},
            "local_shell_call": {"id": call.id, "output": error},
            "apply_patch_call": {"status": "failed", "output": error},
            "computer_call": {"output": {"type": "computer_screenshot", "image_url": _BLANK_SCREEN}},
            "tool_search_call": {"type": "tool_search_output", "execution": "client", "tools": []},
        }
        return {"type": f"{kind}_output", "call_id": call.id, **outputs.get(kind, {"output": error})}

    def say(self, role: Role, text: str) -> Json:
        content = text if role == "assistant" else [self.text_block(text)]  # A reply with blocks would need an id.
        return {"type": "message", "role": role, "content": content}

    def text_block(self, text: str, role: Role = "user") -> Json:
        return {"type": "input_text", "text": text}

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        if part.kind == "thinking" or (part.kind == "other" and part.name == COMPACTION):
            return self.say("system", text)
        if part.name == "shell_call":
            return _shell_output(text, value[-1].get("outcome"))
        if isinstance(value, dict) and part.kind == "text":
            return {**value, "text": text, **({"annotations": []} if "annotations" in value else {})}
        return super().rewrite(value, part, text, keeps_media)

    def _result(self, raw: Json, kind: str, id: str) -> Part:
        output = raw.get("output", raw.get("tools"))
        if kind == "shell_call" and isinstance(output, list) and output and all(isinstance(r, dict) for r in output):
            text = "\n".join(str(run[key]) for run in output for key in ("stdout", "stderr") if run.get(key))
            failed = any(nested(run, "outcome").get("exit_code") != 0 for run in output)
            return Part("result", ("output",), text, id=id, name=kind, failed=failed)
        blocks = [output] if kind == "computer_call" and isinstance(output, dict) else output
        part = self.read_result(blocks, ("output",), id, raw.get("status") == "failed")
        is_for_program = nested(raw, "caller").get("type") == "program"
        rigid = part.rigid or is_for_program or kind not in _TEXT_OUTPUTS
        return replace(
            part,
            rigid=rigid,
            unknown=kind not in _CLIENT_CALLS,
            provides=_tools_loaded(raw),
            may_repeat=kind == "custom_tool_call",  # A script that Codex runs reports its progress in this way.
        )

    def _agent_message(self, raw: Json) -> list[Part]:
        """Another agent's instruction is this one's turn. What a sub-agent sends back up is nobody's instruction."""
        parts = list(self.read_content(raw.get("content"), ("content",)))
        if str(raw.get("author")).startswith(f"{raw.get('recipient')}/"):
            return [replace(part, speaker="report") for part in parts]
        if "encrypted_content" in block_types(raw):  # No checkpoint can quote encrypted text, so the message stays.
            name = fingerprint(raw)[0]
            return [replace(part, provides=(name,)) for part in parts]
        return parts


def _type(raw: Json) -> str:
    """Messages and references may leave their type out."""
    if kind := raw.get("type"):
        return str(kind)
    return "item_reference" if "id" in raw and not raw.keys() & {"role", "content"} else "message"


def _tools_loaded(raw: Json) -> tuple[str, ...]:
    """The names of the tools in a search's output. A namespace may be loaded a few tools at a time."""
    if raw.get("type") != "tool_search_output":
        return ()
    tools = objects(raw, "tools")
    members = [member for tool in tools for member in objects(tool, "tools") or [tool]]
    return tuple(str(member.get("name") or member.get("server_label")) for member in members)


def _shell_output(text: str, outcome: Any) -> list[Json]:
    return [{"stdout": text, "stderr": "", "outcome": outcome}]


FORMAT = OpenAIResponses()
