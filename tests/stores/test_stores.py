"""The contract that every store keeps, and what a folder must survive."""

import json
import os
import random
import re
import shutil
import signal
import sqlite3
import stat
import subprocess
import sys
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from datetime import timedelta
from functools import partial
from itertools import pairwise
from pathlib import Path

import pytest
from support.histories import Script, lines
from support.own_store import SqliteStore

from ctxfold import Compactor, MissingRef, StoreError
from ctxfold._core.owner import Owner
from ctxfold._formats.request import open_request
from ctxfold._stores import open_store

ANN, BOB = Owner("team", "ann"), Owner("team", "bob")
FIXTURES = Path(__file__).parent.parent / "fixtures"
posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX signals and permissions")


POSTGRES = pytest.param("postgres", marks=pytest.mark.xdist_group("postgres"))


def spilling(monkeypatch):
    """A default store that spills all it has after each `put`."""
    monkeypatch.setattr("ctxfold._stores.temporary.MEMORY_BYTES", 0)
    store = open_store(None)

    def put_and_spill(*arguments, put=store.put):
        put(*arguments)
        with store._lock:
            store._memory.make_room(store._spilled.add)

    monkeypatch.setattr(store, "put", put_and_spill)
    return store


@pytest.fixture(params=["memory", "spilled", "folder", "own", POSTGRES])
def store(request, tmp_path, monkeypatch):
    if request.param == "spilled":
        return spilling(monkeypatch)
    if request.param == "own":
        return open_store(SqliteStore(tmp_path / "own.db"))
    if request.param == "postgres":
        return open_store(request.getfixturevalue("database"))
    return open_store(tmp_path / "store" if request.param == "folder" else None)


def python(program, *arguments, **options):
    environment = {"PYTHONPATH": str(Path(__file__).parent.parent)}
    return subprocess.Popen([sys.executable, "-c", program, *map(str, arguments)], env=environment, **options)


def test_what_is_put_comes_back_exactly_and_the_first_value_stays(store):
    text = "one\r\ntwo\0 \ud83d 三"
    store.put(ANN, {"aa": text}, {"k": {"n": [1, text]}})
    store.put(ANN, {"aa": "other"}, {"k": {"n": 2}, "k2": {"n": 3}})
    assert store.original(ANN, "aa") == text
    assert store.find(ANN, ["none", "k2", "k"]) == {"k2": {"n": 3}, "k": {"n": [1, text]}}
    assert list(store.find(ANN, ["none", "k2", "k"])) == ["k2", "k"]
    assert store.held(ANN, ["aa", "k", "none"]) == {"aa", "k"}
    assert store.starting(ANN, "k2") == [{"n": 3}]


def test_some_entries_can_be_forgotten_and_the_rest_stay(store, tmp_path):
    store.put(ANN, {"aa": "a qzotterq", "bb": "a qzwalrusq"}, {"k": {"of": "qzotterq"}, "l": {"n": 1}})
    store.put(BOB, {"aa": "a heron"}, {"k": {"n": 2}})
    assert store.search(ANN, "qzotterq", 5)
    stamps = store.stamps(ANN, ["k"])
    store.forget_entries(ANN, ["aa", "k", "none"])
    store.forget_entries(Owner("team", "nobody"), ["aa"])
    files = [file for file in (tmp_path / "store").rglob("*") if file.is_file()]
    assert not any(b"zotterq" in file.read_bytes() for file in files)
    assert store.held(ANN, ["aa", "bb", "k", "l"]) == {"bb", "l"} and not store.damage(ANN)
    assert store.records(ANN, "") == [("l", {"n": 1})] and store.refs(ANN) == [("ann", "bb")]
    assert [hit.ref for hit in store.search(Owner("team"), "qzotterq qzwalrusq", 5)] == ["bb"]
    assert (store.original(Owner("team"), "aa"), store.find(Owner("team"), ["k"])) == ("a heron", {"k": {"n": 2}})
    store.put(ANN, {"aa": "a stoat"}, {"k": {"n": 3}})
    assert store.search(ANN, "stoat", 5) and store.stamps(ANN, ["k"]) != stamps


def test_entries_that_are_put_while_others_are_forgotten_stay(store):
    def put_and_forget(number):
        store.put(ANN, {f"a{number}": "stays", f"b{number}": "goes"}, {f"k{number}": {}})
        store.forget_entries(ANN, [f"b{number}"])
        assert store.original(ANN, f"a{number}") == "stays"

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(put_and_forget, range(20)))
    assert {ref for _, ref in store.refs(ANN)} == {f"a{number}" for number in range(20)}
    assert len(store.records(ANN, "k")) == 20 and not store.damage(ANN)


