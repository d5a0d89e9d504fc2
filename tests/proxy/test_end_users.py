"""The people behind one credential: their scopes, and what crosses from one conversation to the next."""

import json
import random
import re
import shutil
from functools import partial
from pathlib import Path

import pytest
from support.agents import ClaudeCode
from support.dialects import text_of
from support.paths import FIXTURES
from support.proxy import Proxy
from support.upstream import Reply, Upstream

from ctxfold import Compactor
from ctxfold._proxy.access import scope_for, with_end_user

CALLER = scope_for("dummy")
ACROSS = ("--budget", "2000", "--across-conversations", "true")
SAID, ASKED = "My Vaillant boiler is at 4 Mill Lane.", "Service my Vaillant boiler"
ROUTES = ["/v1/chat/completions", "/v1/responses", "/v1/messages"]


def ask(proxy, upstream, text, route=ROUTES[0], headers=(), **fields):
    """What the model is sent for a new conversation."""
    messages = [{"role": "user", "content": text}] if isinstance(text, str) else text
    body = {"model": "m", "input" if route == ROUTES[1] else "messages": messages, **fields}
    answer = proxy.post(route, body, headers)
    assert answer.status == 200 and "fault" not in answer.headers["x-ctxfold-outcome"]
    return upstream.requests[-1].messages


def naming(rng, user, key):
    """The fields and headers of one of the ways to name an end user."""
    headers = {"Authorization": f"Bearer {key}"}
    way = rng.choice(["user", "safety_identifier", "metadata", "header"])
    if user is None:
        return {"headers": headers}
    if way == "header":
        return {"headers": headers | {"x-ctxfold-user": user}, "user": "the-app"}
    return {"headers": headers, way: {"user_id": user} if way == "metadata" else user}


def test_nothing_crosses_an_end_user_or_a_credential():
    """Each person plants a word, and gets another in an answer. Everybody then asks for all of them."""
    rng = random.Random(1)
    people = [(key, user) for key in ("dummy", "other") for user in (None, "ada", "ad", "ada/b", "ada%2Fb", "Ada")]
    told: dict[tuple, set[str]] = {person: set() for person in people}

    def model(request):
        planted = re.search(r"^My locker combination is heron(\d+)x", str(request.messages[-1]["content"]))
        return Reply(f"The spare locker combination is egret{planted[1]}x" if planted else "Let me see.")

    with Upstream(model) as upstream, Proxy(upstream.url, *ACROSS) as proxy:
        turns = rng.sample(people, len(people)) + rng.choices(people, k=12) + people
        for number, (key, user) in enumerate(turns):
            how = {"route": rng.choice(ROUTES), "stream": rng.random() < 0.5, **naming(rng, user, key)}
            if not told[key, user]:
                sent = text_of(ask(proxy, upstream, f"My locker combination is heron{number}x", **how))
                told[key, user] = {f"heron{number}x", f"egret{number}x"}
                expected = {f"heron{number}x"}
            else:
                sent = text_of(ask(proxy, upstream, "What was my locker combination?", **how))
                expected = told[key, user] if user else set()
            assert set(re.findall(r"(?:heron|egret)\d+x", sent)) == expected, (key, user, how)
        assert not any("x-ctxfold-user" in request.headers for request in upstream.requests)

    compactor = Compactor(store="store")
    for (key, user), words in told.items():
        if user:
            data = compactor.export(scope=with_end_user(scope_for(key), user, {}))
            assert set(re.findall(r"(?:heron|egret)\d+x", json.dumps(data))) == words


