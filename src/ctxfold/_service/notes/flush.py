"""When notes are written: once before each compaction, on the messages that no notes cover yet."""

from collections.abc import Callable, Collection
from pathlib import Path
from typing import NamedTuple, Protocol

from ..._core.errors import InvalidInput, due_to
from ..._core.history import History
from ..._core.owner import Owner, is_personal
from ..._engine.results import Plan, Result
from ..._formats.request import open_request
from ..._settings.config import Config
from ..._stores.base import Storage
from ..archive.records import Record
from ..archive.unfolding import Unfolded, Unfolder
from ..live import LiveConversation
from ..lookup import turns
from ..meter import Meter
from . import kept
from .writing import NoteWriter

_VERSION = 1


class Noted(NamedTuple):
    """How far a history's notes have got."""

    through: int = 0
    """How many messages they cover."""
    tried_at: int = 0
    """How long the history was at the last flush, whatever came of that."""


class Bookmark(Protocol):
    """Keeps how far a conversation's notes have got. A caller that has a transcript keeps that there."""

    def read(self, history: History) -> Noted: ...
    def write(self, history: History, noted: Noted) -> None: ...


class _StoredBookmark(NamedTuple):
    store: Storage
    owner: Owner

    def read(self, history: History) -> Noted:
        found = [Noted()]
        for key, record in self.store.records(self.owner, Record.NOTED.key()):
            length = record["tried_at"]
            if length < len(history.chain) and key == Record.NOTED.key(history.chain[length]):
                found.append(Noted(record["through"], length))
        return max(found)

    def write(self, history: History, noted: Noted) -> None:
        key = Record.NOTED.key(history.chain[noted.tried_at])
        self.store.put(self.owner, {}, {key: {"version": _VERSION, **noted._asdict()}})


class MemoryFlush:
    """Writes the notes of a service's conversations."""

    def __init__(self, config: Config, store: Storage, meter: Meter, unfolder: Unfolder) -> None:
        self._config, self._store, self._meter, self._unfolder = config, store, meter, unfolder
        self._folder = Path(config.memory).expanduser().absolute() if config.memory else None
        self._writer = NoteWriter(config, meter.count)
        self.bookmark: Bookmark | None = None
        """Set by a service's only caller, if that keeps the history. All of its data is then one person's."""

    def is_on(self, owner: Owner) -> bool:
        """Whether a conversation gets notes. That takes a folder, or a model and recall across conversations."""
        if not is_personal(owner.scope):
            return bool(self._folder and self.bookmark)
        return bool(self._folder or (self._config.across_conversations and self._writer.model))

    def check_name(self, owner: Owner) -> None:
        """Refuse a conversation that would be stored as one with its scope's notes, and be forgotten with them."""
        if owner.conversation == kept.NOTES and (self.is_on(owner) or kept.current(self._store, owner.scope)):
            error = InvalidInput(f"conversation: this scope's notes are stored as {kept.NOTES!r}; choose another id")
            raise due_to("conversation", error)

    def is_near(self, result: Result) -> bool:
        """Whether a compaction is due, or is within the lead. A large message can skip the lead."""
        if result.verdict.due or not isinstance(result, Plan):
            return result.verdict.due
        trigger = result.budget.trigger_tokens
        # In a small window the whole lead would reach back to the start of the cycle.
        return result.budget.tokens(result.view) >= trigger - min(self._config.memory_lead, trigger // 4)

    def flush(
        self,
        conversation: LiveConversation,
        unfolded: Unfolded,
        budget: int,
        compacted_at: int | None = None,
        sources: Callable[[], Collection[str] | None] = lambda: None,
    ) -> None:
        """Write notes, unless that was tried since the history had the length `compacted_at`.

        `sources` gives the conversations whose notes this one may see, or None for all of the scope's.
        """
        owner, history = conversation.owner, unfolded.given.history
        bookmark = self.bookmark or _StoredBookmark(self._store, owner)
        since, tried_at = bookmark.read(history)
        length = len(history.messages)
        if since >= length or (compacted_at is not None and (tried_at > compacted_at or tried_at == length)):
            return
        if self._config.across_conversations and is_personal(owner.scope):
            # A step that is stored after a note is taken for later word on its subject.
            turns.keep_with_answer(self._store, self._meter, owner, unfolded, "")
        raws = [message.raw for message in history.messages[since:]]
        recent = self._unfolder.unfold(open_request(raws, unfolded.request.format.name), owner.scope)
        earlier = kept.current(self._store, owner.scope, sources())
        entry = self._writer.by_model(recent.given.history, earlier, budget)
        # The ledger says what happened, and not what lasts. Without a folder, recall has the very steps for that.
        if entry is None and self._folder:
            whole, part = (self._meter.facts(one.request, one.given, one.branch.workings) for one in (unfolded, recent))
            entry = self._writer.from_ledger(whole, part)
        last = history.steps[-1]
        through = last.start if last.pending else last.end  # A call's results belong with it.
        with conversation.storing:
            if conversation.is_forgotten:
                return
            if entry and (entry.text or entry.replaces):
                text = kept.add(self._store, owner, entry, history)
                if self._folder:
                    kept.NotesFolder(self._folder, owner.scope).add(text)
            bookmark.write(history, Noted(through if entry else since, length))

    def index(self, scope: str) -> None:
        """Let the store catch up with notes that were written by hand, or with another store."""
        if self._folder:
            kept.add_texts(self._store, scope, kept.NotesFolder(self._folder, scope).entries())
