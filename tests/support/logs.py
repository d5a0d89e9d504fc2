"""Writing the agents' logs as they would, and reading them back."""

import json
from pathlib import Path

from ctxfold._agents.readers import open_log

from .dialects import ANTHROPIC, PI, RESPONSES, LangChain
from .histories import lines

TIME = "2026-01-02T03:04:05.000Z"
TASK = "Fix the café queue. Never edit orders.csv."


class Writer:
    """Adds rows to a log as its agent would."""

    def __init__(self, rows=None):
        self.rows = self.header() if rows is None else rows

    def header(self):
        return []

    def user(self, text):
        self.message(self.dialect.user(text))

    def work(self, label, steps=6):
        for n in range(steps):
            id = f"{label}{n}"
            reply = self.dialect.reply(f"Reading {id}.", [(id, "bash", {"command": f"cat {id}.log"})])
            for message in [*reply, *self.dialect.results([(id, "bash", lines(25, id), None)])]:
                self.message(message)
        for message in self.dialect.reply(f"Finished {label}."):
            self.message(message)

    def save(self, name="log.jsonl"):
        Path(name).write_bytes(b"".join(line(row) for row in self.rows))
        return Path(name)


class ClaudeLog(Writer):
    name, dialect = "claude-code", ANTHROPIC

    def add(self, type, **fields):
        parent = next((row["uuid"] for row in reversed(self.rows) if "uuid" in row), None)
        shared = {"isSidechain": False, "sessionId": "s", "timestamp": TIME}
        self.rows.append({"type": type, "uuid": f"u{self.next_id()}", "parentUuid": parent, **shared, **fields})
        return self.rows[-1]["uuid"]

    def next_id(self):
        return sum("ctxfold" not in row for row in self.rows)

    def message(self, message):
        if message["role"] == "user":
            return self.add("user", message=message)
        id = f"msg{self.next_id()}"
        return [self.add("assistant", message={**message, "id": id, "content": [b]}) for b in message["content"]]

    def compact(self, summary):
        self.add("system", subtype="compact_boundary", parentUuid=None, logicalParentUuid=self.rows[-1]["uuid"])
        self.add("user", message={"role": "user", "content": summary}, isCompactSummary=True)


class CodexLog(Writer):
    name, dialect = "codex", RESPONSES

    def header(self):
        meta = {"base_instructions": {"text": "Be careful."}}
        return [{"timestamp": TIME, "ordinal": 0, "type": "session_meta", "payload": meta}]

    def add(self, type, payload=None):
        self.rows.append({"timestamp": TIME, "ordinal": self.rows[-1]["ordinal"] + 1, "type": type, "payload": payload})

    def message(self, message):
        self.add("response_item", message)

    def compact(self, summary):
        self.add("compacted", {"message": "", "replacement_history": [self.dialect.user(summary)]})


class PiLog(Writer):
    name, dialect, version = "pi", PI, 3

    def header(self):
        return [{"type": "session", "id": "s", **({"version": self.version} if self.version > 1 else {})}]

    def add(self, type, **fields):
        id = f"p{sum('ctxfold' not in row for row in self.rows)}"
        links = {"id": id, "parentId": self.rows[-1]["id"] if self.rows[1:] else None} if self.version > 1 else {}
        self.rows.append({"type": type, **links, "timestamp": TIME, **fields})
        return id

    def message(self, message):
        return self.add("message", message=message)

    def compact(self, summary):
        kept = {"firstKeptEntryId": self.rows[-1]["id"]} if self.version > 1 else {}
        self.add("compaction", summary=summary, **kept or {"firstKeptEntryIndex": len(self.rows) - 1})


class PiLog2(PiLog):
    version = 2


class PiLog1(PiLog):
    version = 1


def started(kind):
    log = kind()
    log.user(TASK)
    log.work("first")
    return log


def rollout(input=None):
    items = [row["payload"] for row in started(CodexLog).rows[1:]]
    request = {"model": "m", "input": input or items[:1]}
    return {"responses_create_params": request, "response": {"output": items[1:]}, "reward": 1.0}


def langchain():
    dialect, messages = LangChain(), []
    writer = Writer([])
    writer.dialect, writer.message = dialect, messages.append
    writer.user(TASK)
    writer.work("first")
    return {"values": {"title": "Queue", "messages": messages}, "next": []}


def line(row):
    return json.dumps(row, ensure_ascii=False, separators=(",", ":")).encode() + b"\n"


def rows_in(file):
    return [json.loads(text) for text in Path(file).read_bytes().splitlines()]


def live(file, whole=False):
    with Path(file).open("rb") as stream:
        log = open_log(stream)
    request = log.recorded if whole else log.request
    return request["input"] if isinstance(request, dict) else request


def saved(value, name="file.json"):
    Path(name).write_text(json.dumps(value), encoding="utf-8")
    return Path(name)
