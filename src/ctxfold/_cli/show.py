"""The commands that show what a model was sent: `show` in the terminal, and `ui` in a browser."""

import json
import os
import time
from argparse import Namespace
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import suppress

from .._core import checks, markers
from .._core.checks import without_password
from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.history import Part
from .._core.owner import Owner, owner_of
from .._core.report import pluralize
from .._formats import named
from .._meaning.calls import is_recall
from .._proxy.options import LOCAL_SCOPE
from .._replay.texts import plain_text
from .._service import Sent, Service, heading, last_step, tool_names
from .._settings.config import Config
from . import terminal
from .setup import OWN_SCOPES, checked, config_from, matching, whole_scope
from .terminal import harmless, harmless_line, tell

_FIGURES = ("time", "model", "format", "outcome", "budget", "tokens_before", "tokens_after")
_ONLY_LOCAL = "requests are stored by ctxfold run and ctxfold serve --local or --record"
_WIDTH = 220
_REFS = 8  # Most refs of one kind that the summary lists. The view has them all.
_REMOVED = {
    "checkpoint": "folded into a checkpoint",
    "snipped": "snipped",
    "cleared": "cleared",
    "clipped": "clipped",
    "focus": "left out after a focus",
}


def show(arguments: Namespace) -> None:
    """Print the last view as the model got it, with what was removed and recalled."""
    service = Service(Config(store=config_from(arguments).store))
    overview, owner = service.overview, _owner(service, arguments.conversation, arguments.scope)
    requests = overview.requests(owner)
    record = last_step(requests)
    if record is None:
        raise InvalidInput(f"conversation {owner.conversation} has no stored request; {_ONLY_LOCAL}")
    sent = overview.sent(owner, record, requests)
    about = {
        "conversation": owner.conversation,
        **overview.names(owner),
        "request": requests.index(record) + 1,
        "requests": len(requests),
        **{name: record[name] for name in _FIGURES},
        "removed": _removed(sent),
        "dropped": [{name: one[name] for name in ("ref", "messages")} for one in overview.dropped(owner, sent)],
        "recalled": _recalled(sent),
    }
    if arguments.json:
        view = {**sent.fixed, named(record["format"]).list_key: [*sent.prompt, *sent.messages]}
        terminal.show(json.dumps(about | {"view": view}, indent=2) + "\n")
        return
    # The summary comes last, where a terminal leaves it in sight. A pipe often ends at a terminal too.
    terminal.show(harmless("".join([*_frame(sent), *_messages(sent), "\n", *_summary(about)])))


def _owner(service: Service, start: str | None, given_scope: str | None) -> Owner:
    """The conversation to show. An agent that runs the command sees only its own sessions."""
    run, store = os.environ.get("CTXFOLD_RUN", ""), without_password(service.config.store)
    scope = LOCAL_SCOPE
    if given_scope is not None:
        scope, run = whole_scope(owner_of(given_scope).scope, {owner.scope for owner in service.owners()}), ""
    if start is None:
        if latest := service.overview.latest(scope, run):
            return latest
        raise InvalidInput(f"{store} has no request to show; {_ONLY_LOCAL}")
    owners = service.reached_by(scope, run) if run else service.owners()
    found = matching(start, owners if given_scope is None else filter(Owner(scope).answers_for, owners))
    if not found:
        raise InvalidInput(f"{store} has no conversation {start!r:.40}; ctxfold status lists them")
    found = [owner for owner in found if service.overview.requests(owner)] or found[:1]
    scopes = sorted(owner.scope for owner in found)
    if len(scopes) > 1 and scope not in scopes:
        raise InvalidInput(f"{len(scopes):,} scopes have that conversation; name one, such as --scope {scopes[0]}")
    return max(found, key=lambda owner: owner.scope == scope)


# The view.


def _frame(sent: Sent) -> Iterator[str]:
    """The system prompt whole, and the tools by name."""
    for field, value in sent.fixed.items():
        if field.startswith(("tool", "functions")):
            yield f"=== {field} ===\n{', '.join(tool_names(value))}\n"
        else:
            yield f"=== {field} ===\n{plain_text(value)}\n"


def _messages(sent: Sent) -> Iterator[str]:
    format = named(sent.record["format"])
    for at, message in enumerate([*sent.prompt, *sent.messages]):
        role, parts, _ = format.read(message)
        for part in parts:
            text = part.text
            if part.attachments or (part.extra_tokens and not text):
                text += "\n" * bool(text) + "(with content that is not text; --json has it)"
            if text or part.kind != "text":
                yield f"{heading(at, role, part)}{text}\n"


# What was removed and recalled.


