"""ctxfold's tools as one request has them: their names, their definitions and their answers."""

import logging
from collections.abc import Callable
from typing import Any

from ..._core.data import Json, plain, well_formed
from ..._core.errors import StoreError
from ..._formats.base import nested
from ..._service import Reach, Service, offered_tools
from .dialect import Call, Dialect

_PREFIX = "ctxfold_"
_STORE_IS_DOWN = "Error: what was removed cannot be read just now."


def name_of(tool: Json) -> str:
    """The name in a tool's definition, in any of the APIs."""
    return str((nested(tool, "function") or nested(tool, "custom") or tool).get("name"))


class Toolbox:
    """If the client has a tool with the name of one of ctxfold's, all of ctxfold's get a prefix."""

    def __init__(self, service: Service, dialect: Dialect, body: Json) -> None:
        self._service, self._dialect = service, dialect
        self.theirs: list[Json] = [tool if isinstance(tool, dict) else plain(tool) for tool in body.get("tools") or ()]
        tools, taken, self._prefix = offered_tools(focus=False), set(map(name_of, self.theirs)), ""
        while any(self._prefix + tool.name in taken for tool in tools):
            self._prefix += _PREFIX
        self.names = {self._prefix + tool.name for tool in tools}
        self.ours = [dialect.format.tool(self._prefix + tool.name, tool.description, tool.schema) for tool in tools]

    @property
    def declared(self) -> list[Json]:
        """The tools of a request. ctxfold's come first, where a cache marker on the client's last tool covers them."""
        return [*self.ours, *self.theirs]

    def answer(self, call: Call, reach: Callable[[], Reach]) -> Any:
        """The content of a call's result."""
        try:
            text, images = self._service.run_tool(reach(), call.name, call.arguments)
        except StoreError as error:
            logging.getLogger("ctxfold").warning("the model's call of %s failed: %s", call.name, error)
            return _STORE_IS_DOWN
        return self._dialect.format.with_images(well_formed(text), images) if images else well_formed(text)
