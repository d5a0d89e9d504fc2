"""A file that only resembles a known kind is refused, with what was seen in it."""

import pytest
from support import exports
from support.histories import lines
from support.logs import ClaudeLog, CodexLog, PiLog, Writer, saved, started

from ctxfold import Compactor, InvalidInput


def claude_like(add_step):
    log = ClaudeLog()
    log.user("Mend the gate.")
    for n in range(4):
        add_step(log, lines(20, f"gate{n}"))
    log.message({"role": "assistant", "content": [{"type": "text", "text": "Mended."}]})
    return log.save()


def unlinked(log, text):
    log.add("user", message={"role": "user", "content": text}, parentUuid=None)


def with_rows(kind, *row, **fields):
    log = started(kind)
    for _ in range(9):
        log.add(*row, **fields)
    return log.save()


def chat(**reply):
    return [{"role": "user", "content": "Mend the gate."}, {"role": "assistant", **reply}]


def atif_with_other_steps():
    run = exports.atif()
    run["steps"][3:] = [{**step, "source": "robot"} for step in run["steps"][3:]]
    return saved(run)


def with_field(file, key):
    for item in file[key]:
        item["actions"] = [{"output": OUTPUT * 9}]
    return saved(file)


OUTPUT = lines(60)
THINKING = {"type": "thinking", "thinking": "Hm.", "signature": "c2ln"}
LOOK_ALIKES = {
    "4 rows of type 'tool_result'": lambda: claude_like(lambda log, text: log.add("tool_result", output=text)),
    "4 rows of type 'assistant' with no 'message.content'": lambda: claude_like(
        lambda log, text: log.add("assistant", message={"role": "model", "parts": [{"text": text}]})
    ),
    "4 blocks of type 'action'": lambda: claude_like(
        lambda log, text: log.message({"role": "assistant", "content": [{"type": "action", "output": text}]})
    ),
    "4 rows not linked to the newest": lambda: claude_like(unlinked),
    "9 rows of type 'item'": lambda: with_rows(CodexLog, "item", {"text": OUTPUT}),
    "9 rows of type 'message' with no 'message'": lambda: with_rows(PiLog, "message", text=OUTPUT),
    "5 steps of source 'robot'": atif_with_other_steps,
    "1 block of type 'toolResponse'": lambda: saved(chat(content=[{"type": "toolResponse", "value": OUTPUT}])),
    "1 message with a field 'toolRuns'": lambda: saved(chat(content="Mended.", toolRuns=[{"output": OUTPUT}])),
    "1 block of type 'toolRequest'": lambda: saved(chat(content=[THINKING, {"type": "toolRequest", "value": OUTPUT}])),
    "1 block of type 'tool_run'": lambda: saved(chat(content=[{"text": "Mended."}, {"tool_run": {"output": OUTPUT}}])),
    "1 block of type 'notes'": lambda: saved([{"name": "gate", "parts": [{"notes": OUTPUT}]}]),
    "4 rows with a field 'toolRuns'": lambda: claude_like(
        lambda log, text: log.add("assistant", message={"role": "assistant", "content": "On it."}, toolRuns=[text])
    ),
    "4 rows with a field 'tool_calls'": lambda: claude_like(
        lambda log, text: log.add("assistant", message={"role": "assistant", "content": "On it.", "tool_calls": [text]})
    ),
    "steps with a field 'actions'": lambda: with_field(exports.atif(), "steps"),
    "messages with a field 'actions'": lambda: with_field(exports.gemini_cli(), "messages"),
    "1 message with a field 'text'": lambda: saved(chat(text=OUTPUT)),
}


@pytest.mark.parametrize("seen", LOOK_ALIKES)
def test_a_look_alike_is_refused_unless_its_format_is_named(seen, run, ok):
    file = LOOK_ALIKES[seen]()
    for command in ("inspect", "compact", "replay"):
        status, out, err = run(command, file, "--budget", "9k")
        assert (status, out) == (2, "") and "% of its text was not understood" in err and seen in err
    out, err = ok("inspect", file, "--format", err.partition("--format ")[2].split()[0])
    assert seen in err and "No problems found" not in out


