"""What a wire format must provide, and helpers for reading blocks.

The defaults suit any format whose messages hold a list of typed blocks.
"""

from abc import ABC, abstractmethod
from collections.abc import Collection, Iterator, Sequence
from typing import Any, ClassVar, NamedTuple

from msgspec.structs import replace

from .._core import markers
from .._core.data import CACHE_MARKERS, Json, Path, parse, readable
from .._core.errors import InvalidInput
from .._core.history import Attachment, Image, Kind, Part, Role
from .._providers import media
from .._providers.models import UNKNOWN, Provider
from .lifetimes import longest_first
from .steps import Grammar

ASKS_TO_COMPACT = "it asks the server to compact (compaction_trigger)"
_OWN_IDS = ("id", "call_id", "tool_call_id", "toolUseId")
# An id inside these fields is the tool's own.
_PAYLOADS = ("input", "arguments", "args", "action", "output", "response")


class MessageParts(NamedTuple):
    """A message in neutral terms."""

    role: Role
    parts: Sequence[Part]
    attached: bool = False


class Format(ABC):
    """Reads messages into parts, and makes the few new values that a view needs."""

    name: ClassVar[str]
    grammar: ClassVar[Grammar]
    list_key: ClassVar[str] = "messages"
    content_key: ClassVar[str] = "content"
    role_key: ClassVar[str] = "role"
    user_role: ClassVar[str] = "user"
    fixed_keys: ClassVar[tuple[str, ...]] = ("system", "tools")
    """Fields of a request body that the model reads, beside the messages."""
    model_key: ClassVar[str] = "model"
    output_paths: ClassVar[tuple[tuple[str, ...], ...]] = (("max_completion_tokens",), ("max_tokens",))
    """Where a body may cap the output."""
    carried: ClassVar[tuple[str, ...]] = ("search_result", "container_upload", "refusal")
    """The types of the blocks that are kept whole, and that do not show the format."""
    stored_prompt_keys: ClassVar[tuple[str, ...]] = ()
    """Fields that name a prompt on the server. A body with one needs no messages."""
    system_may_lead: ClassVar[bool] = True
    """Whether a system message may come before the first user message."""
    provider: ClassVar[Provider] = UNKNOWN
    """Whose model a request is for, unless the model's name says otherwise."""

    @abstractmethod
    def claims(self, raw: Json) -> bool:
        """Whether this message could only be in this format."""

    def knows(self, block: Json) -> bool:
        """Whether a block that is only carried is one that this format's provider defines."""
        return block.get("type") in self.carried or self.claims({"role": "user", self.content_key: [block]})

    def is_message(self, raw: Json) -> bool:
        """Whether an object found in a file could be a message."""
        return "role" in raw

    def claims_body(self, body: Json) -> bool:
        """Whether this request's other fields could only be in this format."""
        return False

    def fixed(self, body: Json) -> Json:
        """The fields that the model reads, beside the messages."""
        return {key: body[key] for key in self.fixed_keys if body.get(key)}

    def shown_tool(self, tool: Json, loaded: Collection[str]) -> Json | None:
        """What the model reads of a tool's definition, given the names of the deferred tools that have been loaded."""
        if tool.get("defer_loading") and (nested(tool, "function") or tool).get("name") not in loaded:
            return None
        return tool

    def listed(self, messages: Any) -> Any:
        """The messages as a list, where the API also takes shorter forms."""
        return messages

    def unlisted(self, messages: list[Json]) -> list[Json]:
        """The messages as the caller takes them, where `listed` has made some that the format lacks."""
        return messages

    def off_limits(self, body: Json, messages: Sequence[Any]) -> str | None:
        """Why this request must pass through untouched, if it must."""
        return None

    def window(self, body: Json) -> int | None:
        """The window that a request sets for itself, where the API has a field for that."""
        return None

    def has_unseen_prompt(self, body: Json) -> bool:
        """Whether the server puts content of any size before the messages, which only its usage figures show."""
        return False

    def checks_thinking_itself(self, body: Json) -> bool:
        """Whether the request asks the server to drop stale thinking."""
        return False

    def reviews_actions(self, body: Json) -> bool:
        """Whether the request asks the server to judge the agent's calls by the transcript."""
        return False

    @abstractmethod
    def read(self, raw: Json) -> MessageParts:
        """Read a message, or raise `InvalidInput`."""

    @abstractmethod
    def read_block(self, block: Json, path: Path) -> Part:
        """Read one block of content."""

    @abstractmethod
    def answer(self, call: Part, original: Json, error: str) -> Json:
        """A message that holds only a failed result for this call, whose original is given too."""

    def result(self, call: Part, original: Json, text: str) -> Json:
        """A message that holds only a result for this call, which did not fail."""
        return self.answer(call, original, text)

    def with_images(self, text: str, images: Sequence[Image]) -> Any:
        """The content of a result that has images. Where a result can hold none, the text alone."""
        return text

    def tool(self, name: str, description: str, schema: Json) -> Json:
        """A tool's definition."""
        return {"type": "function", "function": {"name": name, "description": description, "parameters": schema}}

    def say(self, role: Role, text: str) -> Json:
        """A message that holds only text."""
        return {"role": role, self.content_key: text}

    def as_result(self, text: str) -> list[Json]:
        """A reply and the message after it, which carry a text without putting it in the user's role."""
        return [self.say("assistant", text), self.say("user", markers.STEPS_LEFT_OUT)]

    def text_block(self, text: str, role: Role = "user") -> Json:
        """A block of text."""
        return {"type": "text", "text": text}

    def rewrite(self, value: Any, part: Part, text: str, keeps_media: bool) -> Any:
        """What takes the place of `value`, the original of a part, when the part becomes `text`."""
        if isinstance(value, dict):
            return {**self.text_block(text), **cache_markers([value])}
        if not isinstance(value, list):
            return text
        media = self.media_in(value if keeps_media else None)
        carried = cache_markers([block for block in value if block not in media])
        return longest_first([{**self.text_block(text), **carried}, *media]) if media or carried else text

    def with_arguments(self, call: Json, text: str) -> Json:
        """A call with other arguments, given as JSON. A call has them as text or an object, at most one level down."""
        for key in ("arguments", "input", "args"):
            if key in call:
                return {**call, key: text if isinstance(call[key], str) else parse(text)}
        return {key: self.with_arguments(item, text) if isinstance(item, dict) else item for key, item in call.items()}

    def media_in(self, content: object) -> list[Json]:
        """The blocks of some content that are media."""
        blocks = content if isinstance(content, list) else ()
        return [block for block in blocks if isinstance(block, dict) and self.read_block(block, ()).kind == "media"]

    def join(self, first: Json, second: Json) -> list[Json]:
        """Two neighbouring messages, as one if the provider wants that."""
        role = first.get(self.role_key)
        if role != second.get(self.role_key) or not (
            role == self.user_role or (role == "system" and not self.system_may_lead)
        ):
            return [first, second]
        contents = [message.get(self.content_key) or [] for message in (first, second)]
        if all(isinstance(content, str) for content in contents):
            return [{**first, **second, self.content_key: "\n\n".join(map(str, contents))}]
        blocks = [block for c in contents for block in ([self.text_block(c)] if isinstance(c, str) else c)]
        return [{**first, **second, self.content_key: blocks}]

    def read_content(self, content: object, path: Path) -> Iterator[Part]:
        """Read a string, or a list of blocks."""
        if isinstance(content, str):
            yield Part("text", path, content)
        elif isinstance(content, list):
            for index, block in enumerate(content):
                if not isinstance(block, (dict, str)):
                    raise InvalidInput(f"block {index} must be an object, not {block!r:.40}")
                where = (*path, index)
                yield self.read_block(block, where) if isinstance(block, dict) else Part("text", where, block)
        elif content is not None:
            raise InvalidInput(f"content must be text or a list of blocks, not {content!r:.40}")

    def read_result(self, content: object, path: Path, id: str, failed: bool = False) -> Part:
        """Read a result's content, whatever it holds, as one part."""
        has_blocks = isinstance(content, list) and content and all(isinstance(block, dict) for block in content)
        if content is not None and not has_blocks:
            text = content if isinstance(content, str) else readable(content)
            return Part("result", path, text, id=id, failed=failed)
        inner = list(self.read_content(content, ()))
        provides = tuple(name for part in inner for name in part.provides)
        return Part(
            "result",
            path,
            "\n".join(part.text for part in inner if part.text),
            id=id,
            failed=failed,
            extra_tokens=sum(part.extra_tokens for part in inner),
            extra_bytes=sum(part.extra_bytes for part in inner),
            images=sum(part.images for part in inner),
            attachments=tuple(attachment for part in inner for attachment in part.attachments),
            provides=provides,
            rigid=bool(provides),
        )


