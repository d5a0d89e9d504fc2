"""Where originals and edits are kept."""

import os

from .base import Store


def open_store(setting: str | os.PathLike[str] | None) -> Store:
    """The store that the `store` setting names."""
    if setting is None:
        from .memory import MemoryStore

        return MemoryStore()
    from .folder import FolderStore

    return FolderStore(setting)
