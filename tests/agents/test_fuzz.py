"""Whatever is done to a file, its reader gives a conversation or `InvalidInput`. TEST_FUZZ_ROUNDS makes it longer."""

import io
import json
import os
import random
from contextlib import suppress

import pytest
from support import exports
from support.cline import Cline
from support.dialects import DIALECTS
from support.histories import Script
from support.logs import ClaudeLog, CodexLog, PiLog, PiLog1, langchain, rollout, started

from ctxfold import CannotFit, Compactor, InvalidInput, validate
from ctxfold._agents.readers import LOGS, open_log

ROUNDS = int(os.environ.get("TEST_FUZZ_ROUNDS", "40"))
ODD = [None, True, 0, -1, 1.5, 10**30, "", "x", "\ud800", [], [None], [[]], ["x"], [{}], {}, {"type": []}, {"id": {}}]


def rows(kind):
    log = started(kind)
    log.compact("What came before.")
    log.user("Carry on.")
    log.work("second", 2)
    return log.rows


def roo():
    messages = Cline().work(4).messages
    messages[2] |= {"isSummary": True}
    messages[4] |= {"isTruncationMarker": True, "truncationId": "t"}
    messages[5] |= {"truncationParent": "t"}
    return [messages]


def fork():
    log = started(CodexLog)
    log.rows[0]["payload"]["history_base"] = {"thread_id": "root", "end_ordinal_exclusive": 3}
    log.compact("What came before.")
    return log.rows


def gemini_cli_rows():
    patch = {"updates": [exports.gemini_reply("tide1")], "removeIds": ["tide2"], "orderIds": ["tide3"]}
    update = {"messages": exports.gemini_cli()["messages"]}
    return [*exports.gemini_cli_rows(), {"$set": update}, {"$patch": patch}, {"$rewindTo": "tide3"}]


# The values that follow one another in each file.
SAMPLES = {
    "claude-code": lambda: rows(ClaudeLog),
    "codex": lambda: rows(CodexLog),
    "codex fork": fork,
    "pi": lambda: rows(PiLog),
    "pi 1": lambda: rows(PiLog1),
    "rollout": lambda: [rollout()],
    "roo": roo,
    "opencode": lambda: [exports.opencode()],
    "gemini-cli": lambda: [exports.gemini_cli()],
    "gemini-cli rows": gemini_cli_rows,
    "copilot-cli": exports.copilot_cli,
    "atif": lambda: [exports.atif()],
    "json wrapper": lambda: [langchain()],
    "json cline": lambda: [Cline().work(4).messages],
    "json cline xml": lambda: [Cline(native=False, apart=True).work(4).messages],
    "json pydantic-ai": lambda: [exports.pydantic_ai()],
    **{f"json {d.name}": lambda d=d: [Script(d).user("Go.").work(3).messages] for d in DIALECTS},
}


def places(value):
    """Every container in a value, with each of its keys."""
    if isinstance(value, (dict, list)):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield value, key
            yield from places(value[key])


def damaged(text, rng):
    values = json.loads(text)
    for _ in range(rng.choice([1, 1, 2, 6])):
        found = list(places(values))
        (holder, key), (other, other_key) = rng.choice(found), rng.choice(found)
        change = rng.random()
        if change < 0.2 and holder is not values:
            del holder[key]
        else:
            holder[key] = json.loads(json.dumps(rng.choice(ODD) if change < 0.8 else other[other_key]))
    data = "\n".join(map(json.dumps, values)).encode()
    if rng.random() < 0.1:
        at = rng.randrange(len(data))
        data = data[:at] + rng.randbytes(rng.randrange(3)) + data[at + rng.choice([1, 50, len(data)]) :]
    return data


def use(data, format, compacts):
    log = open_log(io.BytesIO(data), format)
    with suppress(InvalidInput):
        assert isinstance(log.models, list)
        validate(log.recorded, format=log.format)
    validate(log.request, format=log.format)
    if compacts:
        compactor = Compactor(budget=1500)
        with suppress(CannotFit):
            text = log.compacted(compactor.compact(log.request, **log.options))
            log = open_log(io.BytesIO(text.encode(errors="backslashreplace")), format, checked=False)
            log.restored(lambda view: compactor.restore(view, format=log.format))


def test_every_kind_of_log_has_a_sample():
    assert {name.split()[0] for name in SAMPLES} == {*LOGS, "json"}


@pytest.mark.parametrize("name", SAMPLES)
def test_a_damaged_file_is_read_or_refused(name):
    rng, text, read = random.Random(name), json.dumps(SAMPLES[name]()), 0
    kind = name.split()[0]
    for number in range(ROUNDS):
        format = kind if kind in LOGS and number % 3 == 0 else None
        with suppress(InvalidInput):
            use(
                damaged(text, rng),
                format,
                compacts=number % 10 == 0 and kind not in ("opencode", "gemini-cli", "copilot-cli", "atif"),
            )
            read += 1
    assert read > ROUNDS // 10  # Otherwise the damage is too coarse to reach far into the reader.
