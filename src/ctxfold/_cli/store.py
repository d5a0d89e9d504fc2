"""The commands that work on the store."""

import json
import sys
from argparse import Namespace
from dataclasses import asdict
from datetime import timedelta

from .._compactor import Compactor, service_of
from .._core import checks
from .._core.data import REF_LENGTH
from .._core.errors import InvalidInput, MissingRef
from .._core.owner import SCOPES, Owner
from .._core.report import Hit, pluralize
from .._proxy.options import LOCAL_SCOPE
from .._service import Service, bare
from .setup import checked, completed, config_from, matching, reached, run_of, whole_scope
from .terminal import harmless, show, tell


def recall(arguments: Namespace) -> None:
    """Print a removed original."""
    service, owners = reached(arguments, service_of(Compactor(config_from(arguments))))
    ref, max_tokens = _whole_ref(arguments, service, owners), _max_tokens(arguments)
    offset = checked(arguments, "offset", checks.number)
    try:
        text = service.recall(owners, ref, arguments.lines, arguments.pattern, offset, max_tokens)
    except MissingRef as error:
        raise MissingRef(f"{error}{_advice(service, arguments)}") from None
    if run_of(arguments) and (note := service.note_on(owners, ref)):
        tell(note.strip())
    whole = arguments.lines is None and arguments.pattern is None and not sys.stdout.isatty()
    show(text if whole or text.endswith("\n") else text + "\n")


def query(arguments: Namespace) -> None:
    """Run one SQL statement on a removed table or list of records, and print CSV."""
    service, owners = reached(arguments, service_of(Compactor(config_from(arguments))))
    ref, max_tokens = _whole_ref(arguments, service, owners), _max_tokens(arguments)
    try:
        show(service.query(owners, ref, arguments.sql, max_tokens) + "\n")
    except MissingRef as error:
        raise MissingRef(f"{error}{_advice(service, arguments)}") from None


def search(arguments: Namespace) -> None:
    """Find removed originals by their words."""
    config = config_from(arguments)
    limit = checked(arguments, "limit", checks.size)
    service, owners = reached(arguments, service_of(Compactor(config)))
    # An agent can do nothing about damage in one of its project's sessions, so it still gets the rest.
    warn = (lambda cause: tell(f"some hits may be missing: {cause}")) if run_of(arguments) else None
    found = service.search(owners, " ".join(arguments.query), limit + 1, warn=warn)
    hits = found[:limit]
    if arguments.json:
        show(json.dumps([asdict(hit) for hit in hits], ensure_ascii=False, indent=2) + "\n")
    else:
        show("".join(map(_line, hits)))
    if len(found) > limit:
        tell(f"there are more than {limit:,}; raise --limit to see them")
    if not hits:
        tell(f"nothing in {checks.without_password(config.store)} matches{_advice(service, arguments)}")


def gc(arguments: Namespace) -> None:
    """Remove the conversations that have not been used for some time."""
    age = checked(arguments, "older-than", checks.duration)
    config = config_from(arguments)
    removed = Compactor(config).gc(timedelta(seconds=age))
    tell(f"removed {pluralize(removed, 'conversation')} from {checks.without_password(config.store)}")


def export(arguments: Namespace) -> None:
    """Print all that is stored for a scope, as JSON."""
    config = config_from(arguments)
    compactor, conversation = Compactor(config), arguments.conversation
    stored = service_of(compactor).owners()
    scope = whole_scope(arguments.scope, {owner.scope for owner in stored})
    if conversation:
        named = matching(conversation, filter(Owner(scope).answers_for, stored))
        conversation = next((owner.conversation for owner in named), conversation)
    data = compactor.export(scope=scope, conversation=conversation)
    show(json.dumps(data, ensure_ascii=False, indent=2) + "\n")
    if not data["conversations"]:
        tell(f"nothing is stored for that in {checks.without_password(config.store)}")


def forget(arguments: Namespace) -> None:
    """Remove a scope, or one conversation of it."""
    config = config_from(arguments)
    compactor, conversation = Compactor(config), arguments.conversation
    if conversation and arguments.scope.startswith(SCOPES):  # Elsewhere an id can be a name, and must be whole.
        stored = filter(Owner(arguments.scope).answers_for, service_of(compactor).owners())
        conversation = next((owner.conversation for owner in matching(conversation, stored)), conversation)
    removed = compactor.forget(scope=arguments.scope, conversation=conversation)
    tell(f"removed {pluralize(removed, 'conversation')} from {checks.without_password(config.store)}")
    if not removed:
        # Other commands take the start of a scope. Here a name that was forgotten before would then remove another.
        whole = whole_scope(arguments.scope, {owner.scope for owner in service_of(compactor).owners()})
        if whole != arguments.scope:
            tell(f"forget needs the whole name of a scope, such as --scope {whole}")


def _whole_ref(arguments: Namespace, service: Service, owners: list[Owner]) -> str:
    ref = bare(arguments.ref)
    if not ref:
        raise InvalidInput("expected a ref, as a marker or ctxfold search gives it")
    if len(ref) < REF_LENGTH:
        return completed("ref", ref, {stored for owner in owners for stored in service.refs(owner)})
    return ref


def _max_tokens(arguments: Namespace) -> int | None:
    if arguments.max_tokens is None:
        return None
    return int(checked(arguments, "max-tokens", checks.number))


def _line(hit: Hit) -> str:
    place = f"{hit.ref}:{hit.line}:"
    if hit.speaker:
        place += f"{hit.speaker}:"
    if hit.note:
        place += f" ({harmless(hit.note)})"
    return f"{place} {harmless(hit.text)}\n"


def _advice(service: Service, arguments: Namespace) -> str:
    """What to add when nothing was found. The proxy names its scopes itself, so its user may not know of them."""
    if run_of(arguments):
        return "; only this project's sessions are looked at"
    callers = {owner.scope for owner in service.owners() if owner.scope.startswith(SCOPES)} - {LOCAL_SCOPE}
    if arguments.scope or not callers:
        return ""
    return "; for what the proxy removed, give a --scope from ctxfold status, where it is the caller"
