"""Results that are text blocks of a user message, each headed by its tool's name, as Cline and Roo Code write them.

The name ties a result to its call, which is a native one or is written out in the reply as XML. The other blocks of
such a message are the harness's notes and the user's own words, and stay text.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace

from .._core.data import readable
from .._core.history import Kind, Message, Part
from .._meaning import agents
from .._meaning.speakers import RESULT_HEADER

_OPENING = re.compile(f"{RESULT_HEADER.pattern}|{agents.any_of('results', 'headless')}")
_TAG = re.compile(r"<(\w+)>")
_HOLDERS = ("args", "file")  # Roo Code nests a read's path in these.


def has_any(message: Message) -> bool:
    """Whether some text of a message opens like such a result."""
    return any(part.kind is Kind.TEXT and _OPENING.match(part.text) for part in message.parts)


def as_results(parts: Sequence[Part]) -> Iterator[Part]:
    """The parts, with each such text as a result that has its tool's name, if it gives one."""
    announced = None
    for part, following in zip(parts, [*parts[1:], None], strict=True):
        if announced is not None:
            yield replace(part, kind=Kind.RESULT, loose=True, name=announced)
            announced = None
        elif part.kind is Kind.TEXT and (opening := _OPENING.match(part.text)):
            name = next(filter(None, opening.groups()), "")
            # Earlier releases give the header a block of its own.
            is_bare = opening.end() == len(part.text) and RESULT_HEADER.match(part.text)
            if is_bare and following and following.kind is Kind.TEXT:
                announced = name
                yield replace(part, speaker="passing")
            else:
                yield replace(part, kind=Kind.RESULT, loose=True, name=name)
        else:
            yield part


def answering(parts: Sequence[Part], calls: Sequence[Part]) -> tuple[Part, ...]:
    """The parts, with each result in plain text given the id of one of these native calls."""
    waiting = list(calls)
    ids: dict[int, str] = {}
    slots = [slot for slot, part in enumerate(parts) if part.loose]
    # A header may use a shorter name than the call, or be absent. Those results take the remaining calls in order.
    for by_name in (True, False):
        for slot in slots:
            call = next((call for call in waiting if not by_name or call.name == parts[slot].name), None)
            if call and slot not in ids:
                ids[slot] = call.id
                waiting.remove(call)
    paired = list(parts)
    for slot in slots:
        if slot in ids:
            paired[slot] = replace(parts[slot], id=ids[slot])
        else:
            paired[slot] = replace(parts[slot], kind=Kind.TEXT, loose=False, name="", speaker="passing")
    return tuple(paired)


def written_calls(reply: str, name: str) -> list[Part]:
    """The calls to one tool that a reply writes out as XML."""
    calls = []
    for piece in reply.split(f"</{name}>")[:-1]:
        _, is_opened, inside = piece.rpartition(f"<{name}>")
        if is_opened:
            calls.append(Part(Kind.CALL, (), readable(_arguments(inside)), name=name))
    return calls


def _arguments(text: str) -> dict[str, str]:
    """It is not real XML: nothing is escaped, so an argument is whatever lies between its tags."""
    arguments: dict[str, str] = {}
    at = 0
    while tag := _TAG.search(text, at):
        name, at = tag[1], tag.end()
        if name in _HOLDERS:
            continue
        # A file's text may well hold the tag that ends it.
        find = text.rfind if name == "content" else text.find
        if (end := find(f"</{name}>", at)) < 0:
            break
        arguments.setdefault(name, text[at:end].strip("\n"))
        at = end
    return arguments
