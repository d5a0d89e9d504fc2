"""What the PostgreSQL store must survive, beyond the contract in test_stores.py."""

import json
import logging
import socket
import subprocess
import sys
import time
import traceback
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import psycopg
import pytest
from support.histories import Script, lines
from support.postgres import PASSWORD, sql

from ctxfold import Compactor, Config, InvalidInput, StoreError
from ctxfold._core.owner import Owner
from ctxfold._stores import database as connections
from ctxfold._stores import open_store

pytestmark = pytest.mark.xdist_group("postgres")
ANN = Owner("team", "ann")
ROOT = Path(__file__).parent.parent.parent
FIXTURES = ROOT / "tests" / "fixtures"


def at_once(count, work):
    with ThreadPoolExecutor(count) as threads:
        return list(threads.map(work, range(count)))


def until_blocked(url):
    for _ in range(500):
        if sql(url, "SELECT 1 FROM pg_locks WHERE NOT granted"):
            return
        time.sleep(0.01)
    raise AssertionError("nothing waits for a lock")


def test_replicas_that_start_at_once_migrate_once(database, monkeypatch):
    at_once(6, lambda n: open_store(database).put(ANN, {f"r{n}": "text"}, {}))
    released = len(connections.MIGRATIONS)
    assert sql(database, "SELECT * FROM ctxfold_version") == [(released,)]
    monkeypatch.setattr(connections, "MIGRATIONS", (*connections.MIGRATIONS, "CREATE TABLE more ()"))
    assert at_once(6, lambda n: open_store(database).original(ANN, f"r{n}")) == ["text"] * 6
    monkeypatch.undo()
    with pytest.raises(StoreError, match=f"format version {released + 1}; upgrade ctxfold"):
        open_store(database).owners()


@pytest.mark.parametrize("version", [1, 3])
def test_a_database_of_each_released_version_opens_whole(database, version):
    sql(database, (FIXTURES / f"postgres-{version}.sql").read_text())
    compactor = Compactor(store=database.replace("postgresql:", "postgres:"))
    for case in json.loads((FIXTURES / "store-1" / "cases.json").read_text()):
        assert compactor.restore(case["view"]) == case["history"]
        assert "job1 1:" in compactor.recall(case["ref"])
    assert {event.actor for event in compactor.audit()} == {"fixture"}
    assert "job1" in compactor.search("job1")[0].text


def test_the_hashes_of_version_3_still_hold(database):
    sql(database, (FIXTURES / "postgres-3.sql").read_text())
    compactor = Compactor(store=database)
    assert "Check the queues." in compactor.recall("aa4b4f5a7869", scope="new")
    assert compactor.search("job1", scope="new") and compactor.audit(scope="new")
    assert sql(database, "SELECT count(hash), count(*) FILTER (WHERE damaged) FROM ctxfold_entries") == [(5, 0)]


def test_the_search_index_of_version_1_is_started_afresh(database):
    sql(database, (FIXTURES / "postgres-1.sql").read_text())
    left = "SELECT (SELECT count(*) FROM ctxfold_passages), count(*) FROM ctxfold_entries WHERE indexed"
    assert all(sql(database, left)[0])
    store = open_store(database)
    owners = store.owners()
    assert sql(database, left) == [(0, 0)]
    assert all(store.search(owner, "job1", 1) for owner in owners)


def test_replicas_work_behind_a_pooler_and_leave_nothing_in_its_sessions(pooled):
    replicas = [Compactor(budget=2000, store=pooled) for _ in range(2)]
    script = Script().user("Go.").work(14)
    for number, length in enumerate(script.requests):
        view = replicas[number % 2].prepare(script.messages[:length])
    for replica in replicas:
        assert replica.restore(view.messages) == script.messages != view.messages and replica.search("job1")
    assert sql(pooled, "SELECT name FROM pg_prepared_statements") == []
    assert sql(pooled, "SELECT name FROM pg_settings WHERE source = 'session' AND name LIKE 'default%'") == []


def test_a_direct_connection_prepares_its_statements(database, monkeypatch):
    monkeypatch.setattr(connections, "_CONNECTIONS", 1)  # A session lists only its own, and a pool grows when it likes.
    store = open_store(database)
    for _ in range(30):
        store.held(ANN, ["aa"])
    assert store._database.use(lambda db: db.execute("SELECT FROM pg_prepared_statements").rowcount)


