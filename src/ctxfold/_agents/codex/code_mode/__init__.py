"""Codex's code mode, in which the agent calls its tools from JavaScript that it gives to one tool, `exec`.

Each call in a script becomes an action like a direct call's. A script prints what it likes of its results, so an
action may have run with no sign of how it went, or may not have run at all.
"""

import re
from collections.abc import Iterator, Sequence
from typing import TYPE_CHECKING, Any, NamedTuple

from msgspec.structs import replace

from ...._core.cache import cached_property
from ...._core.data import parse, readable, value_at
from ...._core.history import History, Pair, Spot, Step
from ...._meaning import shell, tools
from ...._meaning.actions import Action
from ...._settings.groups import ContentSettings
from ...._text.shortening import one_line

if TYPE_CHECKING:
    from .outcomes import CallOutcome, PrintedFields, ScriptOutput

_HEADER = re.compile(r"Script (completed|failed|terminated|running with cell ID (\S+))\nWall time .*\nOutput:\n")
_ERROR = "Script error:\n"
_NOT_KNOWN = "${…}"
_LONGEST_WAIT = 200  # Steps between a script and a call that waits for it.


class ScriptRun(NamedTuple):
    """A script, and the outputs that it has given up to one of them."""

    script: Spot
    outputs: tuple[tuple[str, ...], ...]
    """Each output's blocks. The first block opens with the script's state."""
    is_notice: bool = False
    """The script sent this output by `notify`, beside its real one."""


def run_of(pair: Pair, step: Step, history: History) -> ScriptRun | None:
    """The script that a call starts, or for which it waits."""
    if _is_script(pair):
        if pair.result is None:
            return ScriptRun(pair.call, ())
        is_first = pair.call.at >= step.start and pair == next(one for one in step.pairs if one.call == pair.call)
        is_notice = not is_first and not _HEADER.match(pair.result.part.text)
        return ScriptRun(pair.call, (_blocks(pair.result, history),), is_notice)
    if not (cell := _awaited_cell(pair)) or not pair.result or not _HEADER.match(pair.result.part.text):
        return None
    outputs = [_blocks(pair.result, history)]
    for earlier in _pairs_before(pair, step, history):
        header = earlier.result and _HEADER.match(earlier.result.part.text)
        if not (earlier.result and header):
            continue
        if header[2] == cell:
            outputs.insert(0, _blocks(earlier.result, history))
            if _is_script(earlier):
                return ScriptRun(earlier.call, tuple(outputs))
        elif _awaited_cell(earlier) == cell:  # The script was over by then.
            break
    return None


def action_of(pair: Pair, run: ScriptRun | None, settings: ContentSettings) -> Action:
    """What a call means, whether or not it is a script's."""
    return Script(pair, run, settings) if run else Action(pair, settings)


class Script(Action):
    """A call of `exec` or `wait` as the view has it, with one result for all that the script did."""

    def __init__(self, pair: Pair, run: ScriptRun, settings: ContentSettings) -> None:
        self._run = run
        self._inner, self._is_all_told, self._may_hide_calls = _calls_in(run, pair, settings)
        super().__init__(pair, settings)
        self.kind = self.broad_kind = "run"
        self.is_snapshot, self.path, self.range = False, "", ""
        # The result of a script with one call is treated as a direct call's: a file stays exact until a later read.
        if len(self._inner) == 1:
            [only] = self._inner
            self.broad_kind = only.broad_kind
            if only.kind == "read" and self._is_all_told:
                self.kind, self.path, self.range = only.kind, only.path, only.range
        header = pair.result and _HEADER.match(pair.result.part.text)
        self._state = header[1] if header else ""
        self._cell = header[2] if header else None
        all_worked = not self._may_hide_calls and all(one.worked for one in self._inner)
        self.is_uncertain = not (self.failed or (self._state == "completed" and all_worked))

    @cached_property
    def calls(self) -> list[Action]:
        if self._run.is_notice:
            return [_Remainder(self)]
        # A `wait` tells only of the calls that it has news of.
        before: list[_Inner] = []
        if len(self._run.outputs) > 1:
            before, *_ = _calls_in(self._run._replace(outputs=self._run.outputs[:-1]), self.pair, self._settings)
        known = {call.key: call.news for call in before}
        calls: list[Action] = [call for call in self._inner if known.get(call.key, ...) != call.news]
        if self._cell or not self._is_all_told or not self._inner:
            calls.append(_Remainder(self))
        return calls

    @cached_property
    def command(self) -> str:
        return "\n".join(call.command for call in self._inner if call.kind in ("run", "read") and call.command)

    @cached_property
    def brief(self) -> str:
        if len(self._inner) == 1:
            return self._inner[0].brief
        return f"{self.name} {one_line('; '.join(call.brief for call in self._inner) or self.argument_text, 240)}"

    @cached_property
    def failed(self) -> bool:
        return self._state == "failed" or any(call.failed for call in self._inner)

    @cached_property
    def error(self) -> str:
        return next((call.error for call in self._inner if call.failed), "") or _Remainder(self).error

    @cached_property
    def job_id(self) -> str | None:
        return None

    @property
    def ended_job(self) -> str | None:
        cell = _awaited_cell(self.pair)
        return _job(cell) if cell and not self._cell else None

    @property
    def binds(self) -> bool:
        return bool(self._cell) or any(call.binds for call in self._inner)