def test_forgotten_entries_leave_nothing_in_a_torn_line_or_a_stray_file(tmp_path):
    store, other = open_store(tmp_path), open_store(tmp_path)
    store.put(ANN, {"aa": "qzotterq", "bb": "stays"}, {"l": {"n": 1}})
    assert other.find(ANN, ["l"])
    folder = Path(store.folder(ANN))
    (folder / ".cc.txt.1.partial").write_text("qzotterq")
    with open(folder / "records.jsonl", "ab") as log:
        log.write(b'{"version":1,"key":"k","data":{"of":"qzotterq')
    store.forget_entries(ANN, ["aa"])
    assert not any(b"zotterq" in file.read_bytes() for file in folder.iterdir())
    assert (other.find(ANN, ["l"]), other.original(ANN, "bb")) == ({"l": {"n": 1}}, "stays")


@pytest.mark.parametrize("removal", [lambda store: store.forget(ANN), lambda store: store.gc(time.time() + 1)])
def test_an_original_that_was_searched_before_it_got_its_hash_leaves_no_word_in_the_index(removal, tmp_path):
    store = open_store(tmp_path)
    folder = Path(store.folder(ANN))
    folder.mkdir(parents=True)
    (folder / "aa.txt").write_text("qzotterq")
    (folder / "records.jsonl").write_text(json.dumps({"version": 1, **ANN._asdict(), "time": 0, "ref": "aa"}) + "\n")
    assert store.search(ANN, "qzotterq", 5)
    store.put(ANN, {"aa": "qzotterq"}, {})
    assert removal(store) == 1
    assert b"zotterq" not in (tmp_path / "search.sqlite").read_bytes()


def test_an_original_in_pieces_is_one_text(store):
    store.put(ANN, {"a1": ["the zeb", "", "ra \ud83d\n", "三"]}, {"k": {"list": ["三", b"\xff"]}, "l": {}})
    assert store.original(ANN, "a1") == "the zebra \ud83d\n三"
    assert [hit.ref for hit in store.search(ANN, "zebra", 5)] == ["a1"]
    assert store.find(ANN, ["k", "l"]) == {"k": {"list": ["三", b"\xff"]}, "l": {}}


def test_nothing_crosses_scopes_or_named_conversations(store):
    store.put(ANN, {"aa": "a secret"}, {"k": {}})
    for other in (BOB, Owner("rival", "ann"), Owner("rival"), Owner("../team' OR 1=1 --")):
        assert (store.original(other, "aa"), store.find(other, ["k"]), store.held(other, ["k"])) == (None, {}, set())
        assert store.search(other, "secret", 5) == store.starting(other, "") == []
    assert store.original(Owner("team"), "aa") == "a secret"
    assert store.original(ANN, "../aa") is None


def test_a_race_has_one_winner(store):
    def commit(number):
        store.put(ANN, {}, {"k": {"by": number}})
        return store.find(ANN, ["k"])["k"]["by"]

    with ThreadPoolExecutor(8) as pool:
        assert len(set(pool.map(commit, range(24)))) == 1


@pytest.mark.parametrize(
    ("query", "ref", "line"),
    [
        ("ECONNRESET", "net", 201),
        ("connection pool exhausted", "pool", 1),
        ("连接池", "zh", 2),
        ("锁", "zh", 1),
        ("parse_http_header", "code", 1),
        ("retry delay", "code", 2),
        ('"src/net/client.py" OR (', "code", 3),
        ("needle", "long", 1),
    ],
)
def test_search_ranks_the_right_line_first(store, query, ref, line):
    originals = {
        "net": f"{lines(200)}\nread ECONNRESET\n{lines(200)}",
        "pool": "the connection pool is exhausted",
        "noise": "a connection\nanother connection\nthe swimming pool\nparse the header",
        "zh": "发生了死锁\n数据库连接池已经耗尽",
        "code": "def parse_http_header(raw):\nconst maxRetryDelay = 3\nsrc/net/client.py:10",
        "long": "hay " * 5000 + "needle " + "hay " * 5000,
    }
    store.put(ANN, originals, {})
    hit = store.search(ANN, query, 3)[0]
    assert (hit.ref, hit.line, hit.conversation) == (ref, line, "ann") and len(hit.text) < 300
    assert store.search(ANN, "absent", 3) == store.search(ANN, "*", 3) == []


def test_gc_removes_whole_conversations_and_keeps_what_another_uses(store):
    for owner in (ANN, BOB):
        store.put(owner, {"aa": "shared", owner.conversation: "private"}, {"k": {}})
    assert len(store.search(Owner("team"), "private", 5)) == 2
    time.sleep(0.03)
    moment = time.time() - 0.015
    store.find(BOB, ["k"])
    assert store.gc(moment) == 1
    assert store.held(Owner("team"), ["aa", "ann", "bob"]) == {"aa", "bob"}
    assert store.original(Owner("team"), "aa") == "shared"
    assert [hit.ref for hit in store.search(Owner("team"), "private", 5)] == ["bob"]


