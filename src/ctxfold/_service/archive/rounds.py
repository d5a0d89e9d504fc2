"""The records of hidden rounds. `_exchange/tools/past.py` names them, and says what they hold."""

from collections.abc import Sequence

from ..._core.data import Json
from ..._core.owner import Owner
from ..._stores.base import Storage
from ..live import LiveConversation
from .records import Record

VERSION = 1


def find(store: Storage, owner: Owner, names: Sequence[str]) -> dict[str, Json]:
    """The records that have these names. Those of a later release count as absent."""
    keys = {Record.ROUNDS.key(name): name for name in names}
    found = store.find(owner, list(keys))
    return {keys[key]: record for key, record in found.items() if record["version"] == VERSION}


def keep(store: Storage, conversation: LiveConversation, records: dict[str, Json]) -> None:
    """Store some records by name, unless their conversation was forgotten while the model wrote."""
    with conversation.storing:
        if not conversation.is_forgotten:
            keyed = {Record.ROUNDS.key(name): {"version": VERSION, **record} for name, record in records.items()}
            store.put(conversation.owner, {}, keyed)
