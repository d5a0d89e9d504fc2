"""Gemini CLI's sessions: one object with a list of messages, or rows that add to such a list and change it."""

import re
from collections.abc import Iterator
from typing import Any

from ..._core.data import Json
from ..._formats.base import nested, objects, string
from ..._providers.prices import Tokens
from ..json_file import JsonFile
from ..log import Charge, Header, LogFolder, ReadOnlyLog, count_in, folder_from, text_in, time_of

_UNSENT = ("info", "error", "warning")
_FIELDS = ("content", "displayContent", "toolCalls", "thoughts")
_COMMAND = re.compile(r"\s*(?:/[\w:-]+|\?)(?:\s|$)")  # A command to the CLI, and not a path.
_Records = dict[str, Json]
"""The messages in order, by their ids."""


class GeminiLog(ReadOnlyLog):
    """A reply holds its calls with their results. Its thoughts are summaries for the user, and are not sent back."""

    name = "gemini-cli"
    wire_format = "gemini"

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        return any({"sessionId", "projectHash"} <= row.keys() for row in source.rows[:1])

    @property
    def models(self) -> list[object]:
        return [record.get("model") for record in self._records(whole=True)]

    @property
    def header(self) -> Header:
        first = next(iter(self.source.rows), {})
        return Header(text_in(first, "sessionId"), started=time_of(first.get("startTime")))

    def charges(self) -> list[Charge]:
        return list({charge.key: charge for record in self._ever_written() if (charge := _charge(record))}.values())

    def on_any_branch(self) -> list[Json]:
        replies = (record for record in self._ever_written() if record.get("type") == "gemini")
        return [{"role": "model", "parts": _reply(record)[0]} for record in replies]

    def _ever_written(self) -> Iterator[Json]:
        for row in self.source.rows:
            yield from (row, *objects(row, "messages"), *objects(nested(row, "$set"), "messages"))

    def charges_of_recorded(self) -> list[Charge | None]:
        return [_charge(record) for record, _ in self._spoken(whole=True)]

    def messages(self, whole: bool) -> list[Json]:
        return [turn for _, turn in self._spoken(whole)]

    def _spoken(self, whole: bool) -> list[tuple[Json, Json]]:
        """The messages, each after the record that it is from."""
        turns: list[tuple[Json, Json]] = []
        answered: list[object] = []
        for record in self._records(whole):
            self.pass_over_fields("message", record, _FIELDS)
            if record.get("type") == "gemini":
                reply, results = _reply(record)
                answered = [_id_of(part, "functionResponse") for part in results]
                turns += [(record, {"role": "model", "parts": reply}), (record, {"role": "user", "parts": results})]
            elif record.get("type") == "user":
                turns.append((record, {"role": "user", "parts": list(_user_parts(record, answered))}))
            elif record.get("type") not in _UNSENT:
                self.pass_over("message", record)
        return [(record, turn) for record, turn in turns if turn["parts"]]

    def _records(self, whole: bool) -> list[Json]:
        """The whole history ignores what the agent did to shorten it, but not what the user rewound."""
        records: _Records = {}
        for row in self.source.rows:
            if "$rewindTo" in row:
                _rewind(records, str(row["$rewindTo"]))
            elif "$patch" in row:
                if not whole:
                    _patch(records, nested(row, "$patch"))
            elif "$set" in row:
                if "messages" in nested(row, "$set"):
                    records = _replaced(records, _by_id(objects(row["$set"], "messages")), whole)
            elif "id" in row:  # A message is written again as it gains calls and results.
                records |= _by_id([row])
            elif "sessionId" in row:
                records |= _by_id(objects(row, "messages"))
            else:
                self.pass_over("row", row)
        return list(records.values())


READER = GeminiLog


def log_folders() -> list[LogFolder]:
    """Each project has a folder of chats."""
    projects = folder_from("GEMINI_CLI_HOME", "~") / ".gemini" / "tmp"
    return [LogFolder(READER.name, projects, ("*/chats/session-*.json", "*/chats/**/*.jsonl"))]


