"""The memory flush through a compactor and the proxy, and its notes in later conversations."""

import json
import re
import shutil
import time
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from itertools import count
from pathlib import Path

import openai
import pytest
from support.dialects import text_of
from support.histories import Script
from support.own_store import SqliteStore
from support.paths import FIXTURES
from support.proxy import LocalProxy, Proxy
from support.recalled import recalled_in
from support.upstream import Reply, Upstream

from ctxfold import Compactor, Conversation, InvalidInput, StoreError
from ctxfold.handoff import Sender
from ctxfold.integrations.sdk import wrap

DINNER = "Suggest something for dinner"
FLAGS = ("--budget", "3000", "--across-conversations", "true", "--summarizer", "upstream")


class Scribe:
    """Notes each "My X is Y" of the user's, and says which of the notes that it is shown that corrects."""

    def __init__(self):
        self.prompts = []

    def __call__(self, request):
        return self.answer(request.prompt)

    def as_upstream(self, request):
        system, last = request.messages[0], request.messages[-1]
        return Reply(self.answer(last["content"]) if "long-term notes" in str(system) else "Done.")

    def answer(self, prompt):
        self.prompts.append(prompt)
        lines = []
        for what, value in re.findall(r"My (\w+) is (\w+)", prompt):
            old = re.search(rf"(?m)^\[(\d+)\] [\d-]+: Their {what} is", prompt)
            lines.append(f"- Their {what} is {value}." + (f" [replaces {old[1]}]" if old else ""))
        return "\n".join(lines) or "NONE"


def noting(**settings):
    return Compactor(**{"budget": 3000, "across_conversations": True, "memory_summarizer": Scribe(), **settings})


def talk(compactor, said, scope="ann", **owner):
    view = compactor.prepare(Script().user(said).work(25).messages, scope=scope, **owner)
    assert view.report.compacted


def opening(compactor, turn=DINNER, scope="ann"):
    return recalled_in(compactor.prepare([{"role": "user", "content": turn}], scope=scope).messages)


def facts(text):
    found = re.findall(r"Their (\w+) is (\w+)", text)
    assert len(dict(found)) == len(found), found
    return dict(found)


def exported(compactor, scope="ann"):
    return facts(json.dumps(compactor.export(scope=scope)["notes"]))


@pytest.mark.parametrize("kind", ["memory", "folder", "own"])
def test_notes_are_dated_replace_what_they_correct_and_keep_to_their_scope(kind, tmp_path):
    compactor = noting(store={"memory": None, "folder": "store", "own": SqliteStore(tmp_path / "own.db")}[kind])
    talk(compactor, "My diet is vegan. My town is York.")
    talk(compactor, "My town is Oslo.", scope="bob")
    talk(compactor, "My town is Leeds.")
    recalled = opening(compactor)
    assert facts(recalled) == exported(compactor) == {"diet": "vegan", "town": "Leeds"}
    assert time.strftime("on %Y-%m-", time.gmtime()) in recalled and "not the user's words" in recalled
    assert "York" not in recalled and facts(opening(compactor, scope="bob")) == {"town": "Oslo"}
    assert "vegan" not in compactor.config.memory_summarizer.prompts[1]
    hits = [hit.text for hit in compactor.search("Their town", scope="ann") if hit.conversation == "memory"]
    assert facts(" ".join(hits))["town"] == "Leeds"


