"""A conversation's ledger as state. Entries are keyed by what they are about, so a step changes few of them."""

from .._core.data import Json
from .._core.history import Step
from .._engine.actions import actions, safe
from .._engine.checkpoint.ledger import Ledger
from .._engine.checkpoint.plan import plan
from .._engine.checkpoint.requests import choose
from .._engine.checkpoint.turns import Turn, reply_text, turns
from .._engine.checkpoint.wording import wording_for
from .._engine.clip import one_line
from .._engine.draft import Draft
from ._cold import Cold

REQUESTS = "user_requests"
# These have limits of their own, and hold words that must stay exact.
VERBATIM = (REQUESTS, "context")
_USER, _CONTEXT = 4000, 1000  # Tokens for the requests, and for each sort of context.
_CONCLUSIONS, _FAILURES, _FILES, _STEPS = 3, 5, 40, 6  # How many of the latest are listed.


def state_of(draft: Draft, cold: Cold) -> Json:
    """The ledger of a whole history. Every step goes to cold state."""
    history, config = draft.history, draft.terms.config
    ledger, asked = Ledger(draft, len(history.messages), wording_for(draft)), turns(history)
    refs = cold.steps(history)
    worked = [(n, step) for n, step in enumerate(history.steps) if step.pairs][-_STEPS:]
    concluded = {str(n): turn.conclusion for n, turn in enumerate(asked, 1) if turn.conclusion}
    attempts = {action.brief: (time, action) for time, action in ledger.timeline if action.pair.result}
    failed = sorted((attempt for attempt in attempts.values() if attempt[1].failed), key=lambda attempt: attempt[0])
    context = {make.__name__: make(_CONTEXT) for make in (ledger.earlier, ledger.standing, ledger.pinned, ledger.notes)}
    state = {
        "context": {name: text for name, text in context.items() if text},
        REQUESTS: _requests(ledger, asked, cold),
        "conclusions": {n: safe(text, config) for n, text in list(concluded.items())[-_CONCLUSIONS:]},
        "plan": plan(draft, history.steps),
        "failures": {action.brief: action.error for _, action in failed[-_FAILURES:]},
        "files": {file.path: file.state + ", stale" * file.stale for file in ledger.known_files[:_FILES][::-1]},
        "latest_steps": {str(n + 1): _step(draft, step, refs[n]) for n, step in worked},
    }
    return {name: section for name, section in state.items() if section}


def _requests(ledger: Ledger, asked: list[Turn], cold: Cold) -> Json:
    """The turns that a checkpoint would keep, shortened where it would shorten them."""
    requests = {}
    for n, entry in sorted(choose(ledger.draft, asked, ledger.wording, _USER, _USER).items()):
        text = asked[n].text if asked[n].text in entry else cold.excerpt(asked[n].text, ledger.count(entry), typed=True)
        requests[str(n + 1)] = {"status": asked[n].status, "text": text}
    return requests


def _step(draft: Draft, step: Step, ref: str) -> Json:
    config = draft.terms.config
    said = one_line(safe(reply_text(draft.history, step), config), 200)
    calls = [action.brief + " (failed)" * action.failed for action in actions(step, config)]
    return ({"said": said} if said else {}) | {"calls": calls, "ref": ref}
