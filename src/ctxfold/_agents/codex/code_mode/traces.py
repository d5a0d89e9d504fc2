"""The ways in which a script can have run, worked out from its JavaScript alone. Nothing is executed.

The script is followed with placeholders for what its tools return. Where its course depends on one, both ways are
followed, and each gives a trace: the calls and the prints, in order. A trace stops at whatever cannot be followed.
"""

import json
import re
from collections import ChainMap
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, field
from operator import add, eq, ge, gt, le, lt, mul, ne, sub
from typing import Any, Literal, NamedTuple

import tree_sitter_javascript
from tree_sitter import Language, Node, Parser

_JAVASCRIPT = Language(tree_sitter_javascript.language())
_MOST_CHOICES = 6  # In one trace. Each doubles the number of traces.
_MOST_NODES = 5000  # Visited in one trace.
_MOST_PIECES = 2000  # Of one text, which a loop could double again and again.
_LONGEST_TEXT = 1_000_000  # Characters.
_ESCAPE = re.compile(r"\\(?:x(\w\w)|u\{(\w+)\}|u(\w{4})|(\r\n|.))", re.DOTALL)
_ESCAPED = {"n": "\n", "t": "\t", "r": "\r", "b": "\b", "f": "\f", "v": "\v", "0": "\0", "\n": "", "\r\n": ""}
_OPERATORS: dict[str, Callable[[Any, Any], Any]] = {
    "+": add,
    "-": sub,
    "*": mul,
    "<": lt,
    "<=": le,
    ">": gt,
    ">=": ge,
    "==": eq,
    "===": eq,
    "!=": ne,
    "!==": ne,
}
_CONSTANTS = {"true": True, "false": False, "null": None, "undefined": None}
_FUNCTIONS = ("arrow_function", "function_expression", "function_declaration")
_HARMLESS = ("store", "load", "notify", "image", "audio", "generatedImage", "yield_control", "Object.keys")
_PURE = ("JSON", "Math", "Number", "Boolean", "Date", "Error", "parseInt", "parseFloat", "encodeURIComponent")
_COMMAND_FIELDS = ("exit_code", "session_id", "output")  # What a script gets from a command.


class Unknown:
    """A value that the script's text does not give."""


UNKNOWN = Unknown()


@dataclass(frozen=True)
class Returned(Unknown):
    """What a call returned, or a field of that."""

    call: int
    """The call's number in the trace."""
    path: tuple[str | int, ...] = ()


@dataclass(frozen=True)
class Encoded(Unknown):
    """The JSON of a value that is not all known."""

    value: Any


@dataclass(frozen=True)
class PartialText(Unknown):
    """A string of which only some pieces are known."""

    pieces: tuple[str | Unknown, ...]


@dataclass(frozen=True)
class _ToolValue(Unknown):
    """A tool as a value, to which a script can give another name. With no name it is `tools`, which has them all."""

    name: str | None = None


@dataclass
class ToolCall:
    """A call in a trace. The times are the trace's own count of calls, waits and prints."""

    key: tuple[int, int]
    """The call's place in the script, and how often the trace had been there before."""
    name: str
    argument: Any
    started: int
    ended: int | None = None
    """When the script had waited for the call. Codex drops a call that nothing waits for."""
    raised: bool = False
    """Whether this trace takes the call to have raised an error, which the script caught."""


@dataclass
class ScriptTrace:
    """A way through a script."""

    calls: list[ToolCall] = field(default_factory=list)
    prints: list[tuple[int, PartialText]] = field(default_factory=list)
    """Each print's time and text."""
    end: Literal["completed", "raised", "lost"] = "completed"
    is_ordered: bool = True
    """False if the order of the prints depends on which call finishes first."""


def traces(script: str) -> tuple[list[ScriptTrace], list[ToolCall], bool]:
    """Every way through a script, and the calls in its text that none of them reaches.

    The last value says whether the script also uses `tools` in ways that its text does not show to be calls.
    """
    root = Parser(_JAVASCRIPT).parse(script.encode(errors="replace")).root_node
    runs: list[_Follower] = []
    waiting: list[list[bool]] = [[]]
    while waiting:
        given = waiting.pop()
        runs.append(run := _Follower(given))
        run.follow(root)
        waiting += ([*run.choices[:at], True] for at in range(len(given), len(run.choices)))
    reached = {call.key[0] for run in runs for call in run.trace.calls}
    unreached, has_indirect_uses = [], False
    for node in _uses_of_tools(root):
        if node is None or node.start_byte not in reached:
            calls = runs[0].alone(node) if node else []
            unreached += calls
            has_indirect_uses |= not calls
    return [run.trace for run in runs], unreached, has_indirect_uses


