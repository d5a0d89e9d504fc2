"""Which stored conversations a command means. Any id can be cut short, as long as it fits only one."""

import os
import re
from argparse import Namespace
from collections.abc import Iterable

from .._core.data import REF_LENGTH
from .._core.errors import InvalidInput
from .._core.owner import Owner, owner_of
from .._proxy.options import LOCAL_SCOPE, SCOPES
from .._service import Service

OWN_SCOPES = ("", LOCAL_SCOPE)
_LISTED = 5
_SHORT_SCOPE = re.compile(f"{SCOPES}.+|[0-9a-f]{{8,}}|{LOCAL_SCOPE.removeprefix(SCOPES)}")
_DERIVED = re.compile(f"[0-9a-f]{{{REF_LENGTH}}}")


def run_of(arguments: Namespace) -> str:
    """The run to which a command is confined, if any. A command that an agent starts inherits the agent's run."""
    if arguments.run_id == "":
        raise InvalidInput("--run: expected the id of a run")
    if arguments.scope is not None or getattr(arguments, "key_env", None):
        return ""
    return arguments.run_id or os.environ.get("CTXFOLD_RUN", "")


def owners_for(arguments: Namespace, service: Service) -> list[Owner]:
    """The owners that a command reaches. Without a scope, they are what `compact` and the user's own agents stored."""
    scope, conversation = owner_of(arguments.scope or "", arguments.conversation)
    if run := run_of(arguments):
        stored = service.reached_by(LOCAL_SCOPE, run)
        return stored if conversation is None else matching(conversation, stored)

    stored, scopes = service.owners(), list(OWN_SCOPES)
    if arguments.scope is not None:
        scopes = [whole_scope(scope, {owner.scope for owner in stored})]
    if conversation is None:
        return [Owner(scope) for scope in scopes]
    named = matching(conversation, (owner for owner in stored if owner.scope in scopes))
    return named or [Owner(scopes[0], conversation)]


def matching(start: str, owners: Iterable[Owner]) -> list[Owner]:
    """The owners whose conversation has this id, or else the one id that starts this way."""
    candidates = list(owners)
    ids = {owner.conversation or "" for owner in candidates}
    # An id that a caller chose is a name, and `job-1` is not `job-10`.
    whole = completed("conversation", start, {id for id in ids if id == start or _DERIVED.fullmatch(id)})
    return [owner for owner in candidates if owner.conversation == whole]


def completed(what: str, start: str, known: set[str]) -> str:
    """The id that starts this way, or the start itself if there is none."""
    found = sorted(name for name in known if name.startswith(start))
    if start in known or not found:
        return start
    if len(found) > 1:
        more = f" and {len(found) - _LISTED:,} more" if len(found) > _LISTED else ""
        raise InvalidInput(f"{start!r} is the start of more than one {what}: {', '.join(found[:_LISTED])}{more}")
    return found[0]


def whole_scope(given: str, known: set[str]) -> str:
    """The scope that a user means. Only the proxy's can be cut short. Others are names, and `ada` is not `adam`."""
    if given in known or not _SHORT_SCOPE.fullmatch(given):
        return given
    whole = completed("scope", SCOPES + given.removeprefix(SCOPES), known)
    return whole if whole in known else given
