"""The policy: a hash of the settings that shape a view. Edits made under one policy are not reused under another.

Stored edits are found by this hash, so it is the same in every process of one release. Where an upgrade changes it, a
live conversation is compacted once more.
"""

import copyreg
import dis
import os
import sys
from collections.abc import Iterator, Mapping
from dataclasses import fields
from hashlib import sha256
from types import CodeType, FunctionType, MethodType, ModuleType
from typing import Any

from .._core.data import digest
from .config import Config, changed
from .groups import ContentSettings

_VERSION = 1
# The functions among these settings decide what a view keeps or hides, so all of their state counts.
_ABOUT_CONTENT = {setting.name for setting in fields(ContentSettings)}

_MOST_VALUES = 300_000  # A language model behind a function has more.
_SIMPLE = (type(None), bool, int, float, complex, str, bytes, type(Ellipsis))
# Attributes that do not say what a class does, and change with where or how it was loaded.
_INCIDENTAL = {"__dict__", "__weakref__", "__doc__", "__module__", "__slotnames__", "__firstlineno__", "_abc_impl"}
_INCIDENTAL |= {"__annotations__", "__dataclass_fields__", "__dataclass_params__", "__orig_bases__"}


def policy(config: Config) -> str:
    """The policy's name, as it appears in reports and in the store's keys."""
    described = []
    for setting, value in changed(config, Config()):
        if setting.name in _ABOUT_CONTENT:
            described.append(f"{setting.name}={_behaviour(_in_order(value))}")
        elif setting.metadata["in_policy"]:
            described.append(f"{setting.name}={identity(value)!r}")
    return f"{_VERSION}-{digest(*described)[:8]}"


def redaction_of(config: Config) -> str | None:
    """What tells the `redact` function from every other. To mistake one for another would show what is to be hidden."""
    if config.redact is None:
        return None
    return _behaviour(config.redact)


def identity(value: object) -> object:
    """A setting in a form whose repr is the same in every process.

    A summarizer, a tokenizer or the like is known by its name and code alone. Its state holds connections and caches,
    which differ from one process to the next.
    """
    if isinstance(value, os.PathLike):
        return os.fspath(value)
    if isinstance(value, (str, int, float, tuple)):
        return value
    name = getattr(value, "__qualname__", type(value).__qualname__)
    code = getattr(value, "__code__", None)
    return _behaviour((name, code)) if code else name


def _in_order(value: object) -> object:
    return sorted(value.items()) if isinstance(value, Mapping) else value


def _behaviour(value: object) -> str:
    """A hash of a value, and for a function of all that decides what it does, as far as that can be seen.

    A function's hash covers its code, its defaults, what it closes over, the globals that it names and the state of its
    object, and the same for each of those in turn. Where these cannot be read the hash is random, so that two functions
    that differ are never taken for one.
    """
    try:
        return _Hasher().of(value)
    except Exception:  # Asking an object for its state runs code of its own, which can raise anything.
        return os.urandom(16).hex()


class _Hasher:
    def __init__(self) -> None:
        self._left = _MOST_VALUES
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
    """An object's class, and the state that pickle would keep."""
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
