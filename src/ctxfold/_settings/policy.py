"""The policy: a hash of the settings that shape a view. Edits made under one policy are not reused under another.

Stored edits are found by this hash. If it changed for the same settings, every live conversation would be compacted
again and lose its prompt cache. So all that goes into it is written out here, and none of it is taken from `Config`.
"""

import copyreg
import dis
import os
import sys
from collections.abc import Callable, Iterator, Mapping
from hashlib import sha256
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._core.data import digest
from .config import Config
from .groups import NewDefault

_VERSION = 1

# The settings that are hashed, in order, each with the value at which it is left out of the hash.
# Never rename, reorder or change one. A new setting goes at the end, and a new default is a `NewDefault`.
HASHED: Mapping[str, object] = {
    "preset": None,
    "budget": None,
    "window": None,
    "model": None,
    "reserve": None,
    "max_bytes": 30_000_000,
    "max_images": 100,
    "counter": None,
    "trigger": 1.0,
    "headroom": 0,
    "trigger_turns": None,
    "min_messages": 0,
    "cooldown_turns": 0,
    "target": 0.52,
    "timing": "full",
    "cost_target": 40_000,
    "cache_read": 0.1,
    "cache_write": 1.25,
    "cache_ttl": 300,
    "layers": ("guard", "clear", "fold"),
    "max_result": 0.3,
    "clip": "ends",
    "clear_trigger": None,
    "clear_target": 0,
    "clear_kinds": ("read", "write", "run", "search", "plan", "other", "failure"),
    "clear_arguments": False,
    "history_turns": None,
    "history_messages": None,
    "focus_reminder": None,
    "tail": 0.1,
    "tail_messages": 0,
    "tail_turns": 0,
    "user_share": 0.25,
    "roles": {},
    "pin": None,
    "tool_kinds": {},
    "tool_output": None,
    "stale_thinking": "drop",
    "checkpoint_role": "user",
    "language": "auto",
    "continuation": None,
    "recall_hint": None,
    "stub_paths": False,
    "plan_steps": 20,
    "ranker": None,
    "recent_files": None,
    "file_tokens": 5000,
    "read_file": None,
    "redact": None,
    "summarizer": None,
    "summarizer_url": None,
    "fallback_summarizer": None,
    "summary_template": "nine",
    "summary_instructions": None,
    "summary_share": 0.1,
    "summary_window": None,
    "summary_on_prefix": False,
    "summary_audit": True,
    "summary_retries": 3,
    "identifiers": "strict",
    "identifier_instructions": None,
    "reducers": {},
}


class NamedFunction:
    """A function of ctxfold's own that is used as a setting. It is hashed by `identity`, so its code may change."""

    def __init__(self, function: Callable[..., Any], identity: str) -> None:
        self._function = function
        self.identity = identity

    def __call__(self, *arguments: Any) -> Any:
        return self._function(*arguments)


def redaction_of(config: Config) -> str | None:
    """What tells the `redact` function from every other. To mistake one for another would show what is to be hidden."""
    if config.redact is None:
        return None
    return behaviour(config.redact)


def policy(config: Config, redaction: str | None = None) -> str:
    """The policy's name, as it appears in reports and in the store's keys. `redaction` saves working that out again."""
    described = []
    for name, usual in HASHED.items():
        value = getattr(config, name)
        if value != usual and not isinstance(value, NewDefault):
            if name == "redact":
                value = redaction or redaction_of(config)
            described.append(f"{name}={identity(value)!r}")
    return f"{_VERSION}-{digest(*described)[:8]}"


def identity(value: object) -> object:
    """A value whose repr is the same in every process. That of a function holds its address."""
    if isinstance(value, Mapping):
        return [(key, identity(value[key])) for key in sorted(value)]
    if isinstance(value, (str, int, float, tuple, os.PathLike)):
        return value
    if isinstance(value, NamedFunction):
        return value.identity
    name = getattr(value, "__qualname__", type(value).__qualname__)
    code = getattr(value, "__code__", None)
    if code is None:
        return name
    constants = [constant for constant in code.co_consts if isinstance(constant, (str, int, float))]
    return f"{name}{(code.co_code, code.co_names, constants)}"


_MOST = 300_000  # Values. A language model behind a function has more.
_SIMPLE = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis))
# They do not say what a class does, and change with where or how it was loaded.
_INCIDENTAL = {"__dict__", "__weakref__", "__doc__", "__module__", "__slotnames__", "__firstlineno__", "_abc_impl"}
_INCIDENTAL |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__"}


