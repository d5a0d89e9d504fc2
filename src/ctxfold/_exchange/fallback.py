"""Sending a request as it came when ctxfold or its store fails. Wrapped clients, adapters and the proxy all ask here.

A view is handed out only once its originals are stored. So after a failure there are just two things that are safe to
send: the request as it came, and a view that was made earlier.
"""

import logging
from collections.abc import Callable
from typing import Any, TypeVar, cast

from .._core.errors import CannotFit, InvalidInput, StoreError, setting_behind
from .._core.report import Forwarded, Report
from .._service import trace_forwarded

T = TypeVar("T")

_CAUSES: dict[Forwarded, str] = {
    "store": "the store failed",
    "unreadable": "ctxfold cannot read it",
    "cannot_fit": "no view fits",
    "fault": "ctxfold failed",
}


def reason_for(error: Exception, needs_a_view: bool = True) -> Forwarded | None:
    """Why an error lets a request go as it came. None means that the error is the caller's to mend, and must be raised.

    Without `needs_a_view`, as for a count of tokens, a request that cannot fit goes too.
    """
    if setting_behind(error):
        return None
    if isinstance(error, CannotFit):
        return None if needs_a_view else "cannot_fit"
    if isinstance(error, StoreError):
        return "store"
    # The provider may take an unreadable request all the same, or else says best what is wrong.
    return "unreadable" if isinstance(error, InvalidInput) else "fault"


def described(error: Exception) -> str:
    """An error for a log. Only a store's message is given, since any other may quote the conversation."""
    return f"{type(error).__name__}: {error}" if isinstance(error, StoreError) else type(error).__name__


def or_as_it_came(make: Callable[[], T], format: str, needs_a_view: bool = True) -> T | Report:
    """What `make` returns. If ctxfold fails in it, the report of a request that is to go as it came."""
    try:
        return make()
    except Exception as error:
        if (reason := reason_for(error, needs_a_view)) is None:
            raise
        words = f"{_CAUSES[reason]} ({described(error)})"
    logging.getLogger("ctxfold").warning("a request was sent as it came, since %s", words)
    trace_forwarded(format, reason)
    return _report_of_failure(format, reason, words)


def _report_of_failure(format: str, forwarded: Forwarded, reason: str) -> Report:
    """The report of a request of which no view could be made. Nothing was measured, so its sizes are 0."""
    return Report(
        format=format,
        conversation="",
        budget=0,
        trigger=0,
        tokens_before=0,
        tokens_after=0,
        compacted=False,
        reason=reason,
        layers=(),
        repairs=(),
        messages_folded=0,
        ref=None,
        policy="",
        forwarded=forwarded,
    )


def forgiven(work: Callable[..., T], *arguments: Any) -> T | None:
    """Do some work that follows a request. If ctxfold fails in it, the provider's reply or refusal still stands."""
    try:
        return work(*arguments)
    except Exception as error:
        if reason_for(error) is None:
            raise
        logging.getLogger("ctxfold").warning("ctxfold failed after a request was sent (%s)", described(error))
        return None


def forgiving(views: T) -> T:
    """The same `Views`, but all that they do after the first view is `forgiven`."""
    return cast(T, _Forgiving(views))


class _Forgiving:
    def __init__(self, views: Any) -> None:
        self._views = views

    def __getattr__(self, name: str) -> Any:
        member = getattr(self._views, name)
        if name in ("retry", "succeeded", "failed", "remember"):
            return lambda *arguments: forgiven(member, *arguments)
        return member
