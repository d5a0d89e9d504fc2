"""Removing a scope or a conversation from the store, and from all that this process remembers."""

import re
import sys

from .._core.owner import Owner
from .._stores.base import Store
from .notes import NOTES
from .shared import Shared

_READERS_OF_TEXT = ("ctxfold._text.", "ctxfold._meaning.", "ctxfold._engine.", "ctxfold._service.", "ctxfold._stores.")


def forget(shared: Shared, owner: Owner) -> int:
    """Returns how many stored conversations that was."""
    # These go first, since a summary under way or an unsaved figure would be written to the store afterwards.
    shared.states.forget(owner)
    shared.tally.forget(owner)
    shared.limits.forget(owner)
    try:
        _forget_notes(shared.store, owner)
        return shared.store.forget(owner)
    finally:
        shared.archive.forget(owner)
        shared.recorder.forget(owner)
        shared.unfolder.forget(owner.scope)
        shared.meter.reader.forget(owner.scope)
        if shared.meaning:
            shared.meaning.forget(owner)
        _clear_function_caches()


def _forget_notes(store: Store, owner: Owner) -> None:
    """The notes of a scope's conversations are stored together, and each entry's heading names its conversation."""
    if owner.conversation is None:
        return
    notes = Owner(owner.scope, NOTES)
    heading = re.compile(r"# [\d :-]+, conversation (.*)")
    entries = {ref: store.original(notes, ref) or "" for _, ref in store.refs(notes)}
    others = {}
    for ref, text in entries.items():
        match = heading.match(text)
        # A damaged note has no text. It is left out, so that it is copied from its file again.
        if text and (match is None or match[1].strip() != owner.conversation):
            others[ref] = text
    if len(others) < len(entries):
        store.forget(notes)
        if others:
            store.put(notes, others, {})


def _clear_function_caches() -> None:
    """They hold words, names and commands without their owners, so all go. One without a bound holds only our data."""
    for name, module in list(sys.modules.items()):
        if name.startswith(_READERS_OF_TEXT):
            for value in list(vars(module).values()):
                if hasattr(value, "cache_parameters") and value.cache_parameters()["maxsize"]:
                    value.cache_clear()
    re.purge()  # Patterns are made of names and queries too.