class _Lost(Exception):
    """The script cannot be followed from here."""


class _Jump(Exception):
    """A `return`, `break`, `continue`, `throw` or `exit()`."""

    def __init__(self, kind: str, value: Any = None) -> None:
        self.kind, self.value = kind, value


class _Promise(NamedTuple):
    value: Any
    calls: tuple[int, ...]
    """The calls that have ended once the promise has settled."""


_Variables = ChainMap[str, Any]


@dataclass
class _Function:
    node: Node
    scope: _Variables


class _Follower:
    """Follows a script once. `choices` decides the first of the questions that its text leaves open."""

    def __init__(self, choices: list[bool]) -> None:
        self.choices, self.trace = list(choices), ScriptTrace()
        self._chosen = self._visited = self._time = 0
        self._catching = 0  # How many `try` blocks the script is in.
        self._deferred: list[int] | None = None  # In a function that runs beside the script: the calls that it awaits.
        self._globals: _Variables = ChainMap()

    def follow(self, root: Node) -> None:
        try:
            if root.has_error:
                raise _Lost
            self._block(root, self._globals)
        except _Jump as jump:
            self.trace.end = "raised" if jump.kind == "throw" else "completed"
        except (_Lost, RecursionError):
            self.trace.end = "lost"

    def alone(self, node: Node) -> list[ToolCall]:
        """The call that a node makes, as far as the script's constants show it."""
        run = _Follower([])
        with suppress(_Lost, _Jump, RecursionError):
            constants = {name: value for name, value in self._globals.items() if isinstance(value, str)}
            run._value(node, ChainMap(constants))
        return run.trace.calls[-1:]

    def _choose(self) -> bool:
        if self._chosen == _MOST_CHOICES:
            raise _Lost
        if self._chosen == len(self.choices):
            self.choices.append(False)
        self._chosen += 1
        return self.choices[self._chosen - 1]

    def _holds(self, value: Any) -> bool:
        if isinstance(value, Unknown):
            return self._choose()
        return isinstance(value, (list, dict)) or bool(value)

    def _now(self) -> int:
        self._time += 1
        return self._time

    def _visit(self) -> None:
        self._visited += 1
        if self._visited > _MOST_NODES:
            raise _Lost

    # Statements.

    def _block(self, node: Node, scope: _Variables) -> None:
        for child in _children(node):
            if child.type == "function_declaration":
                scope[_source(_field(child, "name"))] = _Function(child, scope)
        for child in _children(node):
            self._statement(child, scope)

    def _statement(self, node: Node, scope: _Variables) -> None:
        self._visit()
        children = _children(node)
        match node.type:
            case "statement_block" | "else_clause":
                self._block(node, scope.new_child())
            case "lexical_declaration" | "variable_declaration":
                for declarator in children:
                    value = declarator.child_by_field_name("value")
                    self._bind(_field(declarator, "name"), self._value(value, scope) if value else None, scope)
            case "if_statement":
                holds = self._holds(self._value(_field(node, "condition"), scope))
                if branch := node.child_by_field_name("consequence" if holds else "alternative"):
                    self._statement(branch, scope)
            case "for_in_statement" | "for_statement" | "while_statement":
                self._loop(node, scope.new_child())
            case "try_statement":
                self._try(node, scope)
            case "return_statement" | "throw_statement" | "break_statement" | "continue_statement":
                if children and children[0].type == "statement_identifier":
                    raise _Lost
                raise _Jump(node.type.partition("_")[0], self._value(children[0], scope) if children else None)
            case "expression_statement":
                self._value(children[0], scope)
            case "function_declaration" | "empty_statement":
                pass
            case _:
                self._value(node, scope)

    def _loop(self, node: Node, scope: _Variables) -> None:
        for inner in self._rounds(node, scope):
            try:
                self._statement(_field(node, "body"), inner)
            except _Jump as jump:
                if jump.kind == "break":
                    return
                if jump.kind != "continue":
                    raise

    def _rounds(self, node: Node, scope: _Variables) -> Iterator[_Variables]:
        if node.type == "for_in_statement":
            items = self._value(_field(node, "right"), scope)
            if not isinstance(items, list) or _source(_field(node, "operator")) != "of":
                raise _Lost
            for item in items:
                self._bind(_field(node, "left"), item, inner := scope.new_child())
                yield inner
            return
        if start := node.child_by_field_name("initializer"):
            self._statement(start, scope)
        while self._holds(self._value(_field(node, "condition"), scope)):
            yield scope
            if step := node.child_by_field_name("increment"):
                self._value(step, scope)

    def _try(self, node: Node, scope: _Variables) -> None:
        handler, finalizer = node.child_by_field_name("handler"), node.child_by_field_name("finalizer")
        if handler is None or finalizer:
            raise _Lost
        self._catching += 1
        try:
            self._statement(_field(node, "body"), scope)
            return
        except _Jump as jump:
            if jump.kind != "throw":
                raise
        finally:
            self._catching -= 1
        scope = scope.new_child()
        if parameter := handler.child_by_field_name("parameter"):
            self._bind(parameter, UNKNOWN, scope)
        self._statement(_field(handler, "body"), scope)

    def _bind(self, pattern: Node, value: Any, scope: _Variables) -> None:
        match pattern.type:
            case "identifier" | "shorthand_property_identifier_pattern":
                scope[_source(pattern)] = value
            case "array_pattern":
                place = 0  # Commas are counted, since an element may be left out.
                for child in pattern.children:
                    place += child.type == ","
                    if child.is_named and not child.is_extra:
                        self._bind(child, _member(value, place), scope)
            case "object_pattern":
                for child in _children(pattern):
                    key = child.child_by_field_name("key") or child
                    self._bind(child.child_by_field_name("value") or child, _member(value, _source(key)), scope)
            case "assignment_pattern":
                value = self._value(_field(pattern, "right"), scope) if value is None else value
                self._bind(_field(pattern, "left"), value, scope)
            case _:
                raise _Lost

    # Expressions.

    def _value(self, node: Node, scope: _Variables) -> Any:
        self._visit()
        match node.type:
            case "string":
                return _unescaped(_source(node)[1:-1])
            case "template_string":
                return self._template(node, scope, _unescaped)
            case "number":
                return int(digits) if (digits := _source(node).replace("_", "")[:20]).isdecimal() else _float(digits)
            case "true" | "false" | "null" | "undefined":
                return _CONSTANTS[node.type]
            case "identifier" | "shorthand_property_identifier":
                if (name := _source(node)) == "text" and name not in scope:  # Prints could then go unseen.
                    raise _Lost
                return scope.get(name, _ToolValue() if name == "tools" else UNKNOWN)
            case "array":
                return self._items(node, scope)
            case "object":
                return self._object(node, scope)
            case "parenthesized_expression" | "computed_property_name":
                return self._value(_children(node)[0], scope)
            case "member_expression" | "subscript_expression":
                return _member(self._value(_field(node, "object"), scope), self._key(node, scope))
            case "await_expression":
                return self._await(self._value(_children(node)[0], scope))
            case "call_expression":
                return self._call(node, scope)
            case "binary_expression":
                return self._binary(node, scope)
            case "ternary_expression":
                holds = self._holds(self._value(_field(node, "condition"), scope))
                return self._value(_field(node, "consequence" if holds else "alternative"), scope)
            case "unary_expression":
                value, operator = self._value(_field(node, "argument"), scope), _source(_field(node, "operator"))
                if operator == "-":
                    return _combined("-", 0, value)
                return not self._holds(value) if operator == "!" and not isinstance(value, Unknown) else UNKNOWN
            case "assignment_expression" | "augmented_assignment_expression" | "update_expression":
                return self._assign(node, scope)
            case "new_expression":
                self._items(_field(node, "arguments"), scope)
                return UNKNOWN
            case "regex":
                return UNKNOWN
            case kind if kind in _FUNCTIONS:
                return _Function(node, scope)
        raise _Lost

    def _template(self, node: Node, scope: _Variables, read: Callable[[str], str]) -> Any:
        return _joined(
            [
                self._value(_children(child)[0], scope)
                if child.type == "template_substitution"
                else read(_source(child))
                for child in node.named_children
            ]
        )

    def _items(self, node: Node, scope: _Variables) -> list[Any]:
        items = []
        for child in _children(node):
            if child.type != "spread_element":
                items.append(self._value(child, scope))
            elif isinstance(spread := self._value(_children(child)[0], scope), list) and len(spread) < _MOST_PIECES:
                items += spread
            else:
                raise _Lost
        return items

    def _object(self, node: Node, scope: _Variables) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        for child in _children(node):
            if child.type == "pair":
                key = _field(child, "key")
                name = _source(key) if key.type == "property_identifier" else self._value(key, scope)
                fields[str(name)] = self._value(_field(child, "value"), scope)
            elif child.type != "spread_element":
                fields[_source(child)] = self._value(child, scope)
            elif isinstance(spread := self._value(_children(child)[0], scope), dict):
                fields |= spread
            elif isinstance(spread, Returned):
                fields |= {key: _member(spread, key) for key in _COMMAND_FIELDS}
            else:
                raise _Lost
        return fields

    def _key(self, node: Node, scope: _Variables) -> Any:
        if node.type == "member_expression":
            return _source(_field(node, "property"))
        return self._value(_field(node, "index"), scope)

    def _binary(self, node: Node, scope: _Variables) -> Any:
        left, operator = self._value(_field(node, "left"), scope), _source(_field(node, "operator"))
        right = _field(node, "right")
        if operator not in ("&&", "||", "??"):
            return _combined(operator, left, self._value(right, scope))
        if not isinstance(left, Unknown):
            goes_on = left is None if operator == "??" else self._holds(left) == (operator == "&&")
            return self._value(right, scope) if goes_on else left
        if b"(" in (right.text or b"") or b"=" in (right.text or b"").replace(b"==", b""):  # A call or assignment.
            if self._choose():
                self._value(right, scope)
            return UNKNOWN
        # A word in place of a missing field cannot pass for the field, as a number could for an exit status.
        other = self._value(right, scope)
        is_word = other is None or (isinstance(other, str) and not any(map(str.isdigit, other)))
        is_same_call = isinstance(left, Returned) and isinstance(other, Returned) and left.call == other.call
        return left if operator != "&&" and (is_word or is_same_call) else UNKNOWN

    def _assign(self, node: Node, scope: _Variables) -> Any:
        target = node.child_by_field_name("left") or _field(node, "argument")
        if node.type == "assignment_expression":
            value = result = self._value(_field(node, "right"), scope)
        else:
            operator = _source(_field(node, "operator"))[:-1]
            amount = 1 if node.type == "update_expression" else self._value(_field(node, "right"), scope)
            value, result = _combined(operator, self._value(target, scope), amount), UNKNOWN
        if target.type == "identifier":
            name = _source(target)
            next((names for names in scope.maps if name in names), scope)[name] = value
            return result
        holder, key = self._value(_field(target, "object"), scope), self._key(target, scope)
        if not (isinstance(holder, dict) and isinstance(key, str)):
            raise _Lost
        holder[key] = value
        return result

    # Calls.

    def _call(self, node: Node, scope: _Variables) -> Any:
        callee, given = _field(node, "function"), _field(node, "arguments")
        if given.type == "template_string":
            if _source(callee) != "String.raw":
                raise _Lost
            return self._template(given, scope, str)
        arguments = self._items(given, scope)
        first, name = arguments[0] if arguments else None, _source(callee)
        if name.partition(".")[0] not in scope:
            if name in ("Promise.all", "Promise.allSettled") and isinstance(first, list):
                return self._gather(first, settles=name.endswith("Settled"))
            if name == "JSON.stringify":
                return _encoded(first) if len(arguments) == 1 else Encoded(_frozen(first))
            if name == "Object.entries" and isinstance(first, dict):
                return [list(entry) for entry in first.items()]
            if name == "String":
                return _joined([first])
            if name == "text":
                return self._print(first)
            if name == "exit":
                raise _Jump("exit")
            if name in _HARMLESS or name.partition(".")[0] in _PURE:
                return UNKNOWN
        if written_holder := callee.child_by_field_name("object"):
            holder, key = self._value(written_holder, scope), self._key(callee, scope)
            if not isinstance(function := _member(holder, key), _ToolValue):
                return self._method(holder, key, arguments)
        else:
            function = self._value(callee, scope)
        if isinstance(function, _ToolValue) and function.name:
            return self._tool(node, function.name, first)
        is_awaited = node.parent is not None and node.parent.type == "await_expression"
        return self._apply(function, arguments, is_awaited)

    def _tool(self, node: Node, name: str, argument: Any) -> _Promise:
        calls = self.trace.calls
        key = node.start_byte, sum(call.key[0] == node.start_byte for call in calls)
        calls.append(ToolCall(key, name, _frozen(argument), self._now()))
        return _Promise(Returned(len(calls) - 1), (len(calls) - 1,))

    def _print(self, value: Any) -> None:
        text = _joined([_encoded(value) if isinstance(value, (list, dict)) else value])
        self.trace.prints.append((self._now(), text if isinstance(text, PartialText) else PartialText((text,))))
        if self._deferred:
            self.trace.is_ordered = False

    def _gather(self, items: list[Any], settles: bool) -> _Promise:
        values, calls = list[Any](), list[int]()
        for item in items:
            value, own = item if isinstance(item, _Promise) else (item, ())
            calls += own
            if settles and self._raises(own):
                value = {"status": "rejected", "reason": UNKNOWN}
            elif settles:
                value = {"status": "fulfilled", "value": value}
            values.append(value)
        return _Promise(values, tuple(calls))

    def _raises(self, calls: tuple[int, ...]) -> bool:
        """Choose whether one of these calls raises an error, which leaves the outcome of each in doubt."""
        running = [self.trace.calls[number] for number in calls if self.trace.calls[number].ended is None]
        raises = bool(running) and self._choose()
        for call in running:
            call.raised |= raises
        return raises

    def _await(self, value: Any) -> Any:
        if not isinstance(value, _Promise):
            return value
        raises = bool(self._catching) and self._raises(value.calls)
        if self._deferred is not None:
            self._deferred += value.calls
        else:
            now = self._now()
            for call in (self.trace.calls[number] for number in value.calls):
                call.ended = call.ended or now
        if raises:
            raise _Jump("throw")
        return value.value

    def _apply(self, function: Any, arguments: list[Any], is_awaited: bool = False) -> Any:
        if not isinstance(function, _Function):
            raise _Lost
        if is_awaited or function.node.children[0].type != "async":
            return self._body(function, arguments)
        outer = self._deferred, self._catching
        self._deferred, self._catching = (awaited := list[int]()), 0
        try:
            value = self._await(self._body(function, arguments))
        except _Jump:  # The error surfaces wherever the promise is awaited.
            raise _Lost from None
        finally:
            self._deferred, self._catching = outer
        return _Promise(value, tuple(awaited))

    def _body(self, function: _Function, arguments: list[Any]) -> Any:
        node, scope = function.node, function.scope.new_child()
        only = node.child_by_field_name("parameter")
        for at, parameter in enumerate([only] if only else _children(_field(node, "parameters"))):
            self._bind(parameter, _member(arguments, at), scope)
        if (body := _field(node, "body")).type != "statement_block":
            return self._value(body, scope)
        try:
            self._block(body, scope)
        except _Jump as jump:
            if jump.kind != "return":
                raise
            return jump.value
        return None

    def _method(self, holder: Any, name: Any, arguments: list[Any]) -> Any:
        first = arguments[0] if arguments else None
        if isinstance(holder, list):
            if name in ("map", "forEach"):
                return [self._apply(first, [item, at]) for at, item in enumerate(list(holder))]
            if name == "join":
                separator = "," if first is None else first
                return _joined([piece for item in holder for piece in (separator, item)][1:])
            if name == "entries":
                return [[at, item] for at, item in enumerate(holder)]
            if name == "push":
                holder += arguments
                return len(holder)
        if name in ("trim", "trimEnd") and isinstance(holder, Returned):
            return holder
        # A method of anything else could change a value that is known, or wait for a call.
        if any(map(_may_act, [holder, *arguments])) or not isinstance(holder, (str, Unknown)):
            raise _Lost
        return UNKNOWN


