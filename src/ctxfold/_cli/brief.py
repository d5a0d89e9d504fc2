"""The command that prints a handover, and the same handover for `run --from`."""

import os
from argparse import Namespace
from dataclasses import replace
from typing import NamedTuple

from .._agents.log import Log
from .._core.checks import without_password
from .._core.errors import InvalidInput
from .._formats.request import Request, open_request
from .._proxy.options import LOCAL_SCOPE
from .._service import Brief, Service
from .._settings.config import Config
from .setup import config_from, matching, opened
from .terminal import harmless, harmless_line, show

BUDGET = 8000
_OF_A_SUB_AGENT = "; the log is a sub-agent's, so what is marked as the user's may be from the agent that started it"
_LONGEST_NAME = 200  # Characters.


class _EarlierSession(NamedTuple):
    request: Request
    scope: str
    source: str
    """The agent and the date, as far as they are known."""
    place: str
    """Where a reader finds all of it."""


def brief(arguments: Namespace) -> None:
    """Print a handover of a conversation, for any agent or person to carry on from."""
    config = config_from(arguments)
    service = _service_for(config)
    # The settings' budget is that of a view, so only the flag counts here.
    budget = config.budget if arguments.budget and config.budget else BUDGET
    request, scope, source, place = _earlier_session(service, arguments.conversation or "last")
    show(harmless(service.brief(request, scope, budget, source, place)) + "\n")


def brief_to_start_with(config: Config, name: str) -> Brief:
    """The brief for a launch. It leaves most of a small budget to the agent's own work."""
    service = _service_for(config)
    request, scope, source, _ = _earlier_session(service, name)
    budget = min(BUDGET, (config.budget or config.window or 4 * BUDGET) // 4)
    return service.brief_for_a_launch(request, scope, budget, source)


def _service_for(config: Config) -> Service:
    """A brief needs no model, so the settings need not name one that is known."""
    return Service(replace(config, model=None, summarizer=None, embedder=None))


def _earlier_session(service: Service, name: str) -> _EarlierSession:
    """The latest conversation in this project, the log in a file, or the conversation whose id starts this way."""
    if not name:
        raise InvalidInput("expected last, a conversation's id or an agent's log")
    if name != "last" and (name == "-" or os.sep in name or "." in name or os.path.isfile(name)):
        with opened(name) as log:
            place = "the log that was piped in" if name == "-" else os.path.abspath(name)
            return _EarlierSession(open_request(log.recorded, log.format), "", _source_of(log), place)
    store = without_password(service.config.store)
    run = os.environ.get("CTXFOLD_RUN")  # An agent that runs the command keeps to its own project.
    stored = (service.for_run(LOCAL_SCOPE, run) if run else service).owners()
    if name == "last":
        owner = service.latest_in_project(LOCAL_SCOPE, os.getcwd())
        if owner is None or owner not in stored:
            raise InvalidInput(f"{store} has no session of this project; name a log that `ctxfold sessions` lists")
    else:
        found = matching(name, (one for one in stored if one.scope == LOCAL_SCOPE))
        if not found:
            raise InvalidInput(f"{name!r:.40} is neither a file nor a conversation in {store}; see ctxfold status")
        owner = found[0]
    request, source = service.stored_session(owner)
    place = f"ctxfold's store, as conversation {owner.conversation}, which `ctxfold show {owner.conversation}` prints"
    return _EarlierSession(request, LOCAL_SCOPE, harmless_line(source, _LONGEST_NAME), place)


def _source_of(log: Log) -> str:
    times = sorted(filter(None, (log.header.started, *(charge.time for charge in log.charges()))))
    days = " to ".join(dict.fromkeys(f"{one:%Y-%m-%d}" for one in times[:1] + times[-1:]))
    where = log.header.folder and f"in {log.header.folder}"
    source = harmless_line(", ".join(filter(None, (log.described, days, where))), _LONGEST_NAME)
    return source + _OF_A_SUB_AGENT * bool(log.header.parent)