class _Remainder(Action):
    """What belongs to none of a script's calls: output that cannot be attributed, its own error, or that it runs."""

    def __init__(self, script: Script) -> None:
        super().__init__(script.pair, script._settings)
        self.kind = self.broad_kind = "run"
        self.command, self.path, self.refusal = "", "", None
        self.brief = f"script: {script.brief.removeprefix(f'{self.name} ')}"
        self.failed = script._state == "failed"
        self.is_uncertain = (script._state != "completed" or script._may_hide_calls) and not self.failed
        if script._may_hide_calls and not script._run.is_notice:  # Only the script's own text can stand for them.
            self.effect = f"script: {one_line(self.argument_text, 240)}"
        self.job_id = _job(script._cell) if script._cell else None

    @property
    def has_several_steps(self) -> bool:
        return True

    @cached_property
    def error(self) -> str:
        return one_line(self.output.rpartition(_ERROR)[2], 300)


class _Inner(Action):
    """A call in a script, with the result that it would have had as a direct call."""

    def __init__(self, outcome: "CallOutcome", script: Spot, result: Spot | None, settings: ContentSettings) -> None:
        call = outcome.call
        argument, is_known = _spelled(call.argument)
        text = argument if isinstance(argument, str) else readable(argument or {})
        is_command = tools.kind_of(call.name, {}) == "run"
        said, failed, is_sure = (_of_command if is_command else _of_tool)(outcome.fields)
        if outcome.course == "raised":
            said, failed, is_sure = outcome.fields[()], True, True
        if outcome.course == "unknown" or result is None:
            result = None
        else:
            result = result._replace(part=replace(result.part, text=said, failed=failed, images=0))
        super().__init__(Pair(script._replace(part=replace(script.part, name=call.name, text=text)), result), settings)
        self._place_in_script = call.key
        self.news = result and (said, failed)

        if is_command and not is_sure and self.output.startswith(_complaints(self.command)):
            self.failed = True
        if self.kind in ("write", "plan") and not is_command:  # Such tools raise an error if they fail.
            is_sure = outcome.course != "ended" and is_known
        elif self.kind == "read":
            is_sure = bool(self.output) and is_known
        self.is_uncertain = result is None or not (is_sure or self.failed)

    @property
    def key(self) -> tuple[int, ...]:
        return *self.pair.call.place, *self._place_in_script


def _calls_in(run: ScriptRun, pair: Pair, settings: ContentSettings) -> tuple[list[_Inner], bool, bool]:
    from .outcomes import outcomes  # The parser is loaded only for a history that has a script.

    found, is_all_told, may_hide_calls = outcomes(run.script.part.text, _printed(run.outputs))
    return [_Inner(outcome, run.script, pair.result, settings) for outcome in found], is_all_told, may_hide_calls


def _printed(outputs: Sequence[Sequence[str]]) -> "ScriptOutput":
    from .outcomes import ScriptOutput

    blocks: list[str] = []
    state, are_apart = "", True
    for first, *rest in outputs:
        if not (header := _HEADER.match(first)):
            return ScriptOutput("stopped", are_apart=False)
        state, joined = header[1], first[header.end() :].removeprefix("\n")
        blocks += [joined] * bool(joined) + rest
        are_apart &= not joined
    if state != "failed":
        return ScriptOutput("completed" if state == "completed" else "stopped", tuple(blocks), are_apart=are_apart)
    before, _, error = (blocks.pop() if blocks else "").rpartition(_ERROR)
    if error.startswith("exec cell "):  # Codex has lost the script, which says nothing of its calls.
        return ScriptOutput("stopped", tuple(blocks), are_apart=are_apart)
    return ScriptOutput("failed", (*blocks, *[before] * bool(before)), error, are_apart)


