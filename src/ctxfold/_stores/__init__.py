"""Where originals and edits are kept."""

import os

from .._core.errors import missing_extra
from .._core.protocols import Store
from .base import Storage


def open_store(setting: str | os.PathLike[str] | Store | None) -> Storage:
    """The store that the `store` setting names."""
    if setting is None:
        from .temporary import TemporaryStore

        return TemporaryStore()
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