@pytest.mark.parametrize("use", ["held", "find"])
@pytest.mark.parametrize("reader", [BOB, Owner("team")])
def test_finding_a_key_is_a_use_and_missing_one_is_not(store, use, reader):
    for owner in (ANN, BOB):
        store.put(owner, {}, {owner.conversation: {}})
    time.sleep(0.03)
    moment = time.time() - 0.015
    assert getattr(store, use)(reader, ["bob"]) and not getattr(store, use)(ANN, ["none"])
    assert store.gc(moment) == 1
    assert store.owners() == [BOB]


def test_owners_are_listed_and_gc_can_keep_to_some_of_them(store):
    assert store.owners() == [] and store.gc(time.time()) == 0
    odd = Owner("%_\0" + random.Random(0).randbytes(5000).hex(), "\0三'")
    others = {ANN, Owner("a-proxy-1", "c")}
    for owner in (Owner("proxy-1", "c"), Owner("proxy-2", "c"), odd, *others):
        store.put(owner, {"aa": "text"}, {})
    later, some = time.time() + 1, [Owner(scope, "c") for scope in ("proxy-1", "proxy-2", "absent")]
    assert store.gc(later - 60, some) == store.gc(later, []) == 0 and store.gc(later, some) == 2
    assert set(store.owners()) == {odd, *others}
    assert store.gc(later, [odd]) == 1
    assert sorted(store.owners()) == sorted(others)


def test_refs_lists_the_originals_of_a_conversation_or_a_scope(store):
    assert store.refs(ANN) == []
    for owner in (ANN, BOB, Owner("teams", "ann")):
        store.put(owner, {"aa": "shared", owner.conversation: "own"}, {"k": {}})
    assert sorted(store.refs(ANN)) == [("ann", "aa"), ("ann", "ann")]
    assert sorted(store.refs(Owner("team"))) == [("ann", "aa"), ("ann", "ann"), ("bob", "aa"), ("bob", "bob")]


def test_forget_takes_exactly_a_conversation_or_a_scope_though_it_is_in_use(store):
    assert store.forget(ANN) == 0
    others = {Owner("teams", "ann"), Owner("tea", "ann"), Owner("", "ann")}
    for owner in (ANN, BOB, Owner("team", "cy"), *others):
        store.put(owner, {"aa": "zebra"}, {"k": {}})
        assert store.search(owner, "zebra", 5) and store.held(owner, ["k"])
    assert (store.forget(ANN), store.forget(ANN)) == (1, 0)
    assert (store.held(ANN, ["aa", "k"]), store.refs(ANN), store.search(ANN, "zebra", 5)) == (set(), [], [])
    assert {hit.conversation for hit in store.search(Owner("team"), "zebra", 5)} == {"bob", "cy"}
    assert store.forget(Owner("team")) == 2
    assert set(store.owners()) == others and all(store.search(owner, "zebra", 5) for owner in others)
    store.put(ANN, {"aa": "yak"}, {})
    assert store.search(ANN, "yak", 5) and not store.search(ANN, "zebra", 5)


def test_a_search_within_some_conversations_follows_them_and_finds_no_other(store):
    def found():
        return {(hit.conversation, hit.ref) for hit in store.search(Owner("team"), "zebra", 5, None, {"ann", "cy"})}

    for owner in (ANN, BOB, Owner("other", "ann")):
        store.put(owner, {"aa" if owner.scope == "team" else "cc": "zebra"}, {})
    assert found() == {("ann", "aa")}
    store.put(ANN, {"bb": "a zebra"}, {})
    assert found() == {("ann", "aa"), ("ann", "bb")}
    store.forget(ANN)
    assert found() == set()


def test_newest_gives_each_conversations_greatest_name_of_each_kind(store):
    store.put(ANN, {}, {"r2": {}, "r1": {}, "s9": {}, "w1": {}})
    store.put(BOB, {}, {"w3": {}})
    store.put(Owner("other", "ann"), {}, {"r7": {}})
    newest = {name: list(names) for name, names in store.newest("team", ["r", "w"]).items()}
    assert newest == {"ann": ["2", "1"], "bob": ["", "3"]}


def test_what_is_not_among_the_refs_cannot_crowd_out_what_is(store):
    store.put(ANN, {f"r{n}": "zebra" for n in range(210)} | {"ours": f"{lines(20)} zebra"}, {})
    assert [hit.ref for hit in store.search(ANN, "zebra", 5, {"ours", "absent"})] == ["ours"]
    assert store.search(ANN, "zebra", 5, set()) == []