def _of_command(fields: "PrintedFields") -> tuple[str, bool, bool]:
    """A result as Codex words it for a direct call, whether it is flagged as failed, and whether it has a state."""
    record = fields.get(())
    record = parse(record) if isinstance(record, str) else record
    record = {path[0]: value for path, value in fields.items() if len(path) == 1} | (
        record if isinstance(record, dict) else {}
    )
    state = ""
    if re.fullmatch(r"-?\d+", status := str(record.get("exit_code"))):
        state = f"Process exited with code {status}\n"
    elif (session := str(record.get("session_id"))).isdecimal():
        state = f"Process running with session ID {session}\n"
    return f"Chunk ID: -\n{state}Output:\n{record.get('output') or ''}", False, bool(state)


def _of_tool(fields: "PrintedFields") -> tuple[str, bool, bool]:
    """Like `_of_command`, for any other tool. An MCP server's tool says in a field that it has failed."""
    flag = str(fields.get(("isError",))).lower()
    value = fields.get((), next((value for path, value in fields.items() if path != ("isError",)), ""))
    record = parse(value) if isinstance(value, str) else value
    if () in fields and isinstance(record, dict) and isinstance(record.get("content"), list):
        texts = [str(block["text"]) for block in record["content"] if isinstance(block, dict) and "text" in block]
        return "\n".join(texts) or readable(record.get("structuredContent", "")), record.get("isError") is True, True
    text = value if isinstance(value, str) else readable(value)
    return text, flag == "true", () in fields or flag in ("true", "false")


def _complaints(command: str) -> tuple[str, ...]:
    """How a command's programs open a message about themselves."""
    return tuple(f"{stage.partition(' ')[0]}: " for stage in shell.stages(command))


def _spelled(value: Any) -> tuple[Any, bool]:
    """An argument as plain data, with a mark for what the script worked out as it ran, and whether there is none."""
    from .traces import PartialText, Unknown

    if isinstance(value, Unknown):
        pieces = value.pieces if isinstance(value, PartialText) else (value,)
        return "".join(piece if isinstance(piece, str) else _NOT_KNOWN for piece in pieces), False
    if not isinstance(value, (dict, list)):
        return value, True
    items = [_spelled(item) for item in (value.values() if isinstance(value, dict) else value)]
    plain = [item for item, _ in items]
    return dict(zip(value, plain, strict=True)) if isinstance(value, dict) else plain, all(known for _, known in items)


def _is_script(pair: Pair) -> bool:
    """Other agents have a shell tool of this name, whose arguments are JSON."""
    call, result = pair
    if call.part.name != "exec" or isinstance(parse(call.part.text), dict):
        return False
    return bool(
        re.search(r"\btools[.\[]\S{1,200}\(|\} ?= ?tools\b", call.part.text)
        or (result and _HEADER.match(result.part.text))
    )


def _awaited_cell(pair: Pair) -> str | None:
    arguments = parse(pair.call.part.text) if pair.call.part.name == "wait" else None
    return str(arguments["cell_id"]) if isinstance(arguments, dict) and "cell_id" in arguments else None


def _job(cell: str) -> str:
    return f"cell_id={cell}"


def _pairs_before(pair: Pair, step: Step, history: History) -> Iterator[Pair]:
    """The calls before a pair, newest first."""
    yield from reversed(step.pairs[: step.pairs.index(pair)])
    for _ in range(_LONGEST_WAIT):
        if not step.start:
            return
        step = history.step_at(step.start - 1)
        yield from reversed(step.pairs)


def _blocks(result: Spot, history: History) -> tuple[str, ...]:
    """A part has its blocks joined, and here it matters where each print ended."""
    given = value_at(history.messages[result.at].raw, result.part.path)
    if isinstance(given, list) and all(isinstance(block, dict) for block in given):
        blocks = tuple(block["text"] for block in given if isinstance(block.get("text"), str))
        if blocks and "\n".join(filter(None, blocks)) == result.part.text:
            return blocks
    return (result.part.text,)
