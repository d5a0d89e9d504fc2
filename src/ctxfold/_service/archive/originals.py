"""Originals as plain text, for `recall`, `search` and `grep`: writing them, and reading one back whole."""

import re
from collections.abc import Collection

from ..._core.data import dumps, value_at
from ..._core.errors import MissingRef
from ..._core.history import History, Message, Part
from ..._core.owner import Owner
from ..._stores.base import Storage, Text
from . import damage

# A link names the original's own ref, which no text in that original can know.
_LINK = "\n=== ref={ref} follows ref={earlier} ==="
_LAST_LINK = re.compile(_LINK.format(ref=r"(\w+)", earlier=r"(\w+)") + r"\Z")
_LONGEST_LINK = 100


def text_of_messages(history: History, start: int, end: int) -> list[str]:
    """Some messages, with a heading over each part."""
    pieces = []
    for at, _, part in history.spots(start, end):
        pieces += ["\n", heading(at, history.messages[at].role, part), part.text]
    return pieces[1:]


def heading(at: int, role: str, part: Part) -> str:
    """The line over a part of the message in this place."""
    what = role if part.kind == "text" else f"{part.kind} {part.name}".strip()
    return f"=== message {at + 1}: {what} ===\n"


def text_of_fold(history: History, start: int, end: int) -> Text:
    """The messages that one fold took. A last line names the fold before it, so that the loss of that one shows."""
    pieces = text_of_messages(history, start, end)
    if start:
        pieces.append(link(history.ref(end), history.ref(start)))
    return pieces


def link(ref: str, earlier: str | None) -> str:
    """The last line of a fold's original, which names the fold before it if there is one."""
    return _LINK.format(ref=ref, earlier=earlier) if earlier else ""


def unlinked(ref: str, text: str) -> tuple[str, str | None]:
    """An original without its link, and the ref that the link names."""
    found = _LAST_LINK.search(text, max(0, len(text) - _LONGEST_LINK))
    if found is None or found[1] != ref:
        return text, None
    return text[: found.start()], found[2]


def text_of_part(message: Message, slot: int) -> Text:
    """A part exactly as it was. Media has no text, so it gives its JSON."""
    part = message.parts[slot]
    if part.text or not part.extra_tokens:
        return part.text
    return dumps(value_at(message.raw, part.path))


def whole_original(store: Storage, owner: Owner, ref: str, among: Collection[str] | None = None) -> str:
    """An original. For a checkpoint, the steps of its own fold come first, and then those of each earlier one.

    A ref that is not `among` those given is missing, in the same words, so that nobody learns that it is stored.
    """
    ref = bare(ref)
    cause = absent(ref)
    if among is not None and ref not in among:
        raise MissingRef(cause)
    texts: list[str] = []
    fold: str | None = ref
    while fold:
        text = store.original(owner, fold)
        if text is None:
            if texts:
                cause = f"ref {ref} is not whole: the store has lost its earlier steps, ref {fold}. {damage.HEALING}"
            raise damage.missing(store, owner, [fold], cause)
        text, fold = unlinked(fold, text)
        texts.append(text)
    return "\n".join(texts)


def bare(ref: str) -> str:
    """A ref as it is stored, from one as it was typed."""
    return ref.strip().removeprefix("ref=").lower()


def absent(ref: str) -> str:
    """What is said of a ref that the store does not have."""
    return f"no original under ref {ref!r:.40}: it was collected, or is in another store or scope"
