"""What the sender of a handoff needs: its stored messages, cold state, and a conversation's ledger as state.

Cold state is whole texts in the store. The short forms that stand for them in a message are warm state.
"""

from typing import Any

from .._core.data import Json, short_digest
from .._core.history import History
from .._core.owner import Owner
from .._engine.checkpoint import Checkpoints
from .._engine.checkpoint.dialogue import DialogueSection
from .._engine.checkpoint.offers import within
from .._engine.checkpoint.sections import Sections
from .._engine.checkpoint.standing import StandingSections
from .._engine.facts.step import StepFacts
from .._formats.request import Request
from .._stores.base import Storage, Text
from .._text.pack import Packing
from .._text.shortening import one_line, shorten
from .archive.damage import all_records
from .archive.originals import text_of_messages
from .archive.records import Record
from .preparation import Preparer

REQUESTS_KEY = "user_requests"
_WARM = 100  # Tokens of a text that a checkpoint keeps.
_NOTE = 20  # A text is not shortened by less than its ref would add.
_USER, _CONTEXT = 4000, 1000  # Tokens for the requests, and for each sort of context.
_CONCLUSIONS, _FAILURES, _FILES, _STEPS = 3, 5, 40, 6  # How many of the latest are listed.


class Handoff:
    """Serves one message: collects the originals that the message refers to, and stores them with it."""

    def __init__(self, store: Storage, preparer: Preparer, owner: Owner) -> None:
        self._store, self._preparer, self._owner = store, preparer, owner
        self.count = preparer.meter.count
        self._originals: dict[str, Text] = {}

    def stored_messages(self) -> list[str]:
        """Every message that has been sent, in no order."""
        return [record["message"] for record in all_records(self._store, self._owner, Record.HANDOFF)]

    def store(self, run: int, number: int, message: str) -> None:
        """Store the originals, and then the message."""
        records = {Record.HANDOFF.key(f"{run}-{number}"): {"message": message}}
        self._store.put(self._owner, self._originals, records)

    def warm(self, value: Any) -> Any:
        """A value of the same shape, with an excerpt for each long text."""
        if isinstance(value, dict):
            return {key: self.warm(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.warm(item) for item in value]
        if isinstance(value, str) and self.count(value) > _WARM + _NOTE:
            return self._with_ref(shorten(value, _WARM, self.count), value)
        return value

    def ledger(self, request: Request) -> tuple[Json, bool]:
        """The ledger of a history or a view, and whether it ends in an answer to the user.

        Entries are keyed by what they are about, so a step changes few of them. Every step goes to cold state.
        """
        facts = self._preparer.facts(request, self._owner)
        sections = Checkpoints(self._preparer.config).sections(facts, len(facts.history.messages))
        ledger, refs = sections.ledger, self._step_refs(facts.history)

        standing = StandingSections(ledger, sections.wording, trigger=4 * _CONTEXT, target=2 * _CONTEXT)
        standing.keep(_CONTEXT, says_what_is_missing=True)
        context = {
            "earlier": "".join(within(_CONTEXT, sections.earlier())),
            **standing.sections(),
            "pinned": "".join(within(_CONTEXT, sections.pinned())),
            "notes": "".join(within(_CONTEXT, sections.notes())),
        }
        conclusions = [
            (str(number), turn.answer.text) for number, turn in enumerate(facts.dialogue.turns, 1) if turn.answer
        ]
        last_tries = {action.brief: (time, action) for time, action in ledger.timeline if action.pair.result}
        failed = [action for _, action in sorted(last_tries.values(), key=lambda pair: pair[0]) if action.failed]
        worked = [(number, step) for number, step in enumerate(facts.steps) if step.has_calls]
        state = {
            "context": {name: text for name, text in context.items() if text},
            REQUESTS_KEY: self._requests(sections),
            "conclusions": dict(conclusions[-_CONCLUSIONS:]),
            "plan": [str(item) for item in ledger.todo],
            "failures": {action.brief: action.error for action in failed[-_FAILURES:]},
            "files": {file.path: file.state + ", stale" * file.stale for file in reversed(ledger.files[:_FILES])},
            "latest_steps": {str(number + 1): _step(step, refs[number]) for number, step in worked[-_STEPS:]},
        }
        is_answered = any(step.is_reply and not step.has_calls for step in facts.steps[-1:])
        return {name: section for name, section in state.items() if section}, is_answered

    def _requests(self, sections: Sections) -> Json:
        """The turns that a checkpoint would keep, shortened where it would shorten them."""
        facts, requests = sections.ledger.facts, {}
        dialogue = DialogueSection(facts, facts.dialogue.turns, sections.wording, _USER)
        packing = Packing(dialogue.rarities)
        dialogue.keep_request(packing)
        dialogue.keep_users_words(packing, _USER, _USER - packing.spent)
        for number, turn in enumerate(facts.dialogue.turns, 1):
            if turn in dialogue.turns and (text := dialogue.turns[turn].text(packing.chosen)) is not None:
                if text != turn.words.text:
                    text = self._with_ref(text, turn.words.text)
                requests[str(number)] = {"status": turn.status, "text": text}
        return requests

    def _step_refs(self, history: History) -> list[str]:
        steps = {short_digest("step", history.chain[step.end]): step for step in history.steps}
        held = self._store.held(self._owner, list(steps))
        for ref, step in steps.items():
            if ref not in held:
                self._originals[ref] = text_of_messages(history, step.start, step.end)
        return list(steps)

    def _with_ref(self, excerpt: str, whole: str) -> str:
        ref = short_digest(whole)
        self._originals[ref] = whole
        return f"{excerpt}\n[shortened; the whole text has ref={ref}]"


def _step(step: StepFacts, ref: str) -> Json:
    entry: Json = {}
    if step.reply:
        entry["said"] = one_line(step.reply, 200)
    return entry | {"calls": [action.brief + " (failed)" * action.failed for action in step.actions], "ref": ref}
