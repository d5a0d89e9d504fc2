"""What is forgotten is in no file and in no memory."""

import asyncio
import gc
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.histories import Script, lines

from ctxfold import Compactor, Conversation, InvalidInput, MissingRef


def telling(secret):
    script = Script().user("Hello.").say("Hello.").user(f"Always sign as {secret}.")
    script.call("bash", {"command": f"cat src/{secret}.py"}, f"{lines(300)}\n{secret}_handler")
    return script.call(f"ask_{secret}", {}, "ok").work(20).messages


def files_with(text, root="store"):
    return [path for path in Path(root).rglob("*") if path.is_file() and text.encode() in path.read_bytes()]


@pytest.mark.parametrize("whose", [{"scope": "patient-7"}, {"scope": "patient-70", "conversation": "visit-one"}])
def test_no_byte_of_a_folder_has_the_text_or_the_name(whose):
    compactor, kept = Compactor(budget=2000, store="store"), {"scope": "patient-70", "conversation": "two"}
    for secret, owner in (("qzotterq", whose), ("qzwalrusq", kept)):
        view = compactor.prepare(telling(secret), **owner)
        assert compactor.search(secret, **owner)
    assert {"search.sqlite", "records.jsonl"} < {path.name for path in files_with("zotterq")}
    assert asyncio.run(compactor.aforget(**whose)) == 1
    assert files_with("zotterq") == files_with("visit-one") == files_with('patient-7"') == []
    assert compactor.restore(view.messages, scope="patient-70") == telling("qzwalrusq")


IN_MEMORY = """
import sys
from ctxfold import Compactor
from ctxfold._core.owner import Owner
from ctxfold._formats.request import open_request
from ctxfold._service import Ask, Outline
from test_forget import strings_with, telling
compactor = Compactor(budget=2000, store=sys.argv[1] or None)
view = compactor.prepare(telling("qzotter" + str(41)), scope="a", conversation="c")
prepared = compactor._service.prepare(open_request(view.messages), Owner("a", "c"), Ask())
compactor._service.add_to_tally(Outline.of(prepared), None, False)
view = compactor.prepare(view.messages, scope="a", conversation="c")
compactor.run_tool(view, "search_history", {"query": "qzotter" + str(41)})
del view, prepared
assert strings_with("qzotter", "41")
compactor.forget(scope="a", conversation=sys.argv[2] or None)
assert not strings_with("qzotter", "41"), [text[:80] for text in strings_with("qzotter", "41")]
compactor._service.save_tally()
assert compactor._service.owners() == []
"""


def strings_with(start, end):
    """Those anywhere in the process. The word comes in halves, so that it is not among them itself."""
    gc.collect()
    seen, found, waiting = set(), [], gc.get_objects()
    while waiting:
        value = waiting.pop()
        if id(value) in seen:
            continue
        seen.add(id(value))
        if isinstance(value, str | bytes):
            found += [value] * (start + end in repr(value))
        elif value is not found:
            waiting += gc.get_referents(value)
            if type(value) is dict:  # The collector skips keys that are all strings.
                waiting += list(value)
    return found


@pytest.mark.parametrize(("store", "conversation"), [("", ""), ("store", "c")])
def test_no_string_of_the_process_has_the_text(store, conversation):
    here = Path(__file__).parent
    program = f"import sys; sys.path[:0] = {[str(here), str(here.parent)]}\n{IN_MEMORY}"
    done = subprocess.run([sys.executable, "-c", program, store, conversation], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr


def test_another_compactor_with_cached_edits_carries_on(run):
    other, history = Compactor(budget=2000, store="store"), telling("otter")
    view = other.prepare(history, scope="a")
    assert other.restore(view.messages, scope="a") == history
    assert "removed 1 conversation " in run("forget", "--scope", "a")[2]
    with pytest.raises(MissingRef):
        other.restore(view.messages, scope="a")
    assert other.run_tool(view, "recall", {"ref": view.report.ref}).startswith("Error: no original")
    assert other.run_tool(view, "search_history", {"query": "otter"}) == "No match."
    assert other.prepare(view.messages, scope="a").messages == view.messages
    assert Compactor(store="store").restore(other.prepare(history, scope="a").messages, scope="a") == history


def test_naming_no_scope_is_an_error(run):
    compactor = Compactor(budget=2000, store="store")
    compactor.prepare(telling("otter"), conversation="c")
    for whose in ({}, {"scope": ""}, {"conversation": "c"}, {"scope": "", "conversation": ""}):
        with pytest.raises(InvalidInput):
            compactor.forget(**whose)
    assert run("forget")[0] == run("forget", "--scope", "")[0] == run("forget", "--conversation", "c")[0] == 2
    assert compactor.forget(scope="", conversation="c") == 1


def test_another_conversations_damaged_note_is_still_mended():
    chats = {}
    for secret in ("qzotterq", "qzwalrusq"):
        chats[secret] = Conversation(f"{secret}.jsonl", budget=2000, store="store", memory="notes", scope="a")
        chats[secret].append(*telling(secret))
        chats[secret].view()
        assert chats[secret].search(secret)
    [note] = [path for path in files_with("qzwalrusq") if path.suffix == ".txt" and path.read_text().startswith("# ")]
    note.write_text("damaged")
    Compactor(store="store").forget(scope="a", conversation=chats["qzotterq"].view().report.conversation)
    assert "memory" in {hit.conversation for hit in chats["qzwalrusq"].search("qzwalrusq")}


def test_a_conversations_notes_go_with_it():
    ids = {}
    for secret in ("qzotterq", "qzwalrusq"):
        chat = Conversation(f"{secret}.jsonl", budget=2000, store="store", memory="notes", scope="a")
        chat.append(*telling(secret))
        ids[secret] = chat.view().report.conversation
        assert chat.search(secret)
    compactor = Compactor(store="store")
    assert compactor.search("qzotterq", scope="a", conversation="memory")
    compactor.forget(scope="a", conversation=ids["qzotterq"])
    assert files_with("zotterq") == [] and compactor.search("qzwalrusq", scope="a", conversation="memory")
    compactor.forget(scope="a")
    assert files_with("zwalrusq") == []


@pytest.mark.parametrize("forgets", [False, True])
def test_a_summary_under_way_is_not_stored_afterwards(forgets):
    asked, answer = threading.Event(), threading.Event()

    def summarize(request):
        asked.set()
        answer.wait(60)
        return "The jobs were checked, and all of the queues were found in order."

    compactor = Compactor(budget=4000, summarizer=summarize, summary_audit=False)
    with ThreadPoolExecutor(1) as pool:
        preparing = pool.submit(compactor.prepare, telling("otter"), scope="a")
        assert asked.wait(60)
        compactor.forget(scope="a" if forgets else "b")
        answer.set()
        preparing.result()
    (owner,) = compactor._service.owners()
    assert bool(compactor._service.store.starting(owner, "c")) != forgets