def _uses_of_tools(root: Node) -> Iterator[Node | None]:
    """For each mention of `tools`, the call that it opens, or None if the script does something else with it."""
    stack = [root]
    while stack:
        node = stack.pop()
        stack += reversed(node.named_children)
        if node.type in ("identifier", "shorthand_property_identifier") and node.text == b"tools":
            call = node.parent and node.parent.parent
            is_call = call and call.type == "call_expression" and call.start_byte == node.start_byte
            yield call if is_call else None


def _may_act(value: Any) -> bool:
    """Whether code that cannot be followed could use a value to call a tool, to print or to change a variable."""
    if not isinstance(value, _Function):
        return isinstance(value, _ToolValue)
    source = _source(value.node)
    names_code = any(
        isinstance(value.scope.get(name), (_Function, _ToolValue)) for name in re.findall(r"[\w$]+", source)
    )
    return names_code or bool(re.search(r"\b(?:tools|text|push|exit)\b|[^=!<>]=[^=>]", source))


def _children(node: Node) -> list[Node]:
    """A node's children, without comments."""
    return [child for child in node.named_children if not child.is_extra]


def _field(node: Node, name: str) -> Node:
    if child := node.child_by_field_name(name):
        return child
    raise _Lost


def _source(node: Node) -> str:
    return (node.text or b"").decode(errors="replace")