def _parts(sent: Sent) -> Iterator[Part]:
    format = named(sent.record["format"])
    for message in sent.messages:
        yield from format.read(message).parts


def _marked(sent: Sent) -> Iterator[markers.Marker]:
    """The marker of each text that ctxfold wrote. A tool that only prints a marker does not count."""
    for part in _parts(sent):
        marker = markers.opening(part)
        while marker:
            yield marker
            marker = markers.find(part.text, part.id, marker.end)


def _removed(sent: Sent) -> list[Json]:
    return [{"how": marker.what, "ref": marker.ref} for marker in _marked(sent) if marker.what in _REMOVED]


def _recalled(sent: Sent) -> list[Json]:
    passages = [{"by": "ctxfold", "ref": marker.ref} for marker in _marked(sent) if marker.what == "recalled"]
    return passages + [
        {"by": "agent", "tool": part.name, "arguments": part.text} for part in _parts(sent) if is_recall(part)
    ]


def _summary(about: Json) -> Iterator[str]:
    where = " in ".join(filter(None, (about["agent"], about["folder"])))
    when = time.strftime("%Y-%m-%d %H:%M:%S", time.localtime(about["time"]))
    sizes = f"{about['tokens_before']:,} -> {about['tokens_after']:,} tokens"
    if about["outcome"] == "shadow":
        sizes = f"{about['tokens_before']:,} tokens, of which a view would have had {about['tokens_after']:,}"
    lines = [
        ("conversation", ", ".join(filter(None, (about["conversation"], where, "on the side" * about["is_side"])))),
        ("first request", about["first_request"]),
        ("request", f"{about['request']:,} of {about['requests']:,}, at {when}, to {about['model'] or 'a model'}"),
        ("outcome", f"{about['outcome']}, {sizes}"),
        *[("removed", line) for line in _removed_lines(about) or ["nothing"]],
        *[("recalled", line) for line in _recalled_lines(about["recalled"]) or ["nothing"]],
    ]
    for label, text in lines:
        if text:
            yield f"{label:15}{harmless_line(text, _WIDTH)}\n"


def _removed_lines(about: Json) -> list[str]:
    lines = []
    for how, count in Counter(one["how"] for one in about["removed"]).items():
        refs = _listed([one["ref"] for one in about["removed"] if one["how"] == how])
        what = pluralize(count, "part") if how in ("cleared", "clipped") else "steps"
        lines.append(f"{what} {_REMOVED[how]}: {refs}")
    for one in about["dropped"]:
        lines.append(f"{pluralize(one['messages'], 'message')} that the agent no longer sends: {one['ref']}")
    return lines


def _recalled_lines(recalled: Sequence[Json]) -> list[str]:
    lines = [f"by the agent: {one['tool']} {one['arguments']}" for one in recalled if one["by"] == "agent"]
    if refs := [one["ref"] for one in recalled if one["by"] == "ctxfold"]:
        lines.insert(0, f"passages beside {pluralize(len(refs), 'message')}: {_listed(refs)}")
    return lines


def _listed(refs: Sequence[str]) -> str:
    more = f" and {len(refs) - _REFS:,} more" if len(refs) > _REFS else ""
    return " ".join(refs[:_REFS]) + more


# The page.


def ui(arguments: Namespace) -> None:
    """Look at stored conversations in a browser, as the model saw them."""
    from .._web.server import Server  # Only this command should pay for importing a web server.
    from .._web.stored import StoreDocuments

    port = checked(arguments, "port", checks.number)
    if port > 65535:
        raise InvalidInput(f"--port: expected at most 65535, not {port}")
    service = Service(Config(store=config_from(arguments).store))
    known = {owner.scope for owner in service.owners()}
    # The scopes are settled now, so that the start of a scope cannot come to mean another.
    scopes = [whole_scope(owner_of(given).scope, known) for given in arguments.scope or OWN_SCOPES]
    run = "" if arguments.scope else os.environ.get("CTXFOLD_RUN", "")

    def reached() -> list[Owner]:
        if run:  # An agent that runs this sees only its own sessions.
            return service.reached_by(LOCAL_SCOPE, run)
        return [owner for owner in service.owners() if any(Owner(scope).answers_for(owner) for scope in scopes)]

    with Server(StoreDocuments(service, reached), port) as server, suppress(KeyboardInterrupt):
        store = checks.without_password(service.config.store)
        tell(f"Showing {pluralize(len(reached()), 'conversation')} from {store}. Press Ctrl-C to stop.")
        if not (arguments.scope or run) and (others := known - {owner.scope for owner in reached()}):
            tell(f"The store has {pluralize(len(others), 'other scope')}, which only --scope shows.")
        terminal.show(server.url + "\n")
        server.serve_forever()
