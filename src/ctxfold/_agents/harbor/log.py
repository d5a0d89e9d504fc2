"""The Agent Trajectory Interchange Format, in which Harbor records its runs. A step holds a reply and its results."""

from collections.abc import Iterator

from ..._core.data import Json
from ..._formats.base import nested, objects, string
from ..json_file import JsonFile
from ..log import ReadOnlyLog, text_block

_FIELDS = ("message", "reasoning_content", "tool_calls", "observation", "metrics", "extra")


class AtifLog(ReadOnlyLog):
    """Sub-agents' trajectories and continuations in other files are conversations of their own, and are not read."""

    name = "atif"
    wire_format = "anthropic"

    @classmethod
    def claims(cls, source: JsonFile) -> bool:
        file = source.only_object
        return str(file.get("schema_version")).startswith("ATIF-") and "steps" in file

    @property
    def options(self) -> Json:
        return {**super().options, "tools": nested(self.source.only_object, "agent").get("tool_definitions")}

    @property
    def models(self) -> list[object]:
        file = self.source.only_object
        return [holder.get("model_name") for holder in (nested(file, "agent"), *objects(file, "steps"))]

    def messages(self, whole: bool) -> list[Json]:
        messages: list[Json] = []
        for step in objects(self.source.only_object, "steps"):
            self.pass_over_fields("step", step, _FIELDS)
            is_opening = not messages or messages[-1]["role"] == "system"
            messages += (message for message in self._messages_in(step, is_opening) if message["content"])
        return messages

    def _messages_in(self, step: Json, is_opening: bool) -> Iterator[Json]:
        source, said = step.get("source"), self._blocks(step, "message")
        calls, results = objects(step, "tool_calls"), objects(nested(step, "observation"), "results")
        if source == "agent":
            if results and not calls:  # The agent wrote its action out in its message.
                calls = [{"tool_call_id": f"step-{step.get('step_id')}", "function_name": "action"}]
            if reasoning := step.get("reasoning_content"):
                said.insert(0, {"type": "thinking", "thinking": reasoning})
            yield {"role": "assistant", "content": [*said, *map(_call, calls)]}
        elif source == "user":
            yield {"role": "user", "content": said}
        elif source == "system" and is_opening:
            yield {"role": "system", "content": said}
        elif source == "system":  # Later system steps are the harness's notices.
            yield {"role": "user", "content": said, "isMeta": True}
        else:
            self.pass_over("step", step, "source")
            return
        if results:
            yield self._observation(results, [string(call, "tool_call_id") for call in calls])

    def _observation(self, results: list[Json], ids: list[str]) -> Json:
        """Some agents name no call in a result, and some show one screen after several calls."""
        if not ids:
            blocks = [block for result in results for block in self._blocks(result, "content")]
            return {"role": "user", "content": blocks, "isMeta": True}
        named = [result.get("source_call_id") for result in results]
        unnamed = [id for id in ids if id not in named]
        # Results that name no call go to the last calls that have none, since a screen shows how things ended.
        spare = iter(unnamed[max(0, len(unnamed) - sum(not id for id in named)) :])
        contents: dict[str, list[Json]] = {id: [] for id in ids if id in named or not all(named)}
        for result, id in zip(results, named, strict=True):
            contents.setdefault(str(id or next(spare, ids[-1])), []).extend(self._blocks(result, "content"))
        blocks = [{"type": "tool_result", "tool_use_id": id, "content": held or ""} for id, held in contents.items()]
        return {"role": "user", "content": blocks}

    def _blocks(self, holder: Json, key: str) -> list[Json]:
        if isinstance(content := holder.get(key), str):
            return [text_block(content)] if content else []
        blocks = []
        for part in objects(holder, key):
            if part.get("type") == "text":
                blocks.append(text_block(string(part, "text")))
            elif part.get("type") == "image":
                blocks.append({"type": "image", "source": {"type": "url", "url": nested(part, "source").get("path")}})
            else:
                self.pass_over("part", part)
        return blocks


READER = AtifLog


def _call(call: Json) -> Json:
    id, name = string(call, "tool_call_id"), string(call, "function_name")
    return {"type": "tool_use", "id": id, "name": name, "input": call.get("arguments") or {}}
