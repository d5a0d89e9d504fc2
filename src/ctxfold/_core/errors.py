"""Every error that ctxfold raises."""

from collections.abc import Callable, Iterable
from typing import Any, TypeVar

T = TypeVar("T")
E = TypeVar("E", bound=Exception)


class CtxfoldError(Exception):
    """The base of all ctxfold's errors."""


class InvalidInput(CtxfoldError, ValueError):
    """A request, file or setting cannot be used. The message names the cause and the place."""


class CannotFit(CtxfoldError):
    """What may not be touched is larger than the budget. The message says what that is."""


class MissingRef(CtxfoldError, LookupError):
    """The store has no original under a ref, which was collected, or belongs to another store or scope."""


class StoreError(CtxfoldError):
    """The store cannot be read or written."""


class Damaged(StoreError, MissingRef):
    """What was stored has been changed or lost. The message names the place. Handlers of both bases catch this."""


def unknown(what: str, name: object, known: Iterable[str]) -> InvalidInput:
    """An error for a name that is not among the known ones, which suggests the nearest."""
    from difflib import get_close_matches

    names = list(known)
    close = get_close_matches(str(name).lower(), names, n=1)
    advice = f"did you mean {close[0]!r}?" if close else f"choose from {', '.join(names)}"
    return InvalidInput(f"unknown {what} {name!r}; {advice}")


def missing_extra(extra: str) -> InvalidInput:
    """An error that says how to install an optional dependency."""
    return InvalidInput(f"this needs the {extra} extra: run pip install '.[{extra}]' in ctxfold's source folder")


# A failure of ctxfold's lets a request go as it came. An error that a setting caused is marked, so that it never does.


def due_to(setting: str, error: E) -> E:
    """The same error, marked as caused by a setting."""
    vars(error).setdefault("_ctxfold_setting", setting)
    return error


def setting_behind(error: BaseException) -> str | None:
    """The setting that caused an error, if one did."""
    return vars(error).get("_ctxfold_setting")


def call_setting(setting: str, function: Callable[[Any], T], argument: object) -> T:
    """Call a function that the user gave as a setting, and mark whatever it raises."""
    try:
        return function(argument)
    except Exception as error:
        due_to(setting, error)
        raise