@pytest.mark.parametrize(
    ("query", "line", "text"),
    [("京都", 2, '"京都 🚲"'), ("𠮷野", 3, '"𠮷野"'), ("second", 1, '"first second"'), ("notes", 4, "C:\\notes")],
)
def test_search_reads_escapes_and_keeps_line_numbers(store, query, line, text):
    store.put(ANN, {"aa": "\n".join([*map(json.dumps, ["first\nsecond", "京都 🚲", "𠮷野"]), "C:\\notes"])}, {})
    assert [(hit.line, hit.text) for hit in store.search(ANN, query, 5)] == [(line, text)]


def test_search_gives_every_hit_asked_for_with_varied_ones_first(store):
    store.put(ANN, {"many": "late parcel\nthe isolated box\n" * 300, "one": f"{lines(9)} late"}, {})
    hits = store.search(ANN, "late", 1000)
    assert {hit.ref for hit in hits[:2]} == {"many", "one"}
    assert sorted(hit.line for hit in hits if hit.ref == "many") == list(range(1, 600, 2))
    assert len(store.search(ANN, "late", 40)) == 40


@pytest.mark.parametrize("padding", [0, 60])
def test_each_record_in_one_line_of_json_is_a_hit_with_its_id(store, padding):
    parcels = [
        {"id": f"P{n}", "items": [{"a": "box " * padding}, {"b": 2}], "state": "lost" if n % 7 else "sent"}
        for n in range(70)
    ]
    store.put(ANN, {"aa": json.dumps(parcels)}, {})
    found = [re.search(r'"id": "P(\d+)".*lost', hit.text)[1] for hit in store.search(ANN, "lost", 99)]
    assert sorted(map(int, found)) == [n for n in range(70) if n % 7]


def test_only_a_folder_store_has_files(store, request):
    store.put(ANN, {"aa": "text"}, {})
    if request.node.callspec.params["store"] == "folder":
        assert Path(store.folder(ANN), "aa.txt").read_text() == "text" and store.folder(ANN) != store.folder(BOB)
    else:
        assert store.folder(ANN) is None


def test_nothing_and_ten_megabytes_are_both_kept(store):
    text = random.Random(0).randbytes(5_000_000).hex() + "\0\udc00"
    store.put(ANN, {}, {})
    store.put(ANN, {"aa": text, "bb": ""}, {"k": {"text": text, "image": b"\xff\0"}})
    assert (store.original(ANN, "aa"), store.original(ANN, "bb")) == (text, "")
    assert store.find(ANN, ["aa", "k"]) == {"k": {"text": text, "image": b"\xff\0"}}
    assert (store.held(ANN, []), store.find(ANN, []), store.original(ANN, "k")) == (set(), {}, None)


@pytest.mark.parametrize(
    ("query", "refs"),
    [
        ("connecting", ["stem"]),
        ("CAFE", ["accent"]),
        ("after\0\ud83d", ["odd"]),
        ("я" * 1400, ["long"]),
        ("queue zebra", ["rare", "common", "common"]),
        ("':* & !(\\", []),
    ],
    ids=range(6),
)
def test_search_matches_forms_of_a_word_and_favours_rare_ones(store, query, refs):
    store.put(ANN, {"stem": "it connected", "accent": "un café", "odd": "\0\ud83d after", "none": "..."}, {})
    assert store.search(ANN, "zebra", 3) == []
    store.put(ANN, {"long": "я" * 1400, "common": lines(9000), "rare": "one zebra", "empty": ""}, {})
    assert [hit.ref for hit in store.search(ANN, query, 3)] == refs


@pytest.fixture(params=["memory", "spilled", "folder"])
def local_store(request, tmp_path, monkeypatch):
    if request.param == "spilled":
        return spilling(monkeypatch)
    return open_store(tmp_path / "store" if request.param == "folder" else None)


@pytest.fixture
def cost(monkeypatch):
    """Counts the lines of Python and the steps of SQLite that a call takes."""
    steps, connect = [], sqlite3.connect

    def counted_connect(*arguments, **options):
        db = connect(*arguments, **options)
        db.set_progress_handler(partial(steps.append, None), 1)
        return db

    def trace(frame, event, argument):
        steps.append(None)
        return trace

    def cost(call):
        steps.clear()
        earlier = sys.gettrace()
        sys.settrace(trace)
        try:
            call()
        finally:
            sys.settrace(earlier)
        return len(steps)

    monkeypatch.setattr(sqlite3, "connect", counted_connect)
    monkeypatch.setattr(os, "fsync", lambda file: None)
    return cost


def add_conversations(store, numbers):
    """Each has some refs and keys of its own, and some that all have."""
    for n in numbers:
        store.put(Owner("team", f"c{n}"), {"aa": "shared", f"r{n}": "own"}, {"u": {}, f"u{n}": {}})


OPERATIONS = {
    "starting": lambda store: store.starting(BOB, "u"),
    "held": lambda store: store.held(BOB, ["aa", "u", "none"]),
    "find": lambda store: store.find(BOB, ["u", "none"]),
    "original": lambda store: store.original(BOB, "aa"),
    "put": lambda store: store.put(BOB, {"aa": "shared"}, {"u": {}}),
    "search": lambda store: store.search(BOB, "*", 5),  # With no word to look for, it only catches up.
}


