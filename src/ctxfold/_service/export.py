"""All that a store holds for an owner, as plain data. `docs/guides/stores.md` gives the format."""

import json

from .._core.data import Json, dumps
from .._core.owner import Owner
from .._stores.base import Storage
from .notes import kept

VERSION = 1


def exported(store: Storage, owner: Owner) -> Json:
    """Reading the data is no use of its conversations, so an export does not put off their expiry."""
    in_reach = sorted(filter(Owner(owner.scope).answers_for, store.owners()))  # Notes outlast their conversation.
    scopes = sorted({owner.scope, *(stored.scope for stored in in_reach)})
    return {
        "version": VERSION,
        "scope": owner.scope,
        "notes": [note for scope in scopes for note in _notes(store, owner._replace(scope=scope))],
        "conversations": [_conversation(store, conversation) for conversation in filter(owner.answers_for, in_reach)],
    }


def _notes(store: Storage, owner: Owner) -> list[Json]:
    notes = kept.current(store, owner.scope, [owner.conversation] if owner.conversation else None)
    return [
        {"scope": owner.scope, "conversation": one.conversation, "date": one.date, "text": one.text} for one in notes
    ]


def _conversation(store: Storage, owner: Owner) -> Json:
    store.check(owner)
    texts = {ref: store.original(owner, ref) for _, ref in sorted(store.refs(owner))}
    return {
        "scope": owner.scope,
        "conversation": owner.conversation,
        "originals": {ref: text for ref, text in texts.items() if text is not None},
        # A copy, since a store in memory gives out its own objects.
        "records": {key: json.loads(dumps(record)) for key, record in sorted(dict(store.records(owner, "")).items())},
        "damaged": sorted(damage.key for damage in store.damage(owner)),
    }
