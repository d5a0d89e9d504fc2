"""What an MCP server says of ctxfold's tools, whichever transport it has."""

from collections.abc import Callable, Sequence

from .._core.checks import without_password
from .._core.data import Json, well_formed
from .._core.errors import CtxfoldError, unknown
from .._core.owner import Owner
from .lookup.tools import NO_MATCH, Answer, offered_tools
from .service import Service

_HINTS = {"readOnlyHint": True, "openWorldHint": False}
_EMPTY = (
    "Nothing is stored for this server. If text was removed from this conversation, tell the user that `ctxfold mcp` "
    "needs the same store and credential (or scope) as whatever removed it."
)
_EMPTY_RUN = "No request of this run has gone through ctxfold, so nothing is stored for it."


class McpTools:
    """`reached` gives the service to ask and its owners. It is asked for each call, since a project gains sessions."""

    def __init__(self, reached: Callable[[], tuple[Service, Sequence[Owner]]], focus: bool, is_of_a_run: bool) -> None:
        self._reached, self._if_empty = reached, _EMPTY_RUN if is_of_a_run else _EMPTY
        self._offered = {tool.name: tool for tool in offered_tools(focus, has_project=is_of_a_run)}

    def listing(self) -> Json:
        """The result of `tools/list`."""
        tools = [
            {"name": name, "description": tool.description, "inputSchema": tool.schema, "annotations": _HINTS}
            for name, tool in self._offered.items()
        ]
        return {"tools": tools}

    def call(self, name: str, arguments: object) -> Json:
        """The result of `tools/call`. This waits for the store."""
        try:
            answer = self._answer(name, arguments)
        except CtxfoldError as error:
            answer = Answer.error(without_password(error))
        images = [{"type": "image", "data": image.data, "mimeType": image.media_type} for image in answer.images]
        return {"content": [{"type": "text", "text": well_formed(answer.text)}, *images], "isError": answer.failed}

    def _answer(self, name: str, arguments: object) -> Answer:
        if name not in self._offered:
            raise unknown("tool", name, self._offered)
        service, owners = self._reached()
        answer = service.run_tool(owners, name, arguments)
        reads = name in (tool.name for tool in offered_tools(focus=False))
        if reads and (answer.failed or answer.text.startswith(NO_MATCH)) and not conversations_held(service, owners):
            return Answer(f"{answer.text}\n{self._if_empty}", failed=True)
        return answer


def conversations_held(service: Service, owners: Sequence[Owner]) -> int:
    """How many conversations the tools can reach."""
    return sum(any(owner.answers_for(held) for owner in owners) for held in service.owners())
