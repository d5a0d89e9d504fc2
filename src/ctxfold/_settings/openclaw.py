"""OpenClaw's `openclaw.json`, as settings."""

import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any, get_args

from .._core import checks
from .._core.data import Json
from .._core.errors import InvalidInput
from .groups import Identifiers

SUFFIXES = (".json", ".json5")
_PLACE = "agents.defaults.compaction"
_RESERVE, _RESERVE_FLOOR = 16_384, 20_000  # OpenClaw's defaults. The larger one counts.

# The keys that are a setting under another name.
_RENAMED: dict[str, tuple[str, checks.Check]] = {
    "timeoutSeconds": ("timeout", checks.ratio),
    "keepRecentTokens": ("tail", checks.number),
    "recentTurnsPreserve": ("tail_turns", checks.number),
    "identifierPolicy": ("identifiers", checks.one_of(get_args(Identifiers))),
    "customInstructions": ("summary_instructions", checks.text),
    "qualityGuard.enabled": ("summary_audit", checks.switch),
    "qualityGuard.maxRetries": ("summary_retries", checks.number),
    "notifyUser": ("notify", checks.switch),
    "truncateAfterCompaction": ("successors", checks.switch),
}


class _Keys:
    """An object's values by dotted key. A key that is never taken has had no effect."""

    def __init__(self, file: Path, place: str, value: Any) -> None:
        self._file, self._place = file, place
        self.left = dict(_flat(_object(value, place)))

    def take(self, key: str, check: checks.Check, default: Any = None) -> Any:
        try:
            return check(self.left.pop(key)) if key in self.left else default
        except InvalidInput as error:
            raise InvalidInput(f"{self._place}.{key}: {error}") from None

    def model(self, key: str) -> str | None:
        provider, slash, name = self.take(key, checks.text, "").strip().partition("/")
        if provider and not slash:
            self.warn(key, "write it as provider/model")
        return f"{provider}:{name}" if slash else None

    def warn(self, key: str, why: str) -> None:
        warnings.warn(f"{self._file}: {self._place}.{key} has no effect: {why}", stacklevel=1)


def settings(text: str, file: Path) -> Json:
    """The preset, and what the file changes in it."""
    import json5

    try:
        top = _object(json5.loads(text), "the file")
    except ValueError as error:
        raise InvalidInput(str(error).replace("<string>:", "not JSON5: line ")) from None
    defaults = _object(_object(top.get("agents"), "agents").get("defaults"), "agents.defaults")
    if "compaction" not in defaults:
        warnings.warn(f"{file}: read as OpenClaw's, but it has no {_PLACE}; using the openclaw preset", stacklevel=1)
    agent, keys = _Keys(file, "agents.defaults", defaults), _Keys(file, _PLACE, defaults.get("compaction"))

    found = {"preset": "openclaw", "window": agent.take("contextTokens", checks.size)}
    found |= _summarizers(keys)
    found |= {name: keys.take(key, check) for key, (name, check) in _RENAMED.items() if key in keys.left}
    found |= _memory(keys, file.parent / Path(agent.take("workspace", checks.path, "workspace")).expanduser())
    if keys.left.keys() & {"reserveTokens", "reserveTokensFloor"}:
        floor = keys.take("reserveTokensFloor", checks.number, _RESERVE_FLOOR)
        found["reserve"] = max(floor, keys.take("reserveTokens", checks.number, _RESERVE))
    if found.get("identifiers") == "custom":
        found["identifier_instructions"] = keys.take("identifierInstructions", checks.text)
    elif keys.take("identifierInstructions", checks.text):
        keys.warn("identifierInstructions", 'identifierPolicy is not "custom"')
    if not keys.take("enabled", checks.switch, True):
        keys.warn("enabled", "a request that would not fit is always compacted")
    for key in keys.left:
        keys.warn(key, "ctxfold has no such setting")
    return {name: value for name, value in found.items() if value is not None}


def _summarizers(keys: _Keys) -> Json:
    provider, model = keys.take("provider", checks.text), keys.model("model")
    mode = keys.take("mode", checks.one_of(("default", "safeguard")))
    if not provider:
        return {"summarizer": model, "summary_audit": mode and mode == "safeguard"}
    if mode == "default":
        keys.warn("mode", "a provider implies safeguard")
    return {"summarizer": provider, "fallback_summarizer": model}


def _memory(keys: _Keys, workspace: Path) -> Json:
    # OpenClaw flushes by default, but nobody expects notes in their workspace from a file that never asks for them.
    asked = any(key.startswith("memoryFlush.") for key in keys.left)
    if keys.take("memoryFlush.enabled", checks.switch, asked):
        return {
            "memory": str(workspace.absolute() / "memory"),
            "memory_summarizer": keys.model("memoryFlush.model"),
            "memory_lead": keys.take("memoryFlush.softThresholdTokens", checks.number),
        }
    for key in ("memoryFlush.model", "memoryFlush.softThresholdTokens"):
        if keys.take(key, checks.anything) is not None:
            keys.warn(key, "memoryFlush.enabled is false")
    return {}


def _object(value: Any, place: str) -> Json:
    if not isinstance(value, dict | None):
        raise InvalidInput(f"{place}: expected an object, not {value!r:.40}")
    return value or {}


def _flat(table: Json, prefix: str = "") -> Iterator[tuple[str, Any]]:
    for key, value in table.items():
        if key in ("qualityGuard", "memoryFlush") and not prefix:
            yield from _flat(_object(value, key), f"{key}.")
        elif isinstance(value, str):  # The parser leaves an escaped emoji as its two halves.
            yield prefix + key, value.encode("utf-16", "surrogatepass").decode("utf-16", "replace")
        elif value is not None:
            yield prefix + key, value