@pytest.mark.parametrize("way", ["database", "pooled"])
def test_racing_replicas_agree_even_where_the_default_is_serializable(database, way, request):
    url = request.getfixturevalue(way)
    sql(database, f"ALTER DATABASE {database.rpartition('/')[2]} SET default_transaction_isolation = serializable")

    def race(number):
        store, seen = open_store(url), []
        for key in map(str, range(10)):
            records = [(f"a{key}", {"by": number}), (f"b{key}", {"by": number})]
            store.put(ANN, {key: lines(50, "needle")}, dict(records[:: 1 if number % 2 else -1]))
            seen.append([record["by"] for record in store.find(ANN, [f"a{key}", f"b{key}"]).values()])
        assert store.search(ANN, "needle", 1)
        return seen

    first, *others = at_once(4, race)
    assert all(a == b for a, b in first) and all(other == first for other in others)
    assert sql(database, "SELECT count(*) = count(DISTINCT (key, line)) FROM ctxfold_passages") == [(True,)]


def test_a_write_that_fails_leaves_nothing_and_quotes_nothing(database):
    store = open_store(database)
    store.owners()
    sql(database, "ALTER TABLE ctxfold_entries ADD CHECK (is_original)")
    with pytest.raises(StoreError, match="check constraint") as raised:
        store.put(ANN, {"aa": "text"}, {"k": {}})
    assert "row contains" not in str(raised.value)
    assert store.held(ANN, ["aa", "k"]) == set() and store.owners() == []


def test_only_the_first_of_many_reads_writes(database):
    store, versions = open_store(database), []
    store.put(ANN, {"aa": "text"}, {"k": {}})
    for _ in range(8):
        assert store.held(ANN, ["aa"]) and store.find(Owner("team"), ["k"])
        versions += sql(database, "SELECT xmin::text, xmax::text FROM ctxfold_conversations")
    assert len(set(versions)) == 1
    assert store.gc(time.time()) == 0 and store.gc(time.time() + 61) == 1


ROWS_READ = """
SELECT sum(pg_stat_get_xact_tuples_returned(oid) + pg_stat_get_xact_tuples_fetched(oid))
FROM pg_class WHERE relname LIKE 'ctxfold%'
"""


@pytest.mark.parametrize("analyzed", [False, True])
def test_one_conversation_is_reached_without_reading_the_others(database, monkeypatch, analyzed):
    store, rows_read = open_store(database), []
    for n in range(1000):
        store.put(Owner("team", f"c{n}"), {"aa": "shared"}, {"u": {}, f"u{n}": {}})
    store.put(ANN, {"aa": "shared"}, {"u": {}})
    if analyzed:
        sql(database, "ANALYZE")

    def counted(work):
        with psycopg.connect(database) as db:
            [(before,)] = db.execute(ROWS_READ)
            result = work(db)
            [(after,)] = db.execute(ROWS_READ)
            rows_read.append(after - before)
            return result

    monkeypatch.setattr(store._database, "use", counted)
    store.put(ANN, {"aa": "shared"}, {"u2": {}})
    assert store.held(ANN, ["aa", "none"]) and store.find(ANN, ["u"]) and store.starting(ANN, "u")
    assert store.original(ANN, "aa") and store.search(ANN, "shared", 5)
    assert 0 < max(rows_read) < 50


def test_what_gc_is_taking_is_not_reported_as_held(database):
    store = open_store(database)
    store.put(ANN, {"aa": "text"}, {})
    with ThreadPoolExecutor() as threads, psycopg.connect(database) as collecting:
        collecting.execute("DELETE FROM ctxfold_conversations")
        held = threads.submit(store.held, ANN, ["aa"])
        until_blocked(database)
    assert held.result() == set()


def test_a_write_that_waits_for_gc_is_whole(database):
    store = open_store(database)
    store.put(ANN, {"aa": "text"}, {})
    with ThreadPoolExecutor() as threads, psycopg.connect(database) as collecting:
        collecting.execute("DELETE FROM ctxfold_conversations")
        threads.submit(store.put, ANN, {"aa": "text"}, {"k": {}})
        until_blocked(database)
    assert store.held(ANN, ["aa", "k"]) == {"aa", "k"}


def test_gc_passes_over_a_write_in_progress(database):
    store = open_store(database)
    store.put(ANN, {"aa": "text"}, {})
    with psycopg.connect(database) as writing:
        writing.execute("UPDATE ctxfold_conversations SET used = used")
        assert store.gc(time.time() + 1) == 0
    assert store.gc(time.time() + 1) == 1
    assert sql(database, "SELECT * FROM ctxfold_entries") == []


