"""Finding the passages that a new turn refers to. `layers/recall.py` puts them beside it.

`passages.py` cuts steps into passages, `index.py` holds their words, `matching.py` rates them against the turn,
`choice.py` decides which come back, and `text.py` writes them.
"""

from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._meaning import rules
from ..._meaning.speakers import typed
from .. import tuning
from ..facts import Facts
from ..view import DraftView
from .passages import Passage, questions_in

_ENDS = 1000  # Characters at each end of a long turn that are searched for.


class NewTurn(NamedTuple):
    """Words of the user's that the model has not answered."""

    at: int
    words: str
    last_reply: str
    is_settled: bool
    """A view has shown it, so what stands beside it must stay as it is."""

    def readings(self) -> list[tuple[str, float]]:
        """The words to search for, each with the sureness that a match must exceed.

        After the whole turn comes its last question, since the rest may be an apology or other news.
        """
        found = [(self.words, tuning.UNSURE)]
        last = questions_in(self.words)[-1:]
        return found + [(question, tuning.SURE) for question in last if question != self.words.strip()]


class TurnFindings(NamedTuple):
    """What only the service can find out about a turn."""

    similarity: Mapping[str, float] = {}
    """By a passage's text: how many standard deviations closer to the turn it is in meaning than the usual one."""
    elsewhere: Sequence[Passage] = ()
    """Passages of the scope's other conversations that may match, oldest first."""
    notes: Sequence[Sequence[Passage]] = ()
    """The scope's notes, the likeliest first. Each is followed by any later words that must come with it."""


def new_turn(view: DraftView, facts: Facts) -> NewTurn | None:
    """The turn that a history ends in, unless it refers to nothing, or a repair has taken its message apart."""
    history = view.history
    if not history.typed or (at := history.typed[-1]) < view.start:
        return None
    if any(history.messages[later].role == "assistant" for later in range(at, view.length)):
        return None
    words = "\n".join(map(typed, history.messages[at].parts))
    if history.step_at(at).broken or at in view.dropped or rules.only_goes_on(words):
        return None
    replies = (step.reply for step in map(facts.of, reversed(history.steps)) if step.is_reply)
    is_settled = any(edit.at == at for edit in view.recalls) or any(edit.due and edit.since > at for edit in view.edits)
    return NewTurn(at, _ends(words), _ends(next(replies, "")), is_settled)


def _ends(text: str) -> str:
    """A request stands before or after its paste."""
    if len(text) <= 2 * _ENDS:
        return text
    return f"{text[:_ENDS]}\n{text[-_ENDS:]}"
