"""The timeline of a stored conversation: from a local agent's stored requests, or else from its edits."""

from collections.abc import Sequence
from itertools import groupby
from typing import Any

from .._core import markers
from .._core.data import Json
from .._core.edits import Edit, Fold, Recall, Replace
from .._core.owner import Owner
from .._formats import named
from .._providers.counting import Count
from .._replay.texts import ShownPiece, Texts
from .._replay.timeline import Change, Lists, Timeline
from .._service import Entry, Meter, Overview, with_earlier

_LOST = ShownPiece("tool", "lost", "")


class Recorded:
    """The timeline of stored requests. It grows with the conversation, and reads no stored message twice."""

    def __init__(self, overview: Overview, meter: Meter, owner: Owner) -> None:
        self._overview, self._meter, self._owner = overview, meter, owner
        self._start_afresh()

    def _start_afresh(self) -> None:
        self._texts = Texts(self._meter.count)
        self._timeline = Timeline(self._texts)
        self._keys: list[str] = []
        self._numbers: dict[str | None, int] = {}  # By key. A request that builds on a lost one has none.
        self._ends: list[tuple[int, int]] = []  # How many pieces and messages there were after each request.
        self._frames: dict[str, list[str]] = {}

    def catch_up(self, records: Sequence[Json]) -> None:
        """Add those of the conversation's records that are new."""
        keys = [record["key"] for record in records]
        if keys == self._keys:
            return
        if keys[: len(self._keys)] != self._keys:  # The conversation was begun again, or a late record sorts earlier.
            self._start_afresh()
        blocks = self._blocks(records[len(self._keys) :])
        for earlier, entry in with_earlier(records):
            if entry.record["key"] not in self._numbers:
                self._add(earlier, entry, blocks)
        self._keys = keys

    def data(self, known: str) -> Json:
        """The document for a page that has the requests as far as the one with this key, or that has none."""
        first = self._numbers.get(known, -1) + 1
        first_piece, first_message = self._ends[first - 1] if first else (0, 0)
        return {
            **self._texts.data(first_piece, first_message),
            "timelines": [{"requests": self._timeline.requests[first:]}],
            "continues": first > 0,
            "known": next(reversed(self._numbers), ""),
            "unreadable": len(self._keys) - len(self._numbers),
        }

    def _blocks(self, records: Sequence[Json]) -> dict[str, Any]:
        """All that some requests newly name, in two reads of the store."""
        names = {name for record in records for name in (*record["history"], *record["view"]) if isinstance(name, str)}
        frames = {record["frame"] for record in records} - self._frames.keys()
        blocks = self._overview.blocks(
            self._owner, [name for name in names | frames if name not in self._texts.numbers]
        )
        inner = {name for frame in frames & blocks.keys() for _, name in _names_in(blocks[frame])}
        return blocks | self._overview.blocks(self._owner, list(inner))

    def _add(self, earlier: Entry, entry: Entry, blocks: dict[str, Any]) -> None:
        record = entry.record
        for field in ("history", "view"):
            for name in record[field]:
                if isinstance(name, str):
                    self._add_message(name, record["format"], blocks, is_original=field == "history")
        before, now = Lists(earlier.history, earlier.view), Lists(entry.history, entry.view)
        self._timeline.add(
            self._numbers.get(record["after"]), before, now, self._frame(record, blocks), figures_of(record)
        )
        self._numbers[record["key"]] = len(self._ends)
        self._ends.append((len(self._texts.pieces), len(self._texts.messages)))

    def _frame(self, record: Json, blocks: dict[str, Any]) -> list[str]:
        key = record["frame"]
        if key not in self._frames:
            listed = _names_in(blocks[key]) if key in blocks else [("", key)]
            for field, name in listed:
                if field and name in blocks:
                    self._texts.add_fixed(name, field, blocks[name])
                else:
                    self._add_message(name, record["format"], blocks, is_original=False)
            self._frames[key] = [name for _, name in listed]
        return self._frames[key]

    def _add_message(self, name: str, format: str, blocks: dict[str, Any], *, is_original: bool) -> None:
        if name in self._texts.numbers:
            return
        if name not in blocks:
            self._texts.add_pieces(name, [self._texts.piece(_LOST)])
            return
        message = self._meter.reader.message(named(format), blocks[name])
        self._texts.add(name, message.as_output or message, is_original=is_original)


def _names_in(frame: Json) -> list[tuple[str, str]]:
    """The name of each block of a frame, after the field that it is in. A system message is in none."""
    listed = []
    for field, names in frame["fixed"].items():
        listed += [(field, name) for name in (names if isinstance(names, list) else [names])]
    return listed + [("", name) for name in frame["prompt"]]


def figures_of(record: Json) -> Json:
    """What the page says of a stored request."""
    figures = {name: record[name] for name in ("time", "model", "budget", "is_side")}
    if record["outcome"] == "shadow":  # The history was sent, and not the view.
        return figures | {"tokens": record["tokens_before"], "shadow": record["tokens_after"]}
    if record["compacted"]:
        figures["reason"] = record["reason"]
    return figures | {"tokens": record["tokens_after"], "layers": record.get("layers", [])}


# What can be shown of a conversation whose requests were not stored: its edits, each beside its original.


def unrecorded(overview: Overview, count: Count, owner: Owner, edits: list[Edit]) -> Json:
    """The same shape as a timeline, with an entry for each request that made edits. None has a view."""
    texts, requests = Texts(count), []
    for length, together in groupby(edits, key=lambda edit: edit.since):
        changes = []
        for edit in together:
            if change := _change(overview, owner, texts, edit):
                changes.append(change.data(edit.layer, texts))
        if changes:
            requests.append({"length": length, "changes": changes, "layers": {}})
    return {**texts.data(), "timelines": [{"requests": requests}]}


def _change(overview: Overview, owner: Owner, texts: Texts, edit: Edit) -> Change | None:
    """An edit as a change, or None if it leaves no text, as a repair does."""
    if isinstance(edit, Fold):
        written = [text for _, text in edit.notes]
    elif isinstance(edit, Replace | Recall):
        written = [edit.text]
    else:
        return None
    marker = next(filter(None, map(markers.written, written)), None)
    if marker is None:
        return None
    stand_in = [texts.piece(ShownPiece("user", "text", text, mark=marker.what, ref=marker.ref)) for text in written]
    if isinstance(edit, Recall):
        return Change("recalled", [], stand_in)
    text = overview.original(owner, marker.ref)
    original = _LOST if text is None else ShownPiece("tool", "original", text)
    is_new = edit.layer == "guard" and not edit.due
    is_of_one_part = isinstance(edit, Replace) and marker.what != "focus"
    return Change(marker.what, [texts.piece(original)], stand_in, is_of_one_part=is_of_one_part, on_arrival=is_new)
