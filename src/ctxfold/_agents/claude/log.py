"""Claude Code's logs: a tree of rows, in which one reply spans several."""

import json
import os
from collections.abc import Iterator
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from typing import Any
from uuid import uuid4

from ..._core.data import Json
from ..._core.report import View
from ..._formats.base import nested
from ..._providers.prices import USUAL, Tokens
from ..coverage import unknown_fields
from ..json_file import JsonFile
from ..log import Charge, Header, LogFolder, count_in, dollars_in, folder_from, text_in, time_of
from ..row_log import OURS, TreeLog, now

_SHARED = ("userType", "entrypoint", "cwd", "sessionId", "version", "gitBranch", "slug")
# Beside the message, these repeat it for the screen.
_FIELDS = (*_SHARED, OURS, "message", "toolUseResult", "mcpMeta", "planContent", "todos", "wireToolInputs")


class ClaudeCodeLog(TreeLog):
    """A compaction is a boundary row that starts a new root, and then a summary."""

    name = "claude-code"
    wire_format = "anthropic"
    id_key, parent_key = "uuid", "parentUuid"
    row_types = frozenset(
        {"user", "assistant", "system", "summary", "progress", "attachment", "file-history-snapshot", "tag"}
        | {"queue-operation", "last-prompt", "mode", "permission-mode", "ai-title", "custom-title", "pr-link"}
        | {"api-request-blob"}
    )

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        return any("uuid" in row and "parentUuid" in row for row in source.rows)

    def is_known(self, row: Json) -> bool:
        # Most releases add a type of note about the session. Such a note is outside the tree, and says nothing.
        is_note = "sessionId" in row and not row.keys() & {"uuid", "message", "content"}
        return is_note or super().is_known(row)

    def is_link(self, row: Json) -> bool:
        return super().is_link(row) and not row.get("isSidechain")

    def parent_of(self, row: Json) -> Any:
        return super().parent_of(row) or row.get("logicalParentUuid")

    def unread(self) -> Iterator[tuple[str, Any]]:
        yield from super().unread()
        for row in self.rows:
            if row.get("type") not in ("user", "assistant"):
                continue
            if _speaks(row):
                yield from unknown_fields(row, _FIELDS)
                yield from unknown_fields(row["message"], ["content"])
            else:
                yield f"of type {row['type']!r} with no 'message.content'", row
        # An edit of the first prompt starts a second tree. Beyond that, the links are not Claude Code's.
        spoken = [row for row in self.rows if _speaks(row) and not row.get("isSidechain")]
        if sum(not row.get("parentUuid") for row in spoken) > 2:
            newest_root = max(at for at, row in enumerate(spoken) if not row.get("parentUuid"))
            yield from (
                ("not linked to the newest", row["message"]) for row in spoken[:newest_root] if "message" in row
            )

    def branch(self) -> list[Json]:
        path = self._path(whole=True)
        read = {id(row) for row in [*path, *self._conversation(whole=True)]}
        return [row for row in self.rows if id(row) in read]

    def turns_away(self, row: Json) -> bool | None:
        if not _speaks(row) or row.get("type") == "attachment" or bool(row.get("isSidechain")) != self._is_sub_agents:
            return None
        return row["type"] == "user" and not _ids(row, "tool_result", "tool_use_id")

    @cached_property
    def _is_sub_agents(self) -> bool:
        return all(row.get("isSidechain") for row in self.rows if _speaks(row))

    @property
    def header(self) -> Header:
        spoken = [row for row in self.rows if _speaks(row)]
        if not spoken:
            return Header()
        # A copy's first rows may name the session that they came from. Its own clock starts with its bookkeeping.
        id, folder = text_in(spoken[-1], "sessionId"), text_in(spoken[0], "cwd")
        started = next(filter(None, (time_of(row.get("timestamp")) for row in self.rows)), None)
        if self._is_sub_agents:
            return Header(text_in(spoken[-1], "agentId"), folder, started, parent=id)
        return Header(id, folder, started)

    def sign_of_use(self, path: Path) -> str | None:
        """Claude Code notes each running session in HOME/sessions, and keeps its log in HOME/projects/PROJECT."""
        id = self.header.id
        for note in path.parent.parent.parent.glob("sessions/*.json"):
            with suppress(OSError, ValueError, OverflowError):
                running = json.loads(note.read_bytes())
                if id and isinstance(running, dict) and running.get("sessionId") == id:
                    pid = running.get("pid")
                    if isinstance(pid, int) and pid > 0:
                        os.kill(pid, 0)  # Signal 0 sends nothing, and fails if the note was left by a crash.
                        return f"Claude Code has the session open, as process {pid}"
        return None

    def charges(self) -> list[Charge]:
        return list(_charges_by_key(self.rows).values())

    def charges_of_whole(self) -> list[Charge | None]:
        charges = _charges_by_key(self.rows)
        return [charges.get(_request_key(row)) if row else None for row, _ in self._spoken(whole=True)]

    def messages(self, whole: bool) -> list[Json]:
        return [message for _, message in self._spoken(whole)]

    def _spoken(self, whole: bool) -> list[tuple[Json | None, Json]]:
        """The messages, and for each reply its first row."""
        messages: list[Json] = []
        first_rows: dict[int, Json] = {}
        replies: dict[str, Json] = {}
        results: dict[str, Json] = {}  # For each call, the message that gathers its reply's results.
        for row in self._conversation(whole):
            content = row["attachment"]["prompt"] if row["type"] == "attachment" else row["message"].get("content")
            if not content or row.get("isApiErrorMessage") or (whole and row.get("isCompactSummary")):
                continue
            if row["type"] == "assistant":
                id = str(row["message"].get("id") or row.get("uuid"))
                if id not in replies:
                    messages += [{"role": "assistant", "content": []}, {"role": "user", "content": []}]
                    first_rows[len(messages) - 2] = row
                    replies[id] = messages[-2]
                    results[id] = messages[-1]
                replies[id]["content"] += [{"type": "text", "text": content}] if isinstance(content, str) else content
                results |= dict.fromkeys(_ids(row, "tool_use", "id"), results[id])
            elif gathering := next(
                (results[id] for id in _ids(row, "tool_result", "tool_use_id") if id in results), None
            ):
                gathering["content"] = sorted(
                    [*gathering["content"], *content], key=lambda block: not _is(block, "tool_result")
                )
            else:
                message = {"role": "user", "content": content}
                if row.get("isMeta"):
                    message["isMeta"] = True
                # A checkpoint is known by its marker, and must stay as it was written to be restored.
                if row.get("isCompactSummary") and not self.checkpoint_in(message):
                    message["isSummary"] = True
                messages.append(message)
        return [(first_rows.get(at), message) for at, message in enumerate(messages) if message["content"]]

    def recording(self, view: View) -> list[Json]:
        last = self.rows[self._leaf()]
        models = (nested(row, "message").get("model") for row in reversed(self.rows) if row.get("type") == "assistant")
        model = next((model for model in models if model != "<synthetic>"), None)
        rows: list[Json] = []

        def add(kind: str, **fields: Any) -> None:
            shared = {key: last[key] for key in _SHARED if key in last}
            link = {"parentUuid": rows[-1]["uuid"] if rows else None, "isSidechain": bool(last.get("isSidechain"))}
            rows.append({**link, **shared, "type": kind, **fields, "uuid": str(uuid4()), "timestamp": now()})

        metadata = {"trigger": "manual", "preTokens": view.report.tokens_before}
        boundary = {
            "subtype": "compact_boundary",
            "content": "Conversation compacted",
            "level": "info",
            "isMeta": False,
        }
        add("system", logicalParentUuid=last.get("uuid"), compactMetadata=metadata, **boundary)
        for message in view.messages:
            body = {"role": message["role"], "content": message["content"]}
            if message["role"] == "assistant":
                # The old usage would describe the old history, and set off the agent's own compaction.
                stop = "tool_use" if any(_is(block, "tool_use") for block in body["content"]) else "end_turn"
                usage = {"input_tokens": 0, "output_tokens": 0}
                id = f"msg_{uuid4().hex}"
                add(
                    "assistant",
                    message={"id": id, "type": "message", "model": model, **body, "stop_reason": stop, "usage": usage},
                )
            elif message.get("isSummary") or (message is view.messages[0] and self.checkpoint_in(message)):
                add("user", message=body, isVisibleInTranscriptOnly=True, isCompactSummary=True)
            else:
                add("user", message=body, **({"isMeta": True} if message.get("isMeta") else {}))
        return rows

    def relinked(self, rows: list[Json]) -> list[Json]:
        return list(self.moved(rows, ("parentUuid", "logicalParentUuid", "leafUuid")))

    def _leaf(self) -> int:
        spoken = [at for at, row in enumerate(self.rows) if _speaks(row)]
        main = [at for at in spoken if not self.rows[at].get("isSidechain")]
        return (main or spoken or [-1])[-1]  # A subagent's own log is all sidechain.

    def _path(self, whole: bool) -> list[Json]:
        if (leaf := self._leaf()) < 0:
            return []
        return self.ancestry(leaf, whole)

    def _conversation(self, whole: bool) -> Iterator[Json]:
        """The rows on the way to the newest leaf, and those that parallel calls left on side branches."""
        path = self._path(whole)
        on_path = {id(row) for row in path}
        replies = {str(nested(row, "message").get("id")) for row in path if row.get("type") == "assistant"} - {"None"}
        answered = {call for row in path for call in _ids(row, "tool_result", "tool_use_id")}
        owed: set[str] = set()
        seen = {str(row.get("uuid")) for row in path}
        for row in filter(_speaks, self.rows):
            answers = set(_ids(row, "tool_result", "tool_use_id"))
            aside = str(nested(row, "message").get("id")) in replies or bool(answers & owed)
            if id(row) in on_path or (aside and str(row.get("uuid")) not in seen):
                owed = (owed - answers) | (set(_ids(row, "tool_use", "id")) - answered)
                seen.add(str(row.get("uuid")))
                yield row


