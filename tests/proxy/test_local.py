"""One local identity: sessions, runs, side requests, an agent's own compaction, and what is stored of each request."""

import json
import re
import shutil
from contextlib import ExitStack
from itertools import pairwise, takewhile
from pathlib import Path

import pytest
from support.dialects import ANTHROPIC, CHAT, RESPONSES, label, text_of
from support.histories import Script, lines
from support.paths import FIXTURES
from support.provider import PATHS, Provider, body_of
from support.proxy import LocalProxy, Proxy
from support.recalled import booking
from support.upstream import Failure, Raw, Reply, Upstream

from ctxfold import Compactor, Config
from ctxfold._core.owner import Owner
from ctxfold._run.serving import closing_lines
from ctxfold._service import Service, saving_in_words, total_of

pytestmark = pytest.mark.xdist_group("local")
TASK, BUDGET = "Drain the queue.", 3000
TOOLS = [{"type": "function", "function": {"name": "bash", "parameters": {"type": "object"}}}]


class Agent:
    """One launch of an agent, with a proxy of its own."""

    def __init__(self, proxy, provider, session):
        self.proxy, self.provider, self.session, self.token = proxy, provider, session, "dummy"

    def post(self, messages, dialect=CHAT, path=None, headers=(), **fields):
        sent = {"Authorization": f"Bearer {self.token}", **dict(headers)}
        if self.session:
            sent["Session-Id"] = self.session
        fields = {"tools": TOOLS, **fields} if dialect is CHAT else fields
        answer = self.proxy.post(path or PATHS[dialect], body_of(dialect, messages, **fields), sent)
        assert answer.status == 200, answer.data
        return answer

    def send(self, messages, **how):
        self.post(messages, **how)
        return self.provider.taken[-1]

    def play(self, script, **how):
        return [self.send(script.messages[:length], dialect=script.dialect, **how) for length in script.requests]


@pytest.fixture
def launch(o200k):
    provider = Provider(o200k)
    with ExitStack() as stack:
        upstream = stack.enter_context(Upstream(provider))

        def launch(run, session="", flags=("--budget", BUDGET), **local):
            local = {"agent": "pi", "folder": "/srv/queue", "run": run, **local}
            return Agent(stack.enter_context(LocalProxy(upstream.url, local, *flags)), provider, session)

        launch.upstream, launch.provider = upstream, provider
        yield launch


def audit(secret, steps=14, task=TASK, dialect=CHAT):
    output = f"{lines(20)}\nthe voucher is {secret}\n{lines(20, 'more')}"
    return Script(dialect).user(task).call("bash", {"command": "./dump"}, output).work(steps, 20)


def rows(ok, *flags):
    return json.loads(ok("status", "--json", *flags)[0])["conversations"]


def found(ok, run, query="voucher"):
    return set(re.findall(r"voucher is (\w+)", ok("search", query, "--run", run)[0]))


def own(ok, run):
    """The vouchers that a run finds in its own session. Those of the project's other sessions have a note."""
    hits = json.loads(ok("search", "voucher", "--json", "--run", run)[0])
    return {word for hit in hits if not hit["note"] for word in re.findall(r"voucher is (\w+)", hit["text"])}


def shown(ok, *arguments):
    return json.loads(ok("show", "--json", *arguments)[0])


def figures(row):
    return {name: value for name, value in row.items() if isinstance(value, int | float) and name != "last_used"}


# Identity.