def _float(digits: str) -> float | Unknown:
    try:
        return float(digits)
    except ValueError:
        return UNKNOWN


def _unescaped(text: str) -> str:
    def character(match: re.Match[str]) -> str:
        return _ESCAPED.get(match[4], match[4]) if match[4] else chr(int(match[1] or match[2] or match[3], 16))

    try:
        # Two escapes may be the halves of one character.
        return _ESCAPE.sub(character, text).encode("utf-16", "surrogatepass").decode("utf-16", "surrogatepass")
    except (ValueError, OverflowError):
        raise _Lost from None


def _member(holder: Any, key: Any) -> Any:
    if not isinstance(key, (str, int)):
        return UNKNOWN
    if isinstance(holder, _ToolValue) and holder.name is None:
        return _ToolValue(str(key))
    if isinstance(holder, Returned):
        return UNKNOWN if key == "length" else Returned(holder.call, (*holder.path, key))
    if isinstance(holder, dict):
        return holder.get(str(key))
    if isinstance(holder, list) and isinstance(key, int):
        return holder[key] if 0 <= key < len(holder) else None
    return len(holder) if isinstance(holder, list) and key == "length" else UNKNOWN


def _combined(operator: str, left: Any, right: Any) -> Any:
    if operator == "+" and any(isinstance(value, (str, PartialText, Encoded)) for value in (left, right)):
        return _joined([left, right])
    are_numbers = all(type(value) in (int, float) and abs(value) < 2**53 for value in (left, right))
    are_compared = isinstance(left, str) and isinstance(right, str) and "=" in operator
    if operator in _OPERATORS and (are_numbers or are_compared):
        return _OPERATORS[operator](left, right)
    return UNKNOWN


