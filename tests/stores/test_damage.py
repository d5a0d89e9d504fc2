"""Whatever happens to a store's bytes, an answer is right or is an error, and a resent history heals it."""

import json
import os
import random
import re
import shutil
import sqlite3
from contextlib import closing

import pytest
from support.damage import HARMS, ROUNDS, answer, change, harm
from support.dialects import DIALECTS
from support.histories import Script, lines
from support.paths import FIXTURES
from support.postgres import sql

from ctxfold import Compactor, MissingRef, StoreError
from ctxfold._core.owner import Owner
from ctxfold._stores import open_store

OURS = {"scope": "team", "conversation": "ours"}
WORDS = ["job1", "job9", "row", "dollars"]


@pytest.fixture(autouse=True)
def no_waiting_for_the_disk(monkeypatch):
    monkeypatch.setattr(os, "fsync", lambda file: None)


def embed(texts):
    return [[len(text) % 7 + 1, text.count("e"), text.count("o")] for text in texts]


def compactor(store):
    return Compactor(budget=2500, store=store, embedder=embed, across_conversations=True)


class Filled:
    """A store with several folds, a clipped result, omitted reasoning, a repair, turns, vectors and both indexes."""

    def __init__(self, store):
        script = Script(DIALECTS[1]).user("Pay 100 dollars.").work(7, thinking="hm").say("Paid.")
        script.user("How many dollars was that?").work(7, thinking="so").call("bash", {}, lines(200), thinking="ah")
        script.messages += script.dialect.reply("Trying.", [("lost00001", "bash", {})])
        script.user("Stop, and tell me the dollars.")
        writer, self.history = compactor(store), script.messages
        for length in script.requests:
            self.view = writer.prepare(self.history[:length], **OURS).messages
        self.refs = [ref for _, ref in open_store(store).refs(Owner(**OURS))]
        self.texts = {ref: writer.recall(ref, max_tokens=0, **OURS) for ref in self.refs}
        self.hits = {word: self.found(writer, word) for word in WORDS}
        self.audit = writer.audit(**OURS)

    @staticmethod
    def found(reader, word):
        return {(hit.ref, hit.line, hit.text) for hit in reader.search(word, limit=2000, **OURS)}

    def check_answers(self, reader):
        assert answer(reader.restore, self.view, scope="team") in (None, self.history)
        for ref, text in self.texts.items():
            assert answer(reader.recall, ref, max_tokens=0, scope="team") in (None, text)
        # What has left no trace, as after a crash, can be absent from these two. Nothing in them may be false.
        for word, hits in self.hits.items():
            # Which texts stand out by meaning depends on all the others, so a loss can bring new hits.
            for ref, _, text in (answer(self.found, reader, word) or set()) - hits:
                assert text.removesuffix("…") in " ".join(self.texts[ref].split())
        assert all(event in self.audit for event in answer(reader.audit, **OURS) or ())

    def check_recovery(self, client):
        view = client.prepare(self.history, **OURS)
        assert view.report.tokens_after <= 2500 and "Pay 100 dollars." in json.dumps(view.messages)
        assert client.restore(view.messages, scope="team") == self.history
        assert client.prepare(self.history, **OURS).messages == view.messages
        for ref in re.findall(r"\[ctxfold:1:\w+ \w+ ref=(\w+)", json.dumps(view.messages)):
            assert client.recall(ref, max_tokens=0, **OURS)
        folded = client.recall(view.report.ref, max_tokens=0, **OURS)
        assert "Pay 100 dollars." in folded and "job1 1:" in folded and "job13 1:" in folded


@pytest.fixture(scope="module")
def filled(tmp_path_factory):
    root = tmp_path_factory.mktemp("filled")
    return root, Filled(root)


@pytest.fixture
def copy(filled, tmp_path):
    return shutil.copytree(filled[0], tmp_path / "copy"), filled[1]


def test_the_store_to_be_damaged_has_every_kind_of_thing(filled):
    (log,) = filled[0].rglob("*.jsonl")
    records = [entry for entry in map(json.loads, log.read_text().splitlines()) if "key" in entry]
    assert {record["key"][0] for record in records} >= set("esvatm")
    assert {edit["type"] for record in records for edit in record["data"].get("edits", ())} >= {"fold", "omit", "mend"}
    assert any(record["data"].get("earlier") for record in records) and all(filled[1].hits.values())


