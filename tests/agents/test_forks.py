"""A forked Codex session, whose log holds only what came after the fork."""

from pathlib import Path

import pytest
from support.dialects import text_of
from support.logs import TASK, CodexLog, live, started


def fork_of(parent, id):
    base = {"thread_id": id, "end_ordinal_exclusive": parent.rows[-1]["ordinal"] + 1}
    fork = CodexLog([{"ordinal": base["end_ordinal_exclusive"], "type": "session_meta", "payload": {}}])
    fork.rows[0]["payload"]["history_base"] = base
    fork.user(f"After {id}.")
    fork.work(id, 2)
    return fork


def kept(log, folder, id):
    Path(folder).mkdir(parents=True, exist_ok=True)
    return log.save(f"{folder}/rollout-2026-01-02-{id}.jsonl")


@pytest.mark.parametrize("folder", ["codex/sessions/2026/01/01", "codex/archived_sessions", "codex/sessions/02"])
def test_it_inherits_from_each_ancestor_up_to_the_fork(folder, ok, figures):
    root = started(CodexLog)
    child = fork_of(root, "root")
    file = kept(fork_of(child, "child"), "codex/sessions/02", "leaf")
    for log, id in ((root, "root"), (child, "child")):
        log.user("Said after the fork.")
        kept(log, folder, id)
    seen = figures(file)
    assert (seen["turns"], seen["calls"]) == (3, 10) and seen["by_role"]["system"] and seen == figures(file, "--whole")

    ok("compact", file, "--budget", 2000, "-o", "small")
    view = text_of(live("small"))  # It now needs no other file.
    assert TASK in view and "After root." in view and "Said after" not in view
    assert ok("restore", "small")[0].encode() == file.read_bytes()


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        (lambda file: file.unlink(), "the log of session 'root', which was not found"),
        (lambda file: file.rename(f"{file}.zst"), "which is compressed"),
        (lambda file: file.write_bytes(b"\n".join(file.read_bytes().splitlines()[:5])), "lacks some of the rows"),
        (lambda file: file.write_bytes(b"oops"), "root.jsonl: not JSON"),
    ],
)
def test_it_is_refused_without_its_parents_history(change, cause, run):
    root = started(CodexLog)
    file = kept(fork_of(root, "root"), "logs", "leaf")
    change(kept(root, "logs", "root"))
    for command in ("inspect", "compact"):
        status, out, err = run(command, file, "--budget", 2000)
        assert (status, out) == (2, "") and "it is a fork" in err and cause in err
