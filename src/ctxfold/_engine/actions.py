"""What a call did, as far as code can tell from its name, its arguments and its result."""

import re
from collections.abc import Callable, Iterator
from functools import cached_property
from typing import Any, TypeVar

from .._core import markers
from .._core.config import Config
from .._core.data import Json, parse, readable, well_formed
from .._core.history import Pair, Step
from .._core.redact import redact
from . import tools
from .clip import ERROR, Excerpts, one_line

T = TypeVar("T")
_PATH = ("file_path", "path", "filePath", "filename", "file", "target_file", "absolute_path", "notebook_path")
_RANGE = ("offset", "start_line", "startLine", "view_range", "line_range", "limit", "end_line", "endLine")
_CONTENT = ("content", "file_text", "contents", "text")
_COMMAND = ("command", "cmd", "script", "input")
_MOST = 300_000  # Characters of one text that the ledger looks at.

_EXIT = re.compile(r"""(?:exit(?:ed with|[ _])? ?(?:code|status)|return_?code)["':=> ]{1,3}(-?\d+)""", re.IGNORECASE)
_REFUSAL = re.compile(
    r"""\W{0,3}(?:<?tool_use_error|errors?["']?\s?(?::(?!\s*(?:null|false|""|\[\]))|\n)|error \w+ing"""
    r"|failed\b|fatal:|exception\b"
    r"|traceback|enoent|file not found|the user doesn't want|command (?:aborted|timed out)|错误|失败)",
    re.IGNORECASE,
)
_NOT_WRITTEN = re.compile(
    r"[^/\n]{0,60}?\b(?:fail|error|could not|not found|no replacement|must be unique)", re.IGNORECASE
)
_BROKEN_RUN = re.compile(
    r"^(?:--- FAIL|FAIL|error(?:\[\w+\])?:|fatal:|panic:|Traceback \(|\w+Error:)|: error\b|\b[1-9]\d* failed",
    re.MULTILINE,
)
_PLACE = re.compile(r"\s*\S+\.\w+:\d+:")  # How compilers and linters open a complaint.
# What harnesses put around a tool's own output.
_WRAPPED, _BESIDE = re.compile(r'\{\s*"(?:output|returncode)":'), {"metadata", "returncode"}
_PREAMBLE = re.compile(
    r"(?:Command: .*\n)?(?:(?:Chunk ID|Wall time|Process \w+|Exit code|Original token count|Total output)\b.*\n)+"
    r"Output:\n"
    r"|<returncode>-?\d+</returncode>\n<output>\n"
    r"|(?:OBSERVATION:\n)?(?:Here's the result of running .*\n)?"
)


def actions(step: Step, config: Config) -> list["Action"]:
    """A step's actions, worked out once."""
    if "actions" not in step.memo:
        step.memo["actions"] = [Action(pair, config) for pair in step.pairs]
    found: list[Action] = step.memo["actions"]
    return found


def safe(text: str, config: Config) -> str:
    """Text that may be copied into a checkpoint or a stub."""
    text = redact(text if len(text) <= _MOST else Excerpts(text)(_MOST))
    return well_formed(config.redact(text) if config.redact else text)