def behaviour(function: object) -> str:
    """The hash."""
    try:
        return _Hasher().of(function)
    except Exception:  # Asking an object for its state runs code of its own, which can raise anything.
        return os.urandom(16).hex()


class _Hasher:
    def __init__(self) -> None:
        self._left = _MOST
        self._known: dict[int, tuple[object, str]] = {}  # The object is kept, so that its id is not used again.

    def of(self, value: Any) -> str:
        self._left -= 1
        if self._left < 0:
            raise OverflowError
        if type(value) in _SIMPLE:
            return repr(value)
        if id(value) not in self._known:
            self._known[id(value)] = value, f"cycle {len(self._known)}"
            described = "\0".join([type(value).__qualname__, *map(self.of, self._contents(value))])
            self._known[id(value)] = value, sha256(described.encode(errors="surrogatepass")).hexdigest()[:32]
        return self._known[id(value)][1]

    def _contents(self, value: Any) -> Iterator[object]:
        if type(value) in (list, tuple):
            yield from value
        elif type(value) is dict:
            yield from (item for pair in value.items() for item in pair)
        elif isinstance(value, set | frozenset):
            yield from sorted(map(self.of, value))
        elif isinstance(value, CodeType):
            yield from (value.co_code, value.co_names, value.co_consts)
        elif isinstance(value, FunctionType):
            yield from _of_function(value)
        elif isinstance(value, MethodType):
            yield from (value.__func__, value.__self__)
        elif isinstance(value, staticmethod | classmethod):
            yield value.__func__
        elif isinstance(value, property):
            yield value.fget
        elif isinstance(value, ModuleType):
            yield value.__name__
        elif isinstance(value, type):
            yield from _of_class(value)
        else:
            yield from _of_object(value)


def _of_function(function: FunctionType) -> Iterator[object]:
    yield from (function.__qualname__, function.__defaults__, function.__kwdefaults__, vars(function))
    used = [cell.cell_contents for cell in function.__closure__ or ()]
    # The standard library's globals are caches, which change with whatever else the process has done.
    if _is_standard(function.__globals__.get("__name__", "")):
        yield from used
        return
    codes = list(_codes(function.__code__))
    names = sorted({name for code in codes for name in code.co_names})
    used += [function.__globals__[name] for name in names if name in function.__globals__]
    imported = (step.argval for code in codes for step in dis.get_instructions(code) if step.opname == "IMPORT_NAME")
    used += [sys.modules[name] for name in imported if name in sys.modules and not _is_standard(name)]
    modules = set()
    for value in used:  # The list grows, so that `settings.privacy.WORDS` is followed to its end.
        if isinstance(value, ModuleType) and not _is_standard(value.__name__) and value not in modules:
            modules.add(value)
            used += [vars(value)[name] for name in names if name in vars(value)]
    yield function.__code__
    yield from (value for value in used if value is not os.environ)
    if "environ" in names or "getenv" in names:
        constants = (constant for code in codes for constant in code.co_consts if isinstance(constant, str))
        yield from (os.environ.get(constant) for constant in constants if constant.isidentifier())


def _of_class(kind: type) -> Iterator[object]:
    yield kind.__qualname__
    if not _is_standard(kind.__module__):
        yield kind.__bases__
        yield {name: value for name, value in vars(kind).items() if name not in _INCIDENTAL}


def _of_object(value: Any) -> Iterator[object]:
    """Its class, and the state that pickle would keep."""
    kind = type(value)
    yield kind
    if kind.__module__ in ("_thread", "threading"):  # A lock has no say in the result.
        return
    if kind.__name__ in ("member_descriptor", "getset_descriptor"):
        return
    if kind.__name__ == "cached_property":
        yield value.func
        return
    yield getattr(value, "__wrapped__", None)
    reduce = copyreg.dispatch_table.get(kind)
    state = reduce(value) if reduce else value.__reduce_ex__(4)
    if isinstance(state, str):
        yield state
    else:
        yield from (list(item) if isinstance(item, Iterator) else item for item in state)


def _codes(code: CodeType) -> Iterator[CodeType]:
    yield code
    for constant in code.co_consts:
        if isinstance(constant, CodeType):
            yield from _codes(constant)


def _is_standard(module: str) -> bool:
    return module.partition(".")[0] in sys.stdlib_module_names
