"""The recall layer, which puts what a new turn refers to beside it."""

from msgspec.structs import replace

from ..._core import markers
from ..._core.edits import Recall
from ..._core.report import pluralize
from ..._settings.groups import RecallSettings
from ..budget import Budget
from ..checkpoint import Checkpoints
from ..facts import Facts
from ..recall import NewTurn, TurnFindings, new_turn
from ..recall.changes import Changes
from ..recall.choice import Chooser
from ..recall.in_view import InView
from ..recall.index import Indexes, PassageIndex
from ..recall.matching import TurnQuery
from ..recall.notes import after_notes, notes_for
from ..recall.passages import Passage
from ..recall.text import RecalledText
from ..view import DraftView
from . import Phase, Proposal, nothing


class AutoRecall:
    """It acts as a turn arrives, so what it adds counts at the gates. After a compaction it starts afresh.

    `found` is what the service has found for this turn, if it was asked.
    """

    name = "recall"
    phases = (Phase.ARRIVAL, Phase.ROOM_LEFT)

    def __init__(
        self, settings: RecallSettings, checkpoints: Checkpoints, indexes: Indexes, found: TurnFindings | None
    ) -> None:
        self._settings, self._checkpoints, self._indexes, self._found = settings, checkpoints, indexes, found

    def propose(self, view: DraftView, budget: Budget, facts: Facts) -> Proposal:
        turn = new_turn(view, facts)
        if turn is None or (turn.is_settled and not budget.compacting):
            return nothing("no new turn refers to anything")
        changes = Changes(facts)
        text = RecalledText(facts, turn.at, self._checkpoints.wording(facts), changes)
        most = self._most(view, budget, facts.count(text.frame()))
        notes, spent = notes_for(view, turn, self._found, lambda chosen: facts.count(text.write(chosen)), most // 2)
        chooser = Chooser(InView(view), changes, text, facts.count)
        passages = after_notes(notes, self._choose(view, turn, most - spent, chooser))
        if passages:
            edit = replace(_edit(view, turn.at, passages, text), role="tool" if facts.is_reviewed else "user")
            if not budget.compacting or budget.fits(view.apply([edit])):
                return Proposal([edit], f"recalled {pluralize(len(passages), 'passage')}")
        # Another search might find something else, and a retry must get the same view.
        if self._found and not turn.is_settled:
            return Proposal([Recall(at=turn.at)], "nothing out of view matches well")
        return nothing("nothing out of view matches well")

    def _most(self, view: DraftView, budget: Budget, frame: int) -> int:
        most = min(budget.of_room(self._settings.auto_recall), budget.room // 2)
        if budget.compacting:
            return min(most, budget.trigger - view.used - frame)
        return most

    def _choose(self, view: DraftView, turn: NewTurn, most: int, chooser: Chooser) -> list[Passage]:
        """Those of other conversations, which are older, and then this one's own."""

        def best(index: PassageIndex, most: int) -> list[Passage]:
            for reading in turn.readings() if index.length else ():
                query = TurnQuery(reading, turn.last_reply, index, found.similarity)
                if passages := chooser.choose(query, most):
                    return passages
            return []

        found = self._found or TurnFindings()
        own: list[Passage] = []
        if any(not isinstance(edit, Recall) for edit in view.edits) or view.reset is not None:
            own = best(self._indexes.of(view.history), most // 2 if found.elsewhere else most)
        return best(PassageIndex.of(found.elsewhere), most - chooser.spent) + own


def _edit(view: DraftView, at: int, passages: list[Passage], text: RecalledText) -> Recall:
    spots = [text.source(passage) for passage in passages if not passage.origin]
    edit = Recall(
        at=at,
        sources=tuple(dict.fromkeys((at - spot.at, spot.slot) for spot in spots)),
        elsewhere=tuple(dict.fromkeys(passage.origin.ref for passage in passages if passage.origin)),
        as_block=isinstance(view.history.messages[at].raw.get("content"), list),
    )
    return replace(edit, text=markers.enclose("recalled", edit.ref(view.history), text.write(passages)))
