"""A call and its result, in the same terms for every agent: what was asked, what came back, and whether it worked."""

import re
import shlex
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from .._core import markers
from .._core.cache import cached_property
from .._core.data import Json, parse, readable
from .._core.history import CALL_TOOL, Pair, Part, is_tool
from .._settings.groups import ContentSettings
from .._text.redact import redacted
from .._text.shortening import one_line, with_filters
from . import agents, outcome, shell, tools, user_words
from .speakers import RESULT_HEADER, blocks_at_end, without_known_blocks

_PATH, _RANGE, _COMMAND, _FOLDER, _INNER_TOOL = (
    agents.listed("arguments", key) for key in ("path", "range", "command", "folder", "inner_tool")
)
_LONGEST_ANSWER = 100_000  # Characters.
_SNAPSHOT_LINES, _SNAPSHOT_SIZE = 12, 2000  # Lines and characters.
PATCH = "*** Begin Patch"
_RECALLING_COMMANDS = ("ctxfold recall ", "ctxfold search ", "ctxfold query ")
# What harnesses put around a tool's own output.
_JSON_WRAPPER, _JSON_WRAPPER_KEYS = re.compile(r'\{\s*"(?:output|returncode)":'), {"metadata", "returncode"}
_ENVELOPES = agents.patterns("results", "envelopes")
_TRAILER = re.compile(agents.any_of("results", "trailers"))


