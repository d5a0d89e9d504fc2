"""The public interface."""

import asyncio
import inspect
import re
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from copy import deepcopy
from dataclasses import fields, is_dataclass
from pathlib import Path

import pytest
from support.dialects import CHAT, text_of
from support.histories import Script, conversation, lines
from support.paths import FIXTURES

import ctxfold
from ctxfold import Compactor, Config, InvalidInput, MissingRef, count_tokens, handoff, should_compact, testing
from ctxfold._cli.arguments import parser
from ctxfold.integrations import sdk


def stored(output, **options):
    compactor = Compactor(budget=4000)
    view = compactor.prepare(Script().user("Go.").call("bash", {}, output).messages, **options)
    return compactor, re.search(r"ref=(\w+)", text_of(view.messages))[1]


def test_recall_by_range_and_by_pattern():
    compactor, ref = stored(text := lines(900))
    rows = text.split("\n")
    assert compactor.recall(ref, max_tokens=0) == text
    assert compactor.recall(ref, lines="10-12") == compactor.recall(ref, lines=(10, 12)) == "\n".join(rows[9:12])
    assert compactor.recall(ref, lines="899-") == "\n".join(rows[898:])
    assert compactor.recall(ref, pattern=r"row 5\d0:", lines="520-530") == f"520: {rows[519]}\n530: {rows[529]}"
    for bad in ({"lines": "9-3"}, {"lines": 0}, {"lines": 901}, {"pattern": "("}, {"max_tokens": -1}):
        with pytest.raises(InvalidInput):
            compactor.recall(ref, **bad)


@pytest.mark.parametrize("text", [lines(900), "word " * 9000], ids=["lines", "one line"])
def test_recall_is_capped_and_says_how_to_get_the_rest(text):
    compactor, ref = stored(text)
    pages, onward = [], {}
    while match := re.search(r"\n\[Cut for size\. The rest: (\w+)=(\S+)\]$", page := compactor.recall(ref, **onward)):
        assert count_tokens([CHAT.user(page)]) <= 4000 // 5 + 4
        pages.append(page[: match.start()] + "\n" * (match[1] == "lines"))
        onward = {match[1]: match[2]}
    assert "".join([*pages, page]) == text and len(pages) > 5


def test_a_checkpoints_ref_and_search_reach_every_earlier_fold():
    script, compactor = Script().user("Go.").call("bash", {}, "read ECONNRESET").work(60), Compactor(budget=3000)
    views = [compactor.prepare(script.messages[:length]) for length in script.requests]
    assert compactor.recall(views[-1].report.ref, pattern="ECONN").endswith(": read ECONNRESET")
    (hit,) = compactor.search("econnreset")
    assert compactor.recall(hit.ref, lines=hit.line) == "read ECONNRESET"


def test_scopes_and_conversations_keep_data_apart():
    compactor, ref = stored(lines(900), scope="a", conversation="one")
    assert compactor.recall(ref, scope="a") == compactor.recall(ref, scope="a", conversation="one")
    for other in ({}, {"scope": "b"}, {"scope": "a", "conversation": "two"}):
        assert compactor.search("queue", **other) == []
        with pytest.raises(MissingRef):
            compactor.recall(ref, **other)


def test_a_kept_view_survives_a_new_system_prompt_and_reshaped_messages():
    script, compactor = Script().user("Go.").work(20).call("bash", {}, lines(900)), Compactor(budget=4000)
    view = compactor.prepare(CHAT.body(script.messages, "Monday."))
    reshaped = [
        {**m, "id": "x", "content": [{"type": "text", "text": m["content"]}]} if "[ctxfold" in text_of(m) else m
        for m in view.messages[1:]
    ]
    assert compactor.restore(CHAT.body(reshaped, "Tuesday.")) == CHAT.body(script.messages, "Tuesday.")


def test_changing_a_view_does_not_reach_the_store_or_the_next_view():
    messages, compactor = Script().user("Go.").work(60).messages, Compactor(budget=4000)
    view = compactor.prepare(messages)
    expected = view.messages[0]["content"]
    compactor.restore(view.messages)[0]["content"] = "changed"
    assert compactor.restore(view.messages) == messages
    view.messages[0]["content"] = "changed"
    assert compactor.prepare(messages).messages[0]["content"] == expected


