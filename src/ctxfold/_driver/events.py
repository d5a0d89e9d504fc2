"""Telling the caller about compactions."""

import time
from typing import Literal

from .._core.config import Config
from .._core.report import Event
from .._engine.draft import Draft
from .._stores.base import Owner


def event(
    kind: Literal["started", "finished", "skipped"],
    owner: Owner,
    policy: str,
    reason: str,
    before: Draft,
    after: Draft | None = None,
) -> Event:
    """The event for a compaction of a draft."""
    return Event(
        kind=kind,
        scope=owner.scope,
        conversation=owner.conversation or "",
        reason=reason,
        trigger="manual" if before.terms.forced else "auto",
        actor=before.terms.config.actor,
        policy=policy,
        tokens_before=before.tokens,
        tokens_after=after.tokens if after else None,
        time=time.time(),
    )


def announce(config: Config, event: Event) -> None:
    """Pass an event on to whoever has asked for it."""
    if config.notify and event.kind == "finished":
        import logging

        # As a warning it shows even where logging has not been set up.
        message = "compacted the conversation from %d to %d tokens: %s"
        logging.getLogger("ctxfold").warning(message, event.tokens_before, event.tokens_after, event.reason)
    if config.on_event:
        config.on_event(event)
