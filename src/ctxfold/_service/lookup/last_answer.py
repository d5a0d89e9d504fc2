"""Storing a conversation's last answer, which no later request may ever bring."""

import logging

from msgspec.structs import replace

from ..._core.errors import StoreError
from ..._core.owner import Owner
from ..._formats import steps
from ..._formats.reader import Given
from ..._stores.base import Storage
from ..archive.records import answer_digest, turn_refs
from ..archive.unfolding import Unfolded
from ..meter import Meter
from . import turns


def keep(store: Storage, meter: Meter, owner: Owner, unfolded: Unfolded, answer: str) -> None:
    """Store the steps that the store lacks, and the answer that follows them, if any.

    The reply has been paid for by now, so a store that fails is no reason to withhold it.
    """
    request, given, format = unfolded.request, unfolded.given, unfolded.request.format
    history = given.history
    try:
        if answer.strip():
            # The request stored its own steps. If they are gone, the conversation was forgotten while the model wrote.
            if not history.steps or not store.held(owner, turn_refs(history, len(history.messages))):
                return
            reply = meter.reader.message(format, format.say("assistant", answer))
            messages = [*history.messages, replace(reply, digest=answer_digest(reply))]
            given = Given(steps.build(messages, format.grammar, history), [*given.originals, None])
        turns.keep(store, owner, meter.facts(request, given, unfolded.branch.workings), False)
    except StoreError as error:
        logging.getLogger("ctxfold").warning("an answer was not stored for other conversations: %s", error)