@pytest.mark.parametrize("operation", OPERATIONS)
def test_one_conversation_costs_the_same_among_many(cost, local_store, operation):
    call, costs = partial(OPERATIONS[operation], local_store), []
    local_store.put(BOB, {"aa": "shared"}, {"u": {}})
    for numbers in (range(3), range(3, 100)):
        add_conversations(local_store, numbers)
        local_store.search(Owner("team"), "shared", 5)
        call()
        costs.append(cost(call))
    assert costs[1] < costs[0] + 50


def test_gc_in_memory_does_not_go_through_what_it_keeps(cost):
    costs = []
    for size in (3, 300):
        store = open_store(None)
        store.put(ANN, {f"r{n}": "text" for n in range(size)}, {f"k{n}": {} for n in range(size)})
        store.put(Owner("old", "c"), {"aa": "text"}, {"k": {}})
        costs.append(cost(partial(store.gc, time.time() + 1, [Owner("old", "c")])))
        assert store.owners() == [ANN]
    assert costs[1] < costs[0] + 50


def collect(store, scope):
    return store.gc(time.time() + 1, [owner for owner in store.owners() if owner.scope == scope])


def record_loads(store, monkeypatch):
    """A list that gets the ref of each original that is loaded from now on."""
    loads, original = [], store.original

    def recorded(owner, ref):
        loads.append(ref)
        return original(owner, ref)

    monkeypatch.setattr(store, "original", recorded)
    return loads


def files_with(root, word):
    return [path.name for path in root.rglob("*") if path.is_file() and word.encode() in path.read_bytes()]


def test_gc_leaves_the_rest_indexed_and_ranked_as_if_alone(local_store, monkeypatch):
    alone, old = open_store(None), Owner("old", "c")
    local_store.put(old, {"aa": lines(300, "zebra")}, {})
    assert local_store.search(old, "zebra", 5)
    for store in (alone, local_store):
        store.put(ANN, {"aa": lines(300), "bb": "one zebra", "cc": "a zebra in the queue"}, {})
        assert store.search(ANN, "zebra", 5)
    loads = record_loads(local_store, monkeypatch)
    assert collect(local_store, "old") == 1
    assert local_store.search(ANN, "zebra queue", 9) == alone.search(ANN, "zebra queue", 9)
    assert loads == []


def test_a_collected_conversation_can_start_again_with_the_same_refs(store):
    for word, other in (("zebra", "yak"), ("yak", "zebra")):
        store.put(ANN, {"aa": word}, {})
        assert [hit.text for hit in store.search(ANN, word, 5)] == [word] and store.search(ANN, other, 5) == []
        assert store.gc(time.time() + 61) == 1


def test_gc_leaves_no_word_in_any_file_as_the_index_shrinks(tmp_path, monkeypatch):
    store, sizes = open_store(tmp_path), {"b": 1, "c": 30, "a": 2000, "d": 1, "e": 1, "f": 1}
    for scope, size in sorted(sizes.items()):
        # The index leaves out a start that words share, so the mark is at the end of each.
        store.put(Owner(scope, "c"), {"aa": " ".join(f"w{n}{scope}zqzq" for n in range(size)) + " 三 connecting"}, {})
        assert store.search(Owner(scope), "connected", 1)
    loads = record_loads(store, monkeypatch)
    for scope in sizes:
        assert store.search(Owner("f"), "connected", 1)
        assert "search.sqlite" in files_with(tmp_path, f"{scope}zqzq")
        assert collect(store, scope) == 1
        assert files_with(tmp_path, f"{scope}zqzq") == []
    assert loads == []


FIRST_SEARCH_INDEX = """
CREATE TABLE indexed (scope, conversation, ref, PRIMARY KEY (scope, conversation, ref)) WITHOUT ROWID;
CREATE TABLE passages (id INTEGER PRIMARY KEY, scope, conversation, ref, line, text);
CREATE VIRTUAL TABLE terms USING fts5(words, content='', tokenize="porter unicode61 tokenchars '_'");
INSERT INTO indexed VALUES ('old', 'c', 'aa'), ('team', 'ann', 'aa');
INSERT INTO passages VALUES
    (1, 'old', 'c', 'aa', 1, CAST('maxRetry_9 连接池 Café' AS BLOB)), (2, 'team', 'ann', 'aa', 1, CAST('yak' AS BLOB));
INSERT INTO terms (rowid, words) VALUES (1, 'maxretry_9 max retry 连接 接池 池 café'), (2, 'yak');
"""
CHECKSUMS = """
CREATE TABLE checks (id INTEGER PRIMARY KEY, checksum);
INSERT INTO checks VALUES (1, 1807149546), (2, 4291731988);
"""


