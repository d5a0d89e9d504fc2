"""Removing conversations from a folder whose disk is really full."""

import subprocess
import sys

import pytest

PROGRAM = """
import contextlib, pathlib, sys
from datetime import timedelta
from ctxfold import Compactor
from ctxfold._core.owner import Owner
from ctxfold._stores import open_store

disk, is_behind = pathlib.Path(sys.argv[1]), sys.argv[2] == "True"
store = open_store(disk / "store")
for scope in ("ann", "bob", "cy"):
    store.put(Owner(scope, "c"), {"aa": "marker" + scope}, {"k": {}})
    store.search(Owner(scope), "marker" + scope, 1)

def on_a_full_disk():
    if is_behind:  # A writer that ran out of room has left half a line.
        with open(store.folder(Owner("cy", "c")) + "/records.jsonl", "ab") as log:
            log.write(b'{"version":1,')
    with open(disk / "other", "ab", 0) as other, contextlib.suppress(OSError):
        while True:
            other.write(bytes(4096))
    return Compactor(store=disk / "store")

assert on_a_full_disk().forget(scope="ann", conversation="c") == 1
assert not any(b"markerann" in path.read_bytes() for path in disk.rglob("*.*"))
assert on_a_full_disk().forget(scope="bob") == 1
assert on_a_full_disk().gc(timedelta(0)) == 1
(disk / "other").unlink()
assert store.owners() == [] and not store.held(Owner("cy", "c"), ["aa"])
store.put(Owner("cy", "c"), {"aa": "again"}, {})
assert store.original(Owner("cy"), "aa") == "again"
"""


def on_a_small_disk(folder, *command):
    script = 'mount -t tmpfs -o size=1m none "$0" && exec "$@"'
    return subprocess.run(["unshare", "-rm", "sh", "-c", script, folder, *command], capture_output=True, text=True)


@pytest.mark.parametrize("is_behind", [False, True], ids=["index up to date", "index behind"])
def test_gc_and_forget_make_room(tmp_path, is_behind):
    if sys.platform != "linux" or on_a_small_disk(tmp_path, "true").returncode:
        pytest.skip("a small disk cannot be mounted here")
    done = on_a_small_disk(tmp_path, sys.executable, "-c", PROGRAM, tmp_path, str(is_behind))
    assert done.returncode == 0, done.stderr
