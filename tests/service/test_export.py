"""All that is stored for a scope, as JSON."""

import json
import shutil
import time
from datetime import timedelta
from pathlib import Path

import pytest
from support.histories import Script
from support.own_store import SqliteStore
from support.paths import FIXTURES

from ctxfold import Compactor

POSTGRES = pytest.param("postgres", marks=pytest.mark.xdist_group("postgres"))


def fill(compactor, scope, conversation):
    history = Script().user(f"Ask {scope}-{conversation} first. \ud83d").work(12).messages
    return compactor.prepare(history, scope=scope, conversation=conversation)


@pytest.mark.parametrize("kind", ["memory", "folder", "own", POSTGRES])
def test_an_export_has_all_of_one_scope_and_nothing_else(kind, request, tmp_path):
    store = {"memory": None, "folder": "store"}.get(kind)
    if kind in ("own", "postgres"):
        store = SqliteStore(tmp_path / "own.db") if kind == "own" else request.getfixturevalue("database")
    compactor = Compactor(budget=1500, store=store, across_conversations=True)
    view = fill(compactor, "ann", "one")
    for scope, conversation in (("ann", "two"), ("anna", "one"), ("ann/x", "one"), ("", "one")):
        fill(compactor, scope, conversation)

    data = compactor.export(scope="ann")
    assert json.loads(text := json.dumps(data)) == data
    one, two = data["conversations"]
    assert (data["version"], one["conversation"], two["conversation"], one["damaged"]) == (1, "one", "two", [])
    assert one["originals"][view.report.ref] == compactor.recall(view.report.ref, scope="ann", max_tokens=0)
    assert one["records"][f"s{view.report.ref}"]["messages"][0]["content"] == "Ask ann-one first. \ud83d"
    assert {key[0] for key in one["records"]} >= set("esvat")
    assert "anna-" not in text and "ann/x" not in text and "Ask -one" not in text
    assert compactor.export(scope="ann", conversation="two")["conversations"] == [two]

    one["records"][f"s{view.report.ref}"]["messages"].clear()
    assert json.dumps(compactor.export(scope="ann")) == text
    compactor.forget(scope="ann")
    assert compactor.export(scope="ann")["conversations"] == []


@pytest.mark.parametrize("fixture", ["store-1", "store-1b", "store-1c", "callers-1/store", "release-1/store"])
def test_every_line_of_a_released_store_is_exported(fixture):
    shutil.copytree(FIXTURES / fixture, "store")
    logs = Path("store/conversations").glob("*/records.jsonl")
    lines = [json.loads(line) for log in logs for line in log.read_bytes().splitlines()]
    exports = {scope: Compactor(store="store").export(scope=scope) for scope in {line["scope"] for line in lines}}
    for line in lines:
        [one] = [one for one in exports[line["scope"]]["conversations"] if one["conversation"] == line["conversation"]]
        assert line["ref"] in one["originals"] if "ref" in line else one["records"][line["key"]] == line["data"]


def test_damage_is_named(run):
    ref = fill(Compactor(budget=1500, store="store"), "ann", "one").report.ref
    next(Path("store").rglob(f"{ref}.txt")).write_text("Something else")
    [one] = json.loads(run("export", "--scope", "ann", "--store", "store")[1])["conversations"]
    assert one["damaged"] == [ref] and ref not in one["originals"]


def test_an_export_does_not_put_off_expiry(monkeypatch):
    compactor = Compactor(budget=1500)
    fill(compactor, "ann", "one")
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    assert compactor.export(scope="ann")["conversations"] and compactor.gc(timedelta(minutes=30)) == 1