@pytest.mark.parametrize("sessions", [("s1", "s2"), ("", "")], ids=["with ids", "without"])
def test_two_runs_at_once_in_one_folder_do_not_mix_and_each_can_be_resumed(launch, ok, monkeypatch, sessions):
    agents = launch("one", sessions[0]), launch("two", sessions[1])
    scripts = audit("plum"), audit("quince")
    for length in scripts[0].requests:
        views = [agent.send(script.messages[:length]) for agent, script in zip(agents, scripts, strict=True)]
    for agent in agents:
        agent.proxy.stop()
    assert [row["requests"] for row in rows(ok)] == [len(scripts[0].requests)] * 2
    assert (own(ok, "one"), own(ok, "two"), found(ok, "other")) == ({"plum"}, {"quince"}, set())

    ref = ok("search", "quince", "--run", "two")[0].partition(":")[0]
    monkeypatch.setenv("CTXFOLD_RUN", "one")
    assert "from an earlier session: pi" in ok("recall", ref)[1] and ok("recall", ref, "--run", "two")[1] == ""
    assert "quince" in ok("recall", ref[:5], "--run", "two")[0]
    assert closing_lines(Config(store="store"), "one")[0].startswith(f"{len(scripts[0].requests)} requests, ")

    resumed = launch("three", sessions[1])
    view = resumed.send(scripts[1].say("Done.").user("Go on.").messages)
    resumed.proxy.stop()
    assert view.messages[: len(views[1].messages)] == views[1].messages and "quince" not in text_of(view.messages)
    assert own(ok, "three") == {"quince"} and len(rows(ok)) == 2
    assert closing_lines(Config(store="store"), "three")[0].startswith("1 request, 0 compactions")


def test_a_token_that_changes_breaks_no_cache_and_changes_no_figure(launch, ok):
    script, sent = audit("plum"), {}
    for name in ("steady", "rotating"):
        agent = launch(name, session=name)
        for length in script.requests:
            agent.token = f"dummy-{length}" if name == "rotating" else "dummy"
            sent.setdefault(name, []).append(agent.send(script.messages[:length], model="gpt-5").data)
        agent.proxy.stop()
    rotating, steady = rows(ok)
    assert sent["rotating"] == sent["steady"] and figures(rotating) == figures(steady)
    assert steady["compactions"] > 1 and steady["dollars_saved"] and steady["scope"] == "caller-local"


def test_without_local_a_new_token_costs_a_compaction_and_is_no_saving(launch, ok, run):
    script = audit("plum", 60)
    with Proxy(launch.upstream.url, "--budget", BUDGET) as proxy:
        agent = Agent(proxy, launch.provider, "ignored")
        agent.send(script.messages[:-2])
        agent.token = "dummy-new"
        agent.send(script.messages)
    new, old = rows(ok)
    assert new["saved"] < old["saved"] / 20
    assert not any('"key":"r' in log.read_text() for log in Path("store").rglob("records.jsonl"))
    assert "--local" in run("show")[2] and "--local" in run("show", new["conversation"][:4])[2]
    assert "plum" in ok("search", "voucher", "--scope", new["scope"].removeprefix("caller-")[:8])[0]
    assert not ok("search", "voucher", "--scope", new["scope"].removeprefix("caller-")[:1])[0]


def test_side_requests_spoil_neither_cache_nor_figures_nor_show(launch, ok):
    script, sent = audit("plum"), {}
    helper = audit("quince", task="Look into the workers.")
    other_tools = [{"type": "function", "function": {"name": "grep"}}]
    for name in ("alone", "busy"):
        agent = launch(name, session=name)
        if name == "busy":
            agent.send(script.messages[:1], tools=[])  # A title, which can come first and open in the same words.
        for length in script.requests:
            sent.setdefault(name, []).append(agent.send(script.messages[:length]).data)
            if name == "busy":
                agent.send(helper.messages[:length], tools=other_tools)
                agent.send([*script.messages[:length], CHAT.user("Is this a loop?")], tools=[])
        agent.proxy.stop()
    assert sent["busy"] == sent["alone"]
    busy, alone = (row for row in rows(ok) if not row["is_side"])
    assert figures(busy) == figures(alone) and len(rows(ok)) == 4
    last = shown(ok)
    assert (last["conversation"], last["view"]["messages"]) == (
        busy["conversation"],
        json.loads(sent["busy"][-1])["messages"],
    )
    assert not last["dropped"] and found(ok, "busy") == {"plum", "quince"}


