"""A Responses request saved with its response, as NeMo Gym does. The conversation is the input and then the output."""

from collections.abc import Callable
from functools import cached_property
from typing import Any

from ..._core.data import Json
from ..._core.errors import InvalidInput
from ..._core.report import View
from ..._formats import named
from ..._formats.base import nested
from ..coverage import Coverage
from ..json_file import JsonFile
from ..log import Log
from ..row_log import OURS, VERSION, check_version

_REQUEST = "responses_create_params"
_FORMAT = named("openai-responses")


class RolloutLog(Log):
    """A compacted file notes how long the input was, since a fold hides that."""

    name = "rollout"

    def __init__(self, source: JsonFile) -> None:
        super().__init__(source, _FORMAT.name)
        if not self.claims(source):
            raise InvalidInput(f"not a conversation: expected one object with {_REQUEST}.input and response.output")
        self._file: Json = source.values[0]
        self._input: list[Any] = _FORMAT.listed(self._file[_REQUEST]["input"])

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        file = source.only_object
        if not isinstance(nested(file, _REQUEST).get("input"), (list, str)):
            return False
        return isinstance(nested(file, "response").get("output"), list)

    @cached_property
    def request(self) -> Json:
        return {**self._file[_REQUEST], "input": [*self._input, *self._file["response"]["output"]]}

    def coverage(self) -> Coverage:
        coverage = Coverage(self.name)
        coverage.read(_FORMAT, self.request["input"], blocks=False)
        return coverage

    def compacted(self, view: View) -> str:
        opening = next((at for at, item in enumerate(view.messages) if _FORMAT.read(item).role == "assistant"), 1)
        length = None if isinstance(self._file[_REQUEST]["input"], str) else len(self._input)
        note = self._file.get(OURS) or {"version": VERSION, "input_items": length}
        return self._with(view.messages[:opening], view.messages[opening:], {OURS: note})

    def restored(self, restore: Callable[[Any], Any]) -> str:
        if OURS not in self._file:
            return self.source.text
        check_version([self._file])
        items, length = restore(self.request)["input"], nested(self._file, OURS).get("input_items")
        if not isinstance(length, int):
            return self._with(_FORMAT.read(items[0]).parts[0].text, items[1:], {})
        return self._with(items[:length], items[length:], {})

    def _with(self, input: Any, output: list[Json], note: Json) -> str:
        file = {key: value for key, value in self._file.items() if key != OURS}
        file |= {_REQUEST: {**file[_REQUEST], "input": input}, "response": {**file["response"], "output": output}}
        return self.source.dump(file | note)


READER = RolloutLog