READER = ClaudeCodeLog


def log_folders() -> list[LogFolder]:
    """A sub-agent's log is in a folder beside its session's."""
    projects = folder_from("CLAUDE_CONFIG_DIR", "~/.claude") / "projects"
    return [LogFolder(READER.name, projects, ("*/*.jsonl", "*/*/subagents/**/agent-*.jsonl"))]


def _speaks(row: Json) -> bool:
    if row.get("type") == "attachment":  # What the user typed while the agent was busy.
        return nested(row, "attachment").get("type") == "queued_command" and "prompt" in row["attachment"]
    return row.get("type") in ("user", "assistant") and isinstance(nested(row, "message").get("content"), (str, list))


def _is(block: object, kind: str) -> bool:
    return isinstance(block, dict) and block.get("type") == kind


def _ids(row: Json, kind: str, key: str) -> list[str]:
    content = nested(row, "message").get("content")
    return [str(block.get(key)) for block in content if _is(block, kind)] if isinstance(content, list) else []


# Usage.


def _charges_by_key(rows: list[Json]) -> dict[str, Charge]:
    """Each row of a reply repeats its usage as it stood then, so the highest is the final one."""
    charges: dict[str, Charge] = {}
    for row in rows:
        # A sub-agent's rows come wrapped in reports of its progress.
        charge = _charge(nested(nested(row, "data"), "message") if row.get("type") == "progress" else row)
        if charge and sum(charge.tokens) > sum(charges[charge.key].tokens if charge.key in charges else ()):
            charges[charge.key] = charge
    return _with_stated_prices(charges, rows)