class Call:
    """A call with its result. Its texts are redacted unless they say otherwise, and worked out only once."""

    is_uncertain = False
    """True for a call in a script whose output does not show how the call went: it has neither worked nor failed."""

    def __init__(self, pair: Pair, settings: ContentSettings) -> None:
        self.pair = pair
        self._settings = settings
        name, arguments = _as_meant(pair.call.part)
        self.name = one_line(name, 60)
        self.arguments: Json = arguments
        ranges = filter(arguments.get, _RANGE)
        self.range = " ".join([f"{key}={arguments[key]!a:.24}".replace("'", "") for key in ranges])
        self.path = ""
        self.kind = self._tool_kind = tools.kind_of(name, settings.tool_kinds)
        # In all but what its results replace, a snapshot tool is like an unknown one: a click may have an effect.
        self.is_snapshot = self.kind == "snapshot"
        if self.is_snapshot:
            self.kind = "other"
        if self.kind in ("read", "write"):
            self.path = self.path_argument

        # Some tools do several things, and only their arguments say which.
        if self.kind == "write" and arguments.get("command") == "view":
            self.kind = "read"
        elif self.kind == "run" and PATCH in self.command:
            self.kind = "write"
        elif self.kind == "run" and (printed := shell.printed_file(self.command, self._folder)):
            self.kind = "read"
            self.path, self.range = printed
        if (self.kind == "read" and not self.path) or (self.kind == "search" and outcome.posts(arguments)):
            self.kind = "other"
        # `clear_kinds` and the ranker count the finer kinds as other.
        self.broad_kind = self.kind
        if self.kind in ("ask", "agent", "effect"):
            self.broad_kind = "other"

    def redacted(self, text: str) -> str:
        """Some text of the call or of its result, fit to be shown."""
        return redacted(text, self._settings)

    # The call.

    def text(self, keys: Sequence[str], within: Json | None = None) -> str | None:
        """The first of these arguments that is text. `within` is an object to look in, in place of the arguments."""
        if within is None:
            within = self.arguments
        for value in map(within.get, keys):
            if isinstance(value, str):
                return self.redacted(value)
        return None

    @property
    def path_argument(self) -> str:
        """The file that the call names, whatever the call does with it."""
        return one_line(self.text(_PATH) or "", 400)

    @cached_property
    def command(self) -> str:
        """The shell command or script that the call ran."""
        words = self.arguments.get("command")
        if not isinstance(words, list):
            return self.text(_COMMAND) or ""
        if words[1:2] in (["-c"], ["-lc"]):
            return self.redacted(" ".join(map(str, words[2:])))
        return self.redacted(shlex.join(map(str, words)))

    @cached_property
    def _folder(self) -> str:
        """Where the command runs, if the call gives that in an argument of its own."""
        folder = one_line(self.text(_FOLDER) or "", 400)
        return "" if folder == "." else folder

    def in_folder(self, command: str) -> str:
        """Some of the command, after a change to the call's folder."""
        return f"cd {shlex.quote(self._folder)} && {command}" if self._folder and command else command

    @cached_property
    def argument_text(self) -> str:
        """The text of all the arguments."""
        return self.redacted("\n".join(_strings(self.arguments)))

    @cached_property
    def brief(self) -> str:
        """The call on one line."""
        if self.kind == "write" and not self.path:
            patched = " ".join(re.findall(r"File: (.*)", self.argument_text))
            return f"{self.name} {one_line(patched, 160)}".rstrip()
        if self.kind != "write" and self._tool_kind == "run" and self.command:
            size = 160 + min(160, len(self.command) - len(shell.without_cd(self.command)))
            return f"{self.name} {self.in_folder(with_filters(self.command, size))}"
        if self.path:
            return f"{self.name} {one_line(f'{self.path} {self.range}', 200)}"
        return f"{self.name} {with_filters(self.redacted(readable(self.arguments)), 200)}"

    @property
    def _verb(self) -> str | None:
        """What the tool's name says that it does. For a tool that passes the call on, the inner name counts."""
        if "tool" in self.name.lower() and (inner := self.text(_INNER_TOOL)):
            return tools.verb_of(inner[:60])
        return tools.verb_of(self.name)

    @cached_property
    def only_looks(self) -> bool:
        """Whether all that the call does is to fetch something."""
        if self._tool_kind == "read" or self.kind in ("read", "search"):
            return True
        if self.kind == "run":
            return bool(self.command) and not shell.working_stages(self.command)
        if self.kind != "other":
            return False
        by_arguments = outcome.only_reads(self.arguments)
        if by_arguments is None:
            return self._verb == "looks"
        return by_arguments and self._verb != "changes"  # A query may choose the rows that a tool deletes.

    # The result.

    @cached_property
    def output(self) -> str:
        """What the tool itself returned, fit to be shown."""
        return self.redacted(self.raw_output)

    @cached_property
    def raw_output(self) -> str:
        """The output before redaction, to be judged and never shown. Empty for a stub whose original is gone."""
        text = ""
        if self.pair.result:
            marker = markers.opening(self.pair.result.part)
            if marker is None or marker.what == "clipped":
                text = unwrapped(self.pair.result.part.text)
        return text.replace("\r\n", "\n").strip("\n")

    @cached_property
    def added_blocks(self) -> Sequence[str]:
        """The blocks that follow the tool's own output, which a harness may have added. They are not redacted."""
        return tuple(blocks_at_end(self.pair.result.part.text)) if self.pair.result else ()

    @cached_property
    def failed(self) -> bool:
        """Whether the call went wrong. A call without a result has not."""
        if self.pair.result is None:
            return False
        if self.refusal is not None:
            return True
        if self.kind == "ask":  # The user may well talk of errors.
            return self.pair.result.part.failed
        command = ""
        if self._tool_kind == "run" or (self.kind == "other" and "command" in self.arguments):
            command = self.command or self.name
        fetches = self.only_looks or self.kind == "agent"
        return outcome.has_failed(self.pair.result.part, self.raw_output, self.kind, command, fetches)

    @property
    def worked(self) -> bool:
        """Whether the call has a result that is no failure."""
        return self.pair.result is not None and not self.failed and not self.is_uncertain

    @cached_property
    def succeeded(self) -> bool:
        """Whether there is evidence that the call did its work. A command's status may be that of another stage."""
        if self.kind != "run" or self.only_looks or not (self.worked and self.pair.result):
            return self.worked
        if shell.hides_status(self.command):
            return False
        # Some harnesses give a status only if it is not 0, and some never do.
        return outcome.exit_status(self.pair.result.part.text) == "0" or not outcome.complaint_in(self.raw_output)

    @cached_property
    def shows_state(self) -> bool:
        """Whether the result is a snapshot. A browser's click may only say that it worked."""
        if not (self.is_snapshot and self.worked and self.pair.result):
            return False
        is_users_own = tools.kind_of(self.pair.call.part.name, {}) != "snapshot"
        is_long = self.raw_output.count("\n") >= _SNAPSHOT_LINES or len(self.raw_output) >= _SNAPSHOT_SIZE
        return is_long or bool(self.pair.result.part.images) or (is_users_own and self._verb != "changes")

    @cached_property
    def error(self) -> str:
        """The lines of the result that say what went wrong."""
        return outcome.error_lines(self.output)

    @cached_property
    def refusal(self) -> str | None:
        """If the user refused the call, the reason that they typed, unredacted and possibly empty."""
        if self.pair.result is None:
            return None
        result = self.pair.result.part
        reason = user_words.refusal_in(without_known_blocks(result.text)[:_LONGEST_ANSWER])
        if reason is None or (self._tool_kind == "run" and outcome.exit_status(result.text, in_prose=True)):
            return None
        # Without the format's flag, only a call that does not bring in outside text can be believed.
        if self.kind == "run":
            is_quiet = shell.is_quiet(self.command)
        elif "url" in self.arguments:
            is_quiet = False
        else:
            is_quiet = self.kind in ("write", "ask", "effect") or self._verb == "changes"
        if result.failed or (is_quiet and not self.only_looks) or tools.is_among(self.name, "proposes_plan"):
            return reason
        # A refused deployment must not go on record as done. A script could print a reason, so that is not believed.
        if self.kind == "run" and shell.effects(self.command) and "://" not in self.command:
            return ""
        return None