def test_changing_the_history_afterwards_does_not_reach_the_store():
    messages, compactor = Script().user("Go.").work(60).messages, Compactor(budget=4000)
    given = deepcopy(messages)
    sent = deepcopy(compactor.prepare(given).messages)
    for message in given:
        for call in message.get("tool_calls", []):
            call["function"].clear()
        message.clear()
    assert compactor.restore(sent) == messages


def test_threads_share_a_compactor(tmp_path):
    def play(compactor, seed):
        script = conversation(CHAT, seed % 4)
        return [compactor.prepare(script.messages[:n], conversation=f"c{seed}").messages for n in script.requests]

    shared = Compactor(budget=3000, store=tmp_path)
    with ThreadPoolExecutor(8) as pool:
        together = list(pool.map(lambda seed: play(shared, seed), range(8)))
    assert together == [play(Compactor(budget=3000), seed) for seed in range(4)] * 2


def test_a_request_that_adds_a_step_counts_only_that_step():
    counted = []
    script = Script().user("Go.").work(100)
    compactor = Compactor(budget=9000, counter=lambda text: counted.append(text) or len(text) // 3)
    compactor.prepare(script.messages)
    counted.clear()
    compactor.prepare(script.work(1).messages)
    assert 0 < sum(map(len, counted)) < len(text_of(script.messages[-2:]))


def test_the_async_forms():
    async def main():
        view = await compactor.aprepare(messages, scope="s")
        assert (await compactor.acompact(messages, scope="s")).messages == view.messages
        assert await compactor.arestore(view.messages, scope="s") == messages
        assert "job1 1:" in await compactor.arecall(view.report.ref, scope="s")
        assert await compactor.asearch("job1", scope="s")

    messages, compactor = Script().user("Go.").work(60).messages, Compactor(budget=4000)
    asyncio.run(main())


def deep(levels):
    value = []
    for _ in range(levels):
        value = [value]
    return value


@pytest.mark.parametrize(
    ("given", "cause"),
    [
        ("hello", "expected a list of messages"),
        ({"prompt": "hello"}, "the request has no 'messages'"),
        ([CHAT.user("Hi."), 7], "message 1: a message must be an object"),
        ([{"content": "Hi."}], "message 0: 'role' is missing"),
        ([{"role": "wizard", "content": ""}], "message 0: unknown role 'wizard'"),
        ([{"role": "system", "content": "S"}, {"role": "user", "content": 3}], "message 1: content must be text"),
        ([{"role": "tool", "content": ""}], "message 0: 'tool_call_id' is missing"),
        ([{"role": "assistant", "tool_calls": "ls"}], "message 0: 'tool_calls' must be a list"),
        ([{"role": "user", "content": "", "extra": {1}}], "message 0: a set is not JSON data"),
        ([{"role": "user", "content": "", "extra": deep(5000)}], "message 0: nested more than 200 levels"),
    ],
)
def test_bad_requests_name_the_cause_and_the_place(given, cause):
    with pytest.raises(InvalidInput, match=cause):
        Compactor(budget=1000).prepare(given)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"budjet": 5}, "unknown setting 'budjet'; did you mean 'budget'"),
        ({"budget": 0}, "budget: must be more than 0"),
        ({"budget": True}, "budget: expected a whole number"),
        ({"budget": "1.5"}, "budget: expected a whole number"),
        ({"window": 100, "reserve": 100}, "reserve: 100 is too much"),
        ({"trigger": 1.5}, "trigger: expected tokens"),
        ({"trigger": 500, "target": 600}, "target: must be below the trigger"),
        ({"layers": ["fould"]}, "layers: unknown value 'fould'; did you mean 'fold'"),
        ({"roles": {"user": "shout"}}, "roles: unknown value 'shout'"),
        ({"pin": "yes"}, "pin: expected a function"),
        ({"model": "no-such-model"}, "set window or budget"),
        ({"counter": "o200k"}, "counter must be tiktoken:ENCODING"),
    ],
)
def test_bad_settings_name_the_cause(settings, cause):
    with pytest.raises(InvalidInput, match=cause):
        Compactor(**settings)


@pytest.mark.parametrize("typed", ["32k", "32K", "32,000", "32_000", " 32000 ", "0.032M"])
def test_sizes_as_people_type_them(typed):
    assert Config(budget=typed).budget == 32_000


