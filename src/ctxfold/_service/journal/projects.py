"""Which conversations belong to a project: a git repository with its worktrees, or else a folder.

A conversation belongs to the project in which it was last worked on. Whoever resumes a session in another project
takes its history along, and what is said there must not reach the first.
"""

import os
import time
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ..._core.data import Json, digest
from ..._core.owner import Owner
from ..._stores.base import Storage
from ..archive.records import Record
from . import journal, sessions, transcripts

_VERSION = 1


def project_of(folder: str) -> str:
    """A hash that is the same for all folders of a project. A folder that is gone is a project of its own."""
    place = Path(folder)
    if os.path.isdir(place):
        place = place.resolve()
        place = next((_repository(one) for one in (place, *place.parents) if os.path.exists(one / ".git")), place)
    return digest("project", str(place))


def _repository(checkout: Path) -> Path:
    """Where the repository of a checkout is. Any folder can claim to be a worktree, so the repository has to agree."""
    with suppress(OSError, ValueError):
        own = checkout / _path_in(checkout / ".git").removeprefix("gitdir: ")
        if (own / _path_in(own / "gitdir")).samefile(checkout / ".git"):
            common = (own / _path_in(own / "commondir")).resolve()
            return common.parent if common.name == ".git" else common
    return checkout


def _path_in(file: Path) -> str:
    return os.fsdecode(file.read_bytes()).rstrip("\r\n")


def membership(folder: str) -> dict[str, Json]:
    """The record that puts a conversation into a folder's project from now on, or into none."""
    return _membership(time.time_ns(), project_of(folder) if folder else "")


def _membership(since: int, project: str) -> dict[str, Json]:
    return {Record.PROJECT.key(f"{since:016x}-{project}"): {"version": _VERSION}}


def conversations(store: Storage, scope: str, project: str) -> list[str]:
    """The conversations of a project."""
    return [name for name, _, _ in _states(store, scope, project)]


def reached(store: Storage, scope: str, run: str) -> tuple[set[str], set[str]]:
    """The conversations that a run reaches, and those of the session that it is in. The others are made searchable."""
    members = sessions.of_run(store, scope, run)
    if not members:
        return set(), set()
    names = {owner.conversation or "" for owner in sessions.reached(store, scope, run)}
    project = project_of(members[0]["folder"])
    states = list(_states(store, scope, project)) if members[0]["folder"] else []
    requests = {name: request for name, request, _ in states if name in names}
    session = max(members, key=lambda member: requests.get(member["conversation"], ""))["session"]
    present = {member["conversation"] for member in sessions.members(store, Owner(scope), session)}
    for name, _, unwritten in states:
        if unwritten and name not in present:
            transcripts.write(store, Owner(scope, name), unwritten, _membership(0, project))
    return names.union(name for name, _, _ in states), present


def _states(store: Storage, scope: str, project: str) -> Iterator[tuple[str, str, str]]:
    """For each conversation of a project: its name, its last request's, and that of the transcript which it lacks."""
    kinds = Record.PROJECT, Record.REQUEST, Record.REPLY, Record.TRANSCRIPT
    for name, (membership_name, request, reply, transcript) in store.newest(scope, kinds).items():
        if request and (membership_name or _placed(store, Owner(scope, name))).endswith(project):
            due = f"{request}-{reply}"
            yield name, request, "" if transcript == due else due


def _placed(store: Storage, owner: Owner) -> str:
    """The project of a conversation that was stored with only its folder.

    Nothing is written, since that would count as a use, and keep every project's old sessions from expiring.
    """
    folder = next((member["folder"] for member in reversed(sessions.members(store, owner))), "")
    return project_of(folder) if folder else ""


def latest(store: Storage, scope: str, folder: str) -> Owner | None:
    """The conversation in which an agent last took a step of its own, in a folder's project."""
    best: tuple[str, Owner | None] = "", None
    for name, request, _ in sorted(_states(store, scope, project_of(folder)), key=lambda one: one[1], reverse=True):
        if request < best[0]:
            break
        owner = Owner(scope, name)
        if sessions.has_own_work(store, owner) and (step := journal.last_step(journal.records_of(store, owner))):
            best = max(best, (step["key"], owner), key=lambda pair: pair[0])
    return best[1]
