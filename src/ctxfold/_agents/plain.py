"""Files that simply hold messages: a list, a request body, a wrapper around either, or a message on each line."""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any

from .._core.data import Json, Path, value_at, with_value_at
from .._core.errors import InvalidInput
from .._core.report import View
from .._formats import FORMATS
from .._formats.request import open_request
from .coverage import Coverage, calls_in
from .json_file import JsonFile
from .log import Log

_DEEPEST = 6


class PlainLog(Log):
    """Everything around the messages is written back as it was."""

    name = "json"

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        return True

    @cached_property
    def request(self) -> Any:
        return self.source.values if self._path is None else value_at(self.source.values[0], self._path)

    @property
    def options(self) -> Json:
        path = self._path if isinstance(self.request, list) else None
        holder = value_at(self.source.values[0], path[:-1]) if path and isinstance(path[-1], str) else {}
        return {**super().options, **{key: holder[key] for key in ("system", "tools") if key in holder}}

    def coverage(self) -> Coverage:
        request = open_request(self.request, self.format)
        coverage = Coverage(request.format.name)
        messages = [*request.prompt, *request.messages]
        # The key of a body's list, or a name that was given, settles the format without being evidence for it.
        is_unproven = not any(isinstance(raw, dict) and request.format.claims(raw) for raw in messages)
        # Other agents borrow a provider's blocks for text and thinking, and have calls of their own kind.
        has_calls = any(calls_in(request.format, [raw]) for raw in messages)
        coverage.read(request.format, messages, blocks=not has_calls, fields=is_unproven)
        return coverage

    def compacted(self, view: View) -> str:
        return self._with(view.request)

    def restored(self, restore: Callable[[Any], Any]) -> str:
        return self._with(restore(self.request))

    @cached_property
    def _path(self) -> Path | None:
        """Where the request is in the file's one value. None if the values are the messages."""
        if self.source.flaws:
            raise InvalidInput(self.source.flaws[0].cause)
        first, *rest = self.source.values
        if _is_message(first) and (rest or first.keys() & {"content", "parts"}):
            return None
        if not (lists := dict(_message_lists(first, ()))):
            if _is_message(first):
                return None
            raise InvalidInput("not a conversation: found no list of messages with a 'role'")
        paths = sorted(lists, key=lambda path: (sum(isinstance(key, int) for key in path), -lists[path]))
        path = paths[0]
        several = [other for other in paths if len(other) == len(path) and any(isinstance(k, int) for k in other)]
        if (count := max(len(several), 1 + len(rest))) > 1:
            raise InvalidInput(f"it holds {count:,} conversations or other values; give one conversation at a time")
        # The object around the list is a request body, with a system prompt and tools to count, if the key says so.
        return path[:-1] if path and path[-1] in {format.list_key for format in FORMATS.values()} else path

    def _with(self, request: Any) -> str:
        if self._path is None:
            return "".join(self.source.lines(request))
        return self.source.dump(with_value_at(self.source.values[0], self._path, request))


def _is_message(value: Any) -> bool:
    return isinstance(value, dict) and any(format.is_message(value) for format in FORMATS.values())


def _message_lists(value: Any, path: Path) -> Iterator[tuple[Path, int]]:
    """Each list that holds messages, with its length. A bad item should be named later, not hide the list."""
    if isinstance(value, list) and any(map(_is_message, value[:3])):
        yield path, len(value)
    elif isinstance(value, (dict, list)) and len(path) < _DEEPEST:
        for key, item in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _message_lists(item, (*path, key))
