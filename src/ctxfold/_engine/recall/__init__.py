"""Finding the passages that a new turn refers to. `layers/recall.py` puts them beside it.

`passages.py` cuts steps into passages, `index.py` holds their words, `matching.py` rates them against the turn,
`changes.py` knows which are out of date, `in_view.py` which the model can see already, `choice.py` decides which come
back, `notes.py` does so for a scope's notes, and `text.py` writes them.
"""

import re
from collections.abc import Mapping, Sequence
from typing import NamedTuple

from ..._core.history import History
from ..._meaning import rules
from ..._meaning.speakers import typed
from .. import tuning
from ..dates import without_stamp
from ..facts import Facts
from ..view import DraftView
from .passages import Passage, questions_in

_ENDS = 1000  # Characters at each end of a long turn that are searched for.
_COMMA = re.compile(r"[,،] |[，、]")
_VALUE = re.compile(r'(?<=": )"[^"]*"|(?<!\S)[^\s\d]*+\d\S*')  # A text in JSON, or a word with a digit.


class SoughtWords(NamedTuple):
    """Words to search for, and the sureness that a match must exceed."""

    words: str
    least: float
    asks: float = 0
    """From 0 to 1: how far the turn is a question and nothing else. A longer turn brings much of what it needs."""


class NewTurn(NamedTuple):
    """Words of the user's that the model has not answered."""

    at: int
    words: str
    last_reply: str
    is_settled: bool
    """A view has shown it, so what stands beside it must stay as it is."""

    def readings(self) -> list[SoughtWords]:
        """The ways to search for it.

        After the whole turn comes its last question, since the rest may be an apology or other news.
        """
        words, questions = self.words.strip(), questions_in(self.words)
        length = max(1, rules.length_in_words(words))
        # A turn that opens with a reaction asks about what it reacts to.
        if length <= tuning.ASIDE and questions and words.startswith(questions[0]):
            asks = min(1, (2 * tuning.SHORT_REPLY / length) ** 2)
            # A few words before a comma may be such a reaction too, or only a greeting.
            opening, *rest = _COMMA.split(words, maxsplit=1)
            may_react = rest and rules.length_in_words(opening) <= tuning.BARE_TURN
            return [SoughtWords(words, tuning.LITTLE, asks * tuning.LESSER**2 if may_react else asks)]
        return [
            SoughtWords(words, tuning.UNSURE),
            *(SoughtWords(last, tuning.SURE) for last in questions[-1:] if last != words),
        ]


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
    words = _without_envelope(history)
    if history.step_at(at).broken or at in view.dropped or rules.only_goes_on(words):
        return None
    replies = (step.reply for step in map(facts.of, reversed(history.steps)) if step.is_reply)
    is_settled = any(edit.at == at for edit in view.recalls) or any(edit.due and edit.since > at for edit in view.edits)
    return NewTurn(at, words, _ends(next(replies, "")), is_settled)


def _without_envelope(history: History) -> str:
    """What the person last wrote. A gateway puts the same lines around every turn, with other ids and times in them."""
    *earlier, newest = ("\n".join(map(typed, history.messages[at].parts)) for at in history.typed[-2:])
    lines = [without_stamp(line) for line in _ends(newest).split("\n")]
    repeated = {_VALUE.sub("", line) for text in earlier if len(lines) > 1 for line in _ends(text).split("\n")}
    return "\n".join([line for line in lines if _VALUE.sub("", line) not in repeated] or lines)


def _ends(text: str) -> str:
    """A request stands before or after its paste."""
    if len(text) <= 2 * _ENDS:
        return text
    return f"{text[:_ENDS]}\n{text[-_ENDS:]}"
