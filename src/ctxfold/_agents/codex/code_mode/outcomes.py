"""What came of each call in a script, from the script's traces and what it printed.

Every way of fitting a trace to the output is one reading. Only what all the readings agree on is known.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from itertools import combinations, islice
from typing import Any, Literal, NamedTuple

from ...._core.data import parse
from .traces import Encoded, PartialText, Returned, ScriptTrace, ToolCall, Unknown, traces

ScriptState = Literal["completed", "failed", "stopped"]
"""How far a script has got. A script that has stopped may yet go on."""
PrintedFields = dict[tuple[str | int, ...], Any]
"""What was printed of the value that a call returned, by the path to each field."""

_PrintedValues = dict[Returned, Any]
_NUMBERS = (("exit_code",), ("session_id",))
_MOST_READINGS = 200  # Of one trace.
_TRUNCATED = re.compile(r"…\d+ (?:tokens|chars) truncated…")
_OF_JAVASCRIPT = re.compile(r"\A\w*Error\b|\n +at \S*exec_main")


class ScriptOutput(NamedTuple):
    """A script's output so far."""

    state: ScriptState
    blocks: tuple[str, ...] = ()
    """A block for each print, unless Codex has left out an empty one, or has joined them to cut them short."""
    error: str = ""
    are_apart: bool = True
    """False if the blocks are known to have been joined."""


class CallOutcome(NamedTuple):
    """What is known of one call."""

    call: ToolCall
    course: Literal["returned", "raised", "ended", "unknown"]
    """`ended` means that the call ran, and returned or raised an error. If `unknown`, it may not have run."""
    fields: PrintedFields


class ScriptOutcome(NamedTuple):
    """What is known of a whole script."""

    calls: list[CallOutcome]
    """The calls that ran or may have, in order."""
    is_all_told: bool
    """Whether the calls' outcomes hold all that the script printed."""
    may_hide_calls: bool
    """Whether the script may have made further calls, of which nothing is known."""


def outcomes(script: str, printed: ScriptOutput) -> ScriptOutcome:
    """What a script's text and its output show together."""
    ways, unreached, has_indirect_uses = traces(script)
    readings = [reading for trace in ways for reading in _readings(trace, printed)]
    if not readings:
        readings = [_blind(trace, printed) for trace in ways]

    calls: dict[tuple[int, int], list[ToolCall]] = {}
    is_lost = any(reading.is_lost for reading in readings)
    for call in [call for trace in ways for call in trace.calls] + unreached:
        if is_lost or any(call.key in reading.outcomes for reading in readings):
            calls.setdefault(call.key, []).append(call)
    found = [_agreed(same, [reading.outcomes.get(key) for reading in readings]) for key, same in calls.items()]
    is_all = all(
        reading.is_all and all(one.fields == reading.outcomes.get(one.call.key, one).fields for one in found)
        for reading in readings
    )
    return ScriptOutcome(found, is_all, is_lost and has_indirect_uses)


class _ScriptReading(NamedTuple):
    outcomes: dict[tuple[int, int], CallOutcome]
    """A call that is missing did not run, unless the reading `is_lost`."""
    is_lost: bool
    is_all: bool


def _agreed(same: list[ToolCall], readings: list[CallOutcome | None]) -> CallOutcome:
    known = [outcome for outcome in readings if outcome]
    call = known[0].call if known else same[0]
    courses = {
        outcome.course if outcome and outcome.call.argument == call.argument else "unknown" for outcome in readings
    }
    if "unknown" in courses:
        return CallOutcome(call, "unknown", {})
    if len(courses) > 1:
        return CallOutcome(call, "ended", {})
    fields = known[0].fields.items()
    agreed = {path: value for path, value in fields if all(other.fields.get(path, ...) == value for other in known)}
    return CallOutcome(call, known[0].course, agreed)