def _as_meant(call: Part) -> tuple[str, Json]:
    """A call's name and arguments. A call through `call_tool` counts as one of the tool that it names."""
    arguments = parse(call.text)
    if not isinstance(arguments, dict):
        return call.name, {"input": call.text}
    if is_tool(call.name, CALL_TOOL):
        name, inner = arguments.get("name"), arguments.get("arguments")
        if isinstance(name, str) and isinstance(inner, dict):
            return name, inner
    return call.name, arguments


def is_recall(part: Part) -> bool:
    """Whether a part is a call that recalls or searches, by a tool or by the shell."""
    if part.kind != "call":
        return False
    if is_tool(part.name, "recall") or is_tool(part.name, "search_history"):
        return True
    return any(command in part.text for command in _RECALLING_COMMANDS)


class Enveloped(NamedTuple):
    """A result, apart from what its harness put around the output. Whatever followed that is part of `inside`."""

    opening: str
    inside: str
    closing: str


def enveloped(result: str) -> Enveloped:
    """The parts of a result. Without an envelope, all of it is inside."""
    for envelope in _ENVELOPES:
        if found := envelope.match(result):
            start, end = found.span(1)
            return Enveloped(result[:start], found[1] + result[found.end() :], result[end : found.end()])
    return Enveloped("", result, "")


def unwrapped(result: str) -> str:
    """A result without what the harness put around the tool's output."""
    if header := RESULT_HEADER.match(result):
        result = result[len(header[0].rstrip(" \t")) :]
    if _JSON_WRAPPER.match(result):
        wrapper = parse(result)
        if isinstance(wrapper, dict) and wrapper.keys() & _JSON_WRAPPER_KEYS:
            result = str(wrapper.get("output", result))
    result = enveloped(result).inside
    if preamble := outcome.PREAMBLE.match(result):
        result = result[preamble.end() :]
    result = without_known_blocks(result)
    if trailer := _TRAILER.search("\n" + result):
        result = result[: trailer.start()].removesuffix("\n")
    return result


def _strings(value: Any) -> Iterator[str]:
    """The texts in some JSON data, in order, and the numbers that are long enough to be ids."""
    stack = [value]
    while stack:
        item = stack.pop()
        if isinstance(item, dict):
            stack += reversed(item.values())
        elif isinstance(item, list):
            stack += reversed(item)
        elif isinstance(item, str) or (isinstance(item, int) and abs(item) > 9999):
            yield str(item)
