"""What `ctxfold ui` answers, and to whom."""

import shutil
from pathlib import Path

import pytest
from support.dialects import CHAT
from support.histories import Script, lines
from support.local import store_request
from support.paths import FIXTURES
from support.ui import Ui

from ctxfold import Compactor, Config
from ctxfold._core.owner import Owner
from ctxfold._proxy.options import LOCAL_SCOPE
from ctxfold._service import Service
from ctxfold._web.stored import StoreDocuments

pytestmark = pytest.mark.xdist_group("ui")
TEAM = "caller-0123456789abcdef"


def audit(secret):
    return Script().user(f"Audit for {secret[0]}.").call("bash", {}, f"the voucher is {secret}\n{lines(40)}").work(14)


def play(service, script, start=0, end=None, **origin):
    for length in script.requests[start:end]:
        view = store_request(service, CHAT.body(script.messages[:length]), **origin)
    service.save_tally()
    return view


@pytest.fixture(scope="module")
def store(tmp_path_factory):
    """Two runs of a local agent, and a conversation of the library's in each of three scopes, all with one id."""
    folder = tmp_path_factory.mktemp("store")
    service = Service(Config(budget=3000, store=folder))
    for run, secret in (("one", "ALPHA"), ("two", "BRAVO")):
        play(service, audit(secret), run=run, session=run)
    for scope, secret in (("", "CHARLIE"), ("ada", "DELTA"), (TEAM, "ECHO")):
        Compactor(budget=3000, store=folder).prepare(audit(secret).messages, scope=scope, conversation="job")
    return folder


@pytest.fixture(scope="module")
def ui(store):
    with Ui(store) as ui:
        yield ui


@pytest.mark.parametrize(
    "name", ["", "home", "conversation?conversation=job", "search?query=voucher", "original?ref=a"]
)
def test_it_refuses_a_request_without_its_token(ui, name):
    for start in ("/", "/token//", "/token/wrong/", ui.path[:-2] + "/", ui.path[:-1] + "x/"):
        answer = ui.request(start + name)
        assert answer.status == 401 and answer.data.startswith(b"ctxfold: the token is missing or wrong")


def test_it_refuses_other_sites_and_other_methods(ui):
    assert ui.url.startswith("http://127.0.0.1:")
    assert ui.request(ui.path, {"Host": f"example.com:{ui.port}"}).status == 403
    for origin in ("https://example.com", "null", "http://127.0.0.1:1"):
        assert ui.request(ui.path + "home", {"Origin": origin}).status == 403
    assert {ui.request(ui.path + "home", method=method).status for method in ("POST", "PUT", "DELETE")} == {501}
    assert ui.request(ui.path + "../records.jsonl").status == 404

    page = ui.request(ui.path, {"Host": f"localhost:{ui.port}", "Origin": f"http://localhost:{ui.port}"})
    policy = page.headers["Content-Security-Policy"]
    assert page.status == 200 and page.headers["Referrer-Policy"] == "no-referrer"
    assert "default-src 'none'" in policy and "frame-ancestors 'none'" in policy and "unsafe" not in policy
    assert ui.request(ui.path.rstrip("/")).headers["Location"] == ui.path


@pytest.mark.parametrize(
    ("flags", "env", "expected"),
    [
        ((), {}, {"ALPHA", "BRAVO", "CHARLIE"}),
        (("--scope", "ada"), {}, {"DELTA"}),
        (("--scope", "01234567", "--scope", ""), {}, {"ECHO", "CHARLIE"}),
        (("--scope", "ad"), {}, set()),
        ((), {"CTXFOLD_RUN": "two"}, {"BRAVO"}),
    ],
)
def test_it_reaches_only_what_it_was_started_for(store, flags, env, expected):
    service, secrets = Service(Config(store=store)), ("ALPHA", "BRAVO", "CHARLIE", "DELTA", "ECHO")
    refs = [ref for owner in service.owners() for ref in service.refs(owner)]

    def among(answers):
        return {secret for secret in secrets if any(secret.encode() in answer.data for answer in answers)}

    with Ui(store, *flags, env=env) as ui:
        assert len(ui.document("home")["conversations"]) == len(expected)
        assert among([ui.ask("search", query="voucher")]) == expected
        named = [owner._asdict() for owner in service.owners()]
        named += [{"scope": scope} for scope in ("", "ada", TEAM, LOCAL_SCOPE)]  # No conversation must not mean any.
        assert among([ui.ask("conversation", **owner) for owner in named]) == expected
        assert among([ui.ask("original", **owner, ref=ref) for owner in named for ref in refs]) == expected


def test_each_start_has_its_own_token_and_says_what_it_leaves_out(store, ui):
    with Ui(store) as other:
        assert other.request(ui.path).status == 401
        told = other.stop()
    assert "Showing 3 conversations" in told and "2 other scopes" in told and "/token/" not in told