def cache_markers(blocks: Sequence[object]) -> Json:
    """The cache markers on some blocks, which whatever replaces them must carry."""
    return {key: b[key] for b in blocks if isinstance(b, dict) for key in CACHE_MARKERS if key in b}


def thinking(path: Path, text: object, signature: object) -> Part:
    """Signed reasoning. The signature holds all of it, and the text may be a summary or nothing."""
    shown, hidden = str(text or ""), len(signature) if isinstance(signature, (str, bytes)) else 0
    unseen = max(0, hidden - len(shown)) // 4
    return Part("thinking", path, shown, signed=bool(hidden), extra_tokens=unseen, extra_bytes=hidden)


def made_by(call: Part, program: object) -> Part:
    """A call, marked as made by this program on the server, if any is named."""
    if not program:
        return call
    return replace(call, needs=(str(program),), for_program=True, rigid=True)


def objects(holder: Json, key: str) -> list[Json]:
    """A field that must be a list of objects, if it is there."""
    if not isinstance(items := holder.get(key) or [], list) or not all(isinstance(item, dict) for item in items):
        raise InvalidInput(f"{key!r} must be a list of objects")
    return items


def string(holder: Json, key: str) -> str:
    """A field that must be text."""
    if not isinstance(value := holder.get(key), str):
        raise InvalidInput(f"{key!r} must be text, not {value!r:.40}" if key in holder else f"{key!r} is missing")
    return value


