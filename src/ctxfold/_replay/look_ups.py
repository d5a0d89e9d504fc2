"""The requests that an agent would have spent on reading again what a view lacks.

An edit that quotes a line out of view is taken to need one more request first, for the lines around that one. Those
then stay in the prompt until the view is next rewritten.
"""

from .as_recorded import AsRecorded, Cost, RequestSize
from .needs import ViewSearch, text_of
from .recording import Recording, SentView

_LINES = 100
_ASKING = 150  # Tokens of output.


class NetPrice:
    """Prices one strategy's views in turn, each with any look-up that it causes."""

    def __init__(self, recording: Recording, agent: AsRecorded, search: ViewSearch, own_tools: int = 0) -> None:
        """`search` must be turned to each view before `of`. `own_tools` is the size of what only our side sends."""
        self._recording, self._agent, self._search, self._own_tools = recording, agent, search, own_tools
        self._read_again, self._carried = "", 0
        self.look_ups = 0

    def of(self, at: int, view: SentView) -> Cost:
        """The price of the view for a request, by that request's number."""
        if view.broke:
            self._read_again, self._carried = "", 0
        more, (counted, unchanged) = self._own_tools + self._carried, view.size
        cost = self._agent.price(at, RequestSize(counted + more, None if unchanged is None else unchanged + more))
        lines = sorted(self._recording.needs[at].lines)
        lacking = next((line for line in lines if line not in self._search and line not in self._read_again), None)
        if lacking is None or not (text := self._around(lacking, self._recording.replies[at].start)):
            return cost
        added = _ASKING + self._recording.count(text)
        self._read_again += text
        self._carried += added
        self.look_ups += 1
        cached = self._agent.tokens(counted + more)
        billed = self._agent.cache.billed(self._agent.tokens(counted + more + added), cached, _ASKING)
        return cost.plus(self._agent.cost(at, billed))

    def _around(self, line: str, length: int) -> str:
        """The lines around the newest sighting of one, among the first messages."""
        for message in reversed(self._recording.history.messages[:length]):
            before, found, after = text_of(message).rpartition(line)
            if found:
                return "\n".join([*before.split("\n")[-_LINES // 2 :], line, *after.split("\n")[: _LINES // 2]])
        return ""
