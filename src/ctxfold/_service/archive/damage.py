"""Saying why something is not in the store, for callers who must not be given less than they asked for."""

import re
from collections.abc import Collection, Sequence

from ..._core.data import Json
from ..._core.errors import Damaged, MissingRef
from ..._core.owner import Owner
from ..._stores.base import Damage, Storage
from .records import Record

HEALING = "The next request that brings its history stores it again"
# How the names of a kind start, by which a key is known even if it is its letter that is damaged.
_NAMES = {Record.AUDIT: r"e\d+-", Record.HANDOFF: r"\d+-\d+$"}


def missing(store: Storage, owner: Owner, keys: Collection[str], message: str) -> MissingRef:
    """The error for refs or keys that were not found. If the store knows of damage, the error names the place."""
    known = store.damage(owner)
    if theirs := [damage for damage in known if damage.key in keys]:
        return Damaged(f"{_places(theirs)}. {HEALING}")
    # A damaged record may have had any key.
    if records := [damage for damage in known if not damage.is_original]:
        return Damaged(f"{message}; or the cause is that {_places(records)}")
    return MissingRef(message)


def all_records(store: Storage, owner: Owner, kind: Record) -> list[Json]:
    """Every audit record or handoff message. Raises if a damaged record may be among them."""
    store.check(owner)
    records = (damage for damage in store.damage(owner) if not damage.is_original)
    if theirs := [damage for damage in records if re.match(f"$|{kind.key()}|.{_NAMES[kind]}", damage.key)]:
        raise Damaged(f"{_places(theirs)}. Delete that record to go on without it")
    return store.starting(owner, kind.key())


def unsearchable(store: Storage, owner: Owner, among: Collection[str] | None = None) -> Damaged | None:
    """The error for a search that has passed over damaged originals, if it has."""
    originals = [damage for damage in store.damage(owner) if damage.is_original]
    if among is not None:
        originals = [damage for damage in originals if damage.key in among]
    if originals:
        return Damaged(f"{_places(originals)}. {HEALING}, and forget removes it")
    return None


def _places(damage: Sequence[Damage]) -> str:
    if len(damage) == 1:
        return damage[0].message
    return f"{damage[0].message}, and in {len(damage) - 1:,} more"
