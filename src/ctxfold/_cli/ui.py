"""The command that serves the page for a store."""

import os
from argparse import Namespace
from contextlib import suppress

from .._core import checks
from .._core.errors import InvalidInput
from .._core.owner import Owner, owner_of
from .._core.report import pluralize
from .._proxy.options import LOCAL_SCOPE
from .._service import Service
from .._settings.config import Config
from .setup import checked, config_from
from .terminal import show, tell
from .whose import OWN_SCOPES, whole_scope


def ui(arguments: Namespace) -> None:
    """Look at stored conversations in a browser, as the model saw them."""
    from .._web.server import Server  # Only this command should pay for importing a web server.
    from .._web.stored import Stored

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
        return [owner for owner in service.owners() if owner.scope in scopes]

    with Server(Stored(service, reached), port) as server, suppress(KeyboardInterrupt):
        store = checks.without_password(service.config.store)
        tell(f"Showing {pluralize(len(reached()), 'conversation')} from {store}. Press Ctrl-C to stop.")
        if not (arguments.scope or run) and (others := known - set(scopes)):
            tell(f"The store has {pluralize(len(others), 'other scope')}, which only --scope shows.")
        show(server.url + "\n")
        server.serve_forever()