def nested(holder: Json, key: str) -> Json:
    """A field that should be an object, or an empty one."""
    return value if isinstance(value := holder.get(key), dict) else {}


def role_of(raw: Json, roles: dict[str, Role], key: str = "role") -> Role:
    """The neutral name of a message's role."""
    if (role := string(raw, key)) not in roles:
        raise InvalidInput(f"unknown role {role!r:.40}; expected one of {', '.join(roles)}")
    return roles[role]


def block_types(raw: Json) -> set[str]:
    """The types of a message's blocks."""
    content = raw.get("content")
    return (
        {str(block.get("type")) for block in content if isinstance(block, dict)} if isinstance(content, list) else set()
    )


def opaque(block: Json, path: Path, kind: Kind = "other") -> Part:
    """A block or item that is only counted and carried: one of a server's own tools, or any of an unknown type.

    Nothing here goes by the block's type, so a type that a provider adds next year gets the same care. Encrypted
    content costs about what its plain text would, and media cost what they do anywhere else.
    """
    contents = _Contents()
    text = readable(contents.visible(block, ""))
    offers, needs = _ids(block)
    part = Part(
        kind,
        path,
        text,
        extra_tokens=contents.hidden // 4,
        extra_bytes=contents.hidden,
        offers=offers,
        needs=needs,
        provides=tuple(contents.tools),
    )
    return media.holding(part, contents.attachments)


class _Contents:
    """What a walk through a block finds in it, beside text."""

    def __init__(self) -> None:
        self.hidden = 0
        self.attachments: list[Attachment] = []
        self.tools: list[str] = []

    def visible(self, value: Any, label: str) -> Any:
        """A value without what the model does not read as text."""
        if isinstance(value, list):
            return [self.visible(item, label) for item in value]
        if not isinstance(value, dict):
            return value
        if value.get("type") == "tool_reference":
            self.tools.append(str(value.get("tool_name") or value.get("name")))
        label = f"{label} {value.get('type', '')}"
        shown = {}
        for key, item in value.items():
            if isinstance(item, str) and key.startswith(("encrypted", "signature")):
                self.hidden += len(item)
            elif attachment := media.in_field(value, key, label):
                self.attachments.append(attachment)
            elif key not in CACHE_MARKERS:
                shown[key] = self.visible(item, f"{label} {key}")
        return shown


def _ids(block: Json) -> tuple[tuple[str, ...], tuple[str, ...]]:
    """The ids that a block has, and those of others that it names. Which of those are in the history is found later."""
    inner = (value for key, value in block.items() if isinstance(value, dict) and key not in _PAYLOADS)
    fields = [field for holder in (block, *inner) for field in holder.items() if isinstance(field[1], str) and field[1]]
    own = tuple(value for key, value in fields if key in _OWN_IDS)
    named = tuple(value for key, value in fields if key.endswith(("_id", "Id")))
    # A call has its id in the same field in which a result names it.
    if str(block.get("type")).endswith(("_call", "program")) or "toolUse" in block:
        named = tuple(id for id in named if id not in own)
    return own, named
