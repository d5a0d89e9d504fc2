"""Compacting a log in its place."""

import gzip
import json
import os
import shlex
import stat
import subprocess
import sys
from pathlib import Path

import pytest
from support.dialects import text_of
from support.homes import Claude, Codex, Pi, put
from support.logs import TASK, Writer, live

from ctxfold import count_tokens
from ctxfold._cli import files

pytestmark = pytest.mark.usefixtures("home")
posix = pytest.mark.skipif(sys.platform == "win32", reason="needs POSIX modes, locks and processes")


def stuck(kind, home, id="ab12cd34-0001", steps=12, age=100, **more):
    log = kind(id, **more)
    log.user(TASK)
    log.work("first", steps)
    return put(log, log.path(home), age)


def refused(run, path, cause, *arguments):
    before, beside = path.read_bytes(), set(path.parent.iterdir())
    status, out, err = run("shrink", *(arguments or [path]), "--budget", "3k")
    assert (status, out, err.count("\n")) == (2, "", 1) and cause in err, err
    assert path.read_bytes() == before and set(path.parent.iterdir()) == beside


@posix
@pytest.mark.parametrize("kind", [Claude, Codex, Pi])
def test_it_replaces_the_log_and_says_how_to_undo_that(kind, home, ok):
    path = stuck(kind, home / "it's mine")
    path.chmod(0o640)
    before, written = path.read_bytes(), path.stat().st_mtime_ns
    with path.open("rb") as reader:
        err = ok("shrink", path, "--budget", "3k")[1]
        assert reader.read() == before  # The file was replaced, and not written over.
    assert " checkpoint ref=" in text_of(live(path)) and TASK in text_of(live(path))
    assert path.read_bytes().startswith(before) and ok("restore", path)[0].encode() == before
    assert [stat.S_IMODE(file.stat().st_mode) for file in path.parent.iterdir()] == [0o640] * 2

    subprocess.run(shlex.split(err.rpartition("goes on: ")[2]), check=True)
    assert (path.read_bytes(), path.stat().st_mtime_ns, list(path.parent.iterdir())) == (before, written, [path])


def test_it_needs_no_budget(home, ok):
    path = stuck(Pi, home, steps=250)
    assert count_tokens(live(path)) > 100_000
    ok("shrink", path)
    assert 5000 < count_tokens(live(path)) < 42_000


def test_a_short_session_is_left_alone(home, ok):
    path = stuck(Pi, home, steps=1)
    before = path.read_bytes()
    assert "unchanged" in ok("shrink", path)[1]
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


def test_a_short_session_with_a_broken_pair_is_mended(home, ok, figures):
    log = Claude("cc")
    log.user(TASK)
    log.message(log.dialect.reply("Reading.", [("lost", "bash", {"command": "ls"})])[0])
    log.user("Are you there?")
    path = put(log, log.path(home))
    assert figures(path)["problems"]
    ok("shrink", path)
    assert not figures(path)["problems"] and "Are you there?" in text_of(live(path))


def test_no_backup_is_overwritten_or_taken_for_a_session(home, ok, monkeypatch):
    monkeypatch.setattr(files, "QUIET_SECONDS", 0)
    path, versions = stuck(Claude, home, steps=30), []
    for budget in ("8k", "2k"):
        versions.append(path.read_bytes())
        ok("shrink", "ab12", "--budget", budget)
    assert [Path(f"{path}.{n}.bak").read_bytes() for n in (1, 2)] == versions
    assert json.loads(ok("sessions", "--json")[0])["total"]["sessions"] == 1


@posix
def test_a_link_stays_a_link_and_gzip_stays_gzip(home, ok):
    packed = Path("log.gz")
    packed.write_bytes(gzip.compress(stuck(Pi, home).read_bytes()))
    os.utime(packed, (0, 0))
    Path("link").symlink_to(packed)
    ok("shrink", "link", "--budget", "3k")
    assert Path("link").is_symlink() and b" checkpoint ref=" in gzip.decompress(packed.read_bytes())