def test_a_title_is_not_shown_even_if_the_agent_has_no_tools(launch, ok):
    agent = launch("one", "s")
    agent.play(audit("plum", 1), tools=[])
    body = {"model": "m", "messages": [{"role": "system", "content": "Write a title."}, CHAT.user(f"For: {TASK}")]}
    assert agent.proxy.post(PATHS[CHAT], body, {"Session-Id": "s"}).status == 200
    assert shown(ok)["requests"] == 3 and not shown(ok)["dropped"]


def test_a_fork_of_the_history_shares_its_edits_and_leaves_its_views_alone(launch, ok):
    script, sent, header = audit("plum"), {}, "X-Claude-Code-Request-Class"
    # A report below our own count holds only for the very history that it measured.
    launch.provider.answer = lambda request: Reply("Done.", input_tokens=launch.provider.tokens(request.body) * 7 // 10)
    for name in ("alone", "forked"):
        agent = launch(name, session=name)
        for length in script.requests:
            sent.setdefault(name, []).append(agent.send(script.messages[:length]).messages)
            if name == "forked":
                fork = agent.send([*script.messages[:length], CHAT.user("What next?")], headers={header: "auxiliary"})
        agent.proxy.stop()
    assert sent["forked"] == sent["alone"] and fork.messages[:-1] == sent["forked"][-1]
    assert shown(ok)["view"]["messages"] == sent["forked"][-1] and not shown(ok)["dropped"]


def test_local_beyond_loopback_needs_the_token(run):
    status, _, err = run("serve", "--upstream", "http://127.0.0.1:9", "--local", "--host", "0.0.0.0")
    assert status == 2 and "CTXFOLD_ACCESS_TOKEN" in err


# The agent's own compaction.

ROOMY = ("--budget", "100k")


SUMMARY = "So far: the queue was audited."


@pytest.mark.parametrize(
    ("session", "opening", "restarts"),
    [("s", TASK, False), ("s", SUMMARY, True), ("", TASK, True), ("", SUMMARY, True), ("", SUMMARY, False)],
)
def test_what_an_agent_drops_by_an_ordinary_request_can_be_recalled(launch, ok, session, opening, restarts):
    agent, script = launch("one", session, ROOMY), audit("plum", 4)
    agent.play(script)
    agent.send([*script.messages, CHAT.user("Write a summary.")], tools=[])
    assert found(ok, "one") == set()
    if restarts:
        agent.proxy.kill()
        agent = launch("two", session, ROOMY)
    shorter = [CHAT.user(opening), *script.messages[-2:]]
    for messages in (shorter, [*shorter, CHAT.user("Go on.")]):
        agent.send(messages)
    [hit] = ok("search", "voucher", "--run", "two" if restarts else "one")[0].splitlines()
    last, original = shown(ok), ok("recall", hit.partition(":")[0], "--max-tokens", 0)[0]
    assert all(message["content"] in original for message in script.messages[1:-2] if message["content"])
    assert script.messages[-1]["content"] not in original and last["first_request"] == TASK
    assert [dropped["ref"] for dropped in last["dropped"]] == [hit.partition(":")[0]]


@pytest.mark.parametrize("by_trigger", [False, True], ids=["route", "trigger"])
def test_the_history_is_stored_before_a_compaction_route_is_called(launch, ok, by_trigger):
    agent, script, stored_by_then = launch("one", "s", ROOMY), audit("plum", 0, dialect=RESPONSES), []
    agent.send(script.messages[:1], dialect=RESPONSES)

    def compact(_):
        stored_by_then.append(any("voucher is plum" in log.read_text() for log in Path("store").rglob("*.jsonl")))
        return Reply("Compacted.")

    launch.upstream.script = launch.upstream.other = compact
    if by_trigger:
        agent.post([*script.messages, {"type": "compaction_trigger"}], dialect=RESPONSES)
    else:
        agent.post(script.messages, dialect=RESPONSES, path="/v1/responses/compact")
    agent.post([script.messages[0], {"type": "compaction", "encrypted_content": "c2VhbGVk"}], dialect=RESPONSES)
    assert stored_by_then[0] and found(ok, "one") == {"plum"}


def test_what_a_sub_agent_drops_is_kept_and_its_parent_is_left_alone(launch, ok):
    agent, helper = launch("one", "s", ROOMY), {"X-Claude-Code-Agent-Id": "a1"}
    agent.play(audit("plum", 1))
    agent.play(audit("quince", 1, task="Look into the workers."), headers=helper)
    agent.send([CHAT.user("So far: the workers were looked into.")], headers=helper)
    assert found(ok, "one") == {"quince"} and shown(ok)["first_request"] == TASK


def test_a_result_that_the_agent_prunes_is_kept_and_one_that_it_adds_to_is_not(launch, ok):
    agent, script = launch("one", "s", ROOMY), audit("plum", 0)
    agent.send(script.messages)
    agent.send([*script.messages[:-1], {**script.messages[-1], "name": "bash"}])
    assert not shown(ok)["dropped"]
    agent.send([*script.messages[:-1], {**script.messages[-1], "content": "[pruned]"}])
    assert found(ok, "one") == {"plum"}


# What is stored of each request.


def test_every_view_can_be_rebuilt_in_every_api_and_replies_carry_the_outcome(launch, ok):
    agent, overview = launch("one", "s"), Service(Config(store="store")).overview
    for dialect in PATHS:
        agent.session, script = label(dialect), audit("plum", dialect=dialect)
        answers = [agent.post(script.messages[:length], dialect) for length in script.requests]
        owner = Owner("caller-local", answers[0].headers["x-ctxfold-outcome"].split('"')[1])
        records, taken = overview.requests(owner), launch.provider.taken[-len(answers) :]
        assert {record["outcome"] for record in records} == {"unchanged", "edited", "compacted"}
        for record, request, answer in zip(records, taken, answers, strict=True):
            sent = overview.sent(owner, record, records)
            assert [*sent.prompt, *sent.messages] == request.messages
            assert sent.fixed == {field: request.body[field] for field in sent.fixed}
            sizes = f"tokens_before={record['tokens_before']}; tokens_after={record['tokens_after']}"
            assert (
                answer.headers["x-ctxfold-outcome"]
                == f'{record["outcome"]}; conversation="{owner.conversation}"; {sizes}'
            )
        assert re.search(r"\nremoved .* [0-9a-f]{12}", ok("show", owner.conversation[:5])[0])


def test_a_request_takes_room_for_what_is_new_even_if_the_agent_changes_old_messages(launch):
    agent, script = launch("one", "s", ROOMY), audit("plum", 45)
    sizes = []
    for length in script.requests[3:]:
        messages = script.messages[:length]
        messages[1] = {**messages[1], "name": f"at-{length}"}
        agent.send([{"role": "system", "content": "Be brief. " * 500}, *messages])
        sizes.append(sum(path.stat().st_size for path in Path("store/conversations").rglob("*.*")))
    growth = sorted(later - earlier for earlier, later in pairwise(sizes))
    new = len(json.dumps(script.messages[-2:]))
    assert growth[-1] < new + 3000 and sizes[-1] - sizes[-21] < 1.2 * (sizes[20] - sizes[0])


@pytest.mark.parametrize("command", ["gc", "forget"])
def test_gc_and_forget_remove_it_all_and_the_session_goes_on(launch, ok, run, command):
    agent, script = launch("one", "s"), audit("plum")
    agent.play(script)
    agent.proxy.stop()
    flags = ("--older-than", "0s")
    if command == "forget":
        flags = ("--scope", "caller-local", "--conversation", shown(ok)["conversation"][:4])
    ok(command, *flags)
    assert not any(b"queue" in path.read_bytes() for path in Path("store").rglob("*") if path.is_file())
    assert run("show")[0] == 2

    agent = launch("two", "s")
    agent.send(script.messages)
    ok(command, *flags)
    view = agent.send(script.work(1).messages)
    assert shown(ok)["view"]["messages"] == view.messages and found(ok, "two") == {"plum"}


def test_forget_says_that_it_needs_a_whole_scope(launch, ok):
    agent = launch("one", "s")
    agent.send(audit("plum", 1).messages)
    agent.proxy.stop()
    assert "such as --scope caller-local" in ok("forget", "--scope", "local")[1] and len(rows(ok)) == 1


def test_an_empty_ref_is_an_error(run):
    assert run("recall", "ref=") == (2, "", "ctxfold: expected a ref, as a marker or ctxfold search gives it\n")


def test_a_run_reaches_what_was_removed_from_its_log_beforehand(launch, ok):
    compactor = Compactor(Config(store="store", budget=BUDGET))
    compactor.compact(audit("quince").messages)  # Another log that opens in the same words.
    script = audit("plum")
    once = compactor.compact(script.messages).messages
    length = len(script.messages)
    twice = compactor.compact(once + script.work(14, 20).messages[length:]).messages
    assert "plum" not in text_of(twice)

    agent = launch("one", "s", ROOMY)
    assert agent.send(twice).messages[1:] == twice
    assert agent.send([*twice, CHAT.user("Go on.")]).messages[1:-1] == twice
    assert found(ok, "one") == {"plum"} and ":result: " in ok("search", "voucher", "--run", "one")[0]
    for ref in re.findall(r"ref=([0-9a-f]{12})", text_of(twice)):
        assert ok("recall", ref, "--run", "one", "--max-tokens", "0") == ok(
            "recall", ref, "--scope", "", "--max-tokens", "0"
        )


def test_a_damaged_record_is_an_error_until_the_next_request(launch, ok, run):
    agent, script = launch("one", "s", ROOMY), audit("plum", 1)
    agent.play(script)
    [log] = Path("store").rglob("records.jsonl")
    log.write_bytes(log.read_bytes().replace(b"voucher is plum", b"voucher is pear"))
    status, out, err = run("show")
    assert (status, out) == (1, "") and "damaged" in err
    agent.send(script.work(1).messages)
    assert "voucher is plum" in ok("show")[0]


def test_show_and_status_keep_transcript_text_as_text_and_tell_what_was_recalled(launch, ok):
    hostile = "\x1b]0;title\x07\x1b[2J\r\x9b\u202e\ud83d"
    agent = launch("one", "s", ("--budget", 4000), folder=f"/srv/{hostile}\nx", agent=hostile)
    script = booking()
    script.messages[0] = CHAT.user(f"Look up {hostile}\nmy stay.")
    agent.send(script.user("Find the door code of CABIN-4471").messages, model=hostile)
    script.call("mcp__ctxfold__search_history", {"query": "sauna"}, hostile)
    agent.send(script.messages, model=hostile)
    agent.proxy.stop()
    text = ok("show")[0]
    for out in (text, ok("status")[0]):
        assert "\\u001b[2J" in out and all(character.isprintable() for character in out.replace("\n", ""))
    assert re.search(r"recalled +passages beside 1 message: \w{12}\nrecalled +by the agent: \w+search_history", text)
    assert re.fullmatch(
        r"recalled: \d passages? .*, 1 look-up by the agent", closing_lines(Config(store="store"), "one")[1]
    )


def test_an_id_that_is_unknown_or_too_short_is_refused(launch, run):
    agent = launch("one")
    ids = {}
    while len(ids) == len({id[0] for id in ids}):
        agent.send([CHAT.user(f"Task {len(ids)}.")])
        ids[json.loads(run("show", "--json")[1])["conversation"]] = None
    shared = list(ids)[-1][0]
    assert "more than one conversation" in run("show", shared)[2] and "no conversation 'xyz'" in run("show", "xyz")[2]


def test_stored_requests_of_version_1_are_read(ok):
    store = shutil.copytree(FIXTURES / "requests-1", "kept")
    last = shown(ok, "--store", store)
    assert (last["agent"], last["first_request"], last["requests"]) == ("pi", TASK, 1)
    assert last["view"] == {"tools": TOOLS, "messages": body_of(CHAT, [CHAT.user(SUMMARY)])["messages"]}
    assert "plum" in ok("search", "voucher", "--run", "one", "--store", store)[0] and len(last["dropped"]) == 1
    earlier = shown(ok, rows(ok, "--store", store)[1]["conversation"], "--store", store)
    assert earlier["view"]["messages"][1:] == audit("plum", 1).messages and earlier["requests"] == 3


# Savings.


def bill(requests, tokens):
    """What a provider with a prefix cache charges for some message lists, in plain input tokens."""
    total = 0
    for earlier, later in pairwise([[], *requests]):
        same = [a for a, _ in takewhile(lambda pair: pair[0] == pair[1], zip(later, earlier, strict=False))]
        read = tokens(same) if tokens(same) >= 1024 else 0
        total += 0.1 * read + (1.25 if tokens(later) >= 1024 else 1) * (tokens(later) - read)
    return total


def by_itself(script, tokens, limit):
    """The requests of an agent that compacts to a twentieth of its limit whenever it reaches that."""
    requests, kept, start = [], [], 0
    for length in script.requests:
        messages = [*kept, *script.messages[start:length]]
        if tokens(messages) > limit:
            requests.append(messages)
            kept, start = [CHAT.user(f"{length}{' word' * (limit // 20)}")], length
            messages = kept
        requests.append(messages)
    return requests


@pytest.mark.parametrize(("limit", "budget"), [(20_000, 4000), (4500, 4000)], ids=["a saving", "a loss"])
def test_the_saving_is_against_an_agent_with_its_own_compaction(launch, ok, limit, budget):
    agent, script = launch("one", "s", ("--budget", budget, "--window", limit)), audit("plum", 80)
    views = [view.messages for view in agent.play(script, model="claude-sonnet-4-5", tools=[])]
    agent.proxy.stop()

    def tokens(messages):
        return launch.provider.tokens({"messages": messages})

    alone, [row] = by_itself(script, tokens, limit), rows(ok)
    own = bill(alone, tokens) + 5 * (limit // 40) * (len(alone) - len(views))  # Its model writes half of what it keeps.
    saved = own - bill(views, tokens)
    assert row["baseline"] == pytest.approx(own, 0.08) and row["saved"] == pytest.approx(saved, abs=0.1 * own)
    assert row["dollars_saved"] == pytest.approx(row["saved"] * 3e-6, 0.01)  # It lists $3 for a million.
    words = f"{'saved' if limit > 10_000 else 'lost'} about ${abs(row['dollars_saved']):.2f}"
    assert (saved > 0) == (limit > 10_000) and words in ok("status")[0]
    assert closing_lines(Config(store="store"), "one")[-1].startswith(words)


def billed_for(launch, script, run, lost_at=None, system=""):
    """The figures of a run whose provider keeps an hour's cache, and what that provider charged, in dollars."""
    before, charged, marker = [], [], {"type": "ephemeral", "ttl": "1h"}
    fields = {"system": system} if system else {}

    def answer(request):
        same = [a for a, b in takewhile(lambda pair: pair[0] == pair[1], zip(request.messages, before, strict=False))]
        is_lost = len(charged) in (0, lost_at)
        read = 0 if is_lost else launch.provider.tokens({**fields, "messages": same})
        written = launch.provider.tokens({**fields, "messages": request.messages}) - read
        before[:] = request.messages
        charged.append((0.3 * read + 6 * written) / 1e6)
        usage = {"input_tokens": 0, "cache_read_input_tokens": read, "cache_creation_input_tokens": written}
        usage["cache_creation"] = {"ephemeral_1h_input_tokens": written}
        return Raw(json.dumps({"type": "message", "content": [], "usage": usage}).encode())

    launch.provider.answer = answer
    agent = launch(run, run, ("--budget", "200k" if run == "alone" else 8000))
    agent.play(script, model="claude-sonnet-4-5", cache_control=marker, **fields)
    agent.proxy.stop()
    return Service(Config(store="store")).overview.of_run("caller-local", run), sum(charged)


def test_a_cache_that_is_lost_at_a_compaction_is_lost_to_both_sides(launch):
    script, system = Script(ANTHROPIC).user(TASK).work(40, 40), lines(120)
    billed_for(launch, script, "first", system=system)
    views = [request.messages for request in launch.provider.taken]
    compactions = [at for at, (old, new) in enumerate(pairwise(views), 1) if new[: len(old)] != old]
    (figures, _), (_, alone) = (billed_for(launch, script, run, compactions[-1], system) for run in ("ours", "alone"))
    assert len(compactions) > 1 and figures["dollars_baseline"] == pytest.approx(alone, 0.02)


@pytest.mark.parametrize("lost_at", [None, 28])
def test_our_side_is_what_the_provider_reported_and_the_other_loses_its_cache_with_it(launch, lost_at):
    script = Script(ANTHROPIC).user(TASK + lines(120)).work(30, 40)
    (figures, paid), (_, alone) = (billed_for(launch, script, run, lost_at) for run in ("ours", "alone"))
    assert figures["compactions"] and figures["dollars_baseline"] - figures["dollars_saved"] == pytest.approx(
        paid, 1e-4
    )
    assert figures["dollars_baseline"] == pytest.approx(alone, 0.02)


@pytest.mark.parametrize("tool", ["bash", "recall"])
def test_a_look_up_is_charged_to_ctxfold(launch, tool):
    def session(*look_ups):
        script = Script(ANTHROPIC).user(TASK + lines(120)).call("bash", {"command": "./dump"}, lines(60, "dump"))
        script.work(22, 40)
        for output in look_ups:
            script.call(tool, {"command": "./dump"}, output)
        return script.work(2, 40)

    (plain, _), (charged, _) = (
        billed_for(launch, session(), "one"),
        billed_for(launch, session(lines(60, "dump")), "two"),
    )
    assert (plain["look_ups"], charged["look_ups"]) == (0, 1) and "after paying for 1 look-up" in saving_in_words(
        charged
    )
    assert charged["dollars_baseline"] == pytest.approx(plain["dollars_baseline"], 0.01)
    assert charged["dollars_saved"] < plain["dollars_saved"]


def test_the_status_line_has_the_view_the_compactions_and_the_saving(launch, ok):
    assert ok("status", "--line")[0] == "ctxfold: no request yet\n"
    figures, _ = billed_for(launch, Script(ANTHROPIC).user(TASK).work(30, 40), "one")
    [row], saved = rows(ok), figures["dollars_saved"]
    facts = f"view {row['size'] / 1000:.0f}k · {figures['compactions']} compactions"
    assert (
        ok("status", "--line")[0] == f"ctxfold: {facts} · {'saved' if saved > 0 else 'lost'} about ${abs(saved):.2f}\n"
    )


def test_a_refused_request_saves_nothing(launch, ok):
    launch.provider.answer = lambda _: Failure(429, {"error": {"message": "Slow down."}})
    agent = launch("one", "s")
    assert agent.proxy.post(PATHS[CHAT], body_of(CHAT, audit("plum", 40).messages)).status == 429
    agent.proxy.stop()
    assert [(row["compactions"], row["saved"]) for row in rows(ok)] == [(1, 0)]


def test_figures_without_a_window_or_a_price_say_so():
    priced = {"requests": 1, "saved": 1000, "baseline": 4000, "dollars_saved": 1.5, "dollars_baseline": 6}
    assert saving_in_words(total_of([priced])).startswith("saved about $1.50, 25% of what the agent would have paid")
    words = saving_in_words(total_of([priced, {"requests": 3, "saved": -200}]))
    assert "lost the price of 200 plain input tokens" in words and "no window is known for 3 requests" in words