def test_a_search_index_of_the_first_release_is_started_afresh_once(tmp_path, monkeypatch):
    shutil.copytree(FIXTURES / "store-1", root := tmp_path / "old")
    store = open_store(root)
    store.put(ANN, {"aa": json.dumps("京都")}, {})
    with closing(sqlite3.connect(root / "search.sqlite")) as db:
        db.executescript(FIRST_SEARCH_INDEX)
    assert store.search(ANN, "京都", 5) and not store.search(ANN, "yak", 5) and store.search(Owner(""), "job1", 5)
    assert store.forget(Owner("old")) == 0 and files_with(root, "maxretry") == []
    loads = record_loads(store := open_store(root), monkeypatch)
    assert store.search(ANN, "京都", 5) and loads == []


def test_a_search_index_of_this_version_is_used_and_erased_from(tmp_path, monkeypatch):
    """This also fails if text comes to be split into other words, which could not be removed from such an index."""
    store = open_store(tmp_path)
    store.put(Owner("old", "c"), {"aa": "maxRetry_9 连接池 Café"}, {})
    store.put(ANN, {"aa": "yak"}, {})
    with closing(sqlite3.connect(tmp_path / "search.sqlite")) as db:
        db.executescript(f"{FIRST_SEARCH_INDEX} {CHECKSUMS} PRAGMA application_id = 3;")
    loads = record_loads(store, monkeypatch)
    assert store.search(Owner("old"), "retry", 5) and collect(store, "old") == 1
    assert store.search(ANN, "yak", 5) and loads == []
    with closing(sqlite3.connect(tmp_path / "search.sqlite")) as db:
        db.execute("CREATE VIRTUAL TABLE temp.words USING fts5vocab(main, terms, row)")
        assert db.execute("SELECT term FROM words").fetchall() == [("yak",)]


@pytest.fixture
def searched(tmp_path):
    """A folder store whose search index has a zebra in the scope "old", and a yak of Ann's."""
    store = open_store(tmp_path)
    for owner, word in ((Owner("old", "c"), "zebra"), (ANN, "yak")):
        store.put(owner, {"aa": word}, {})
        assert store.search(owner, word, 5)
    return store


def test_a_crash_once_a_folder_is_gone_leaves_none_of_its_text(searched, tmp_path):
    program = """
import os, shutil, sys, time
from ctxfold._stores import open_store
def remove_and_crash(folder, remove=shutil.rmtree):
    remove(folder)
    os._exit(9)
shutil.rmtree = remove_and_crash
open_store(sys.argv[1]).gc(time.time() + 1, [("old", "c")])
"""
    assert subprocess.run([sys.executable, "-c", program, tmp_path]).returncode == 9
    assert files_with(tmp_path, "zebra") == []
    for store in (searched, open_store(tmp_path)):
        assert store.search(Owner("old"), "zebra", 5) == [] and store.search(ANN, "yak", 5)


@pytest.mark.parametrize("repair", ["search", "gc"])
def test_the_search_index_drops_a_conversation_that_went_without_it(searched, tmp_path, repair):
    shutil.rmtree(searched.folder(Owner("old", "c")))
    store = open_store(tmp_path)
    if repair == "search":
        store.put(Owner("old", "other"), {"bb": "text"}, {})
        assert store.search(Owner("old"), "zebra", 5) == []
    else:
        assert store.gc(0) == 0
    assert files_with(tmp_path, "zebra") == []


@pytest.mark.parametrize(("meanwhile", "removed"), [("search", 1), ("held", 0)])
def test_gc_allows_for_what_another_process_does_while_it_erases(searched, tmp_path, monkeypatch, meanwhile, removed):
    old, other, remove_folders = Owner("old", "c"), open_store(tmp_path), searched._remove_folders

    def interrupted(*arguments):
        assert other.search(old, "zebra", 5) if meanwhile == "search" else other.held(old, ["aa"])
        return remove_folders(*arguments)

    os.utime(Path(searched.folder(old), "records.jsonl"), (0, 0))
    monkeypatch.setattr(searched, "_remove_folders", interrupted)
    assert searched.gc(time.time() - 60) == removed
    assert bool(searched.search(old, "zebra", 5)) == bool(files_with(tmp_path, "zebra")) == (not removed)


def test_gc_empties_a_search_index_that_it_has_no_room_to_rewrite(searched, tmp_path, monkeypatch):
    def full(*arguments):
        raise sqlite3.OperationalError("database or disk is full")

    with monkeypatch.context() as patch:
        patch.setattr("ctxfold._stores.search_index.erase", full)
        assert collect(searched, "old") == 1
    assert files_with(tmp_path, "zebra") == [] and searched.search(ANN, "yak", 5)


