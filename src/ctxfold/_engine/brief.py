"""The brief: a checkpoint of a whole history, in words for a reader who was not there."""

from collections.abc import Iterator
from itertools import islice

from msgspec.structs import replace

from .._core.cache import cached_property
from .._core.edits import Notes
from .._core.errors import CannotFit
from .._core.history import History
from .._meaning.standing import Standing
from .._settings.config import configure
from .._settings.groups import ContentSettings
from .._text.redact import redacted
from .._text.shortening import shorten
from . import tuning
from .budget import Budget
from .checkpoint import Checkpoints, Room
from .checkpoint.offers import Quotations, Section, Tier
from .checkpoint.sections import Sections
from .facts import Facts
from .facts.ledger import Ledger
from .facts.said import Speech
from .facts.step import FactCache
from .terms import Calibration, ModelSummary, Terms, WaysToRecall
from .view import DraftView
from .wording import Wording, for_a_brief


class _BriefLedger(Ledger):
    """What a harness told its agent of tools, modes and limits does not hold for the next, which has its own."""

    @cached_property
    def standing(self) -> list[Standing]:
        """The blocks that may be the user's, and the skills and commands that serve the last request."""
        blocks, last = Ledger(self.facts, self.end).standing, _last_request(self.facts)
        commands = {one for one in blocks if one.source == "harness" and one.is_skill and one.at >= last}
        return [one for one in blocks if one.source == "unknown" or one in commands]


class _BriefSections(Sections):
    """A view has its newest steps after the checkpoint. A brief has none, so it quotes how the session ended."""

    offers_what_can_be_read = False  # The files may have changed, and the reader has them at hand.

    def __init__(self, ledger: Ledger, wording: Wording, settings: ContentSettings, tokens: int) -> None:
        super().__init__(ledger, wording)
        self._settings, self._for_ending = settings, int(tuning.FAIR_SHARE * tokens)

    def summary(self, summary: ModelSummary) -> Section:
        """The last things that the agent said and did, in the place of a model's account."""
        count, room, ending = self.ledger.facts.count, self._for_ending, []
        for label, text, is_output in islice(self._newest_first_since_request(), tuning.RECENT_STEPS):
            if room >= tuning.OPENING:
                ending.append((label, shorten(text, min(room, tuning.FRAME) if is_output else room, count)))
                room -= count("".join(ending[-1]))
        return Quotations(self.wording["summary"], reversed(ending), count, Tier.VITAL)

    def _newest_first_since_request(self) -> Iterator[tuple[str, str, bool]]:
        """Each label and text, and whether that is tool output. An answer stands for the work that led to it."""
        wording, last = self.wording, _last_request(self.ledger.facts)
        for step in reversed([step for step in self.ledger.steps if step.start > last]):
            for action in reversed(step.recorded_actions):
                if action.pair.result is None:
                    yield wording["attempt"], f"{action.brief} ({wording['unknown']})", False
                elif action.refusal is None:
                    label = wording["last_failure" if action.failed else "last_output"].format(call=action.brief)
                    yield label, redacted(action.output, self._settings).strip() or wording["no_output"], True
            for said in reversed(step.said):
                if isinstance(said, Speech) and said.kind in ("answer", "remark") and not said.author:
                    yield wording[said.kind], said.text, False
                    if said.kind == "answer" and not said.is_short:
                        return


def _last_request(facts: Facts) -> int:
    """The place of the user's last message."""
    return max((turn.at for turn in facts.dialogue.turns if turn.words.way == "message"), default=0)


def brief(history: History, terms: Terms, cache: FactCache, source: str, place: str | None) -> Notes:
    """The texts of a brief within the terms' budget, each with its role.

    `source` names the session. `place` says where all of it is, unless the reader can recall it by the brief's ref.
    """
    tokens, end = terms.budget, len(history.messages)
    config = configure(terms.config, {"checkpoint_role": "user", "continuation": None})
    # The checkpoint's shares are those of a view, of which it usually is about half.
    terms = replace(terms, config=config, budget=2 * tokens, fixed={}, calibration=Calibration(), recall=WaysToRecall())
    facts, checkpoints = Facts(history, terms, cache), Checkpoints(config)
    wording = dict(for_a_brief(facts.language if config.language == "auto" else config.language))
    wording |= {key: wording[key].format(source=source) for key in ("intro", "bare")}
    wording["stored"] = wording["stored"].format(place=place) if place else wording["stored_tool"]
    sections = _BriefSections(_BriefLedger(facts, end), wording, config, tokens)
    fold = checkpoints.fold(DraftView(history, (), terms.count), Budget.of(terms), sections, Room(tokens, tokens))
    if (size := sum(terms.count(text) for _, text in fold.notes)) > tokens:
        raise CannotFit(f"a brief of this conversation takes at least {size:,} tokens, and the budget is {tokens:,}")
    return fold.notes
