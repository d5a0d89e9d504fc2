"""Handing state from one agent to another: a checkpoint now and then, and numbered deltas in between."""

from ._messages import OutOfSync
from ._receiver import Receiver
from ._sender import Sender

__all__ = ["OutOfSync", "Receiver", "Sender"]
