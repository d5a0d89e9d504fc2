"""The default store, once it has more than it keeps in memory. The contract is in test_stores.py."""

import gc
import os
import subprocess
import sys
import tracemalloc
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from pathlib import Path

import pytest
from support.histories import Script, lines

from ctxfold import Compactor
from ctxfold._core.owner import Owner
from ctxfold._stores import open_store

posix = pytest.mark.skipif(os.name != "posix", reason="needs fork and resource limits")
linux = pytest.mark.skipif(sys.platform != "linux", reason="reads unlinked files through /proc")


@pytest.fixture(autouse=True)
def little_memory(monkeypatch):
    monkeypatch.setattr("ctxfold._stores.temporary.MEMORY_BYTES", 200_000)


def text_of(number):
    return f"mark{number}zq {'.' * 90}\n" * 1000


def fill(store, numbers):
    """Each conversation has 200 kB, and SQLite makes its file at about 2 MB."""
    for number in numbers:
        store.put(Owner("team", str(number)), {"aa": text_of(number)}, {"k": {"text": [text_of(number)]}})


def has_all(store, numbers):
    return all(store.original(Owner("team", str(number)), "aa") == text_of(number) for number in numbers)


def temporary_files():
    """The files of SQLite's that this process has open, by their descriptors."""
    gc.collect()
    files = {}
    for descriptor in Path("/proc/self/fd").iterdir():
        with suppress(FileNotFoundError):
            files[descriptor] = os.readlink(descriptor)
    return {descriptor: name for descriptor, name in files.items() if "etilqs_" in name}


def is_on_disk(word):
    return any(word.encode() in descriptor.read_bytes() for descriptor in temporary_files())


def in_another_process(program):
    start = f"import sys; sys.path[:0] = {[str(Path(__file__).parent), str(Path(__file__).parent.parent)]}\n"
    start += "from test_temporary import *\nimport ctxfold._stores.temporary as module\nmodule.MEMORY_BYTES = 200_000\n"
    return subprocess.check_output([sys.executable, "-c", start + program], text=True).splitlines()


def test_memory_stops_growing_and_nothing_is_evicted():
    store = open_store(None)
    tracemalloc.start()
    try:
        fill(store, range(100))
        held, _ = tracemalloc.get_traced_memory()
    finally:
        tracemalloc.stop()
    assert held < 1_000_000 and has_all(store, range(100))


@linux
def test_the_file_is_private_has_no_name_and_ends_with_the_store():
    others, store = temporary_files(), open_store(None)
    fill(store, range(40))
    files = dict(temporary_files().items() - others.items())
    assert files and all(name.endswith("(deleted)") for name in files.values())
    assert not any(descriptor.stat().st_mode & 0o077 for descriptor in files)
    del store
    assert temporary_files() == others


@linux
@pytest.mark.parametrize("is_collected_first", [False, True])
def test_no_byte_on_disk_has_what_is_forgotten(is_collected_first):
    store, owner = open_store(None), Owner("secret-scope", "c")
    store.put(owner, {"aa": text_of("otter"), "bb": "markotterzq"}, {"k": {"text": "markotterzq"}})
    assert store.search(owner, "markotterzq", 1)
    fill(store, range(40))
    assert store.search(Owner("team"), "mark7zq", 1) and is_on_disk("otterzq")
    if is_collected_first:
        assert store.gc(float("inf"), [owner]) == 1
    store.forget(owner)
    assert not is_on_disk("otterzq") and not is_on_disk("secret-scope") and is_on_disk("mark7zq")
    assert has_all(store, range(40)) and store.search(Owner("team"), "mark7zq", 1)


def test_threads_compact_and_forget_while_the_store_spills():
    compactor = Compactor(budget=3000)

    def converse(number):
        scope, script = f"user{number}", Script().user(f"Go, {number}.").work(12).call("bash", {}, lines(900))
        views = [compactor.prepare(script.messages[:length], scope=scope) for length in script.requests]
        assert compactor.search("job1", scope=scope)
        if number % 3 == 0:
            assert compactor.forget(scope=scope) == 1
            return None
        return views[-1].messages, scope, script.messages

    with ThreadPoolExecutor(6) as pool:
        kept = list(filter(None, pool.map(converse, range(12))))
    assert compactor._service.store._spilled.last_uses()
    assert all(compactor.restore(view, scope=scope) == history for view, scope, history in kept)


@posix
def test_a_fork_and_its_parent_each_keep_all_and_see_nothing_of_the_other():
    program = """
store = open_store(None)
fill(store, range(40))
child = os.fork()
own = range(100, 140) if child else range(200, 240)
if child:
    store.forget(Owner("team", "3"))
fill(store, own)
if child:
    os.wait()
print(len(store.owners()), has_all(store, [*range(4, 40), *own]), has_all(store, [3]), flush=True)
"""
    assert in_another_process(program) == ["80 True True", "79 True False"]


@posix
def test_a_full_disk_is_a_clear_error_and_loses_nothing():
    program = """
import resource, signal
from ctxfold import StoreError
signal.signal(signal.SIGXFSZ, signal.SIG_IGN)
_, most = resource.getrlimit(resource.RLIMIT_FSIZE)
resource.setrlimit(resource.RLIMIT_FSIZE, (3_000_000, most))
store = open_store(None)
try:
    for number in range(100):
        fill(store, [number])
except StoreError as error:
    print(error)
resource.setrlimit(resource.RLIMIT_FSIZE, (most, most))
fill(store, range(number, 100))
print(has_all(store, range(100)))
"""
    error, is_whole = in_another_process(program)
    assert error.startswith("cannot use the store's temporary database: ") and is_whole == "True"
