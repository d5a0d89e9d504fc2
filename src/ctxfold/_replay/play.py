"""Playing one recording through one strategy."""

import time
from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from functools import reduce

from .._core.data import plain
from .._core.errors import CannotFit
from .._core.history import History, Message
from .._formats.request import Request
from .._providers.prompt_cache import cache_rules
from .._service import Prepared
from .as_recorded import Cost
from .look_ups import NetPrice
from .needs import Needs, ViewSearch, text_of, turns_in
from .prose import ProseInView
from .recording import LastView, Recording
from .strategies import Compacting, Strategy
from .timeline import Timeline
from .trace import Miss, ViewTrace

# The bill ranks strategies, so it is on the same terms for every model and every size.
_USUAL_CACHE = replace(cache_rules(None), least=0)


@dataclass
class Playthrough:
    """The results of one strategy on one recording. Without a timeline it holds no text but its misses."""

    recording: str
    strategy: str
    budget: int
    model: str | None
    tokens: list[int] = field(default_factory=list)
    """The size of each view."""
    counts: Counter[str] = field(default_factory=Counter)
    cost: float = 0.0
    uncompacted_cost: float = 0.0
    dollars: float | None = 0.0
    input: Cost = Cost()
    """The price of the strategy's input and of the look-ups that it causes, on the terms of `baseline`."""
    baseline: Cost | None = None
    """The input of the run as the agent made it, if that can be told."""
    reported: Cost | None = None
    """What the agent's input really cost, if the log says."""
    seconds: float = 0.0
    misses: list[Miss] = field(default_factory=list)
    timeline: Timeline | None = None


def play(
    recording: Recording, strategy: Strategy, *, detailed: bool = False, advance: Callable[[], object] = lambda: None
) -> Playthrough:
    """Send each request through the strategy and score its view. Only a `detailed` run has misses and a timeline."""
    # Comparing every request with the original takes quadratic time, so only a strategy that changed one is watched.
    own = _copy(recording.request)  # So that a strategy that changes its input cannot spoil the next one's.
    run = _play(recording, strategy, own, detailed, advance, watched=False)
    if _up_to(own, None) != _up_to(recording.request, None):
        run = _play(recording, strategy, _copy(recording.request), detailed, lambda: None, watched=True)
    return run


def _play(
    recording: Recording,
    strategy: Strategy,
    own: Request,
    detailed: bool,
    advance: Callable[[], object],
    *,
    watched: bool,
) -> Playthrough:
    """The requests are made of the messages of `own`. A change inside one of those shows only if `watched`."""
    run = Playthrough(recording.name, strategy.name, recording.budget, recording.model)
    run.uncompacted_cost = _uncompacted_cost(recording)
    if agent := recording.as_recorded:
        run.baseline = reduce(Cost.plus, agent.estimated())
        run.reported = reduce(Cost.plus, agent.reported()) if agent.has_usage else None
    prepare, judge = strategy.start(recording), _Judge(recording, run, detailed)
    for reply, needs in zip(recording.replies, recording.needs, strict=True):
        request = _up_to(own, reply.start)
        started, refused = time.process_time(), False
        try:
            view = prepare(request)
        except CannotFit:
            view, refused = request, True
        run.seconds += time.process_time() - started
        mutated = request != _up_to(recording.request if watched else own, reply.start)
        ours = prepare.last if isinstance(prepare, Compacting) else None
        judge.score(recording.open(view), ours, reply.start, needs, refused=refused, mutated=mutated)
        own = _copy(recording.request) if mutated and watched else own
        advance()
    return run