def _readings(trace: ScriptTrace, printed: ScriptOutput) -> list[_ScriptReading]:
    if printed.state == "completed" and trace.end == "raised":
        return []
    blocks, count = printed.blocks, len(trace.prints)
    may_be_joined = not printed.are_apart or any(map(_may_be_joined, blocks))
    if not trace.is_ordered:
        return [_blind(trace, printed)]
    if may_be_joined and count > 1 and len(blocks) < count:
        return [_joined(trace, printed)]
    # A script that has not completed may have stopped before any print.
    reached = [count] if printed.state == "completed" else range(count + 1)
    fits = ((made, fit) for made in reached for fit in _fits(trace, made, blocks))
    tried = list(islice(fits, _MOST_READINGS + 1))
    if len(tried) > _MOST_READINGS:
        return [_blind(trace, printed)]
    readings = (_reading(trace, made, fit, printed) for made, fit in tried)
    return [reading for reading in readings if reading]


def _may_be_joined(block: str) -> bool:
    return block.startswith(("Warning: truncated", "Total output lines")) and bool(_TRUNCATED.search(block))


def _fits(trace: ScriptTrace, made: int, blocks: Sequence[str]) -> Iterator[list[str]]:
    """The ways to give a block to each of the first prints. Any that can be empty may have been."""
    if made <= len(blocks):
        if made == len(blocks) or (trace.end == "lost" and made == len(trace.prints)):
            yield list(blocks[:made])
        if trace.end != "lost":
            return
    silent = [at for at, (_, text) in enumerate(trace.prints[:made]) if all(map(_may_be_empty, text.pieces))]
    least = max(1, made - len(blocks))
    for size in range(least, len(silent) + 1 if trace.end == "lost" else least + 1):
        for empty in combinations(silent, size):
            rest = iter(blocks)
            yield ["" if at in empty else next(rest) for at in range(made)]


def _may_be_empty(piece: str | Unknown) -> bool:
    if isinstance(piece, Returned):
        return bool(piece.path) and piece.path not in _NUMBERS
    return not isinstance(piece, Encoded) and (piece == "" or isinstance(piece, Unknown))


def _reading(trace: ScriptTrace, made: int, blocks: list[str], printed: ScriptOutput) -> _ScriptReading | None:
    """What follows if the first prints gave these blocks, and the script got no further than the next."""
    shown: _PrintedValues = {}
    is_all = trace.end != "lost"
    for (_, text), block in zip(trace.prints, blocks, strict=False):
        fields = _matched(text, block)
        if fields is None:
            return None
        is_all &= all(_is_told(piece, fields) for piece in text.pieces)
        shown |= fields

    is_lost = trace.end == "lost" and made == len(trace.prints)
    passed = trace.prints[made - 1][0] if made else 0
    calls = [call for call in trace.calls if made == len(trace.prints) or call.started < trace.prints[made][0]]
    blamed = None
    if printed.state == "completed":
        passed = max([passed, *(call.ended or 0 for call in calls)])
    elif printed.state == "failed" and not _OF_JAVASCRIPT.search(printed.error):
        suspects = [call for call in calls if (call.ended or 0) > passed]
        suspects = [call for call in suspects if printed.error.startswith(call.name)] or suspects
        if not suspects and not is_lost and trace.end != "raised":
            return None
        if len(suspects) == 1 and not is_lost and trace.end != "raised":
            [blamed] = suspects
            passed = (blamed.ended or 0) - 1
            calls = [call for call in calls if call.started <= passed]
    elif printed.error.startswith("SyntaxError") and "\n" not in printed.error:  # No stack, so nothing ran.
        return _ScriptReading({}, is_lost=False, is_all=False)
    found = _outcomes(calls, passed, shown)
    if blamed:
        found[blamed.key] = CallOutcome(blamed, "raised", {(): printed.error})
    return _ScriptReading(found, is_lost, is_all and (printed.state != "failed" or blamed is not None))


def _is_told(piece: str | Unknown, shown: _PrintedValues) -> bool:
    if isinstance(piece, Returned):
        return piece in shown
    return isinstance(piece, str) or (isinstance(piece, Encoded) and bool(shown))


