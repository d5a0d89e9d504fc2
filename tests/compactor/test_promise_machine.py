"""The six promises as one state machine, over all that a caller can do to a conversation.

The machine holds a tree of histories and stands at one of them. Each rule grows the tree or moves in it, and every
request that this makes is sent twice: by a caller who resends the whole history, and by one who keeps the view. They
have a compactor and a store each, so equal views also show that the same requests always give the same result.
"""

import copy
import json
import random
import re
import socket
import tempfile
from collections import Counter
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path

import hypothesis
import pytest
from hypothesis import strategies as st
from hypothesis.internal.conjecture import providers
from hypothesis.stateful import RuleBasedStateMachine, initialize, precondition, rule, run_state_machine_as_test
from support.dialects import DIALECTS, TEXTUAL, alternates, label, png, strings, text_of
from support.histories import FAULTS, Script, damage, lines, prose, random_call
from support.provider import PATHS
from support.rounds import APIS, results_in, seen_in, written
from support.upstream import Call

from ctxfold import Compactor, View, count_tokens, tool_definitions, validate
from ctxfold._compactor import service_of
from ctxfold._core.owner import Owner
from ctxfold._exchange.apis import api_request_of, routes_of
from ctxfold._exchange.tools.rounds import with_tools

FORMATS = {label(dialect): dialect for dialect in [*DIALECTS, TEXTUAL]}
SETTINGS = {
    "small": {"budget": 2500},
    "early trigger": {"budget": 4000, "trigger": 0.8},
    "roomy": {"budget": 9000},
    "own counter": {"budget": 3000, "counter": lambda text: len(text) // 3},
    "gates": {"budget": 5000, "tail_turns": 2, "cooldown_turns": 3, "min_messages": 50},
    "one image": {"budget": 6000, "model": "claude-sonnet-4-5", "max_images": 1},
    "clear only": {"budget": 4000, "layers": ["clear"], "language": "zh"},
}
# A run that misses one of these would pass without having tested much.
SITUATIONS = [
    "automatic compaction",
    "manual compaction",
    "rewind past a compaction",
    "restart after a compaction",
    "switch of branch",
    "retry",
    "guard",
    "clear",
    "fold",
    "squeeze",
    "recall",
    "release",
]
# The user's words are promised only while they fit their share, and this many turns fit that of the smallest budget.
MOST_TURNS = 8
seeds = st.integers(0, 9999)
places = st.integers(0, 99)


@dataclass(eq=False)
class Point:
    """A history at which a model is called."""

    parent: "Point | None"
    messages: list
    typed: list
    broken: bool
    view: View | None = None
    kept: list = field(default_factory=list)
    """What the caller who keeps the view holds here."""
    ends_in_repair: bool = False
    compacted: bool = False
    outdated: bool = False
    """An earlier point was compacted after this one was sent, so its view may change once."""

    def ancestors(self):
        """Nearest first."""
        return [self.parent, *self.parent.ancestors()] if self.parent else []


def through_json(value):
    """A copy that shares no objects with the original, as after a trip over the wire."""
    return json.loads(json.dumps(value))


def without_thinking(message):
    content = message.get("content")
    if not isinstance(content, list):
        return message
    return {**message, "content": [b for b in content if b.get("type") != "thinking" and "reasoningContent" not in b]}


class Promises(RuleBasedStateMachine):
    def __init__(self, format, reached):
        super().__init__()
        self.dialect, self.reached = FORMATS[format], reached
        self.folder = tempfile.TemporaryDirectory()
        self.points, self.here = [], None
        self.call_ids = Script().ids

    def teardown(self):
        self.folder.cleanup()

    @initialize(settings=st.sampled_from(list(SETTINGS)), ids_repeat=st.booleans(), seed=seeds)
    def begin(self, settings, ids_repeat, seed):
        self.options, self.ids_repeat = SETTINGS[settings], ids_repeat
        self.open_compactors()
        self.user_turn(seed, image=False, reply=None)

    # Appending

    @precondition(lambda self: len(self.here.typed) < MOST_TURNS)
    @rule(seed=seeds, image=st.booleans(), reply=st.sampled_from([5, 60, None]))
    def user_turn(self, seed, image, reply):
        """The user speaks after a plain reply of so many words, or with None interrupts."""
        rng, script = random.Random(seed), Script(self.dialect)
        if reply:
            script.say(prose(rng, reply))
        script.user(f"Request {len(self.points)}: {prose(rng, rng.randint(1, 12))}", png() if image else None)
        self.append(script, interrupts=not reply)

    @precondition(lambda self: len(self.here.typed) < MOST_TURNS and self.parts())
    @rule(place=places)
    def refer_back(self, place):
        """The user asks about a line of a large step, which recall may bring back."""
        part = self.parts()[place % len(self.parts())]
        self.append(Script(self.dialect).say("Done.").user(f"Request {len(self.points)}: show {part} {100 + place}"))

    @rule(steps=st.lists(st.tuples(seeds, st.sampled_from([1, 1, 2, 5])), min_size=1, max_size=4))
    def work(self, steps):
        for seed, number in steps:
            rng = random.Random(seed)
            thinking = prose(rng, 30) if rng.random() < 0.4 else None
            script = Script(self.dialect).calls(self.calls(rng, number), prose(rng, rng.choice([0, 8])), thinking)
            if rng.random() < 0.2:
                script.messages[-1]["x_trace"] = {"span": rng.getrandbits(20), "empty": None}
            self.append(script)

    @rule(size=st.sampled_from([150, 1000]), in_arguments=st.booleans())
    def large_step(self, size, in_arguments):
        """A thousand lines are more than any of the budgets."""
        text, [id] = lines(size, f"part{len(self.points)}"), self.ids(1)
        if in_arguments:
            call = id, "Write", {"file_path": "src/queue.py", "content": text}, "Written.", None
        else:
            call = id, "bash", {"command": "cat queue.log"}, text, None
        self.append(Script(self.dialect).calls([call]))

    @precondition(lambda self: len(self.here.typed) < MOST_TURNS)
    @rule(seed=seeds, number=st.sampled_from([1, 2, 5]), fault=st.sampled_from(FAULTS))
    def broken_step(self, seed, number, fault):
        rng, script = random.Random(seed), Script(self.dialect)
        damage(script, self.calls(rng, number), fault, rng)
        self.append(script, broken=True)

    # Moving, and asking again

    @precondition(lambda self: self.here.parent)
    @rule(place=places)
    def rewind(self, place):
        """Whatever is appended next starts a branch."""
        line = [self.here, *self.here.ancestors()]
        distance = 1 + place % (len(line) - 1)
        self.reached["rewind past a compaction"] += any(point.compacted for point in line[:distance])
        self.return_to(line[distance])

    @precondition(lambda self: self.other_branches())
    @rule(place=places)
    def switch_branch(self, place):
        branches = self.other_branches()
        self.return_to(branches[place % len(branches)])
        self.reached["switch of branch"] += 1

    @rule()
    def retry(self):
        self.return_to(self.here)
        self.reached["retry"] += 1

    @rule()
    def restart(self):
        self.open_compactors()
        self.return_to(self.here)
        self.reached["restart after a compaction"] += any(p.compacted for p in [self.here, *self.here.ancestors()])

    @rule()
    def compact(self):
        before = self.here.view
        view = self.send(Compactor.compact)
        if view.request != before.request:
            assert view.report.compacted
            self.reached["manual compaction"] += 1
            for point in self.points:
                point.outdated |= self.here in point.ancestors()

    # What the rules share

    def open_compactors(self):
        folder = Path(self.folder.name)
        self.resender = Compactor(store=folder / "resender", **self.options)
        self.keeper = Compactor(store=folder / "keeper", **self.options)

    def ids(self, number):
        return [f"again{n:04}" if self.ids_repeat else next(self.call_ids) for n in range(number)]

    def calls(self, rng, number):
        return [random_call(rng, id) for id in self.ids(number)]

    def parts(self):
        return re.findall(r"(part\d+) 1:", text_of(self.here.messages))

    def other_branches(self):
        parents = {point.parent for point in self.points}
        return [point for point in self.points if point not in parents and point is not self.here]

    def append(self, script, broken=False, interrupts=False):
        parent = self.here or Point(None, [], [], False, kept=self.dialect.body([])[self.dialect.key])
        messages = parent.messages + script.messages
        if same := [point for point in self.points if point.messages == messages]:
            self.return_to(same[0])
            return
        typed = parent.typed + [text for _, text in script.typed]
        self.here = Point(self.here, messages, typed, parent.broken or broken, kept=parent.kept + script.messages)
        self.points.append(self.here)
        joins_repair = interrupts and parent.ends_in_repair
        self.here.ends_in_repair = broken or joins_repair
        view = self.send(Compactor.prepare)
        self.reached["automatic compaction"] += view.report.compacted
        self.reached[label(self.dialect)] += view.report.compacted
        if parent.view and not view.report.compacted:
            self.check_the_prefix_holds_still(parent, view, joins_repair)

    def return_to(self, point):
        self.here, before, outdated = point, point.view, point.outdated
        view = self.send(Compactor.prepare)
        if not outdated:
            assert view.request == before.request, "the same request gave another view"

    def send(self, method):
        """Make the request in both habits. The promises are checked here, since one rule can make several requests."""
        here, dialect = self.here, self.dialect
        request = dialect.body(here.messages)
        views = []
        for compactor, body in (self.resender, request), (self.keeper, {**request, dialect.key: here.kept}):
            given = copy.deepcopy(body)
            view = method(compactor, given)
            assert given == body, "the input was mutated"
            assert compactor.restore(through_json(view.request)) == request, "something was lost"
            views.append(view)
        view, kept = views
        assert kept.request == view.request, "the two habits gave different views"
        here.view, here.kept, here.outdated = view, through_json(kept.messages), False
        here.compacted |= view.report.compacted
        self.reached.update(layer.name for layer in view.report.layers if layer.edits)
        self.reached["request"] += 1

        self.check_it_fits(view)
        self.check_it_is_valid(request, view)
        self.check_nothing_is_done_without_need(request, view)
        shown = text_of(view.messages)
        assert [text for text in here.typed if text not in shown] == [], "the user's words are gone"
        return view

    def check_it_fits(self, view):
        size = count_tokens(view.request, **self.options)
        assert size <= view.report.tokens_after <= view.report.budget == self.options["budget"]
        assert text_of(view.messages).count("iVBOR") <= self.options.get("max_images", 100)

    def check_it_is_valid(self, request, view):
        dialect = self.dialect
        dialect.check(view.messages)
        assert validate(view.request) == []
        assert {**view.request, dialect.key: None} == {**request, dialect.key: None}
        prompt = dialect.body([])[dialect.key]
        assert view.messages[: len(prompt)] == prompt
        if self.here.broken:
            return
        if alternates(dialect.voices(request[dialect.key])):
            assert alternates(dialect.voices(view.messages))
        # Each search goes on from where the last one ended, so this checks the order too.
        originals = map(without_thinking, request[dialect.key])
        untouched = [message for message in view.messages if "[ctxfold:" not in text_of(message)]
        assert all(without_thinking(message) in originals for message in untouched), "what is kept was changed"

    def check_the_prefix_holds_still(self, parent, view, joins_repair):
        before = parent.view.messages
        if joins_repair:
            # What the user says straight after a repaired step is added to the last message of that step.
            *before, last = before
            joined = text_of(view.messages[len(before)])
            assert all(text in joined for text in strings(last)), "the prefix moved"
        assert view.messages[: len(before)] == before, "the prefix moved"

    def check_nothing_is_done_without_need(self, request, view):
        line = [self.here, *self.here.ancestors()]
        is_small = view.report.tokens_before <= view.report.budget // 4
        if is_small and not self.here.broken and not any(point.compacted for point in line):
            assert view.request == request


class WithHiddenRounds(Promises):
    """The points are the model's histories, so every round is held to all the promises. A client sees less of them."""

    def __init__(self, api, reached):
        super().__init__(label(APIS[api]), reached)
        self.api, self.plain, self.dialect = api, self.dialect, copy.copy(self.dialect)
        self.dialect.body = self.body_with_tools
        self.seen, self.seen_next = {}, None

    def body_with_tools(self, messages):
        body = self.plain.body(messages)
        return {**body, "tools": [*tool_definitions(self.plain.name), *body.get("tools", ())]}

    def opened(self, seen):
        api_request = api_request_of(routes_of("POST", PATHS[self.plain]), through_json(self.plain.body(seen)))
        return with_tools(service_of(self.resender), Owner(""), api_request)

    @precondition(lambda self: not self.here.ends_in_repair)
    @rule(seed=seeds, number=st.integers(1, 3), streams=st.booleans(), beside=st.booleans())
    def hidden_rounds(self, seed, number, streams, beside):
        """The last round calls the client's tool, and with `beside` one of ctxfold's before it."""
        rng, seen, key = random.Random(seed), self.seen[self.here], self.plain.key
        _, rounds = self.opened(seen)
        rounds.note(Owner("", self.here.view.report.conversation))
        shown, mark = [], f"{len(self.points)}x{seed}"
        for at in range(number + 1):
            refs = re.findall(r"ref=(\w{12})", text_of(self.here.view.messages))
            ours = Call("recall", {"ref": rng.choice(refs)}) if refs else Call("search_history", {"query": "queue"})
            said = [prose(rng, 4)] * rng.randint(0, 1)
            said += [ours] if at < number else [ours] * beside + [Call("bash", {"command": f"make {mark}"})]
            data, made = written(self.api, said, f"{mark}r{at}", {**rounds.api_request.body, "stream": streams})
            before, size = rounds.api_request.body[key], rng.choice([7, 100, len(data)])
            shown += [one for start in range(0, len(data), size) for one in rounds.read(data[start : start + size])]
            assert rounds.go_on() == (at < number)
            if at < number:
                script = Script(self.dialect)
                script.messages = rounds.api_request.body[key][len(before) :]
                assert script.messages[: len(made)] == made
                self.append(script)
                self.reached["recall of a removed original"] += bool(refs)

        reply, id = seen_in(self.api, b"".join([*shown, rounds.closing]))
        assert not re.search("recall|search_history", text_of(reply))
        self.seen_next = [*seen, *reply, *self.plain.results([(id, "bash", "Made.", None)])]
        script = Script(self.dialect)
        script.messages = self.opened(self.seen_next)[0].body[key][len(rounds.api_request.body[key]) :]
        assert script.messages[: len(made)] == made and len(results_in(script.messages)) == 1 + beside
        self.append(script)

    def append(self, script, broken=False, interrupts=False):
        self.seen_next = self.seen_next or [*self.seen.get(self.here, ()), *script.messages]
        super().append(script, broken, interrupts)
        self.seen_next = None

    def send(self, method):
        seen = self.seen.setdefault(self.here, self.seen_next)
        assert self.opened(seen)[0].body == self.dialect.body(self.here.messages), "the rounds were not put back"
        return super().send(method)

    def return_to(self, point):
        self.reached["return to hidden rounds"] += self.seen[point] != point.messages
        self.reached["rewind past hidden rounds"] += self.hidden(point) < self.hidden(self.here)
        super().return_to(point)

    def open_compactors(self):
        super().open_compactors()
        self.reached["restart after hidden rounds"] += bool(self.here and self.hidden(self.here))

    def hidden(self, point):
        return len(point.messages) - len(self.seen[point])


@pytest.fixture(autouse=True)
def no_model_can_be_reached(monkeypatch):
    monkeypatch.setattr(socket, "socket", None)


def test_the_promises_hold_whatever_the_caller_does(monkeypatch):
    # Hypothesis mixes in constants from whatever modules are loaded, so a run would depend on the tests before it.
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    reached = Counter()
    for format in FORMATS:
        print(format)  # The last one in a failure's output is the one that failed.
        machine = partial(Promises, format, reached)
        if hypothesis.settings().derandomize:
            # Otherwise every format would be given the same conversations.
            machine = hypothesis.seed(format)(machine)
        run_state_machine_as_test(machine, settings=hypothesis.settings())
    print(dict(reached))
    assert {name for name in [*SITUATIONS, "repair", *FORMATS] if not reached[name]} == set()


@pytest.mark.parametrize("api", APIS)
def test_the_promises_hold_with_hidden_rounds(api, monkeypatch):
    monkeypatch.setattr(providers, "_get_local_constants", providers.Constants)
    reached = Counter()
    run_state_machine_as_test(partial(WithHiddenRounds, api, reached), settings=hypothesis.settings())
    machine = WithHiddenRounds(api, reached)  # A tour, for the situations that a quick run may not draw.
    try:
        machine.begin("roomy", ids_repeat=False, seed=1)
        machine.large_step(size=1000, in_arguments=False)
        machine.hidden_rounds(seed=2, number=2, streams=True, beside=True)
        machine.restart()
        machine.user_turn(seed=3, image=False, reply=5)
        machine.compact()
        machine.hidden_rounds(seed=4, number=1, streams=False, beside=False)
        machine.rewind(place=2)
        machine.hidden_rounds(seed=5, number=1, streams=True, beside=False)
        machine.restart()
        machine.switch_branch(place=0)
    finally:
        machine.teardown()
    situations = ("return to", "rewind past", "restart after")
    assert all(reached[f"{name} hidden rounds"] for name in situations) and reached["recall of a removed original"]


@pytest.mark.parametrize("format", FORMATS)
def test_a_tour_of_every_rule_under_each_of_the_settings(format):
    """A quick run is too short to draw every pair of format and settings, so each pair is led through the machine."""
    reached = Counter()
    for number, name in enumerate(SETTINGS):
        seed = partial(random.Random(f"{format} {name}").randrange, 10_000)
        machine = Promises(format, reached)
        try:
            machine.begin(name, ids_repeat=number % 3 == 0, seed=seed())
            machine.work([(seed(), 1), (seed(), 2)])
            machine.large_step(size=1000, in_arguments=number % 2 == 1)
            machine.user_turn(seed(), image=True, reply=60)
            machine.work([(seed(), 5), (seed(), 1), (seed(), 1)])
            machine.refer_back(place=seed() % 100)
            machine.work([(seed(), 1)])
            machine.compact()
            machine.restart()
            machine.rewind(place=6)
            machine.broken_step(seed(), number=2, fault=FAULTS[number % len(FAULTS)])
            machine.user_turn(seed(), image=True, reply=5)
            machine.switch_branch(place=0)
            machine.work([(seed(), 2)])
            machine.retry()
        finally:
            machine.teardown()
    assert {name for name in SITUATIONS if not reached[name]} == set()
    assert bool(reached["repair"]) == (format != "textual")
