"""What goes with one request, beside its messages."""

import re
from typing import NamedTuple

from .._core.history import History
from .._meaning.speakers import typed
from .._settings.budget import Window

_COMMAND = re.compile(r"(?:/|ctxfold: *)compact(?:\s+(.*))?", re.IGNORECASE | re.DOTALL)


class Ask(NamedTuple):
    """The settings stay the compactor's, and so does the policy, so the edits serve later requests too."""

    topic: str | None = None
    """What a compaction should favour. Even an empty one asks for a compaction now."""
    plan: tuple[str, ...] | None = None
    commands: bool = False
    """Whether the user can ask for a compaction in a message."""
    window: Window | None = None
    """The model's window, if the caller has looked it up."""
    caps_output: bool = False
    """Whether the caller lowers the request's cap on output to what the window has left."""
    server: str = ""
    """Where the request goes, if the caller knows. What one server has taught does not hold for another."""
    time: float | None = None
    """When the request was made, if that is not now. A recording is played at its own times."""
    off_limits: str | None = None
    """Why the request should go as it came, whatever the budget. A refusal ends that."""
    folder: str = ""
    """Where a local agent works, if that is known. Recall from other conversations then keeps to that project."""

    # After a refusal.
    stated: int | None = None
    """The window that it named."""
    budget: int | None = None
    max_bytes: int | None = None
    last_try: bool = False
    refused_thinking: bool = False

    def topic_in(self, history: History) -> str | None:
        """The topic, which the user may have typed after a command that the model has not answered yet."""
        if not self.commands:
            return self.topic
        for message in reversed(history.messages):
            if message.role == "assistant":
                break
            for part in message.parts:
                if message.typed and (command := _COMMAND.fullmatch(typed(part).strip())):
                    return command[1] or ""
        return None
