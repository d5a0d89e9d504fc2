"""What stays in view depends on what the agent is about to do, and on nothing that it has yet to do."""

from types import SimpleNamespace

import pytest
from support.dialects import CHAT, text_of
from support.histories import Script, conversation, lines

from ctxfold import Compactor, Config, InvalidInput
from ctxfold._meaning.todo import TodoItem, TodoList
from ctxfold._replay import Recording, Strategy, choose, play

ENGLISH = [f"{city} warehouse closes at" for city in ("Oslo", "Lima", "Perth", "Quito", "Turin", "Accra")]
CHINESE = [f"{city}仓库的关门时间是" for city in ("北京", "上海", "广州", "成都", "西安", "武汉")]
HOURS = ["five", "six", "seven", "eight", "nine", "ten"]


def looked_up(facts, dialect=CHAT):
    """Each fact is in the middle of an old result, and is plain prose, which no list of names would keep."""
    script = Script(dialect).user("Arrange the deliveries.")
    for n, (fact, hour) in enumerate(zip(facts, HOURS, strict=True)):
        script.call("lookup", {"page": n}, f"{lines(20, f'a{n}')}\n{fact} {hour}\n{lines(20, f'b{n}')}")
    for n in range(12):
        script.call("lookup", {"page": 100 + n}, lines(30, f"c{n}"))
    return script


def shown(script, plan=None, **settings):
    view = Compactor(budget=5000, **settings).prepare(script.messages, plan=plan)
    assert view.report.messages_folded
    return text_of(view.messages)


@pytest.mark.parametrize(
    ("facts", "item"),
    [(ENGLISH, "Book a truck before the Lima warehouse closes"), (CHINESE, "在上海仓库关门前安排卡车")],
)
def test_the_next_item_keeps_what_it_needs_and_the_rest_keeps_a_floor(facts, item, dialect):
    script, needed = looked_up(facts, dialect), f"{facts[1]} six"
    assert needed not in shown(script)
    assert needed in shown(script, [item]) and "c10 5:" in shown(script, [item])


def test_only_the_next_few_items_count():
    plan = ["Phone Oslo", "Phone Perth", "Phone Turin"]
    assert [hour for hour in HOURS if f"closes at {hour}" in shown(looked_up(ENGLISH), plan, plan_steps=2)] == [
        "five",
        "seven",
    ]
    assert "closes at" not in shown(looked_up(ENGLISH), plan, plan_steps=0)


ITEMS = [("Phone Oslo", "completed"), ("Phone Perth", "in_progress"), ("Phone Turin", "pending")]


@pytest.mark.parametrize(
    "write",
    [
        lambda s: s.call("TodoWrite", {"todos": [{"content": t, "status": x} for t, x in ITEMS]}, "Saved."),
        lambda s: s.call("write_todos", {"todos": [{"content": t, "status": x} for t, x in ITEMS]}, "Saved."),
        lambda s: s.call("update_plan", {"plan": [{"step": t, "status": x} for t, x in ITEMS]}, "Saved."),
        lambda s: s.call("lookup", {}, "Nothing.", "My plan:\n- [x] Phone Oslo\n- [ ] Phone Perth\n- [ ] Phone Turin"),
    ],
)
def test_the_plan_is_read_from_the_agents_own_list(write):
    script = write(looked_up(ENGLISH))
    assert [hour for hour in HOURS if f"closes at {hour}" in shown(script)] == ["seven", "nine"]
    assert "closes at" not in shown(script, plan=[])
    assert "] Phone Turin" in shown(script.work(4))


def tick(script, done):
    todos = [{"content": f"Item {n}", "status": "completed" if n < done else "pending"} for n in range(5)]
    return script.call("TodoWrite", {"todos": todos}, "Saved.")


@pytest.mark.parametrize(("done", "steps", "compacted"), [(1, 20, True), (0, 20, False), (1, 10, False)])
def test_a_finished_item_starts_a_compaction_that_is_near(done, steps, compacted):
    script = tick(tick(Script().user("Go."), 0).work(steps), done)
    report = Compactor(budget=10_000).prepare(script.messages).report
    assert report.tokens_before < 10_000 and report.compacted == compacted


@pytest.mark.parametrize(("plan", "compacted"), [(["Two"], True), (["One", "Two"], False), (["Zero", "One"], False)])
def test_so_does_an_item_that_leaves_the_callers_plan(plan, compacted):
    script, compactor = Script().user("Go.").work(19), Compactor(budget=10_000)
    assert not compactor.prepare(script.messages, plan=["One", "Two"]).report.compacted
    assert compactor.prepare(script.work(1).messages, plan=plan).report.compacted == compacted


def test_the_tail_begins_where_an_item_was_finished():
    script = tick(Script().user("Go."), 0).work(60)
    finished = len(script.messages)
    messages = tick(script, 1).work(7).messages
    assert Compactor(budget=20_000, layers="fold").prepare(messages).report.messages_folded == finished
    assert Compactor(budget=20_000, layers="fold", plan_steps=0).prepare(messages).report.messages_folded > finished


@pytest.mark.parametrize("plan", ["Phone Oslo", [1], {"a": 1}])
def test_a_plan_is_a_list_of_texts(plan):
    with pytest.raises(InvalidInput, match="plan: expected a list"):
        Compactor(budget=5000).prepare([], plan=plan)


@pytest.mark.parametrize("seed", range(4))
def test_changing_the_future_changes_no_earlier_view(seed):
    """Through replay, which is the one place that holds a whole transcript while it makes the views."""

    def views(messages):
        sent, [default] = [], choose(["default"], config := Config(budget=3000))

        def start(transcript):
            prepare = default.start(transcript)
            return lambda request: (sent.append(view := prepare(request)), view)[1]

        play(Recording("t", messages, {}, config), Strategy("recorded", start))
        return sent

    past = tick(looked_up(ENGLISH), 1).say("Done.").messages + conversation(CHAT, seed).messages
    one, other = (views(past + conversation(CHAT, seed + step).messages) for step in (10, 20))
    replies = sum(message["role"] == "assistant" for message in past)
    assert one[:replies] == other[:replies] and one[replies:] != other[replies:]
    assert " checkpoint ref=" in text_of(one[replies - 1])


def test_an_item_is_ticked_off_only_if_no_finished_one_has_its_text():
    todo = TodoList()
    todo.replace([TodoItem("Oil", "done"), TodoItem("Oil", "done"), TodoItem("Wipe", "pending")])
    for change, ticks in [
        ({"taskId": 0, "status": "pending"}, 1),
        ({"taskId": 0, "status": "completed"}, 1),
        ({"taskId": 0, "status": "pending"}, 1),
        ({"taskId": 2, "status": "completed"}, 2),
        ({"taskId": 1, "subject": "Grease"}, 3),
        ({"taskId": 2, "status": "deleted"}, 3),
        ({"taskId": 0, "status": "completed"}, 4),
    ]:
        todo.apply(SimpleNamespace(arguments=change, text=lambda keys, row=change: row.get(keys[0])))
        assert todo.ticks == ticks