def test_it_changes_no_record_and_creates_no_store(store, ui, tmp_path):
    def contents():
        return {file: file.read_bytes() for file in (store / "conversations").rglob("*") if file.is_file()}

    before = contents()
    for row in ui.document("home")["conversations"]:
        ui.document("conversation", scope=row["scope"], conversation=row["conversation"])
    assert ui.document("search", query="voucher")["hits"] and contents() == before
    with Ui(tmp_path / "absent") as empty:
        assert empty.document("home")["conversations"] == empty.document("search", query='a" OR (')["hits"] == []
    assert not (tmp_path / "absent").exists()


def test_the_list_has_the_agent_the_folder_the_size_and_the_saving(tmp_path):
    service = Service(Config(budget=3000, store=tmp_path))
    view = play(service, audit("ALPHA"))
    [row] = StoreDocuments(service, service.owners).home()["conversations"]
    assert (row["agent"], row["folder"], row["first_request"]) == ("pi", "/srv/queue", "Audit for A.")
    assert (row["size"], row["saving"]) == (view.report.tokens_after, f"{row['saved']:,} tokens")


def test_a_page_that_follows_gets_only_what_is_new_and_ends_with_the_same(tmp_path):
    service, script = Service(Config(budget=3000, store=tmp_path)), audit("ALPHA")
    stored = StoreDocuments(service, service.owners)
    owner = play(service, script, end=5)._receipt.owner
    first = stored.conversation(owner, "")
    play(service, script, start=5)
    rest, whole = (
        stored.conversation(owner, first["known"]),
        StoreDocuments(service, service.owners).conversation(owner, ""),
    )
    assert rest["continues"] and all(first[name] + rest[name] == whole[name] for name in ("pieces", "messages"))
    assert first["timelines"][0]["requests"] + rest["timelines"][0]["requests"] == whole["timelines"][0]["requests"]
    assert stored.conversation(owner, rest["known"])["pieces"] == []

    service.forget(owner)
    play(service, script, end=2)
    again = stored.conversation(owner, rest["known"])
    assert not again["continues"] and len(again["timelines"][0]["requests"]) == 2


def test_without_stored_requests_each_edit_stands_beside_its_original(ui):
    found = ui.document("conversation", conversation="job")
    [event], [request] = found["compactions"], found["timelines"][0]["requests"]
    fold = next(change for change in request["changes"] if change["layer"] == "fold")
    assert event["tokens_after"] <= 3000 < event["tokens_before"] and "view" not in request
    assert "the voucher is CHARLIE" in found["pieces"][fold["original"][0]]["text"]
    assert found["pieces"][fold["stand_in"][0]]["mark"] == "checkpoint"


@pytest.mark.parametrize("fixture", ["requests-1", "release-1/store", "store-1b"])
def test_stores_of_earlier_formats_open(fixture):
    service = Service(Config(store=shutil.copytree(FIXTURES / fixture, "old")))
    stored = StoreDocuments(service, service.owners)
    rows = stored.home()["conversations"]
    found = [stored.conversation(Owner(row["scope"], row["conversation"]), "") for row in rows]
    pieces = [piece for one in found for piece in one["pieces"]]
    assert len(rows) == len(service.owners()) and pieces and not any(piece["kind"] == "lost" for piece in pieces)


def test_a_message_that_the_store_has_lost_is_shown_as_lost(tmp_path):
    service = Service(Config(budget=30_000, store=tmp_path))
    owner = play(service, audit("ALPHA"), end=3)._receipt.owner
    [log] = Path(tmp_path).rglob("records.jsonl")
    log.write_bytes(log.read_bytes().replace(b"voucher is ALPHA", b"voucher is OMEGA"))
    found = StoreDocuments(service, service.owners).conversation(owner, "")
    assert [piece["kind"] for piece in found["pieces"]].count("lost") == 1 and "OMEGA" not in str(found)
    assert len(found["timelines"][0]["requests"]) == 3


def test_copies_of_a_line_do_not_hide_that_there_are_more_hits(tmp_path):
    service, script = Service(Config(budget=3000, store=tmp_path)), Script().user("Audit.")
    for step in range(14):
        script.call("bash", {"step": step}, f"{lines(10)}\n{lines(10, f'job{step}')}")
    play(service, script)
    stored = StoreDocuments(service, service.owners)
    first, whole = stored.search("queue", 50), stored.search("queue", 1000)
    assert first["has_more"] and not whole["has_more"] and len(first["hits"]) == 50 < len(whole["hits"])


def test_a_search_refuses_a_bad_number_of_hits(ui):
    assert {ui.ask("search", query="voucher", most=most).status for most in ("x", "0", "-1", "9" * 30)} == {400}


def test_bad_flags(run, ui):
    for port, cause in ((ui.port, "cannot listen on 127.0.0.1"), (70_000, "at most 65535"), ("x", "--port")):
        status, out, err = run("ui", "--port", port)
        assert (status, out) == (2, "") and cause in err
