"""The days on which a conversation grew, so that what is recalled of it can say when it was."""

from contextlib import suppress

from .._core.errors import StoreError
from .._core.history import History
from .._core.owner import Owner
from .._engine.dates import Date, day_of
from .._stores.base import Storage
from .archive.records import Record
from .live import Branch, Day

_VERSION = 1


def follow(store: Storage, owner: Owner, branch: Branch, now: float) -> tuple[Date, ...]:
    """Note the first new turn of each day. Returns the history's days, or none if today is the only one.

    Only a turn that has had no reply is known to be new. Nothing is stored before the second, since most requests that
    have only one are never followed by another.
    """
    history, today = branch.history, day_of(now)
    days = [day for day in branch.days if _is_of(day, history)]
    if _ends_in_turn(history):
        # The branch may come from another conversation that opened alike. Only the store knows a turn that is resent.
        days = [day for day in days if day.at < history.typed[-1]]
        if not days or days[-1].date < today:
            days.append(Day(history.typed[-1], today, history.ref(history.typed[-1] + 1), is_stored=False))
        if len(history.typed) > 1 and not days[-1].is_stored:
            with suppress(StoreError):  # A date is never worth a request.
                days = _with_stored(store, owner, history, days)
    branch.days = tuple(days)
    if all(day.date == today for day in days):
        return ()
    return tuple(Date(day.at, "seen", day.date) for day in days)


def _with_stored(store: Storage, owner: Owner, history: History, days: list[Day]) -> list[Day]:
    """These days with those that other processes have seen. Any that the store lacks are added to it."""
    # Many conversations open alike, and few go on alike.
    prefix = Record.DAY.key(history.ref(history.typed[1] + 1))
    stored = (Day(one["at"], one["date"], one["ref"], is_stored=True) for one in store.starting(owner, prefix))
    found: list[Day] = []
    for day in sorted([*stored, *days], key=lambda day: (day.at, day.date, not day.is_stored)):
        if _is_of(day, history) and (not found or (day.at > found[-1].at and day.date > found[-1].date)):
            found.append(day)
    new = [day for day in found if not day.is_stored]
    if new:
        records = {
            prefix + day.ref: {"version": _VERSION, "at": day.at, "date": day.date, "ref": day.ref} for day in new
        }
        store.put(owner, {}, records)
    return [day._replace(is_stored=True) for day in found]


def _is_of(day: Day, history: History) -> bool:
    return day.at < len(history.messages) and history.ref(day.at + 1) == day.ref


def _ends_in_turn(history: History) -> bool:
    return bool(history.typed) and all(message.role != "assistant" for message in history.messages[history.typed[-1] :])
