"""Blocks and items that are only counted and carried: those of a server's own tools, and any of an unknown type.

Nothing here goes by a block's type, so a type that a provider adds next year gets the same care.
"""

from typing import Any

from .._core.data import CACHE_MARKERS, Json, Path, readable
from .._core.history import Attachment, Kind, Part
from .._providers import media

_OWN_IDS = ("id", "call_id", "tool_call_id", "toolUseId")
_PAYLOADS = ("input", "arguments", "args", "action", "output", "response")  # An id in these is the tool's business.


def opaque(block: Json, path: Path, kind: Kind = Kind.OTHER) -> Part:
    """Encrypted content costs about what its plain text would, and media cost what they do anywhere else."""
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