def test_a_little_that_is_not_understood_is_a_warning(ok):
    log = started(ClaudeLog)
    log.add("weather", report=lines(10))
    out, err = ok("inspect", log.save())
    assert "(1 row of type 'weather')" in err and "some of the file was not understood" in out


@pytest.mark.parametrize(
    "reply",
    [
        {"content": OUTPUT, "raw_response": {"text": OUTPUT}, "again": OUTPUT},
        {"content": "Yes.", "ids": [f"span-{n:030}" for n in range(50)]},
        {"content": [{"type": "tool_use", "id": "a", "name": "n", "input": {}}, {"type": "new", "text": OUTPUT}]},
    ],
    ids=["repeats", "ids", "a new block in a known format"],
)
def test_what_is_no_loss_is_not_remarked_on(reply, ok):
    out, err = ok("inspect", saved(chat(**reply)))
    assert "No problems found" in out and err == ""


@pytest.mark.parametrize("part", [{"type": "text", "text": "Hello."}, {"kind": "text", "text": "Hello."}])
def test_parts_with_a_type_are_not_geminis(part):
    with pytest.raises(InvalidInput, match="message 0: its 'parts' are in no format"):
        Compactor(budget=3000).prepare([{"role": "user", "parts": [part]}])


def forked(kind, parent_key, id_key, prompts=1):
    """Every reply names the newest prompt as its parent, and every prompt the first."""
    log = kind()
    for turn in range(prompts):
        log.user("Mend the gate.")
        log.work(f"gate{turn}", 5 if turn == 0 else 1)
    prompts = []
    for row in (row for row in log.rows if "message" in row):
        if row["message"]["role"] == "assistant":
            row[parent_key] = prompts[-1]
        elif "Mend the gate." in str(row["message"]):
            row[parent_key] = prompts[0] if prompts else row[parent_key]
            prompts.append(row[id_key])
    return log.save()


@pytest.mark.parametrize("prompts", [1, 2])
@pytest.mark.parametrize("links", [(ClaudeLog, "parentUuid", "uuid"), (PiLog, "parentId", "id")])
def test_a_log_whose_replies_fork_is_refused(links, prompts, run, ok):
    file = forked(*links, prompts)
    for command in ("inspect", "compact", "replay"):
        status, out, err = run(command, file, "--budget", "9k")
        assert (status, out) == (2, "") and "the newest branch leaves out" in err
    out, err = ok("inspect", file, "--format", err.partition("--format ")[2].split()[0])
    assert "no rewind explains that" in err and "No problems found" not in out


def rewound_tree(kind, parent_key, id_key, replaces_prompt):
    log = kind()
    log.user("Mend the gate.")
    log.work("gate", 1)
    fork = log.rows[-1][id_key]
    if replaces_prompt:
        log.user("Paint it.")
    log.work("paint", 6)
    log.user("Oil it.")
    log.rows[-1][parent_key] = fork
    return log.save()


def rewound_codex():
    log = CodexLog()
    log.user("Mend the gate.")
    log.user("Paint it.")
    log.work("paint", 6)
    log.add("event_msg", {"type": "thread_rolled_back", "num_turns": 1})
    return log.save()


REWOUND = {
    "claude": lambda: rewound_tree(ClaudeLog, "parentUuid", "uuid", replaces_prompt=True),
    "pi": lambda: rewound_tree(PiLog, "parentId", "id", replaces_prompt=False),
    "codex": rewound_codex,
    "gemini": lambda: Writer([*exports.gemini_cli_rows(), {"$rewindTo": "tide0"}]).save(),
    "opencode": lambda: saved(exports.opencode() | {"info": {"revert": {"messageID": "m0"}}}),
    "copilot": lambda: Writer(
        [*exports.copilot_cli(), exports.copilot_event("session.snapshot_rewind", upToEventId="tide0")]
    ).save(),
}


@pytest.mark.parametrize("agent", REWOUND)
def test_a_rewind_is_read_and_what_it_left_is_counted(agent, ok):
    out, err = ok("inspect", REWOUND[agent]())
    assert "Not read: 6 calls on other branches." in out and "No problems found" not in out and err == ""