def _joined(trace: ScriptTrace, printed: ScriptOutput) -> _ScriptReading:
    """The reading of an output in which the prints are no longer apart."""
    text = PartialText(tuple(piece for _, text in trace.prints for piece in ("\n", *text.pieces)))
    block = "\n".join(printed.blocks)
    # The cut in the middle may have taken the end of one gap and the start of another.
    is_garbled = (
        _TRUNCATED.search(block) and sum(isinstance(one, Unknown) and not _is_number(one) for one in text.pieces) > 1
    )
    if printed.state == "completed" and trace.end == "completed" and not is_garbled:
        whole = replace(trace, prints=[(trace.prints[-1][0], text)])
        for opening in ("\n", "\n\n"):  # The first print may have been empty.
            if reading := _reading(whole, 1, [opening + block], printed):
                return reading
    return _blind(trace, printed)


def _blind(trace: ScriptTrace, printed: ScriptOutput) -> _ScriptReading:
    """What follows without the output: only a script that has completed is known to have made its calls."""
    passed = max((call.ended or 0 for call in trace.calls), default=0) if printed.state == "completed" else 0
    return _ScriptReading(_outcomes(trace.calls, passed, {}), trace.end == "lost", is_all=False)


def _outcomes(calls: list[ToolCall], passed: int, shown: _PrintedValues) -> dict[tuple[int, int], CallOutcome]:
    """The outcomes of a trace's first calls, if the script is known to have `passed` a time."""
    fields: dict[int, PrintedFields] = {}
    for returned, value in shown.items():
        fields.setdefault(returned.call, {})[returned.path] = value
    found = {}
    for number, call in enumerate(calls):
        if call.ended is None or call.ended > passed:
            found[call.key] = CallOutcome(call, "unknown", {})
        else:
            found[call.key] = CallOutcome(call, "ended" if call.raised else "returned", fields.get(number, {}))
    return found


def _matched(text: PartialText, block: str) -> _PrintedValues | None:
    """The fields that a print has put in a block, where it is beyond doubt. None if it cannot have printed that."""
    # Between two gaps, which can hold anything, is a stretch of known text and numbers.
    stretches: list[list[str | Unknown]] = [[]]
    gaps: list[Unknown] = []
    for piece in text.pieces:
        if isinstance(piece, str) or _is_number(piece):
            stretches[-1].append(piece)
        else:
            gaps.append(piece)
            stretches.append([])

    shown: _PrintedValues = {}
    start, is_clear = 0, True
    fillings = []
    for at, stretch in enumerate(stretches):
        pattern = "".join(re.escape(piece) if isinstance(piece, str) else r"(-?\d+|[a-z]*)" for piece in stretch)
        is_last = at == len(gaps)
        expression = re.compile(pattern + r"\Z" * is_last)
        match = expression.search(block, start) if at else expression.match(block)
        if match is None:
            return None
        if at and not is_last:
            is_clear &= bool(match[0]) and expression.search(block, match.end()) is None
        # A number beside a gap could have taken digits from it.
        beside_gaps = stretch[: at > 0] + ([] if is_last else stretch[-1:])
        is_clear &= all(isinstance(piece, str) for piece in beside_gaps)
        shown |= zip((piece for piece in stretch if isinstance(piece, Returned)), match.groups(), strict=True)
        fillings += [block[start : match.start()]] * bool(at)
        start = match.end()
    if not is_clear:
        return {}
    for gap, filling in zip(gaps, fillings, strict=True):
        if isinstance(gap, Returned):
            shown[gap] = filling
        elif isinstance(gap, Encoded) and (value := parse(filling)) is not None:
            shown |= _in_json(gap.value, value)
    return shown


def _is_number(piece: Unknown) -> bool:
    return isinstance(piece, Returned) and piece.path in _NUMBERS


def _in_json(shape: Any, value: Any) -> Iterator[tuple[Returned, Any]]:
    if isinstance(shape, Returned):
        yield shape, value
    elif isinstance(shape, dict) and isinstance(value, dict):
        for key in shape.keys() & value.keys():
            yield from _in_json(shape[key], value[key])
    elif isinstance(shape, list) and isinstance(value, list) and len(shape) == len(value):
        for inner, item in zip(shape, value, strict=True):
            yield from _in_json(inner, item)
