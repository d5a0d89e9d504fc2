"""Where originals and edits are kept."""

import os

from .._core.errors import missing_extra
from .._core.protocols import Store as UsersStore
from .base import Store


def open_store(setting: str | os.PathLike[str] | UsersStore | None) -> Store:
    """The store that the `store` setting names."""
    if setting is None:
        from .memory import MemoryStore

        return MemoryStore()
    if not isinstance(setting, (str, os.PathLike)):
        from .key_value import KeyValueStore

        return KeyValueStore(setting)
    if isinstance(setting, str) and setting.startswith(("postgresql://", "postgres://")):
        try:
            from .postgres import PostgresStore
        except ImportError:
            raise missing_extra("postgres") from None
        return PostgresStore(setting)
    from .folder import FolderStore

    return FolderStore(setting)
