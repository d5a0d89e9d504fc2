"""Checks for settings. A check takes a Python value or the text that someone would type, and returns the value."""

import inspect
import os
import re
from collections.abc import Callable, Mapping, Sequence
from typing import Any
from urllib.parse import urlsplit

from .errors import InvalidInput, unknown
from .protocols import METHODS

Check = Callable[[Any], Any]

_NUMBER = re.compile(r"(\d{1,3}(?:[,_ ]\d{3}){1,4}|\d{1,15})|(\d{1,9}(?:\.\d{1,3})?) ?([km])", re.IGNORECASE)
_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "w": 604800}
_SHARE = re.compile(r"(\d{1,3}(?:\.\d+)?) ?%|0?\.\d+|1\.0+")
# With a bare @, / or ? in the password, libpq would take part of it for the host, and quote that in its errors.
_DATABASE = re.compile(r"postgres(?:ql)?://(?:[^@/?\s\0]*@)?[^@\s\0]*")


def number(value: Any) -> int:
    """A whole number from 0 up: `32000`, `32,000` or `32k`."""
    if isinstance(value, str) and (match := _NUMBER.fullmatch(value.strip())):
        whole, scaled, unit = match.groups()
        return int(re.sub(r"\D", "", whole)) if whole else round(float(scaled) * (1e3 if unit in "kK" else 1e6))
    if isinstance(value, (int, float)) and not isinstance(value, bool) and value >= 0 and value % 1 == 0:
        return int(value)
    raise InvalidInput(f"expected a whole number such as 32000 or 32k, not {value!r:.40}")


def size(value: Any) -> int:
    """A whole number from 1 up."""
    if not (result := number(value)):
        raise InvalidInput("must be more than 0")
    return result


def amount(value: Any) -> float:
    """Tokens as an int, or a share as a float up to 1."""
    if isinstance(value, str) and (match := _SHARE.fullmatch(value.strip())):
        value = float(match[1]) / 100 if match[1] else float(match[0])
    if isinstance(value, float) and 0 <= value <= 1:
        return value
    try:
        tokens = number(value)
    except InvalidInput:
        tokens = 1
    if tokens == 1:  # Nobody means one token.
        raise InvalidInput(f"expected tokens (8000, 8k) or a share (0.25, 25%, 1.0), not {value!r:.40}")
    return tokens


def ratio(value: Any) -> float:
    """A number from 0 up, whole or not."""
    if isinstance(value, str) and re.fullmatch(r"\d{0,9}\.?\d{1,9}", value.strip()):
        return float(value)
    if isinstance(value, (int, float)) and not isinstance(value, bool) and 0 <= value < float("inf"):
        return value
    raise InvalidInput(f"expected a number from 0 up, not {value!r:.40}")


def duration(value: Any) -> float:
    """Seconds, from an age such as `90s`, `12h` or `30d`."""
    if not (match := re.fullmatch(r"(\d{1,6}(?:\.\d+)?) ?([smhdw])|0", str(value).strip().lower())):
        raise InvalidInput(f"expected an age such as 12h, 30d or 2w, not {value!r:.40}")
    return float(match[1]) * _SECONDS[match[2]] if match[1] else 0.0


def switch(value: Any) -> bool:
    """True or false, yes or no, on or off."""
    word = str(value).strip().lower()
    if word not in ("true", "yes", "on", "1", "false", "no", "off", "0"):
        raise InvalidInput(f"expected true or false, not {value!r:.40}")
    return word in ("true", "yes", "on", "1")


def _instance(kind: Any, description: str) -> Check:
    def check(value: Any) -> Any:
        if not isinstance(value, kind):
            raise InvalidInput(f"expected {description}, not {value!r:.40}")
        return value

    return check


anything = _instance(object, "a value")
text = _instance(str, "text")
function = _instance(Callable, "a function")
embedder = _instance((str, Callable), "a function or a model's name")
provider = _instance((str, Callable), "a function or PROVIDER:MODEL")