def test_flags_beat_variables_which_beat_the_file(monkeypatch):
    Path("ctxfold.toml").write_text('budget = "1k"\ntail = 0.2\nactor = "file"\n[roles]\ntool = "drop"\n')
    monkeypatch.setenv("CTXFOLD_TAIL", "30%")
    monkeypatch.setenv("CTXFOLD_ACTOR", "variable")
    config = Config.load(actor="flag")
    assert (config.budget, config.tail, config.actor, config.roles) == (1000, 0.3, "flag", {"tool": "drop"})
    monkeypatch.setenv("CTXFOLD_BUDGT", "5")
    with pytest.raises(InvalidInput, match="CTXFOLD_BUDGT: unknown setting 'budgt'; did you mean 'budget'"):
        Config.load()


def test_importing_loads_nothing_but_the_standard_library():
    program = "import sys; before = set(sys.modules); import ctxfold; print(*set(sys.modules) - before)"
    loaded = {
        name.split(".")[0] for name in subprocess.check_output([sys.executable, "-c", program], text=True).split()
    }
    assert loaded - sys.stdlib_module_names == {"ctxfold"}
    assert not loaded & {"asyncio", "argparse", "logging", "sqlite3"}


def surface():
    def signature(name, function):
        parameters = inspect.signature(function).parameters.values()
        return f"{name}{inspect.Signature([p.replace(annotation=p.empty) for p in parameters])}"

    public = {name: getattr(ctxfold, name) for name in ctxfold.__all__}
    public |= {f"handoff.{name}": getattr(handoff, name) for name in handoff.__all__}
    public |= {f"integrations.sdk.{name}": getattr(sdk, name) for name in sdk.__all__}
    public |= {f"testing.{name}": getattr(testing, name) for name in testing.__all__}
    for name in ("Compactor", "Conversation", "handoff.Sender", "handoff.Receiver"):
        yield signature(f"{name}.__init__", public[name].__init__)
    for name, value in public.items():
        properties = inspect.getmembers(value, lambda member: isinstance(member, property))
        yield from (f"{name}.{member}" for member, _ in properties if not member.startswith("_"))
        if inspect.isfunction(value):
            yield signature(name, value)
        elif is_dataclass(value):
            yield from (f"{name}.{field.name}" for field in fields(value) if not field.name.startswith("_"))
        else:
            yield f"{name}({', '.join(base.__name__ for base in value.__bases__)})"
        for member, function in inspect.getmembers(value, lambda m: inspect.isfunction(m) or inspect.ismethod(m)):
            if inspect.isclass(value) and not member.startswith("_"):
                yield signature(f"{name}.{member}", function)
    for name, command in parser()._subparsers._group_actions[0].choices.items():
        settings = command.get_default("settings")
        own = (action for action in command._actions if action.dest not in settings)
        yield from (f"ctxfold {name} {'/'.join(action.option_strings) or action.metavar}" for action in own)
    package = Path(ctxfold.__file__).parent
    yield from (f"ctxfold.{path.stem}" for path in package.iterdir() if path.name[0] != "_" and path.suffix != ".typed")


def test_the_public_surface_is_pinned():
    """So that no change to the surface is an accident. Change the fixture with it."""
    assert sorted(surface()) == (FIXTURES / "surface.txt").read_text().splitlines()


@pytest.mark.parametrize("settings", [{}, {"budget": 100_000}])
@pytest.mark.parametrize(("window", "is_due"), [(2000, True), (50_000, False)])
def test_should_compact_goes_by_a_requests_own_window_as_prepare_does(settings, window, is_due):
    turns = [{"role": ("user", "assistant")[n % 2], "content": f"{n} " + "word " * 100} for n in range(41)]
    request = {"model": "unknown", "messages": turns, "options": {"num_ctx": window}}
    assert should_compact(request, **settings) == Compactor(**settings).prepare(request).report.compacted == is_due


def test_a_view_names_our_recall_though_another_tool_searches_history_too():
    names = ["browser_search_history", "fold_recall", "fold_search_history"]
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in names]
    view = Compactor(budget=3000).prepare(Script().user("Go.").work(25).messages, tools=tools)
    assert set(re.findall(r"\w+_recall", text_of(view.messages))) == {"fold_recall"}


@pytest.mark.parametrize("names", [["x_search_history"], ["search_history"], ["x_search_history", "y_recall"]])
def test_a_view_names_no_recall_if_only_other_tools_are_named_like_ours(names):
    tools = [{"type": "function", "function": {"name": name, "parameters": {}}} for name in names]
    view = Compactor(budget=3000).prepare(Script().user("Go.").work(25).messages, tools=tools)
    assert view.report.compacted and "recall" not in text_of(view.messages)