def test_last_is_the_newest_session_that_is_not_a_sub_agents(home, ok):
    stuck(Pi, home, "old", age=300)
    wanted = stuck(Codex, home, "new", age=200)
    stuck(Claude, home, "agent-1", isSidechain=True)
    put(Writer([{"type": "summary", "summary": "A title"}]), Claude("title").path(home))
    ok("shrink", "--last", "--budget", "3k")
    assert list(home.rglob("*.bak")) == [Path(f"{wanted}.1.bak")]


def test_an_id_must_name_one_session(home, run, ok):
    first, second = stuck(Pi, home, "ab12cd34-0001"), stuck(Codex, home, "ab12cd34-0002")
    refused(run, first, "2 sessions have such an id", "ab12cd34")
    refused(run, first, "neither a file nor the id", "2026")
    refused(run, first, "not allowed with", "ab12", "--last")
    refused(run, first, "not a file", home)
    refused(run, first, "No such file", "missing.jsonl")
    ok("shrink", "AB12CD34-0002", "--budget", "3k")
    assert list(home.rglob("*.bak")) == [Path(f"{second}.1.bak")]


def test_last_with_no_sessions(run):
    status, _, err = run("shrink", "--last")
    assert status == 2 and "no sessions in" in err


def test_a_log_that_grows_meanwhile_is_refused_and_loses_nothing(home, run, monkeypatch):
    path, row, waits = stuck(Pi, home, age=0), b'{"type":"label"}\n', []
    before = path.read_bytes()

    def write_meanwhile(seconds):
        waits.append(seconds)
        with path.open("ab") as log:
            log.write(row)

    monkeypatch.setattr(files, "QUIET_SECONDS", 1000)
    monkeypatch.setattr(files.time, "sleep", write_meanwhile)
    status, _, err = run("shrink", path, "--budget", "3k")
    assert status == 2 and "it is being written" in err and waits[0] > 0
    assert path.read_bytes() == before + row and list(path.parent.iterdir()) == [path]


@pytest.mark.skipif(sys.platform != "linux", reason="only Linux tells whether a file is open")
def test_a_log_that_is_open_for_writing_is_refused(home, run):
    path = stuck(Pi, home)
    with path.open("ab"):
        refused(run, path, "has it open for writing")


@posix
def test_a_session_that_codex_has_locked_is_refused(home, run, ok):
    import fcntl

    path = stuck(Codex, home, "xx")
    with put(Writer([]), home / ".codex" / "thread-writer-locks" / "xx.lock").open("rb") as lock:
        fcntl.flock(lock, fcntl.LOCK_EX)
        refused(run, path, "Codex has the session open")
    ok("shrink", path, "--budget", "3k")


@posix
def test_a_session_that_claude_code_is_running_is_refused(home, run, ok):
    path = stuck(Claude, home, "cc")
    with subprocess.Popen([sys.executable, "-c", "input()"], stdin=subprocess.PIPE) as agent:
        put(Writer([{"pid": agent.pid, "sessionId": "cc"}]), home / ".claude" / "sessions" / f"{agent.pid}.json")
        refused(run, path, f"as process {agent.pid}")
        agent.communicate(b"\n")
    ok("shrink", path, "--budget", "3k")


def test_a_full_disk_leaves_the_log_as_it_was(home, run, monkeypatch):
    path, write_whole = stuck(Pi, home), files.write_whole
    before = path.read_bytes()

    def chunks_until_full(chunks):
        yield chunks[0][:100]
        raise OSError(28, "No space left on device")

    def write(target, chunks, **options):
        write_whole(target, chunks_until_full(chunks) if target == path else chunks, **options)

    monkeypatch.setattr(files, "write_whole", write)
    status, _, err = run("shrink", path, "--budget", "3k")
    assert status == 1 and "No space left" in err
    assert path.read_bytes() == before and list(path.parent.iterdir()) == [path]


@pytest.mark.parametrize("kind", [Claude, Codex, Pi])
def test_the_id_that_sessions_lists_is_taken_whatever_the_log_is_called(kind, home, ok):
    path = stuck(kind, home)
    path = path.rename(path.with_name("mine.jsonl"))
    [listed] = json.loads(ok("sessions", "--json")[0])["sessions"]
    ok("shrink", listed["id"][:8], "--budget", "3k")
    assert Path(f"{path}.1.bak").exists()
