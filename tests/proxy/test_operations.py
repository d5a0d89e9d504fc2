"""What an operator relies on: the counts, recorded requests, and expiry in a store that proxies share."""

import json
import os
import time
from pathlib import Path

import pytest
from support.dialects import RESPONSES
from support.histories import Script, lines
from support.proxy import Proxy
from support.upstream import Reply, Upstream

from ctxfold._core.owner import Owner
from ctxfold._service import expiry
from ctxfold._stores import open_store

PATH, DAY = "/v1/chat/completions", 86400


@pytest.fixture
def upstream(monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    with Upstream(lambda request: Reply("Done.")) as upstream:
        yield upstream


def metrics(proxy):
    rows = (row.rpartition(" ") for row in proxy.request("GET", "/metrics").data.decode().splitlines())
    return {name: float(value) for name, _, value in rows if name.startswith("ctxfold_")}


def test_metrics_count_each_thing_once(upstream):
    script = Script().user("Check the parcels.").call("bash", {}, "Parcel P-0314 left at the north gate.\n" + lines(30))
    for turn in range(30):
        script.say("Noted.").user(f"Here is paste {turn}:\n" + lines(12, f"paste{turn}"))
    with Proxy(upstream.url, "--budget", 4000) as proxy:
        for more in ("Where is parcel P-0314?", None, None):
            script = script.say("Noted.").user(more) if more else script.call("search_history", {"query": "x"}, "None.")
            proxy.post(PATH, {"model": "m", "messages": script.messages})
        held = {"model": "m", "previous_response_id": "r"}
        proxy.post("/v1/responses", held | {"input": "Go on."})
        proxy.post("/v1/responses", held | {"input": RESPONSES.results([("c", "bash", lines(900), None)])})
        proxy.post(PATH, {"model": "m", "messages": [{"role": "nobody"}]})
        assert [entry.get("forwarded") for entry in proxy.entries(6)[3:]] == ["server_history", None, "unreadable"]
        counted = metrics(proxy)
    sent = upstream.requests[0].data.decode()
    whole = sum(json.dumps(text)[1:-1] in sent for _, text in script.typed)
    assert counted["ctxfold_turns_left_out_total"] == len(script.typed) - whole > 0
    assert counted["ctxfold_recalls_total"] >= 1 and "north gate" in sent
    assert counted["ctxfold_lookups_total"] == 2 and len(upstream.requests[4].data) < 10_000
    assert counted['ctxfold_forwarded_total{reason="server_history"}'] == 1
    assert counted['ctxfold_forwarded_total{reason="unreadable"}'] == 1


def test_with_record_a_callers_requests_can_be_shown_and_stay_apart(upstream, run):
    opening = Script().user("Check the jobs.").work(12)
    with Proxy(upstream.url, "--budget", 3000, "--record") as proxy:
        for user in ("ann", "bob"):
            messages = [*opening.messages, {"role": "user", "content": f"The word of {user} is {user * 3}."}]
            proxy.post(PATH, {"model": "m", "messages": messages, "user": user})
        conversation = proxy.entries(2)[0]["conversation"]
    owners = open_store("store").owners()
    assert len(owners) == 2 and "--scope" in run("show", conversation, "--store", "store")[2]
    for owner in owners:
        user, other = ("ann", "bob") if owner.scope.endswith("ann") else ("bob", "ann")
        shown = str(run("show", conversation, "--scope", owner.scope, "--store", "store"))
        assert user * 3 in shown and other * 3 not in shown and "[ctxfold" in shown
        assert other * 3 not in str(run("export", "--scope", owner.scope, "--store", "store"))


def test_a_process_spares_other_scopes_and_what_another_keeps_for_longer(tmp_path):
    store, kept_for = open_store(tmp_path), {"short": [1], "long": [365], "both": [1, 365], "unmarked": []}
    for scope in ("own", "other"):
        for name, limits in kept_for.items():
            for writer in [expiry.keeping_for(store, days * DAY) for days in limits] or [store]:
                writer.put(Owner(scope, name), {"aa": "text"}, {})

    def left_after(days):
        for log in Path(tmp_path).rglob("records.jsonl"):
            os.utime(log, (time.time() - days * DAY,) * 2)
        expiry.expire(store, DAY, lambda scope: scope == "own")
        assert sum(owner.scope == "other" for owner in store.owners()) == 4
        return {owner.conversation for owner in store.owners() if owner.scope == "own"}

    assert left_after(0.5) == set(kept_for)
    assert left_after(40) == {"long", "both"}
    assert left_after(400) == set()


class ProxyWithABadPin(Proxy):
    program = (
        "-c",
        "import sys, ctxfold; from ctxfold._cli import main, serve\n"
        "serve.config_from = lambda _: ctxfold.Config(budget=2000, pin=lambda message: message['a secret'])\n"
        "main(sys.argv[1:])",
    )


def test_a_setting_that_fails_is_named_and_nothing_is_sent(upstream):
    with ProxyWithABadPin(upstream.url) as proxy:
        answer = proxy.post(PATH, {"model": "m", "messages": Script().user("Go.").work(12).messages})
    assert answer.status == 500 and answer.body["error"]["message"].endswith("setting pin failed: KeyError")
    assert not upstream.requests
