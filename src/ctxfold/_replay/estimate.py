"""What a past session's input would have cost behind the proxy, with the look-ups that it would cause."""

from collections.abc import Callable, Container
from functools import reduce
from typing import NamedTuple

from .._agents.log import Log
from .._core.data import dumps
from .._core.errors import CannotFit, InvalidInput
from .._core.owner import Owner
from .._formats.usage import Reported
from .._service import Ask, Service, offered_tools
from .._settings.budget import NO_WINDOW, Window, below_the_agent, budget_for, known_window
from .._settings.config import Config, configure
from .as_recorded import AsRecorded, Cost
from .look_ups import NetPrice
from .needs import ViewSearch, text_of
from .recording import LastView, Recording

CompactsAt = Callable[[str | None, int | None], int]
"""The size at which the agent usually compacts, for a model and its window, or 0 if that is not known."""


class Estimate(NamedTuple):
    """Three prices of the same requests' input: those of the conversation itself, without sub-agents or dead ends."""

    reported: Cost
    as_recorded: Cost
    with_ctxfold: Cost
    budget: int
    own_compactions: int
    compactions: int
    look_ups: int


def estimate(
    log: Log,
    config: Config,
    compacts_at: CompactsAt,
    *,
    paid_elsewhere: Container[str] = (),
    advance: Callable[[float], object] = lambda share: None,
) -> Estimate:
    """Play a log at its recorded times, with its usage reported back as the proxy would.

    Requests whose keys are in `paid_elsewhere` are played and not counted. `advance` is told each share that is done.
    """
    recording = Recording.of("", log, configure(config, {"budget": NO_WINDOW, "window": None}))
    agent = recording.as_recorded
    if agent is None or not agent.has_usage:
        raise InvalidInput("it records no usage for its replies")
    budget = _budget(agent, config, recording.model, compacts_at)
    terms = {"budget": budget, "window": None, "model": recording.model, "store": None, "summarizer": None}
    service = Service(configure(config, terms))
    last, search, request = LastView(recording), ViewSearch(text_of), recording.request
    tools = [(tool.name, tool.description, tool.schema) for tool in offered_tools(focus=False, has_project=True)]
    price = NetPrice(recording, agent, search, recording.count(dumps(tools)))
    costs, compactions, now = [], 0, None
    for at, (reply, charge) in enumerate(zip(recording.replies, agent.charges, strict=True)):
        if charge and charge.time:
            now = charge.time.timestamp()
        given = recording.open(request.rebuilt(request.messages[: reply.start])[1])
        try:
            view, receipt, _, _, _ = service.prepare(given, Owner(""), Ask(time=now))
        except CannotFit as error:
            raise InvalidInput(f"request {at + 1}: {error}") from None
        sent = last.send(recording.open(view.request))
        billed = agent.billed(at, sent.size)
        service.observe(view.report, receipt, Reported(billed.input, is_one_reading=True, billed=billed))
        search.turn_to(sent.messages, sent.same)
        costs.append(price.of(at, sent))
        compactions += view.report.compacted
        advance(1 / len(recording.replies))

    def total(each: list[Cost]) -> Cost:
        own = (cost for cost, paid in zip(each, agent.charges, strict=True) if paid and paid.key not in paid_elsewhere)
        return reduce(Cost.plus, own, Cost())

    reported, as_recorded = total(agent.reported()), total(agent.estimated())
    return Estimate(reported, as_recorded, total(costs), budget, len(agent.compactions), compactions, price.look_ups)


def _budget(agent: AsRecorded, config: Config, model: str | None, compacts_at: CompactsAt) -> int:
    """A budget under the size at which the agent compacts. If it ever did, the log shows that size."""
    window = known_window(config, model) or Window(NO_WINDOW, NO_WINDOW)
    point = max(charge.tokens.input for charge in agent.charges if charge)
    if not config.budget and not config.window:  # The agent may have had a larger window than the model is known for.
        window = Window(max(window.size, point), max(window.most_input, point))
    if not agent.compactions:
        point = max(point, compacts_at(model, window.size) or window.most_input)
    return budget_for(config, window=below_the_agent(window, point), caps_output=True)
