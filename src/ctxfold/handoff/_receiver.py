"""The side that follows the state."""

from typing import Unpack

from .._compactor import Compactor, RecallRange
from .._core.data import Json, plain
from ._messages import Copy, decode, owner_for
from ._render import render


class Receiver:
    """Rebuilds the state of the handoff called `name`. Only `recall` needs the sender's store and scope."""

    def __init__(self, compactor: Compactor, name: str, *, scope: str = "") -> None:
        self._compactor, self._owner = compactor, owner_for(compactor, name, scope)
        self._copy = Copy(name, 0, 0, {})

    @property
    def state(self) -> Json:
        """A copy of the hot and warm state, in the shape that the sender was given."""
        state: Json = plain(self._copy.state)
        return state

    def receive(self, message: str | bytes) -> bool:
        """Take a message in, and return whether it was new. Raises `OutOfSync` if it cannot follow the last one."""
        before = self._copy
        self._copy = before.after(decode(message))
        return self._copy is not before

    def render(self) -> str:
        """The state as text for a prompt."""
        return render(self._copy.state)

    def recall(self, ref: str, **options: Unpack[RecallRange]) -> str:
        """Return a cold text. It takes `lines`, `pattern`, `offset` and `max_tokens`, as `Compactor.recall` does."""
        return self._compactor.recall(ref, **options, scope=self._owner.scope, conversation=self._owner.conversation)
