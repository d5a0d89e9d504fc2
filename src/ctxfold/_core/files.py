"""Files that survive a crash, and that only their owner can read."""

import os
import stat
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path

from .errors import StoreError


def write_whole(
    path: Path,
    chunks: Iterable[bytes],
    *,
    like: os.stat_result | None = None,
    last_check: Callable[[], None] | None = None,
) -> None:
    """Write a file that appears whole or not at all.

    The file gets the owner and the mode of `like`. `last_check` runs just before it appears, and may raise to stop it.
    """
    partial = path.with_name(f".{path.name}.{os.getpid()}.partial")
    try:
        append(partial, chunks, mode="wb")
        if like:
            _take_after(partial, like)
        if last_check:
            last_check()
        partial.replace(path)
    except BaseException:
        partial.unlink(missing_ok=True)
        raise


def append(path: Path, chunks: Iterable[bytes], mode: str = "ab") -> None:
    """Add to a file, and wait for the disk."""
    with open(path, mode, opener=_open_privately) as file:
        file.writelines(chunks)
        file.flush()
        os.fsync(file.fileno())


def _take_after(path: Path, like: os.stat_result) -> None:
    status = path.stat()
    if (status.st_uid, status.st_gid) != (like.st_uid, like.st_gid):
        os.chown(path, like.st_uid, like.st_gid)
    path.chmod(stat.S_IMODE(like.st_mode))


def _open_privately(path: str, flags: int) -> int:
    return os.open(path, flags, 0o600)


@contextmanager
def on_disk(path: Path) -> Iterator[None]:
    """Turn the system's errors into ours."""
    try:
        yield
    except OSError as error:
        raise StoreError(f"cannot use {path}: {error.strerror or error}") from error