def _charge(record: Json) -> Charge | None:
    usage = nested(record, "tokens")
    prompt = count_in(usage, "input") + count_in(usage, "tool")
    if not prompt:
        return None
    output = count_in(usage, "output") + count_in(usage, "thoughts")
    tokens = Tokens.of_prompt(prompt=prompt, read=count_in(usage, "cached"), written=0, output=output)
    return Charge(str(record.get("id")), text_in(record, "model"), time_of(record.get("timestamp")), tokens)


def _by_id(messages: list[Json]) -> _Records:
    return {string(message, "id"): message for message in messages}


def _rewind(records: _Records, first_undone: str) -> None:
    while records and records.popitem()[0] != first_undone:
        pass


def _replaced(old: _Records, new: _Records, whole: bool) -> _Records:
    """A new list is either the old one brought up to date, or a summary with a tail."""
    if not whole:
        return new
    if old.keys() <= new.keys():
        return new | old
    return old


def _patch(records: _Records, patch: Json) -> None:
    for update in [patch, *objects(patch, "updates")]:
        if (id := str(update.get("id"))) not in records:
            continue
        results = {str(call.get("id")): call for call in objects(update, "toolCalls")}
        calls = [call | results.get(str(call.get("id")), {}) for call in objects(records[id], "toolCalls")]
        records[id] = {**records[id], "content": update.get("content", records[id].get("content")), "toolCalls": calls}
    for id in map(str, _listed(patch.get("removeIds"))):
        records.pop(id, None)
    for id in map(str, _listed(patch.get("orderIds"))):
        if id in records:
            records[id] = records.pop(id)


def _reply(record: Json) -> tuple[list[Json], list[Json]]:
    """The parts of a reply, and those of its results."""
    reply = [part for part in _parts(record.get("content")) if not part.get("thought")]
    written = [_id_of(part, "functionCall") for part in reply]
    results: list[Json] = []
    for call in objects(record, "toolCalls"):
        names = {"id": string(call, "id"), "name": string(call, "name")}
        if names["id"] not in written:
            reply.append({"functionCall": {**names, "args": call.get("args")}})
        if call.get("result"):
            results.append(_result(_parts(call["result"]), names, failed=call.get("status") == "error"))
    return reply, results


def _result(parts: list[Json], names: Json, failed: bool) -> Json:
    """A single part for all that a tool returned. Text beside a response would look like the user's."""
    responses = [nested(part, "functionResponse") for part in parts if "functionResponse" in part]
    others = [part for part in parts if "functionResponse" not in part]
    if responses:
        # Some releases give each call the responses of the whole batch.
        response = next((response for response in responses if response.get("id") == names["id"]), responses[0])
    else:
        text = "\n".join(string(part, "text") for part in others if "text" in part)
        response = {"response": {"error" if failed else "output": text}}
        others = [part for part in others if "text" not in part]
    if others:
        response = {**response, "parts": [*objects(response, "parts"), *others]}
    return {"functionResponse": {**response, **names}}


def _user_parts(record: Json, answered: list[object]) -> Iterator[Json]:
    """Newer releases also record results as a user message, which may repeat those in the reply."""
    parts = _parts(record.get("content"))
    if parts and _COMMAND.match(str(parts[0].get("text"))):
        return
    has_results = any("functionResponse" in part for part in parts)
    for part in parts:
        if "functionResponse" in part:
            if _id_of(part, "functionResponse") not in answered:
                yield part
        elif not (has_results and answered):
            yield part


def _id_of(part: Json, key: str) -> object:
    return nested(part, key).get("id")


def _parts(content: Any) -> list[Json]:
    return [part if isinstance(part, dict) else {"text": str(part)} for part in _listed(content) if part]


def _listed(value: Any) -> list[Any]:
    if value is None:
        return []
    return value if isinstance(value, list) else [value]