def compacted(folder):
    messages = Script().user("Go.").work(20).call("bash", {}, lines(900)).messages
    return messages, Compactor(budget=4000, store=folder).prepare(messages).messages


def test_after_gc_restore_says_what_is_missing(tmp_path):
    _, view = compacted(tmp_path)
    assert Compactor(store=tmp_path).gc(timedelta(days=1)) == 0
    assert Compactor(store=tmp_path).gc(timedelta(0)) == 1
    with pytest.raises(MissingRef, match="cannot restore ref"):
        Compactor(store=tmp_path).restore(view)


@posix
def test_a_folder_is_private_plain_and_versioned(tmp_path):
    compacted(root := tmp_path / "new")
    assert Compactor(store=root).search("queue")
    assert not any(path.stat().st_mode & (stat.S_IRWXG | stat.S_IRWXO) for path in [root, *root.rglob("*")])
    assert lines(900) in [path.read_text() for path in root.rglob("*.txt")]
    (log,) = root.rglob("*.jsonl")
    assert all(json.loads(line).keys() >= {"version", "scope", "conversation"} for line in log.read_text().splitlines())


@pytest.mark.parametrize("damage", [Path.unlink, lambda path: path.write_bytes(b"rubbish" * 999)])
def test_the_indexes_can_be_lost_even_while_in_use(tmp_path, damage):
    messages, view = compacted(tmp_path)
    running = Compactor(store=tmp_path)
    hits = running.search("job3")
    for path in tmp_path.glob("*.sqlite"):
        damage(path)
    for compactor in (running, Compactor(store=tmp_path)):
        assert compactor.restore(view) == messages and compactor.search("job3") == hits


def test_reads_do_not_wait_for_a_write_and_see_none_of_it(tmp_path, monkeypatch):
    store, seen, fsync = open_store(tmp_path), [], os.fsync
    store.put(ANN, {}, {"k1": {"n": 1}})
    assert store.held(ANN, ["k1"])
    with ThreadPoolExecutor(1) as pool:

        def read_meanwhile(file):
            seen.append(pool.submit(store.held, ANN, ["k1", "k2", "aa"]).result(10))
            fsync(file)

        monkeypatch.setattr(os, "fsync", read_meanwhile)
        store.put(ANN, {"aa": "text"}, {"k2": {"n": 2}})
    assert seen == [{"k1"}, {"k1"}] and store.held(ANN, ["k2", "aa"]) == {"k2", "aa"}


def test_a_log_cut_anywhere_keeps_all_that_was_whole(tmp_path):
    store = open_store(tmp_path / "whole")
    store.put(ANN, {"aa": "first"}, {"k1": {"n": 1}})
    (log,) = (tmp_path / "whole").rglob("*.jsonl")
    shutil.copytree(tmp_path / "whole", tmp_path / "before")
    start = log.stat().st_size
    store.put(ANN, {}, {"k2": {"n": 2}})
    for end in [*range(start, log.stat().st_size, 9), log.stat().st_size - 1]:
        shutil.copytree(tmp_path / "before", root := tmp_path / str(end))
        (root / log.relative_to(tmp_path / "whole")).write_bytes(log.read_bytes()[:end])
        open_store(root).put(ANN, {}, {"k3": {"n": 3}})
        (root / "index.sqlite").unlink()
        assert open_store(root).find(ANN, ["k1", "k3"]) == {"k1": {"n": 1}, "k3": {"n": 3}}


WRITER = """
import itertools, sys, time
from ctxfold._stores import open_store
from ctxfold._core.owner import Owner
store = open_store(sys.argv[1])
for n in itertools.count(int(sys.argv[2])):
    store.put(Owner("", "c"), {f"r{n}": str(n) * 20_000}, {f"k{n}": {"text": str(n) * 20_000}})
    print(n, flush=True)
    if n % 4 == 0:
        time.sleep(0.01)  # SQLite's lock is not fair, so a writer that never pauses can keep the other out.
"""


@posix
def test_killing_writers_at_random_loses_nothing_that_they_finished(tmp_path):
    rng, finished, owner = random.Random(0), [], Owner("", "c")
    for attempt in range(8):
        writers = [python(WRITER, tmp_path, attempt * 20_000 + n, stdout=subprocess.PIPE) for n in (0, 10_000)]
        finished += [int(writer.stdout.readline()) for writer in writers]
        time.sleep(rng.random() * 0.03)
        for writer in writers:
            writer.send_signal(signal.SIGKILL)
            finished += map(int, writer.communicate()[0].split())
    store = open_store(tmp_path)
    for n in finished:
        assert store.original(owner, f"r{n}") == store.find(owner, [f"k{n}"])[f"k{n}"]["text"] == str(n) * 20_000