class Action:
    """A call with its result. All text that it gives out has been redacted."""

    def __init__(self, pair: Pair, config: Config) -> None:
        self.pair, self._config = pair, config
        self._known: dict[object, Any] = {}
        self.name = one_line(pair.call.part.name, 60)
        arguments = parse(pair.call.part.text)
        self.arguments: Json = arguments if isinstance(arguments, dict) else {"input": pair.call.part.text}
        self.kind = tools.kind_of(pair.call.part.name, config.tool_kinds)
        self.path = one_line(self.text(*_PATH) or "", 400) if self.kind in ("read", "write") else ""
        self.range = " ".join(
            f"{key}={self.arguments[key]!a:.24}".replace("'", "") for key in _RANGE if self.arguments.get(key)
        )
        if self.kind == "write" and self.arguments.get("command") == "view":
            self.kind = "read"
        elif self.kind == "run" and "*** Begin Patch" in self.command:
            self.kind = "write"
        elif self.kind == "run" and (printed := tools.printed_file(self.command)):
            self.kind, (self.path, self.range) = "read", printed
        if self.kind == "read" and not self.path:
            self.kind = "other"

    def once(self, work: Callable[["Action"], T]) -> T:
        """What a function makes of this action. Every later compaction would ask the same again."""
        if work not in self._known:
            self._known[work] = work(self)
        known: T = self._known[work]
        return known

    def text(self, *keys: str, within: Json | None = None) -> str | None:
        """The first of these arguments that is text."""
        values = ((self.arguments if within is None else within).get(key) for key in keys)
        return next((safe(value, self._config) for value in values if isinstance(value, str)), None)

    @cached_property
    def command(self) -> str:
        """The shell command or script that it ran."""
        words = self.arguments.get("command")
        if isinstance(words, list):
            return safe(" ".join(map(str, words[2:] if words[1:2] in (["-c"], ["-lc"]) else words)), self._config)
        return self.text(*_COMMAND) or ""

    @cached_property
    def content(self) -> str | None:
        """The file's whole new text, if it wrote one."""
        return self.text(*_CONTENT) if self.kind == "write" and self.path else None

    @cached_property
    def said(self) -> str:
        """The text of all its arguments."""
        return safe("\n".join(_strings(self.arguments)), self._config)

    @cached_property
    def brief(self) -> str:
        """The call on one line."""
        if self.kind == "write" and not self.path:
            return f"{self.name} {one_line(' '.join(re.findall(r'File: (.*)', self.said)), 160)}".rstrip()
        if self.kind != "write" and self.command and tools.kind_of(self.name, self._config.tool_kinds) == "run":
            return f"{self.name} {one_line(tools.without_cd(self.command), 160)}"
        shown = f"{self.path} {self.range}" if self.path else safe(readable(self.arguments), self._config)
        return f"{self.name} {one_line(shown, 200)}"

    @cached_property
    def output(self) -> str:
        """What the tool itself returned. Nothing, if all we have is a stub whose original is gone."""
        marker = self.pair.result and markers.opening(self.pair.result.part)
        text = "" if marker and marker.what != "clipped" else self._result
        if _WRAPPED.match(text) and isinstance(wrapped := parse(text), dict) and wrapped.keys() & _BESIDE:
            text = str(wrapped.get("output", text))
        start = preamble.end() if (preamble := _PREAMBLE.match(text)) else 0
        text = text[start:].partition("\n<system-reminder>")[0]
        text = text.rstrip().removesuffix("</output>") if preamble and "<output>" in preamble[0] else text
        return safe(text, self._config).replace("\r\n", "\n").strip("\n")

    @cached_property
    def failed(self) -> bool:
        """Whether it went wrong. Few formats have a flag for that, so the result's own words count too."""
        if self.pair.result is None or self.pair.result.part.failed:
            return self.pair.result is not None
        head, tail = self._result[:400].removeprefix("OBSERVATION:\n"), self._result[-400:]
        if _REFUSAL.match(head) or (self.kind == "write" and _NOT_WRITTEN.match(head)):
            return True
        if self.kind == "run" or self.command:
            if status := _EXIT.search(
                head.partition("Output:\n")[0] if "Output:\n" in head else head[:40] + tail[-80:]
            ):
                return status[1] != "0" and not (status[1] == "1" and tools.only_compares(self.command))
            return self.kind == "run" and bool(_BROKEN_RUN.search(tail))
        return False

    @cached_property
    def error(self) -> str:
        """The lines of the result that say what went wrong."""
        lines = [line for line in self.output.split("\n") if line.strip()]
        telling = [line for line in lines if ERROR.search(line) or _PLACE.match(line)] if len(lines) > 4 else lines
        if "Traceback (most recent call last):" in telling:  # It ends in the exception, whatever that is called.
            telling = [line for line in telling if not line.startswith("Traceback")] + lines[-1:]
        chosen = list(dict.fromkeys(telling[:2] + telling[-2:] if telling else lines[-4:]))
        return "\n".join(line if len(line) <= 300 else line[:300] + "…" for line in chosen)

    @property
    def _result(self) -> str:
        return self.pair.result.part.text if self.pair.result else ""


def _strings(value: Any) -> Iterator[str]:
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, (dict, list)):
            stack += reversed(item.values() if isinstance(item, dict) else item)
        elif isinstance(item, str) or (isinstance(item, int) and abs(item) > 9999):
            yield str(item)