@pytest.mark.parametrize("seed", range(ROUNDS))
@pytest.mark.parametrize("pattern", [*HARMS, "several"])
def test_damage_anywhere_in_a_folder(copy, pattern, seed):
    (root, truth), rng = copy, random.Random(f"{pattern} {seed}")
    client = compactor(root)
    is_running = seed % 2
    if is_running:
        client.prepare(truth.history, **OURS)
    for chosen in rng.choices(list(HARMS), k=5) if pattern == "several" else [pattern]:
        harm(root, chosen, rng)
    if is_running or seed % 4:
        truth.check_answers(client)
    truth.check_recovery(client)


@pytest.mark.xdist_group("postgres")
def test_damage_anywhere_in_a_database(database):
    truth, rng = Filled(database), random.Random(0)
    tables = ("ctxfold_entries", "ctxfold_passages")
    sql(database, ";".join(f"CREATE TABLE saved_{table} AS SELECT * FROM {table}" for table in tables))
    changes = [
        "UPDATE {table} SET data = set_byte(data, {n} % length(data), get_byte(data, {n} % length(data)) # 8)",
        "UPDATE {table} SET data = substring(data FOR {n} % length(data))",
        "DELETE FROM {table}",
    ]
    for number in range(ROUNDS // 2):
        for table in tables:
            keys = rng.sample(sql(database, f"SELECT DISTINCT encode(key, 'escape') FROM {table} ORDER BY 1"), 12)
            updates = (rng.choice(changes).format(table=table, n=rng.getrandbits(20)) for _ in keys)
            sql(database, ";".join(f"{how} WHERE key = '{key}'" for how, (key,) in zip(updates, keys, strict=True)))
        client = compactor(database)
        if number % 2:
            truth.check_answers(client)
        truth.check_recovery(client)
        refills = (f"INSERT INTO {table} OVERRIDING SYSTEM VALUE SELECT * FROM saved_{table}" for table in tables)
        sql(database, ";".join(["TRUNCATE ctxfold_entries CASCADE", *refills]))


def test_a_changed_record_is_named_logged_and_healed_by_a_process_that_was_running(copy, caplog):
    root, truth = copy
    running = compactor(root)
    running.prepare(truth.history, **OURS)
    change(root, "*.jsonl", b'"content":"Pay 100', b'"content":"Pay 900')
    with pytest.raises(StoreError, match=r"conversations/\w{32}/records.jsonl has been changed in line \d+"):
        compactor(root).restore(truth.view, scope="team")
    assert "records.jsonl has been changed" in caplog.text
    assert running.prepare(truth.history, **OURS).messages == truth.view
    (root / "index.sqlite").unlink()
    assert compactor(root).restore(truth.view, scope="team") == truth.history
    assert compactor(root).audit(**OURS) == truth.audit


@pytest.mark.parametrize(
    ("old", "new"), [(b'"finished"', b'"finishee"'), (b'"key":"ae', b'"key":"ce'), (b'"ae1', b'"a\0')]
)
def test_an_audit_is_not_short_of_a_damaged_record(copy, old, new):
    change(copy[0], "*.jsonl", old, new)
    with pytest.raises(StoreError, match=r"line \d+.*Delete that record"):
        compactor(copy[0]).audit(scope="team")


def test_a_damaged_record_is_absent_until_it_is_put_again(tmp_path):
    store, owner, key = open_store(tmp_path), Owner("", "c"), "m01"
    store.put(owner, {}, {key: {"n": 100}})
    change(tmp_path, "*.jsonl", b'"n":100', b'"n":900')
    assert (store.find(owner, [key]), store.starting(owner, "m"), store.held(owner, [key])) == ({}, [], set())
    store.put(owner, {}, {key: {"n": 100}})
    assert (store.find(owner, [key]), store.damage(owner)) == ({key: {"n": 100}}, [])


@pytest.mark.parametrize("how", ["changed", "missing"])
def test_a_damaged_earlier_fold_is_never_left_out_in_silence(tmp_path, how):
    client, messages = Compactor(budget=2500, store=tmp_path), Script().user("Pay 100.").work(24).messages
    first, view = client.compact(messages[:25]).report.ref, client.compact(messages)
    whole, (path,) = client.recall(view.report.ref, max_tokens=0), tmp_path.rglob(f"{first}.txt")
    assert "Pay 100." in whole and "follows" not in whole
    if how == "missing":
        path.unlink()
    else:
        path.write_text(path.read_text().replace("100", "900"))
    for ask, argument in ((client.recall, view.report.ref), (client.search, "queue")):
        with pytest.raises(MissingRef, match=f"{first}.txt .*{how}"):
            ask(argument)
    assert "damaged" in (said := client.run_tool(view, "recall", {"ref": first})) and str(tmp_path) not in said
    assert re.search(r"job25.*was not searched", client.run_tool(view, "search_history", {"query": "job25"}), re.S)
    client.prepare(messages)
    assert client.recall(view.report.ref, max_tokens=0) == whole and client.search("Pay")[0].text == "Pay 100."


def test_a_scope_gives_a_whole_checkpoint_though_its_conversations_folded_at_other_places(tmp_path):
    client, messages = Compactor(budget=2500, store=tmp_path), Script().user("Pay 100.").work(24).messages
    for name, length in (("a", 15), ("b", 31)):
        client.compact(messages[:length], conversation=name)
    (ref,) = {client.compact(messages, conversation=name).report.ref for name in "ab"}
    text = client.recall(ref, max_tokens=0)
    assert [text.count(f"job{number} 1:") for number in range(1, 40, 2)] == [1] * 20


def test_a_changed_passage_is_indexed_again(copy):
    root, truth = copy
    change(root, "search.sqlite", b"Pay 100", b"Pay 900")
    assert truth.found(compactor(root), "dollars") == truth.hits["dollars"]


@pytest.mark.parametrize("content", [b"", b"rubbish" * 999])
def test_a_damaged_index_is_rebuilt_in_its_file_which_others_may_have_open(copy, content):
    root, truth = copy
    running = [compactor(root), compactor(root)]
    assert all(client.search("job1", **OURS) for client in running)
    for path in root.glob("*.sqlite"):
        os.link(path, path.with_suffix(".link"))
        path.write_bytes(content)
    for client in running:
        assert client.restore(truth.view, scope="team") == truth.history and client.search("job1", **OURS)
    assert all(path.samefile(path.with_suffix(".link")) for path in root.glob("*.sqlite"))


def test_an_index_cannot_lead_into_another_scope(tmp_path):
    store = open_store(tmp_path)
    store.put(Owner("ann", "c"), {"aa": "secret"}, {"k": {"text": "secret"}})
    with closing(sqlite3.connect(tmp_path / "index.sqlite")) as db, db:
        db.execute("UPDATE lines SET scope = 'bob'")
    assert (store.original(Owner("bob"), "aa"), store.find(Owner("bob"), ["k"])) == (None, {})
    assert store.original(Owner("ann"), "aa") == "secret"


def test_a_torn_line_is_not_damage(tmp_path):
    store, owner = open_store(tmp_path), Owner("", "c")
    store.put(owner, {}, {"k": {"text": "三\n", "flags": [True, None, -1.5]}})
    (log,) = tmp_path.rglob("*.jsonl")
    line = log.read_bytes()
    log.write_bytes(b"".join(line[:end] + b"\n" for end in range(len(line) - 1)))
    assert (store.check(owner), store.damage(owner), store.held(owner, ["k"])) == (set(), [], set())


def test_a_store_with_hashes_opens_whole(tmp_path):
    root = shutil.copytree(FIXTURES / "store-1c", tmp_path / "old")
    case, reader = json.loads((root / "cases.json").read_text()), Compactor(store=root)
    assert reader.restore(case["view"]) == case["history"] and len(reader.audit()) == 2
    assert reader.recall(case["ref"], max_tokens=0) == case["text"]


def test_an_index_whose_keys_are_out_of_order_never_gives_another_original(tmp_path):
    texts, path = {f"ref{number}": f"Pay {number}." for number in range(10, 20)}, tmp_path / "index.sqlite"
    open_store(tmp_path).put(Owner("team", "c"), texts, {})
    index = path.read_bytes()
    for damaged in texts:
        path.write_bytes(index.replace(f"team{damaged}".encode(), f"zeam{damaged}".encode()))
        store = open_store(tmp_path)
        assert all(store.original(Owner("team"), ref) in (text, None) for ref, text in texts.items())
