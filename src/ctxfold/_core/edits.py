"""The changes that turn a history into a view. Edits are stored, so their fields are part of the store's format."""

from collections.abc import Iterable
from typing import ClassVar

from msgspec import Struct
from msgspec.structs import replace

from .data import Json, short_digest
from .errors import StoreError
from .history import History, Role

Notes = tuple[tuple[Role, str], ...]


class _Edit(Struct, frozen=True, kw_only=True, gc=False):
    kind: ClassVar[str]
    """The name under which this class is stored."""

    at: int
    """The first message that the edit changes."""
    since: int = 0
    """How long the history was when the edit was made."""
    layer: str = ""
    due: bool = False
    """Whether the edit was made in a compaction that the gates started, and not by a layer on its own condition."""


class Replace(_Edit, frozen=True, kw_only=True):
    """A part becomes this text."""

    kind = "replace"

    slot: int
    text: str
    keeps_media: bool = False


class Omit(_Edit, frozen=True, kw_only=True):
    """A part is left out."""

    kind = "omit"

    slot: int


class Mend(_Edit, frozen=True, kw_only=True):
    """A broken step is put in order."""

    kind = "mend"

    end: int


class Fold(_Edit, frozen=True, kw_only=True):
    """Some steps become a checkpoint, or a boundary marker."""

    kind = "fold"

    end: int
    through: int
    """Past `end` if the user speaks next, since the user's message is merged with the checkpoint."""
    notes: Notes
    """The messages that stand in for the steps. A tool's note answers a call that the format makes up."""
    kept: tuple[int, ...] = ()
    """Messages among the steps that stay."""
    trimmed: tuple[tuple[int, int, str], ...] = ()
    """The parts of kept messages that are not needed: each one's message, its slot, and any text in its place."""
    topic: str = ""
    """What a manual compaction was asked to favour. The stored and public name is "focus"."""
    summary: str = ""
    summarized: int = 0
    """How many messages the summary covers."""

    def part_edits(self) -> list[Replace | Omit]:
        """What the fold does to the messages that it keeps."""
        edits: list[Replace | Omit] = []
        for at, slot, text in self.trimmed:
            edits.append(Replace(at=at, slot=slot, text=text) if text else Omit(at=at, slot=slot))
        return edits


class Drop(_Edit, frozen=True, kw_only=True):
    """The steps of a completed focus are left out."""

    kind = "drop"

    end: int
    kept: tuple[int, ...]
    """The starts of the steps that stay. The last step is among them."""

    def ref(self, history: History) -> str:
        """The ref under which the steps are stored."""
        return short_digest("focus", history.chain[self.at], history.chain[self.end])


class Recall(_Edit, frozen=True, kw_only=True):
    """Passages that are out of view are put beside a user's message. With no text, there are none, or none any more."""

    kind = "recall"

    text: str = ""
    sources: tuple[tuple[int, int], ...] = ()
    """For each quoted part: how many messages before the user's it is, and its slot."""
    elsewhere: tuple[str, ...] = ()
    """The refs of what is quoted from other conversations."""
    as_block: bool = False
    """Whether the user's message had blocks. A client may resend it as a string, and the view must not change."""
    role: Role = "user"
    """The passages are in the user's message, or follow it as a tool's result."""

    def quoted(self, history: History) -> list[str]:
        """The refs of all that is quoted."""
        own = (history.messages[self.at - back].ref(slot) for back, slot in self.sources if back <= self.at)
        return [*self.elsewhere, *own]

    def ref(self, history: History) -> str:
        """The ref in the passages' marker, under which the refs of their sources are stored."""
        return short_digest("recall", history.chain[self.at + 1])


Edit = Replace | Omit | Mend | Fold | Drop | Recall
Edits = tuple[Edit, ...]
_CLASSES: dict[str, type[Edit]] = {edit.kind: edit for edit in (Replace, Omit, Mend, Fold, Drop, Recall)}
_STORED_NAMES = {"topic": "focus"}
_FIELD_NAMES = {stored: name for name, stored in _STORED_NAMES.items()}
_STORED_FIELDS = {
    kind: [(name, _STORED_NAMES.get(name, name)) for name in edit.__struct_fields__] for kind, edit in _CLASSES.items()
}


def combine(earlier: Edits, later: Iterable[Edit]) -> Edits:
    """Add edits. Each supersedes an earlier one in the same place, and a fold supersedes all that it covers."""
    by_place = {_place(edit): edit for edit in (*earlier, *later)}
    edits = [by_place[place] for place in sorted(by_place)]
    for fold in [edit for edit in edits if isinstance(edit, Fold)]:
        edits = [edit for edit in edits if edit is fold or not _covers(fold, edit)]

    # A focus supersedes the focuses inside it.
    kept, dropped_until = [], 0
    for edit in edits:
        if isinstance(edit, Drop):
            if edit.at < dropped_until:
                continue
            dropped_until = edit.end
        kept.append(edit)
    return tuple(kept)


def _covers(fold: Fold, edit: Edit) -> bool:
    return fold.at <= edit.at < fold.end and not (isinstance(edit, Replace) and edit.at in fold.kept)


def _place(edit: Edit) -> tuple[int, int, bool, bool]:
    """Where an edit is. A place holds one edit, and edits of a whole message sort before those of its parts."""
    if isinstance(edit, Replace | Omit):
        return edit.at, edit.slot, False, False
    if isinstance(edit, Recall):
        return edit.at, -2, False, False
    return edit.at, -1, isinstance(edit, Fold), isinstance(edit, Drop)


def reach(edit: Edit) -> int:
    """The length of the shortest history that has all the messages that an edit changes."""
    if isinstance(edit, Fold):
        return max(edit.end, edit.through)
    if isinstance(edit, Drop | Mend):
        return edit.end
    return edit.at + 1


def shift(edit: Edit, by: int) -> Edit:
    """The same edit, for when its messages stand `by` places later."""
    edit = replace(edit, at=edit.at + by, since=edit.since + by)
    if isinstance(edit, Fold):
        edit = replace(edit, trimmed=tuple((at + by, slot, text) for at, slot, text in edit.trimmed))
        return replace(edit, end=edit.end + by, through=edit.through + by, kept=tuple(at + by for at in edit.kept))
    if isinstance(edit, Drop):
        return replace(edit, end=edit.end + by, kept=tuple(at + by for at in edit.kept))
    if isinstance(edit, Mend):
        return replace(edit, end=edit.end + by)
    return edit


def encode(edit: Edit) -> Json:
    """An edit as JSON data."""
    return {"type": edit.kind} | {stored: getattr(edit, name) for name, stored in _STORED_FIELDS[edit.kind]}


def decode(data: Json) -> Edit:
    """The inverse of `encode`. Skipping an edit that a later release wrote would give a wrong view, so it raises."""
    kind = data.get("type")
    if not isinstance(kind, str) or kind not in _CLASSES:
        raise StoreError(f"the store holds an edit of an unknown kind, {kind!r:.40}; upgrade ctxfold to read it")
    values = {_FIELD_NAMES.get(name, name): value for name, value in data.items() if name != "type"}
    try:
        for name in values.keys() & {"notes", "sources", "trimmed"}:
            values[name] = tuple(map(tuple, values[name]))
        for name in values.keys() & {"kept", "elsewhere"}:
            values[name] = tuple(values[name])
        return _CLASSES[kind](**values)
    except TypeError:
        raise StoreError(
            f"the store holds a {kind} edit with other fields than this release knows; upgrade ctxfold to read it"
        ) from None
