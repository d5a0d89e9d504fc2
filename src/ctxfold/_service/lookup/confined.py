"""A store in which a scope seems to have only some of its conversations, such as those of one project."""

from collections.abc import Collection
from typing import Any, cast

from ..._core.owner import Owner
from ..._core.report import Hit
from ..._stores.base import Damage, Storage, Subset


def confined(store: Storage, scope: str, conversations: Collection[str]) -> Storage:
    """The same store, for looking things up in these conversations alone."""
    return cast(Storage, _Confined(store, scope, frozenset(conversations)))


class _Confined:
    """Has the methods by which an original is found. A record is only ever looked up by the ref of such an original."""

    def __init__(self, store: Storage, scope: str, names: frozenset[str]) -> None:
        self._store, self._scope, self._names = store, scope, names

    def __getattr__(self, name: str) -> Any:
        return getattr(self._store, name)

    def owners(self) -> list[Owner]:
        return [Owner(self._scope, name) for name in sorted(self._names)]

    def refs(self, owner: Owner) -> list[tuple[str, str]]:
        names = self._names_of(owner)
        return [(name, ref) for name, ref in self._store.refs(owner) if name in names]

    def original(self, owner: Owner, ref: str) -> str | None:
        holders = self._names_of(owner)
        if owner.conversation is None:
            holders = frozenset(name for name, held in self.refs(owner) if held == ref)
        copies = (self._store.original(Owner(self._scope, name), ref) for name in sorted(holders))
        return next((text for text in copies if text is not None), None)

    def search(self, owner: Owner, query: str, limit: int, among: Subset = None) -> list[Hit]:
        return self._store.search(owner, query, limit, among, self._names_of(owner))

    def damage(self, owner: Owner) -> list[Damage]:
        if not self._store.damage(owner):
            return []
        return [one for name in sorted(self._names_of(owner)) for one in self._store.damage(Owner(self._scope, name))]

    def _names_of(self, owner: Owner) -> frozenset[str]:
        if owner.scope != self._scope:
            return frozenset()
        return self._names if owner.conversation is None else self._names & {owner.conversation}