def test_it_fails_while_the_database_is_down_and_never_once_it_is_back(cluster, database, caplog):
    caplog.set_level(logging.DEBUG, "psycopg")
    busy, idle, late = (open_store(database) for _ in range(3))
    for store in (busy, idle):
        at_once(8, lambda n, store=store: store.put(ANN, {f"r{n}": lines(5000)}, {}))
    cluster.stop("immediate")
    for store in (busy, late):
        for method, *arguments in (
            (store.put, ANN, {}, {}),
            (store.held, ANN, ["r0"]),
            (store.find, ANN, ["k"]),
            (store.starting, ANN, ""),
            (store.original, ANN, "r0"),
            (store.search, ANN, "queue", 1),
            (store.owners,),
            (store.gc, 0),
        ):
            with pytest.raises(StoreError, match=r"tester:\*\*\*@127.0.0.1.*refused"):
                method(*arguments)
    cluster.start()
    for store in (busy, idle, late):
        assert at_once(8, lambda n, store=store: store.original(ANN, f"r{n}")) == [lines(5000)] * 8
    assert caplog.text and PASSWORD not in caplog.text


def test_a_server_that_never_answers_is_an_error():
    with socket.create_server(("127.0.0.1", 0)) as silent, pytest.raises(StoreError, match="timeout"):
        open_store(f"postgresql://127.0.0.1:{silent.getsockname()[1]}/db").owners()


def test_a_fork_and_its_parent_both_go_on(database):
    program = """
import os, sys
from ctxfold._stores import open_store
from ctxfold._core.owner import Owner
store = open_store(sys.argv[1])
store.owners()
name = "parent" if os.fork() else "child"
for n in range(50):
    store.put(owner := Owner("", name), {str(n): name}, {})
    assert store.original(owner, str(n)) == name
if name == "parent":
    print(os.wait()[1], len(store.owners()))
"""
    command = [sys.executable, "-W", "ignore::DeprecationWarning", "-c", program, database]
    done = subprocess.run(command, env={}, capture_output=True, text=True, timeout=60)
    assert (done.stdout, done.stderr) == ("0 2\n", "")


def test_the_command_works_and_hides_the_password(database, run):
    in_query = f"{database.replace(':' + PASSWORD, '')}?password={PASSWORD}"
    session = ROOT / "examples" / "session.json"
    for url in (database, in_query):
        assert PASSWORD not in repr(config := Config(store=url)) and config.store == url
        for command in (["compact", session, "--budget", 5000, "-o", "view.json"], ["search", "zyzzyva"], ["gc"]):
            status, out, err = run(*command, "--store", url)
            assert status == 0 and "postgresql://tester" in err and PASSWORD not in out + err
    assert json.loads(run("restore", "view.json", "--store", database)[1]) == json.loads(session.read_text())
    for mistake in (["--store", database, "gc"], ["gc", database], ["gc", "--store", database + "x"]):
        status, _, err = run(*mistake)
        assert status and "tester:***@" in err and PASSWORD not in err
    Path("ctxfold.toml").write_text(f"store = {database}")
    assert "quotes: store = 'postgresql://tester:***@" in run("gc")[2]


@pytest.mark.parametrize(
    ("typed", "error", "said"),
    [
        ("postgresql://tester:{0}x@{1}/db", StoreError, "password authentication failed"),
        ("postgresql://tester:{0}%zz@{1}/db", InvalidInput, "percent-encoding"),
        ("postgresql://tester:{0}%ff@{1}/db", InvalidInput, "percent-encoding"),
        ("postgresql://tester@{1}/db?password=a&{0}", InvalidInput, "parameters"),
        ("postgresql://tester:a@{0}@{1}/db", InvalidInput, "percent-encoded"),
        ("postgresql://tester:{0}/a@{1}/db", InvalidInput, "percent-encoded"),
        ("postgresql:/tester:{0}@{1}/db", InvalidInput, "postgresql:// URL"),
        ("mysql://tester:{0}@{1}/db", InvalidInput, "postgresql:// URL"),
    ],
)
def test_a_wrong_url_is_explained_without_its_password(cluster, database, typed, error, said):
    with pytest.raises(error, match=said) as raised:
        Compactor(store=typed.format(PASSWORD, f"127.0.0.1:{cluster.port}")).audit()
    assert PASSWORD not in "".join(traceback.format_exception(raised.value))


def test_a_missing_extra_is_named(monkeypatch):
    for name in ("ctxfold._stores.postgres", "ctxfold._stores.database"):
        monkeypatch.delitem(sys.modules, name, raising=False)
    monkeypatch.setitem(sys.modules, "psycopg", None)
    with pytest.raises(InvalidInput, match=r"pip install '.\[postgres\]'"):
        Compactor(store="postgresql://127.0.0.1/db")