def _joined(values: list[Any]) -> str | PartialText:
    """Values as JavaScript puts them into one string."""
    pieces: list[str | Unknown] = []
    for value in values:
        if isinstance(value, PartialText):
            pieces += value.pieces
        elif isinstance(value, int):
            pieces.append(json.dumps(value))
        else:
            pieces.append(value if isinstance(value, (str, Unknown)) else UNKNOWN)
        if len(pieces) > _MOST_PIECES:
            raise _Lost
    known = [piece for piece in pieces if isinstance(piece, str)]
    if sum(map(len, known)) > _LONGEST_TEXT:
        raise _Lost
    return "".join(known) if len(known) == len(pieces) else PartialText(tuple(piece for piece in pieces if piece != ""))


def _encoded(value: Any) -> str | Unknown:
    if isinstance(value, str):  # Scripts quote a command's arguments in this way.
        return _joined([json.dumps(value, ensure_ascii=False)])
    return Encoded(_frozen(value))


def _frozen(value: Any) -> Any:
    """A copy that the rest of the script cannot change."""
    room = _MOST_PIECES

    def copy(item: Any) -> Any:
        nonlocal room
        if (room := room - 1) < 0:
            raise _Lost
        if isinstance(item, dict):
            return {key: copy(inner) for key, inner in item.items()}
        if isinstance(item, list):
            return [copy(inner) for inner in item]
        return UNKNOWN if isinstance(item, (_Promise, _Function)) else item

    return copy(value)