def test_two_processes_share_a_folder_and_send_the_same_views(tmp_path):
    program = """
import json, sys
from ctxfold import Compactor
from support.histories import Script
script = Script().user("Go.").work(60)
compactor = Compactor(budget=4000, store=sys.argv[1], counter=lambda text: len(text) // 3, actor=sys.argv[2])
views = [compactor.prepare(script.messages[:length]).messages for length in script.requests]
assert compactor.restore(views[-1]) == script.messages
print(json.dumps(views))
"""
    processes = [python(program, tmp_path, name, stdout=subprocess.PIPE) for name in "ab"]
    first, second = (json.loads(process.communicate()[0]) for process in processes)
    assert first == second
    sizes = [event.tokens_before for event in Compactor(store=tmp_path).audit()]
    assert len(sizes) == sum(new[: len(old)] != old for old, new in pairwise(first)) > 3


@posix
def test_a_full_disk_is_a_clear_error_and_harms_nothing(tmp_path):
    messages, view = compacted(tmp_path)
    program = """
import resource, signal, sys
from ctxfold import Compactor, StoreError
from support.histories import Script
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
resource.setrlimit(resource.RLIMIT_FSIZE, (150_000, 150_000))
try:
    Compactor(budget=4000, store=sys.argv[1]).prepare(Script().user("Go.").work(100).messages)
except StoreError as error:
    print(error)
"""
    said = python(program, tmp_path, stdout=subprocess.PIPE, text=True).communicate()[0]
    assert said == f"cannot use the store at {tmp_path}: File too large\n"
    compactor, longer = Compactor(budget=4000, store=tmp_path), Script().user("Go.").work(100).messages
    assert compactor.restore(view) == messages
    assert compactor.restore(compactor.prepare(longer).messages) == longer


def test_a_store_that_cannot_be_written_is_an_error(tmp_path):
    (tmp_path / "file").write_text("")
    with pytest.raises(StoreError, match="file"):
        compacted(tmp_path / "file")


def test_a_later_format_is_refused_by_name(tmp_path):
    _, view = compacted(tmp_path)
    (log,) = tmp_path.rglob("*.jsonl")
    log.write_text(log.read_text() + '{"version": 99}\n')
    with pytest.raises(StoreError, match="format version 99; upgrade ctxfold"):
        Compactor(store=tmp_path).restore(view)


def test_a_store_of_format_1_opens_whole(tmp_path):
    shutil.copytree(FIXTURES / "store-1", tmp_path / "old")
    compactor = Compactor(store=tmp_path / "old")
    for case in json.loads((FIXTURES / "store-1" / "cases.json").read_text()):
        assert compactor.restore(case["view"]) == case["history"]
        assert "job1 1:" in compactor.recall(case["ref"])
    assert {event.actor for event in compactor.audit()} == {"fixture"}


@pytest.fixture
def more_of_format_1(tmp_path):
    """The cases of a store with the kinds of record that `store-1` lacks. It is where the command looks."""
    shutil.copytree(FIXTURES / "store-1b", tmp_path / "store")
    return json.loads((FIXTURES / "store-1b" / "cases.json").read_text())


def test_a_focus_of_format_1_is_restored_and_recalled(more_of_format_1):
    case, compactor = more_of_format_1["focused"], Compactor(store="store")
    assert compactor.restore(case["view"], scope=case["scope"]) == case["history"] != case["view"]
    ref = re.search(r"focus ref=(\w+)", json.dumps(case["view"]))[1]
    assert "job3 1:" in compactor.recall(ref, scope=case["scope"])


def test_the_proxys_figures_of_format_1_are_read(more_of_format_1, run):
    case, parts = more_of_format_1["focused"], Compactor(store="store")._service
    (row,) = json.loads(run("status", "--json")[1])["conversations"]
    assert (row["conversation"], row["requests"], row["compactions"]) == (case["conversation"], 2, 1)
    assert row["tokens_before"] > row["tokens_after"] > 0
    history = parts.read(open_request(case["history"]), case["scope"]).given.history
    measured, reported = parts._tally.stored_anchor(Owner(case["scope"], case["conversation"]), "gpt-5", tuple)
    assert measured.link == history.chain[measured.length] and reported == 189


def test_a_summary_of_format_1_is_restored_and_used_again(more_of_format_1, monkeypatch):
    case, asked = more_of_format_1["summarized"], []
    # With this tail the fold ends where the stored summary does.
    settings = {"budget": 20_000, "tail": 50, "summary_share": 400, "summary_audit": False}
    compactor = Compactor(store="store", summarizer=asked.append, **settings)
    assert compactor.restore(case["view"]) == case["history"]
    # A key names the summarizer and its prompt, which may change. The record's form may not.
    store = compactor._service.store
    monkeypatch.setattr(store, "starting", lambda owner, key, find=store.starting: find(owner, key[:1]))
    view = compactor.compact(case["history"], conversation="summarized")
    assert "Chose slow draining." in json.dumps(view.messages) and not asked
