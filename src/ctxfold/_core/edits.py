"""The changes that turn a history into a view. They are stored, so their fields are part of the store's format."""

from collections.abc import Iterable
from dataclasses import asdict, dataclass, replace

from .data import REF_LENGTH, Json, digest
from .history import History, Role

Notes = tuple[tuple[Role, str], ...]


@dataclass(frozen=True, slots=True, kw_only=True)
class _Edit:
    at: int
    """The first message that it changes."""
    since: int = 0
    """How long the history was when it was made."""
    layer: str = ""
    due: bool = False
    """Whether the gates had started a compaction."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Replace(_Edit):
    """A part becomes this text."""

    slot: int
    text: str
    keeps_media: bool = False


@dataclass(frozen=True, slots=True, kw_only=True)
class Omit(_Edit):
    """A part is left out."""

    slot: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Mend(_Edit):
    """A broken step is put in order."""

    end: int


@dataclass(frozen=True, slots=True, kw_only=True)
class Fold(_Edit):
    """Some steps become a checkpoint, or a boundary marker."""

    end: int
    through: int
    """Past `end` if the user speaks next, since that message is merged with it."""
    notes: Notes
    """The messages that stand in for the steps."""
    kept: tuple[int, ...] = ()
    """Messages among the steps that stay as they are."""
    focus: str = ""
    summary: str = ""
    summarized: int = 0
    """How many messages the summary covers."""


@dataclass(frozen=True, slots=True, kw_only=True)
class Drop(_Edit):
    """The steps of a completed focus are left out."""

    end: int
    kept: tuple[int, ...]
    """The starts of the steps that stay. The last step is among them."""

    def ref(self, history: History) -> str:
        """The ref under which the steps are stored."""
        return digest("focus", history.chain[self.at], history.chain[self.end])[:REF_LENGTH]


Edit = Replace | Omit | Mend | Fold | Drop
Edits = tuple[Edit, ...]
_TYPES: dict[str, type[Edit]] = {"replace": Replace, "omit": Omit, "mend": Mend, "fold": Fold, "drop": Drop}


def combine(earlier: Edits, later: Iterable[Edit]) -> Edits:
    """Add edits. Each supersedes an earlier one in the same place, and a fold supersedes all that it covers."""
    places = {
        (edit.at, getattr(edit, "slot", -1), isinstance(edit, Fold), isinstance(edit, Drop)): edit
        for edit in (*earlier, *later)
    }
    edits = [places[place] for place in sorted(places)]
    for fold in [edit for edit in edits if isinstance(edit, Fold)]:
        edits = [edit for edit in edits if edit is fold or not fold.at <= edit.at < fold.end]
    for drop in [edit for edit in edits if isinstance(edit, Drop)]:
        edits = [edit for edit in edits if not (isinstance(edit, Drop) and drop.at < edit.at < drop.end)]
    return tuple(edits)


def shift(edit: Edit, by: int) -> Edit:
    """The same edit, for when its messages stand `by` places later."""
    edit = replace(edit, at=edit.at + by, since=edit.since + by)
    if isinstance(edit, Fold):
        return replace(edit, end=edit.end + by, through=edit.through + by, kept=tuple(at + by for at in edit.kept))
    if isinstance(edit, Drop):
        return replace(edit, end=edit.end + by, kept=tuple(at + by for at in edit.kept))
    return replace(edit, end=edit.end + by) if isinstance(edit, Mend) else edit


def encode(edit: Edit) -> Json:
    """An edit as JSON data."""
    return {"type": type(edit).__name__.lower(), **asdict(edit)}


def decode(data: Json) -> Edit:
    """The inverse of `encode`."""
    fields = {key: value for key, value in data.items() if key != "type"}
    if data["type"] == "fold":
        fields["notes"] = tuple(map(tuple, data["notes"]))
    if "kept" in data:
        fields["kept"] = tuple(data["kept"])
    return _TYPES[data["type"]](**fields)
