"""ctxfold's tools as one request has them: their names, their definitions and their answers."""

from collections.abc import Callable, Collection, Sequence

from ..._core.data import Json, plain, readable, well_formed
from ..._core.history import CALL_TOOL, FIND_TOOLS
from ..._service import Answer, Footing, Reach, Service, offered_tools
from ..apis import ApiRequest
from ..fallback import forgiven
from .catalogue import catalogue_of, name_of
from .dialect import Dialect, FunctionCall
from .on_demand import SHARE, OnDemand, defers_already, named_in

_PREFIX = "ctxfold_"
_OUT_OF_REACH = "what was removed cannot be read just now."
_GONE = "This tool has been withdrawn. Do not call it."


class Toolbox:
    """ctxfold's tools are declared first, where a cache marker on the client's last tool covers them."""

    def __init__(self, service: Service, dialect: Dialect, given: ApiRequest, hidden: Sequence[Json]) -> None:
        """`hidden` has the messages and results of the conversation's hidden rounds."""
        self._service, self._dialect = service, dialect
        self._model, self._choice = given.model or "", given.body.get("tool_choice")
        self._theirs = [tool if isinstance(tool, dict) else plain(tool) for tool in given.body.get("tools") or ()]
        self._taken = set(map(name_of, self._theirs))
        tools = offered_tools(focus=False)
        prefix = self._prefix_for([tool.name for tool in tools])
        self._ours = [dialect.format.tool(prefix + tool.name, tool.description, tool.schema) for tool in tools]
        self._loaded = dialect.loaded_by(hidden)
        self._on_demand: OnDemand | None = None
        self.names = set(map(name_of, self._ours))
        """The tools whose calls the client does not see. `declare` may add to this set."""
        self.is_withdrawn = False
        """Whether only the client's tools are declared."""

    def _prefix_for(self, names: Collection[str]) -> str:
        """Tools that work together all get a prefix, if the client has one of their names."""
        prefix = ""
        while any(prefix + name in self._taken for name in names):
            prefix += _PREFIX
        return prefix

    # What is declared.

    @property
    def all_tools(self) -> list[Json]:
        """The tools of a request for which there is room."""
        return self._beside_ours(self._ours, self._theirs)

    def declare(self, footing: Footing) -> list[Json] | None:
        """The tools of a request, if they are to be fewer than `all_tools`."""
        room, count, dialect = int(SHARE * footing.budget), footing.count, self._dialect
        catalogue = catalogue_of(self._theirs, count)
        if catalogue.total <= room or not catalogue.sizes or defers_already(self._theirs):
            return None
        prefix, is_native = self._prefix_for((FIND_TOOLS, CALL_TOOL)), dialect.loads_tools(self._model)
        self._on_demand = on_demand = OnDemand(dialect, catalogue, count, room, prefix, is_native)
        self.names |= {on_demand.find, on_demand.call}
        ours, forced = [*self._ours, *on_demand.own_tools()], named_in(self._choice)
        on_demand.choose(footing.history, footing.folded_at(), count(readable(ours)), self._loaded, forced)
        return self._beside_ours(ours, on_demand.declared(self._theirs))

    def _beside_ours(self, ours: list[Json], theirs: list[Json]) -> list[Json]:
        # A provider refuses a history that loads a tool which the request lacks, and the client may have dropped one.
        gone = sorted(self._loaded - self._taken) if self._dialect.sends_deferred_tools else []
        stand_ins = [
            self._dialect.format.tool(name, _GONE, {"type": "object"}) | {"defer_loading": True} for name in gone
        ]
        return [*([] if self.is_withdrawn else ours), *stand_ins, *theirs]

    # The model's calls.

    def meant_by(self, call: FunctionCall) -> FunctionCall | None:
        """The call of a client's tool that a call of one of ctxfold's stands for, if it does."""
        return self._on_demand.meant_by(call) if self._on_demand else None

    def answer(self, call: FunctionCall, reach: Callable[[], Reach]) -> list[Json]:
        """A call's result, with anything that must follow it."""
        if self._on_demand and call.name in (self._on_demand.find, self._on_demand.call):
            return self._on_demand.answer(call, self._loaded)
        found = forgiven(lambda: self._service.run_tool(reach(), call.name, call.arguments))
        text, images, _ = found or Answer.error(_OUT_OF_REACH)
        text = well_formed(text)
        return [self._dialect.result(call, self._dialect.format.with_images(text, images) if images else text)]
