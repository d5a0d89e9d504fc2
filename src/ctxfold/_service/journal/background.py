"""What a reader must know of a text from a local agent's conversation: whose it is, from when, and if it was undone."""

from bisect import bisect_right
from collections.abc import Iterable, Sequence
from itertools import pairwise, takewhile
from operator import eq

from ..._core.cache import cached_property
from ..._core.data import Json
from ..._core.history import Part
from ..._core.owner import Owner
from ..._engine.dates import day_of
from ..._formats import named
from ..._meaning.speakers import typed, utterances
from ..._stores.base import Storage
from ..archive.records import Record
from . import journal, sessions, transcripts
from .journal import Entry

_UNDONE = "undone: the user rewound the conversation to before this"
_PARTLY_UNDONE = "some or all of it was undone: the user rewound the conversation, and search marks those lines"


class Background:
    """The journal of one conversation. A session that `is_present` needs no telling who it is."""

    def __init__(self, store: Storage, owner: Owner, is_present: bool = False) -> None:
        self._store, self._owner, self._is_present = store, owner, is_present

    def note(self, ref: str, line: str) -> str:
        """What to say beside a line of an original."""
        return "; ".join(filter(None, (self._source(ref), _UNDONE * (line.strip() in self._undone))))

    def heading(self, ref: str, text: str) -> str:
        """What to say over a whole original, as a line."""
        is_undone = not self._undone.isdisjoint(_lines([text]))
        source = self._source(ref)
        notes = "; ".join(filter(None, (source and f"from an earlier session: {source}", _PARTLY_UNDONE * is_undone)))
        return notes and f"[{notes}]\n"

    def speaker(self, ref: str, line: int, otherwise: str) -> str:
        """Who said a line. What a sub-agent is told in the user's role are its parent's words."""
        speaker = otherwise
        if record := self._transcripts.get(ref):
            speaker = record["speakers"][bisect_right(record["speakers"], line, key=lambda pair: pair[0]) - 1][1]
        return "" if speaker == "user" and self._is_helper else speaker

    @cached_property
    def source(self) -> str:
        """The agent, and the days in UTC on which it worked."""
        if not (self._members and self._entries):
            return ""
        times = (self._entries[end].record["time"] for end in (0, -1))
        days = " to ".join(dict.fromkeys(map(day_of, times)))
        agent = self._members[-1]["agent"] or "an agent"
        return f"{'a sub-agent of ' * self._is_helper}{agent}, {days}"

    def _source(self, ref: str) -> str:
        """The originals of a brief are another session's, wherever they are kept."""
        return self._transcripts.get(ref, {}).get("source") or ("" if self._is_present else self.source)

    @cached_property
    def _members(self) -> list[Json]:
        return sessions.members(self._store, self._owner)

    @cached_property
    def _is_helper(self) -> bool:
        return bool(self._members) and all(member["is_side"] for member in self._members)

    @cached_property
    def _entries(self) -> list[Entry]:
        return list(journal.entries(journal.records_of(self._store, self._owner))) if self._members else []

    @cached_property
    def _transcripts(self) -> dict[str, Json]:
        if not self._members:
            return {}
        briefs = self._store.starting(self._owner, Record.BRIEF.key())
        return {record["ref"]: record for record in (*transcripts.of(self._store, self._owner), *briefs)}

    @cached_property
    def _undone(self) -> set[str]:
        """The lines that only rewound branches have. The user may have gone back to a branch since."""
        steps = [entry for entry in self._entries if not entry.record["is_side"]]
        rewound: set[str] = set()
        texts = []
        for earlier, later in pairwise(steps):
            if lost := self._rewound(earlier, later):
                rewound.update(lost)
                texts.append(journal.reply_to(self._store, self._owner, earlier.record))
        if not rewound:
            return set()
        rewound.difference_update(steps[-1].history)
        standing = {name for entry in steps for name in entry.history} - rewound
        undone, kept = (
            _lines(part.text for _, parts in self._read(steps[-1], names) for part in parts)
            for names in (rewound, standing)
        )
        kept |= _lines([journal.reply_to(self._store, self._owner, steps[-1].record)])
        return (undone | _lines(texts)) - kept

    def _rewound(self, earlier: Entry, later: Entry) -> list[str]:
        """The blocks that a request lacks of the one before, if the user took a turn back.

        An agent that compacts or prunes also drops messages. But it cuts at a step of its own, or keeps its latest
        steps, or brings a summary.
        """
        if later.history[: len(earlier.history)] == earlier.history:
            return []
        shared = sum(takewhile(bool, map(eq, earlier.history, later.history)))
        lost, new = earlier.history[shared:], later.history[shared:]
        if lost[-1] in new:
            return []
        if any(_is_summary(part) for _, parts in self._read(later, new) for part in parts):
            return []
        for role, parts in self._read(earlier, lost):
            if role == "assistant" or any(part.kind == "result" for part in parts):
                return []
            if role == "user" and any(map(typed, parts)):
                return lost
        return []

    def _read(self, entry: Entry, names: Iterable[str]) -> list[tuple[str, Sequence[Part]]]:
        """The role and the parts of each of these blocks that the store still has."""
        found = journal.blocks(self._store, self._owner, names)
        return [named(entry.record["format"]).read(message)[:2] for message in found.values()]


def _is_summary(part: Part) -> bool:
    return part.kind == "summary" or any(one.speaker == "earlier" for one in utterances(part))


def _lines(texts: Iterable[str]) -> set[str]:
    return {line.strip() for text in texts for line in text.split("\n")} - {""}