@pytest.mark.skipif(not hasattr(time, "tzset"), reason="needs a time zone that can be set")
def test_a_note_has_one_day_wherever_a_model_sees_it(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-10")
        patch.setattr(time, "time", lambda: datetime(2026, 3, 4, 22, 30, tzinfo=UTC).timestamp())
        time.tzset()
        try:
            compactor = noting()
            talk(compactor, "My diet is vegan.", conversation="one")
            view = compactor.prepare(Script().user(DINNER).messages, scope="ann")
        finally:
            patch.undo()
            time.tzset()
    assert "on 2026-03-04:" in recalled_in(view.messages)
    entry = compactor.run_tool(view, "recall", {"ref": view.report.recalled[0]})
    assert entry.startswith("# 2026-03-04 22:30, conversation one")


def test_a_fact_can_change_back():
    compactor = noting()
    for number, town in enumerate(["York", "Leeds", "York"]):
        talk(compactor, f"My town is {town}. Job {number}.", conversation="same")
    assert exported(compactor) == {"town": "York"}


def test_each_message_is_noted_once_and_ahead_of_its_compaction_even_across_restarts():
    scribe, script, log = Scribe(), Script().user("My town is York.").work(50), []
    for end in script.requests:
        calls = len(scribe.prompts)
        view = noting(budget=6000, store="store", memory_summarizer=scribe).prepare(script.messages[:end], scope="ann")
        log.append("n" * (len(scribe.prompts) - calls) + ("C" if view.report.compacted else "."))
    assert re.fullmatch(r"(\.+n\.+C){2,}\.*n?\.*", "".join(log))
    jobs = re.findall(r"status job(\d+)", "".join(scribe.prompts))
    assert jobs == [str(number) for number in range(1, 2 * len(jobs), 2)] and len(jobs) > 10


def test_notes_come_once_stay_on_a_retry_and_restore():
    compactor = noting()
    talk(compactor, "My diet is vegan.")
    history = Script().user(DINNER).messages
    first = compactor.prepare(history, scope="ann")
    talk(compactor, "My town is York.")
    assert compactor.prepare(history, scope="ann").messages == first.messages != history
    assert "Their diet is vegan" in compactor.run_tool(first, "recall", {"ref": first.report.recalled[0]})
    history = Script().user(DINNER).say("Dal.").user("And a pudding for this diet?").messages
    view = compactor.prepare(history, scope="ann")
    assert facts(text_of(view.messages)) == {"diet": "vegan"}
    assert compactor.restore(view.messages, scope="ann") == history


def test_a_note_comes_with_what_a_short_conversation_has_said_since():
    compactor = noting()
    talk(compactor, "My diet is vegan.")
    compactor.prepare(Script().user("I have stopped being vegan.").messages, scope="ann")
    assert re.search(r"(?s)Their diet is vegan.*I have stopped being vegan", opening(compactor))


def test_forgetting_a_conversation_removes_its_notes_and_revives_none():
    compactor = noting(store="store")
    talk(compactor, "My diet is vegan. My town is York.", conversation="one")
    talk(compactor, "My town is Leeds.", conversation="two")
    compactor.forget(scope="ann", conversation="two")
    files = [file for file in Path("store").rglob("*") if file.is_file()]
    assert exported(compactor) == {"diet": "vegan"} and not any(b"Leeds" in file.read_bytes() for file in files)
    compactor.forget(scope="ann")
    assert compactor.export(scope="ann") == {"version": 1, "scope": "ann", "notes": [], "conversations": []}


class Interrupted(SqliteStore):
    """Calls `interruption` before each write and each listing."""

    def interruption(self):
        pass

    def add(self, values):
        self.interruption()
        super().add(values)

    def keys(self, prefix):
        self.interruption()
        return super().keys(prefix)

    def delete(self, keys):
        self.interruption()
        super().delete(keys)


@pytest.mark.parametrize("event", ["outage", "flush"])
def test_no_outage_or_flush_at_any_point_of_forget_costs_another_conversations_notes(event):
    first = noting(store=SqliteStore("first.db"))
    talk(first, "My diet is vegan. My town is York.", conversation="one")
    talk(first, "My town is Leeds.", conversation="two")
    for point in count():
        path, calls = shutil.copy("first.db", f"{point}.db"), count()
        store, other = Interrupted(path), noting(store=SqliteStore(path))

        def interruption(point=point, calls=calls, other=other):
            number = next(calls)
            if event == "outage" and number >= point:
                raise OSError("down")
            if event == "flush" and number == point:
                talk(other, "My pet is Rex.", conversation="three")

        store.interruption = interruption
        with suppress(StoreError):
            noting(store=store).forget(scope="ann", conversation="two")
        if next(calls) <= point:
            break
        assert exported(other).get("town") != "York"
        other.forget(scope="ann", conversation="two")
        assert exported(other) == {"diet": "vegan"} | ({"pet": "Rex"} if event == "flush" else {})
        assert other.search("vegan", scope="ann", conversation="memory")
        assert "Leeds" not in json.dumps(other.export(scope="ann"))
    assert point > 5


@pytest.mark.parametrize("call", ["os.fsync", "pathlib.Path.replace"])
def test_a_disk_that_fails_during_forget_costs_no_other_conversations_notes(call, monkeypatch):
    def fail(*_):
        raise OSError("no space left")

    compactor = noting(store="store")
    talk(compactor, "My diet is vegan.", conversation="one")
    talk(compactor, "My town is Leeds.", conversation="two")
    with monkeypatch.context() as patch, pytest.raises(StoreError):
        patch.setattr(call, fail)
        compactor.forget(scope="ann", conversation="two")
    assert exported(compactor)["diet"] == "vegan"
    compactor.forget(scope="ann", conversation="two")
    files = [file for file in Path("store").rglob("*") if file.is_file()]
    assert exported(compactor) == {"diet": "vegan"} and not any(b"Leeds" in file.read_bytes() for file in files)
    assert compactor.search("vegan", scope="ann", conversation="memory")


def test_forgetting_every_conversation_leaves_no_record_of_their_notes():
    compactor = noting(store="store")
    for town in ("York", "Leeds", "Hull"):
        talk(compactor, f"My town is {town}.", conversation=town)
    for town in ("Hull", "Leeds", "York"):
        compactor.forget(scope="ann", conversation=town)
        assert exported(compactor) == {}
    assert not list(Path("store/conversations").iterdir())


def test_a_caller_reaches_an_end_users_notes_after_their_conversation_has_expired(monkeypatch):
    compactor, caller = noting(), "caller-" + "0" * 32
    talk(compactor, "My diet is vegan.", scope=f"{caller}/ann", conversation="one")
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    opening(compactor, scope=f"{caller}/ann")
    assert compactor.gc(timedelta(minutes=30)) == 1
    assert [note["text"] for note in compactor.export(scope=caller, conversation="one")["notes"]] == [
        "Their diet is vegan."
    ]
    compactor.forget(scope=caller, conversation="one")
    assert exported(compactor, caller) == {}


def test_forget_tells_apart_ids_that_differ_only_in_a_space():
    compactor = noting()
    talk(compactor, "My diet is vegan.", conversation="one")
    talk(compactor, "My town is Leeds.", conversation="one ")
    compactor.forget(scope="ann", conversation="one ")
    assert "Leeds" not in json.dumps(compactor.export(scope="ann")) and exported(compactor) == {"diet": "vegan"}


def test_forgetting_a_conversation_spares_the_notes_of_another_whose_entry_is_damaged():
    compactor = noting(store="store")
    talk(compactor, "My diet is vegan.", conversation="one")
    talk(compactor, "My town is Leeds.", conversation="two")
    [entry] = [file for file in Path("store").rglob("*.txt") if b"Their diet" in file.read_bytes()]
    entry.write_text("Garbage.")
    compactor.forget(scope="ann", conversation="two")
    assert exported(compactor) == {"diet": "vegan"}


def test_a_flush_that_is_under_way_stores_nothing_after_forget():
    def scribe(_):
        compactor.forget(scope="ann")
        return "- Their diet is vegan."

    compactor = noting(memory_summarizer=scribe)
    talk(compactor, "My diet is vegan.")
    assert exported(compactor) == {}


def test_notes_outlast_their_conversation_while_the_scope_is_in_use(monkeypatch):
    compactor = noting()
    talk(compactor, "My diet is vegan.")
    later = time.time() + 3600
    monkeypatch.setattr(time, "time", lambda: later)
    opening(compactor)
    assert compactor.gc(timedelta(minutes=30)) == 1 and exported(compactor) == {"diet": "vegan"}


def test_what_a_failed_flush_missed_is_noted_by_the_next(caplog):
    scribe, answers = Scribe(), iter([False])
    compactor = noting(memory_summarizer=lambda request: scribe(request) if next(answers, True) else "Sorry, no.")
    script = Script().user("My diet is vegan.").work(25)
    for _ in range(2):
        compactor.prepare(script.messages, scope="ann")
    assert exported(compactor) == {} and not scribe.prompts and "no notes were written" in caplog.text
    compactor.prepare(script.work(25).messages, scope="ann")
    assert exported(compactor) == {"diet": "vegan"}


@pytest.mark.parametrize(("scope", "across"), [("", True), ("ann", False)])
def test_no_model_is_asked_for_notes_that_could_not_come_back(scope, across):
    systems = []
    compactor = Compactor(budget=3000, across_conversations=across, summarizer=lambda r: systems.append(r.system) or "")
    talk(compactor, "My diet is vegan.", scope=scope)
    assert systems and not any("long-term notes" in system for system in systems)


def test_a_conversation_and_a_compactor_share_notes_and_their_folder():
    settings = {"budget": 3000, "across_conversations": True, "memory_summarizer": Scribe(), "memory": "notes"}
    compactor = Compactor(store=".ctxfold", **settings)
    talk(compactor, "My diet is vegan. My town is York.")
    chat = Conversation("chat.jsonl", scope="ann", **settings)
    chat.append({"role": "user", "content": "My town is Leeds."})
    chat.start_afresh()
    chat.append({"role": "user", "content": DINNER})
    assert facts(text_of(chat.view().messages)) == {"diet": "vegan", "town": "Leeds"}
    written = "".join(file.read_text() for file in sorted(Path("notes").rglob("*.md")))
    assert re.findall(r"Their \w+ is (\w+)", written) == ["vegan", "York", "Leeds"]


def test_the_proxy_has_its_upstream_write_an_end_users_notes():
    scribe = Scribe()
    with Upstream(scribe.as_upstream) as upstream, Proxy(upstream.url, *FLAGS) as proxy:

        def sent(messages, **fields):
            proxy.post("/v1/chat/completions", {"model": "m", "messages": messages, **fields})
            return facts(text_of(upstream.requests[-1].messages))

        sent(Script().user("My diet is vegan.").work(25).messages, user="ann")
        sent(Script().user("My diet is paleo.").work(25).messages)
        dinner = Script().user(DINNER).messages
        assert [sent(dinner, user="ann"), sent(dinner, user="bob"), sent(dinner)] == [{"diet": "vegan"}, {}, {}]
    assert len(scribe.prompts) == 1


def test_notes_keep_to_their_project(tmp_path):
    scribe, tools = Scribe(), [{"type": "function", "function": {"name": "bash", "parameters": {}}}]
    with Upstream(scribe.as_upstream) as upstream:

        def sent(project, *histories):
            with LocalProxy(upstream.url, {"folder": str(tmp_path / project), "run": project}, *FLAGS) as proxy:
                for number, messages in enumerate(histories):
                    session = {"x-ctxfold-session": f"{project}{number}"}
                    proxy.post("/v1/chat/completions", {"model": "m", "messages": messages, "tools": tools}, session)
            return facts(text_of(upstream.requests[-1].messages))

        for project, said in (("one", {"database": "Postgres", "port": "81"}), ("two", {"database": "SQLite"})):
            history = Script().user(" ".join(f"My {what} is {value}." for what, value in said.items())).work(25)
            assert sent(project, history.messages, Script().user(f"Add a table to {project}").messages) == said
    assert "Postgres" not in scribe.prompts[1]


def test_notes_and_answers_of_format_1_open_whole():
    shutil.copytree(FIXTURES / "notes-1", "store")
    compactor, history = noting(store="store"), json.loads(Path("store/history.json").read_text())
    assert facts(opening(compactor)) == {"diet": "vegan", "town": "Leeds"}
    assert "blue valve" in opening(compactor, "Which valve was it on the Vaillant?")
    compactor.compact(history, scope="ann")
    assert not compactor.config.memory_summarizer.prompts
    chat = Conversation("store/chat.jsonl", budget=3000, scope="ann", store="store", memory="notes")
    chat.start_afresh()
    assert not Path("notes").exists()


def test_no_conversation_is_stored_as_one_with_the_notes():
    compactor, plain = noting(store="store"), Compactor(budget=3000, store="store")
    with pytest.raises(InvalidInput, match="choose another id"):
        talk(compactor, "My town is York.", conversation="memory")
    talk(compactor, "My diet is vegan.", conversation="one")
    with pytest.raises(InvalidInput, match="choose another id"):
        talk(plain, "My town is York.", conversation="memory")
    with pytest.raises(InvalidInput, match="choose another id"):
        Sender(plain, "memory", scope="ann")
    with Upstream(lambda _: Reply("Done.")) as upstream, openai.OpenAI(base_url=upstream.url, api_key="dummy") as own:
        client = wrap(own, compactor, scope="ann", conversation="memory")
        with pytest.raises(InvalidInput, match="choose another id"):
            client.chat.completions.create(model="gpt-5", messages=Script().user("My town is York.").messages)
    assert "York" not in json.dumps(compactor.export(scope="ann")) and exported(compactor) == {"diet": "vegan"}
    talk(plain, "My town is Oslo.", scope="bob", conversation="memory")
