"""The originals behind the markers that an agent brings in its own history, as it does after `ctxfold shrink`."""

from contextlib import suppress

from ..._core import markers
from ..._core.data import Json
from ..._core.errors import MissingRef
from ..._core.history import History
from ..._core.owner import Owner
from ..._stores.base import Storage
from ..archive.originals import whole_original
from ..archive.records import Record, folds

_COMMAND_LINE = Owner("")


def refs_in(history: History) -> set[str]:
    """The refs of the markers that are still in a history once it has been unfolded."""
    found = (marker for at in history.marked for marker in markers.in_message(history.messages[at]))
    return {marker.ref for marker in found if marker.ref}


def copies(store: Storage, owner: Owner, refs: set[str]) -> tuple[dict[str, str], dict[str, Json]]:
    """The originals and records that a conversation lacks for these refs, from where the command line stores them.

    A run's tools reach only its sessions, so a session needs a copy of its own. The conversation that has the text
    would be too wide a reach, since all logs that open alike share one.
    """
    originals: dict[str, str] = {}
    records: dict[str, Json] = {}
    for ref in sorted(refs - store.held(owner, list(refs))) if refs else ():
        with suppress(MissingRef):  # The log may have been shrunk on another machine.
            originals[ref] = whole_original(store, _COMMAND_LINE, ref)
            records |= store.find(_COMMAND_LINE, [Record.IMAGES.key(ref)])
            # Search needs a fold's record to say who said a line, so a checkpoint is copied fold by fold.
            for link, record in folds(store, _COMMAND_LINE, ref):
                originals[link] = store.original(_COMMAND_LINE, link) or ""
                records[Record.STEPS.key(link)] = record
    return originals, records