def _with_stated_prices(charges: dict[str, Charge], rows: list[Json]) -> dict[str, Charge]:
    """The price list trails new models. For those, Claude Code's own running total is shared among the requests."""
    state = next((row for row in reversed(rows) if row.get("type") == "cost-state"), {})
    if state.get("hasUnknownModelCost") is not False:
        return charges
    totals = nested(state, "modelUsage")
    units = {model.partition("[")[0]: _price_of_a_plain_token(nested(totals, model)) for model in totals}
    for key, charge in charges.items():
        if (unit := units.get(str(charge.model))) and charge.dollars is None:
            charges[key] = charge._replace(stated_dollars=unit * USUAL.of(charge.tokens))
    return charges


def _request_key(row: Json) -> str:
    """What the rows of one reply have in common."""
    return f"{nested(row, 'message').get('id') or row.get('uuid')} {row.get('requestId')}"


def _charge(row: Json) -> Charge | None:
    message = nested(row, "message")
    usage = nested(message, "usage")
    tokens = Tokens.reported(
        plain=count_in(usage, "input_tokens"),
        read=count_in(usage, "cache_read_input_tokens"),
        written=count_in(usage, "cache_creation_input_tokens"),
        for_an_hour=count_in(nested(usage, "cache_creation"), "ephemeral_1h_input_tokens"),
        output=count_in(usage, "output_tokens"),
    )
    if row.get("type") != "assistant" or not tokens.input:
        return None
    return Charge(_request_key(row), text_in(message, "model"), time_of(row.get("timestamp")), tokens)


def _price_of_a_plain_token(total: Json) -> float | None:
    tokens = Tokens.reported(
        plain=count_in(total, "inputTokens"),
        read=count_in(total, "cacheReadInputTokens"),
        written=count_in(total, "cacheCreationInputTokens"),
        for_an_hour=count_in(total, "cacheCreationEphemeral1hInputTokens"),
        output=count_in(total, "outputTokens"),
    )
    dollars = dollars_in(total, "costUSD")
    return dollars / USUAL.of(tokens) if dollars and tokens.input else None
