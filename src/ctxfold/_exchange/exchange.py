"""From a request's body to the one that goes upstream, and to others if the upstream refuses it."""

from contextlib import suppress
from dataclasses import replace
from enum import Enum, auto
from heapq import nlargest

from .._core.data import Json
from .._core.errors import CannotFit
from .._core.owner import Owner
from .._core.report import Report
from .._formats.base import nested
from .._formats.request import Request, open_request
from .._formats.usage import Reported
from .._providers.overflow import ErrorClass
from .._service import Ask, Outline, PlacedRequest, RequestOrigin, Service
from .._settings.budget import NO_WINDOW, Window, below_the_agent, known_window, window_without_budget
from .apis import ApiRequest

_LATEST_STEPS = 20
_ON_THE_SIDE = "it is a side request, and fits the model's window"
_LEAST_THINKING = 1024


class Purpose(Enum):
    """What the client has said of a request."""

    UNSTATED = auto()
    SIDE = auto()
    """The request serves the agent's own machinery: a summary, a safety review, a classifier or a title."""
    SIDE_OR_FORK = auto()
    """A side request, or else a fork: the agent's own request with a question added, such as what comes next."""


class Exchange:
    """A request's views. `origin` is given for a local agent, whose conversation the service finds by itself.

    A parsed request takes several times its bytes. So whoever has many in flight calls `release` once a body has been
    written, and `reopen` only before `retry` or `failed` with a refusal that another view may cure.
    """

    def __init__(
        self, service: Service, server: str, owner: Owner, api_request: ApiRequest, origin: RequestOrigin | None = None
    ) -> None:
        self._service, self._server, self._owner, self._origin = service, server, owner, origin
        self.route, self.is_for_a_reply = api_request.route, api_request.is_for_a_reply
        self._tools: list[Json] | None = None  # What is declared in place of the request's own.
        self._open(api_request)
        self.window = known_window(service.config, self.request.model)
        if (own := self.request.window) and (self.window is None or own < self.window.size):
            self.window = Window(own, own)
        self.purpose = Purpose.UNSTATED
        self.compacts_at = 0
        """The size at which the agent would compact by itself, if that is known."""
        self.is_recorded = False
        """Whether `record` stores the request even if it is not a local agent's."""
        self.is_main = False
        """Whether the request is a step of the agent itself, and not one on the side or of a sub-agent."""
        self._lowest_named = NO_WINDOW
        self._widened: Window | None = None
        self._was_refused = False
        self._recorded = ""  # The name under which the request was stored.
        self._output_cap: int | None = None

    def _open(self, api_request: ApiRequest) -> None:
        self.api_request = api_request
        self.outgoing = api_request.outer
        """The whole body to send. If nothing has changed it is the very one that came."""
        self.request = replace(
            open_request(api_request.body, api_request.route.api.format), named_model=api_request.model
        )
        self._unfolded = self._service.read(self.request, self._owner.scope)
        self._place: PlacedRequest | None = None
        if self._origin:
            self._place = self._service.place(self._unfolded, self._owner.scope, self._origin)
            self._owner = self._place.owner
            if briefed := self._service.opened_with_brief(self._place):
                self.request, self._unfolded = briefed, self._service.read(briefed, self._owner.scope)
                self._place = self._place._replace(request=briefed, given=self._unfolded.given)
        self._use(self._tools)

    def _use(self, tools: list[Json] | None) -> None:
        """Put other tools in the request. None leaves it as it is."""
        if tools is not None:
            body, fixed = {**(self.request.body or {}), "tools": tools}, {**self.request.fixed, "tools": tools}
            self._tools, self.request = tools, replace(self.request, body=body, fixed=fixed)
            self._unfolded = self._unfolded._replace(request=self.request)

    def _declare(self) -> bool:
        """Choose the tools by the history's edits as they now are. Returns whether that has changed them."""
        declare, before = self.api_request.declare, self._tools
        if declare:
            self._use(declare(self._service.footing(self._unfolded, self._owner, self._ask)))
        return self._tools != before

    def release(self) -> None:
        """Let go of all text."""
        del self.api_request, self.outgoing, self.request, self._unfolded, self._place
        self._attempts.release()

    def reopen(self, api_request: ApiRequest) -> None:
        """Take the same request back, parsed again."""
        self._open(api_request)
        self._attempts.reopen(self._unfolded)

    @property
    def outline(self) -> Outline:
        """What the figures need of the view last made."""
        return Outline.of(self._attempts.prepared)

    @property
    def report(self) -> Report:
        """The report of the view last made."""
        return self._attempts.report

    @property
    def owner(self) -> Owner:
        """Whose conversation the request is in."""
        return Owner(self._owner.scope, self.report.conversation)

    @property
    def off_limits(self) -> str | None:
        """Why the messages go up as they came, if the budget has no say."""
        return self.request.off_limits or self._attempts.off_limits

    def widen(self, size: int) -> None:
        """Note that the request asks for a larger window than its model has by default. The settings still win."""
        if not self._service.config.window and size > max(self._models_window() or (0,)):
            self._widened = Window(size, size)
            if not self._service.config.budget:
                self.window = self._widened

    def start(self) -> None:
        """Make the first view."""
        window = self.window or Window(NO_WINDOW, NO_WINDOW)
        is_side, is_of_a_helper = self._is_side_request(), self._origin and self._origin.helper
        self.is_main = self.purpose is Purpose.UNSTATED and not (is_side or is_of_a_helper or self.route.counts)
        if is_side:
            self._within(window, _ON_THE_SIDE)
            learnt = self._attempts.learnt
            limits = (*(self._models_window() or window), learnt.window, learnt.budget)
            if self.report.tokens_after < min(filter(None, limits)):
                return
        elif self.compacts_at:
            with suppress(CannotFit):  # The model may still take it, and then the agent can compact as it always did.
                self._within(below_the_agent(window, self.compacts_at, self._large_step()))
                return
        self._within(window)

    def _large_step(self) -> int:
        """The size that two of the latest steps have reached, and that the next one may well reach too."""
        history = self._unfolded.given.history
        totals, latest = history.totals, history.steps[-_LATEST_STEPS:]
        return nlargest(2, [0, 0, *(totals[step.end].tokens - totals[step.start].tokens for step in latest)])[1]

    def _is_side_request(self) -> bool:
        """To mistake a step for a side request costs tokens. The reverse hides text from a summary or a review."""
        if self.purpose is Purpose.SIDE_OR_FORK:
            # A fork follows every turn, and is cheap only while it shares the agent's view and so its cache.
            return not self._service.has_edits(self._unfolded, self._owner)
        return self.purpose is Purpose.SIDE or bool(self._place and self._service.is_side_request(self._place))

    def _models_window(self) -> Window | None:
        """The model's window, whatever budget has been set."""
        config = self._service.config
        if config.budget:
            return self._widened or window_without_budget(config, self.request.model)
        return self.window

    def _within(self, window: Window, off_limits: str | None = None) -> None:
        folder = self._origin.folder if self._origin else ""
        self._ask = Ask(
            commands=True, window=window, caps_output=True, server=self._server, off_limits=off_limits, folder=folder
        )
        self._declare()
        self._attempts = self._service.attempts(self._unfolded, self._owner, self._ask)
        self._write()

    def classify(self, status: int | BaseException | None, body: object = None) -> ErrorClass:
        """Why the upstream refused."""
        return self._attempts.classify(status, body)

    def retry(self, error: ErrorClass) -> bool:
        """Move `outgoing` on after a refusal. False means that there is nothing better to send."""
        refused = self._attempts.size, self._output_cap
        if error.overflow and self._attempts.off_limits and not self._was_refused:
            self._was_refused = True
            self.start()
            if (self._attempts.size, self._output_cap) != refused:
                return True
        if error.overflow and error.limit and error.limit < min(self._lowest_named, self._window_size()):
            # A lower cap on output may be all that it takes.
            self._lowest_named = error.limit
            self._attempts.learn(error)
            self.start()
            if (self._attempts.size, self._output_cap) != refused:
                return True
        if not self._attempts.retry(error):
            return False
        self._write()
        return True

    def succeeded(self, reported: Reported | None) -> None:
        """Learn from the reply to the request that got through."""
        if not self.route.counts:
            # For its own compaction, a server reads a prompt of its own beside the view.
            self._attempts.succeeded(reported if self.is_for_a_reply else None)

    @property
    def remembers(self) -> bool:
        """Whether the reply's answer is wanted for `remember`."""
        return self.is_for_a_reply and self._attempts.remembers

    def remember(self, answer: str) -> None:
        """Store the model's final answer for the scope's other conversations. This needs the request's text."""
        self._attempts.remember(answer)

    def failed(self, error: ErrorClass) -> None:
        """Learn from an error in the middle of a stream."""
        self._attempts.failed(error)

    def record(self, outcome: str) -> None:
        """Store the request if that is wanted, if it brings its history and if a model is to read it."""
        place = self._place
        if self.is_recorded and not place:
            self._owner = self.owner
            place = self._service.place_alone(self._unfolded, self._owner)
        if place and not self.route.counts and not self.request.off_limits:
            self._recorded = self._service.record(place, self._attempts.prepared, outcome, self.is_for_a_reply)

    @property
    def awaits_reply(self) -> bool:
        """Whether the reply's answer is wanted for `record_reply`."""
        return self.is_for_a_reply and bool(self._recorded)

    def record_reply(self, answer: str) -> None:
        """Store the answer to a request that has been stored. No later request brings a session's last answer."""
        if self.awaits_reply:
            self._service.record_reply(self._owner, self._recorded, answer)

    def own_limit(self) -> int | None:
        """The size at which the agent would have had to compact without ctxfold."""
        sizes = [*(self._models_window() or ()), self.compacts_at, self._attempts.learnt.window]
        return min((size for size in sizes if size and size < NO_WINDOW), default=None)

    def _window_size(self) -> int:
        """The smallest window that anyone has named, unless the view is being sent in spite of it."""
        size = self.window.size if self.window else NO_WINDOW
        stated = self._attempts.learnt.window
        if stated and self.report.tokens_after < stated:
            return min(size, stated)
        return size

    def _cap(self) -> int | None:
        """A cap on output that the window has room for, if the request's own must be lowered."""
        # A side request keeps even its cap on output, unless the upstream refuses that.
        if self.request.off_limits or (self._attempts.off_limits and not self._was_refused):
            return None
        left = max(1, self._window_size() - self.report.tokens_after)
        return left if left < (self.request.output or 0) else None

    def _write(self) -> None:
        if self._tools and any(layer.edits for layer in self.report.layers) and self._declare():
            self._attempts.with_other_tools(self._unfolded)
        body, self._output_cap = self._attempts.outgoing, self._cap()
        if self._output_cap:
            body = _capped(body, self.request, self._output_cap)
        if body == self.api_request.body:
            self.outgoing = self.api_request.outer
        else:
            self.outgoing = self.api_request.holding(body)


def _capped(body: Json, request: Request, left: int) -> Json:
    """A body that asks for no more output than the window has left."""
    for *outer, key in request.format.output_paths:
        if isinstance((nested(body, outer[0]) if outer else body).get(key), int):
            body = {**body, outer[0]: {**body[outer[0]], key: left}} if outer else {**body, key: left}
    if fields := nested(body, "additionalModelRequestFields"):  # Converse passes these on to the model.
        return {**body, "additionalModelRequestFields": _thinking_below(fields, left)}
    return _thinking_below(body, left)


def _thinking_below(body: Json, left: int) -> Json:
    """Anthropic wants the budget for thinking below the cap, and has a least one."""
    if isinstance(thinking := nested(body, "thinking").get("budget_tokens"), int) and thinking >= left:
        lowered = {**body["thinking"], "budget_tokens": max(_LEAST_THINKING, left * 3 // 4)}
        body = {**body, "thinking": lowered if left > _LEAST_THINKING else {"type": "disabled"}}
    return body
