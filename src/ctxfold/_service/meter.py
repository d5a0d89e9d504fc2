"""Reading and measuring requests under some settings. It needs no store, and remembers no edits."""

import re
from functools import cache, partial
from math import ceil

from .._core.cache import Cache
from .._core.errors import call_setting
from .._core.history import History, Size, total
from .._engine.budget import Budget
from .._engine.facts import Facts
from .._engine.gate import decide
from .._engine.plan import Workings
from .._engine.terms import Calibration, Terms, WaysToRecall
from .._engine.view import DraftView
from .._formats.reader import Given, Reader
from .._formats.request import Request
from .._meaning.actions import Action
from .._providers import models
from .._providers.counting import counter, remembering
from .._settings.budget import NO_WINDOW, Window, budget_for, known_window
from .._settings.config import Config, is_given
from .._text.ranker import DEFAULT, Ranker

_MARGIN = 3  # Tokens. On a very short request the estimate needs a margin of its own.
_FIXED_SIZES = 1000  # The most system prompts and lists of tools whose sizes are remembered.
_TOOL_NAME = re.compile(r"""["']?name["']?[:=] ?["']([\w.:/-]*)(recall|search_history)["']""")


class Meter:
    """Sizes are in the counter's own units, apart from those of `tokens` and `budget`."""

    def __init__(self, config: Config, ranker: Ranker = DEFAULT) -> None:
        self.config = config
        self.count = remembering(counter(config.counter))
        is_output = config.tool_output and partial(call_setting, "tool_output", config.tool_output)
        self.reader = Reader(self.count, is_output, config.model)
        self._ranker = ranker
        self._fixed_sizes: Cache[Size] = Cache(_FIXED_SIZES)

    def workings(self) -> Workings:
        """Empty workings, for a history of which nothing has been worked out yet."""
        return Workings(self.config, self._ranker)

    def factor(self, request: Request) -> float:
        """How many of the model's tokens to allow for each one counted. An exact counter needs no allowance."""
        if self.config.counter:
            return 1.0
        return models.factor(self.config.model or request.model)

    def budget(
        self, request: Request, window: Window | None = None, stated: int | None = None, caps_output: bool = False
    ) -> int:
        """Like `budget_for`, but a request can give a window of its own."""
        if own := request.window:  # The server cuts whatever is longer, and refuses nothing.
            window = window or known_window(self.config, request.model) or Window(own, own)
            stated = min(own, stated or own)
        return budget_for(
            self.config, request.model, request.output, window=window, stated=stated, caps_output=caps_output
        )

    def fixed(self, request: Request, history: History | None = None) -> dict[str, Size]:
        """The sizes that no layer can change. Deferred tools count once the history has loaded them."""
        history = history or self.history(request)
        loaded = frozenset(name for spot in history.providing for name in spot.part.provides)
        sizes = request.fixed_sizes(self.count, self.reader.provider(request), loaded, self._fixed_sizes)
        if not self.config.counter:
            sizes["margin"] = Size(_MARGIN)
        return sizes

    def tokens(self, request: Request) -> int:
        """The size of a request as it is, in the model's tokens."""
        view = DraftView(self.reader.read(request).history, (), self.count)
        return ceil((total(self.fixed(request, view.history).values()).tokens + view.used) * self.factor(request))

    def is_due(self, request: Request) -> bool:
        """Whether a request, as it is, passes the gates that start a compaction."""
        given = self.reader.read(request)
        if request.off_limits:
            return False
        terms = self.terms(request, given, self.budget(request))
        facts = Facts(given.history, terms, self.workings().facts)
        return decide(DraftView(given.history, (), self.count), Budget.of(terms), facts).due

    def history(self, request: Request) -> History:
        """A request's messages after the system prompt, read and measured."""
        return self.reader.read(request).history

    def actions(self, history: History) -> list[Action]:
        """Every call with its result."""
        facts = self.workings().facts
        return [action for step in history.steps for action in facts.of(history, step).actions]

    def terms(self, request: Request, given: Given, budget: int, sent: History | None = None) -> Terms:
        """What the engine is told, before anything that earlier requests have taught. `sent` only saves time."""
        config = self.config

        def pinned(at: int) -> bool:
            return config.pin is not None and bool(call_setting("pin", config.pin, given.original(at)))

        provider = self.reader.provider(request)
        server_drops_thinking = request.format.checks_thinking_itself(request.body or {})
        return Terms(
            config=config,
            count=self.count,
            budget=budget,
            max_bytes=config.max_bytes,
            max_images=config.max_images if is_given(config, "max_images") else provider.max_images,
            fixed=self.fixed(request, given.history),
            calibration=Calibration(self.factor(request)),
            cache=request.cache_rules(config, sent),
            pinned=pinned,
            drops_thinking=config.stale_thinking == "drop" and provider.binds_thinking and not server_drops_thinking,
            is_reviewed=request.format.reviews_actions(request.body or {}),
            off_limits=request.off_limits,
            recall=WaysToRecall(config.recall_hint, tool=cache(lambda: _recall_tool(request))),
        )

    def facts(self, request: Request, given: Given, workings: Workings) -> Facts:
        """The facts of a history, for a use that has limits of its own and so needs no budget."""
        return Facts(given.history, self.terms(request, given, NO_WINDOW), workings.facts)


def _recall_tool(request: Request) -> str | None:
    """Other tools are called `recall` too, so ours is known by its companion, which has the same prefix."""
    # Codex has its tools among its messages, and adds those that are new to a session where the session has got to.
    messages = (*request.prompt, *request.messages)
    among_messages = [message["tools"] for message in messages if isinstance(message, dict) and "tools" in message]
    found = _TOOL_NAME.findall(str([request.fixed, among_messages]))
    recalls = (prefix for prefix, name in found if name == "recall")
    return next((f"{prefix}recall" for prefix in recalls if (prefix, "search_history") in found), None)