def functions(value: Any) -> Mapping[str, Any]:
    """A mapping from names to functions."""
    table = _instance(Mapping, "a mapping from tools' names to functions")(value)
    return {text(name): function(entry) for name, entry in table.items()}


def patterns(value: Any) -> tuple[str, ...]:
    """Regular expressions: a list, or just one."""
    listed = tuple(map(text, [value] if isinstance(value, str) else _items(value)))
    for pattern in listed:
        try:
            re.compile(pattern)
        except re.error as error:
            raise InvalidInput(f"{pattern!r:.40} is not a regular expression: {error}") from None
    return listed


def path(value: Any) -> Any:
    """A file's path, or a folder's."""
    if not isinstance(value, (str, os.PathLike)) or re.search("^$|://|\0", str(value)):
        raise InvalidInput(f"expected a path, not {value!r:.40}")
    return value


def store(value: Any) -> Any:
    """A folder's path, a database's URL or a `Store`. An error does not repeat a URL, which can hold a password."""
    if not isinstance(value, (str, os.PathLike)) and any(hasattr(value, name) for name in METHODS):
        return store_object(value)
    if not re.search("://|^postgres(ql)?:", str(value)):
        return path(value)
    if not (isinstance(value, str) and _DATABASE.fullmatch(value)):
        raise InvalidInput(
            "expected a path or a postgresql:// URL, with any @, /, ? or space in a value percent-encoded"
        )
    return _Url(value)


def store_object(value: Any) -> Any:
    """An object that follows `Store`."""
    if isinstance(value, type):
        raise InvalidInput(f"expected a Store, not the class {value.__name__}; make one of it")
    kind = type(value).__name__
    if missing := [name for name in METHODS if not callable(getattr(value, name, None))]:
        raise InvalidInput(f"expected a Store, but {kind} lacks {', '.join(missing)}")
    if any(inspect.iscoroutinefunction(getattr(value, name)) for name in METHODS):
        raise InvalidInput(f"the methods of {kind} must not be async; the async calls run them in a thread")
    return value


def without_password(value: object) -> str:
    """A text with the passwords of its PostgreSQL URLs hidden, and their parameters, which can hold more."""
    return re.sub(r"postgres[\w+]{0,30}+://\S*", _hidden, str(value))


def _hidden(url: re.Match[str]) -> str:
    before, at, after = url[0].rpartition("@")
    text = re.sub(r"(://[^:/?]*+:).*", r"\1***", before) + at + after
    return re.sub(r"\A([^?]*+\?).*[^:]", r"\1***", text)


class _Url(str):
    def __repr__(self) -> str:
        return repr(without_password(self))


def one_of(choices: Sequence[str]) -> Check:
    """A check for a word out of `choices`."""

    def check(value: Any) -> str:
        if (word := text(value).strip().lower()) not in choices:
            raise unknown("value", value, choices)
        return str(word)

    return check


def some_of(choices: Sequence[str]) -> Check:
    """A check for a list of words out of `choices`, which may be written `one,two`."""
    return lambda value: tuple(map(one_of(choices), _items(value)))


def table(values: Sequence[str], keys: Sequence[str] = ()) -> Check:
    """A check for a mapping to words out of `values`, which may be written `key=one,other=two`."""

    def check(value: Any) -> Mapping[str, str]:
        pairs = value.items() if isinstance(value, Mapping) else [text(i).partition("=")[::2] for i in _items(value)]
        key = one_of(keys) if keys else text
        return {key(name).strip(): one_of(values)(word) for name, word in pairs}

    return check


def _items(value: Any) -> Sequence[Any]:
    if isinstance(value, str):
        return [item for item in value.split(",") if item.strip()]
    return list(_instance((list, tuple), "a list")(value))


def is_base_url(text: str) -> bool:
    """Whether a path can be added to a URL to reach a server."""
    try:
        url = urlsplit(text)
        usable = url.scheme in ("http", "https") and url.hostname and url.port != 0
    except ValueError:
        return False
    return bool(usable) and not (url.query or url.fragment or "@" in url.netloc)
