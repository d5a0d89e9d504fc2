"""Telling the caller about compactions."""

import logging

from .._core.errors import call_setting
from .._core.report import Event
from .._settings.groups import ServiceSettings


def announce(settings: ServiceSettings, event: Event) -> None:
    """Pass an event on to whoever has asked for it."""
    if settings.notify and event.kind == "finished":
        # As a warning it shows even where logging has not been set up.
        message = "compacted the conversation from %d to %d tokens: %s"
        logging.getLogger("ctxfold").warning(message, event.tokens_before, event.tokens_after, event.reason)
    if settings.on_event:
        call_setting("on_event", settings.on_event, event)
