"""What release 0.1.0 stored has no hashes. It is checked before it is given out, and is stored again with them."""

import json
import random
import shutil
from pathlib import Path

import pytest
from support.damage import ROUNDS, answer, change, harm
from support.paths import FIXTURES
from support.postgres import sql

from ctxfold import Compactor, MissingRef, StoreError
from ctxfold._core.owner import Owner
from ctxfold._stores import open_store

RELEASED = json.loads((FIXTURES / "store-1" / "cases.json").read_text())


@pytest.fixture
def released(tmp_path):
    return shutil.copytree(FIXTURES / "store-1", tmp_path / "released")


@pytest.mark.parametrize("case", RELEASED, ids=["chat", "anthropic"])
@pytest.mark.parametrize("old", [b"job1 1: the queue holds 37", b"row 1: the queue holds 37", b'"content":"Stop.'])
def test_a_changed_message_of_a_released_store_is_refused_and_healed(released, case, old):
    change(released, "*.jsonl", old, old[:-2] + b"9" + old[-1:])
    with pytest.raises(MissingRef):
        Compactor(store=released).restore(case["view"])
    client = Compactor(store=released, budget=1200)
    assert client.restore(client.prepare(case["history"]).request) == case["history"]


def recalled(root):
    """What `recall` gives for each original of a store, or None where it refuses."""
    store, reader = open_store(root), Compactor(store=root)
    asked = sorted((ref, owner) for owner in store.owners() for _, ref in store.refs(owner))
    return {(ref, owner): answer(reader.recall, ref, max_tokens=0, **owner._asdict()) for ref, owner in asked}


@pytest.mark.parametrize("name", ["store-1", "store-1b", "release-1/store"])
def test_a_released_original_is_checked_against_its_record(tmp_path, name):
    sound, damaged = (shutil.copytree(FIXTURES / name, tmp_path / copy) for copy in ("sound", "damaged"))
    texts = recalled(sound)
    for (ref, owner), text in texts.items():
        path = Path(open_store(damaged).folder(owner), f"{ref}.txt")
        stored = path.read_text()
        assert text.startswith(stored) and open_store(sound).damage(owner) == []
        path.write_text(stored.replace("queue", "quote", 1))
    assert all(text in (None, texts[asked]) for asked, text in recalled(damaged).items())
    assert recalled(sound) == texts


def test_an_original_gets_a_hash_when_it_is_first_read(released):
    store, ref = open_store(released), RELEASED[0]["ref"]
    assert {ref, f"s{ref}"} <= store.check(Owner(""))
    text = Compactor(store=released).recall(ref, max_tokens=0)
    assert not {ref, f"s{ref}"} & store.check(Owner(""))
    reader = Compactor(store=released)
    assert reader.recall(ref, max_tokens=0) == text and reader.restore(RELEASED[0]["view"]) == RELEASED[0]["history"]


def test_a_released_store_is_read_though_the_disk_is_full(released, tmp_path, monkeypatch):
    texts = recalled(shutil.copytree(released, tmp_path / "writable"))

    def full(file):
        raise OSError("No space left on device")

    monkeypatch.setattr("os.fsync", full)
    assert recalled(released) == texts and all(texts.values())


def test_an_audit_is_not_short_of_a_released_record_that_has_lost_its_form(released):
    change(released, "*.jsonl", b'"actor"', b'"actos"')
    with pytest.raises(StoreError, match="Delete that record"):
        Compactor(store=released).audit()


def test_a_released_log_that_is_cut_never_gives_a_part_of_a_checkpoint(released, tmp_path, monkeypatch):
    monkeypatch.setattr("os.fsync", lambda file: None)
    texts = recalled(released)
    for folder in (FIXTURES / "store-1" / "conversations").iterdir():
        kept = (folder / "records.jsonl").read_bytes().splitlines(True)
        while kept := kept[:-1]:
            root = tmp_path / f"{folder.name}-{len(kept)}"
            copy = shutil.copytree(folder, root / "conversations" / folder.name)
            (copy / "records.jsonl").write_bytes(b"".join(kept))
            assert all(text in (None, texts[asked]) for asked, text in recalled(root).items())


@pytest.mark.parametrize("seed", range(ROUNDS))
def test_damage_anywhere_in_a_released_store(tmp_path, seed):
    rng, root = random.Random(seed), shutil.copytree(FIXTURES / "release-1" / "store", tmp_path / "released")
    case = json.loads(rng.choice((FIXTURES / "release-1" / "cases.jsonl").read_text().splitlines()))
    folder = Path(open_store(root).folder(Owner("", case["name"])))
    harm(folder, "*.jsonl" if seed % 4 else "*.txt", rng)
    client = Compactor(store=root, **case["settings"])
    view = client.prepare(case["request"], conversation=case["name"])
    fresh = Compactor(**case["settings"]).prepare(case["request"], conversation=case["name"])
    assert view.request in (case["view"], fresh.request)
    assert client.restore(view.request) == case["request"]


@pytest.mark.xdist_group("postgres")
def test_a_changed_message_of_a_released_database_is_refused_and_healed(database):
    sql(database, (FIXTURES / "postgres-1.sql").read_text())
    changed = "convert_to(replace(convert_from(data, 'utf8'), 'job1 1:', 'job9 1:'), 'utf8')"
    sql(database, f"UPDATE ctxfold_entries SET data = {changed}")
    client, case = Compactor(store=database, budget=1200), RELEASED[0]
    for ask, argument in ((client.restore, case["view"]), (client.recall, case["ref"])):
        with pytest.raises(MissingRef):
            ask(argument)
    assert client.restore(client.prepare(case["history"]).request) == case["history"]
    assert client.restore(case["view"]) == case["history"]


def test_a_released_view_is_not_taken_for_damage_because_it_would_be_written_in_another_way_now(tmp_path):
    root = shutil.copytree(FIXTURES / "store-1d", tmp_path / "released")
    case = json.loads((root / "cases.json").read_text())
    client = Compactor(store=root, budget=900)
    assert client.restore(case["view"], format="anthropic") == case["history"]
    old, new = (client.prepare(case[sent], format="anthropic").messages for sent in ("view", "history"))
    assert old == case["view"] != new and client.restore(new, format="anthropic") == case["history"]