class _Judge:
    """Scores each view."""

    def __init__(self, recording: Recording, run: Playthrough, detailed: bool) -> None:
        self.recording, self.run = recording, run
        self.last, self.all, self.spoken = LastView(recording), ViewSearch(text_of), ViewSearch(_spoken)
        self.price = recording.as_recorded and NetPrice(recording, recording.as_recorded, self.all)
        self.prose = ProseInView(recording.prose)
        self.trace = ViewTrace(recording) if detailed else None
        self.lost_turns: set[str] = set()
        if self.trace:
            run.timeline, run.misses = self.trace.timeline, self.trace.misses

    def score(
        self, view: Request, ours: Prepared | None, length: int, needs: Needs, *, refused: bool, mutated: bool
    ) -> None:
        recording, run = self.recording, self.run
        history, messages, same, size, broke = sent = self.last.send(view)
        tokens, cached = recording.tokens(size.counted), recording.tokens(size.unchanged or 0)

        run.tokens.append(tokens)
        run.cost += _usual_cost(tokens, cached)
        dollars = recording.cache.dollars(recording.cache.billed(tokens, cached))
        run.dollars = None if dollars is None or run.dollars is None else run.dollars + dollars
        run.counts["invalid"] += mutated or not _valid(recording, view, history, length)
        run.counts["oversized"] += refused or tokens > recording.budget
        run.counts["cache_breaks"] += broke
        if self.trace:
            self.trace.add(view, messages, same, length, tokens, ours)
        self._search(messages, same, needs)
        if self.price:
            run.input = run.input.plus(self.price.of(len(run.tokens) - 1, sent))
        self.prose.turn_to(messages, same, length)
        run.counts["prose_needed"] += self.prose.said
        run.counts["prose_kept"] += self.prose.kept

    def _search(self, messages: Sequence[Message], same: int, needs: Needs) -> None:
        counts = self.run.counts
        self.all.turn_to(messages, same)
        self.spoken.turn_to(messages, same)
        for what, texts in (("names", needs.names), ("lines", needs.lines), ("recent", needs.recent)):
            counts[f"{what}_needed"] += bool(texts)
            counts[f"{what}_missed"] += not all(text in self.all for text in texts)
        counts["turns_needed"] += len(needs.turns)
        lost = [turn for turn in needs.turns if turn not in self.spoken]
        counts["turns_kept"] += len(needs.turns) - len(lost)
        if self.trace:
            self._list_misses(self.trace, needs, lost)

    def _list_misses(self, trace: ViewTrace, needs: Needs, lost_turns: Sequence[str]) -> None:
        for kind, texts in (("name", sorted(needs.names)), ("line", sorted(needs.lines)), ("recent", needs.recent)):
            for text in dict.fromkeys(texts):
                if text not in self.all:
                    trace.miss(kind, text)
        # A turn is needed on every later request. It is listed when it goes, or the list would grow as their product.
        for turn in dict.fromkeys(lost_turns):
            if turn not in self.lost_turns:
                trace.miss("turn", turn)
        self.lost_turns = set(lost_turns)


def _valid(recording: Recording, view: Request, seen: History, length: int) -> bool:
    """Whether pairs are whole, the system prompt and tools are untouched, and it opens and ends as the history does."""
    given, history = recording.request, recording.history.messages
    if not seen.messages or any(step.broken or step.pending for step in seen.steps):
        return False
    opens = seen.messages[0].role != "assistant" or history[0].role == "assistant"
    ends = seen.messages[-1].role != "assistant" or history[length - 1].role == "assistant"
    return opens and ends and view.prompt[: len(given.prompt)] == given.prompt and view.fixed == given.fixed


def _spoken(message: Message) -> str:
    """The text in which a turn counts as kept. A short turn, such as "yes", is also in most results and replies."""
    parts = message.parts if message.role != "assistant" or message.marked else ()
    # A slash command is logged in pieces, which only `turns_in` puts together.
    return "\n".join([*(part.text for part in parts if part.kind == "text"), *turns_in(message)])


def _usual_cost(tokens: int, cached: int) -> float:
    return _USUAL_CACHE.cost(_USUAL_CACHE.billed(tokens, cached))


def _uncompacted_cost(recording: Recording) -> float:
    sizes = ((recording.tokens(size.counted), recording.tokens(size.unchanged or 0)) for size in recording.whole_sizes)
    return sum(_usual_cost(tokens, cached) for tokens, cached in sizes)


def _up_to(request: Request, length: int | None) -> object:
    """A request as a caller would send it, with only its first messages."""
    return request.rebuilt(request.messages[:length])[1]


def _copy(request: Request) -> Request:
    return replace(request, body=plain(request.body), prompt=plain(request.prompt), messages=plain(request.messages))