def test_the_commands_take_an_end_user_and_a_caller_answers_for_all_of_its_own(run):
    with Upstream(lambda _: Reply("Noted.")) as upstream, Proxy(upstream.url, *ACROSS) as proxy:
        ask(proxy, upstream, SAID, user="ada@example.com")
        ask(proxy, upstream, "My Worcester boiler leaks.", user="ben")
        ask(proxy, upstream, "My Baxi boiler leaks.", user="ben", headers={"Authorization": "Bearer other"})
    short, store = CALLER.removeprefix("caller-")[:8], ("--store", "store")

    def boilers(*command):
        return set(re.findall("Vaillant|Worcester|Baxi", run(*command, *store)[1]))

    assert "end user ada@example.com" in run("status", *store)[1]
    assert boilers("export", "--scope", f"{short}/ada@example.com") == {"Vaillant"}
    assert boilers("export", "--scope", f"{short}/ada") == set()
    assert boilers("search", "boiler", "--scope", f"{short}/ben") == {"Worcester"}
    assert boilers("export", "--scope", short) == boilers("search", "boiler", "--scope", short)
    assert boilers("export", "--scope", CALLER) == {"Vaillant", "Worcester"}
    run("forget", "--scope", f"{CALLER}/ben", *store)
    assert boilers("export", "--scope", CALLER) == {"Vaillant"}
    run("forget", "--scope", CALLER, *store)
    assert boilers("export", "--scope", CALLER) == set()
    assert boilers("export", "--scope", scope_for("other")) == {"Baxi"}


def test_a_store_from_before_end_users_goes_on_and_leaks_no_more():
    """In that store, a passage of Ada's was recalled for Ben."""
    shutil.copytree(FIXTURES / "callers-1" / "store", "store")
    case = json.loads((FIXTURES / "callers-1" / "case.json").read_text())
    with Upstream(lambda _: Reply("Done.")) as upstream, Proxy(upstream.url, *ACROSS) as proxy:
        for _ in range(2):
            assert ask(proxy, upstream, case["history"], user="ada") == case["view"]
        assert [entry["outcome"] for entry in proxy.entries(2)] == ["edited", "edited"]
        for who in ({}, {"user": "ben"}):
            assert ask(proxy, upstream, ASKED, **who) == [{"role": "user", "content": ASKED}]
    compactor = Compactor(store="store")
    assert compactor.search("Mill Lane", scope=CALLER)
    for scope in (CALLER, f"{CALLER}/ada"):
        assert compactor.restore(case["view"], scope=scope) == case["history"]


@pytest.mark.parametrize("user", ["a\nb", "\ud800", "三" * 5000, 17, "../x", '{"id": 4}'])
def test_any_id_makes_a_scope_of_its_own(user):
    scope = with_end_user(CALLER, "", {"user": user})
    assert scope.isprintable() and len(scope) < 300 and scope.count("/") == 1 and scope.startswith(f"{CALLER}/")


@pytest.mark.parametrize("user", ["", " ", None, True, ["ada"], "user_0a1b_account__session_7d0e2f61-4b5c"])
def test_what_is_no_id_leaves_the_callers_scope(user):
    assert with_end_user(CALLER, "", {"user": user, "metadata": user}) == CALLER


@pytest.mark.real_parts
def test_claude_code_names_an_end_user_only_by_the_header(tmp_path):
    flags = ("--budget", "100k", "--across-conversations", "true")
    with Upstream(lambda _: Reply("Noted.")) as upstream, Proxy(upstream.url, *flags) as proxy:
        agent = ClaudeCode(Path(tmp_path, "agent"), proxy.url)
        agent.run(SAID)
        agent.run(ASKED)
        first, *_, last = upstream.requests
        assert {one["scope"] for one in Compactor(store="store").export(scope=CALLER)["conversations"]} <= {CALLER}
        agent._start = partial(agent._start, ANTHROPIC_CUSTOM_HEADERS="x-ctxfold-user: ada")
        agent.run(SAID)
        agent.run(ASKED)
    assert first.body["metadata"]["user_id"] != last.body["metadata"]["user_id"]
    assert "Mill Lane" not in text_of(last.body)
    assert "Mill Lane" in text_of(upstream.requests[-1].body)
