"""Taking a request out of what some routes put around it, and putting its view back in the same place."""

from base64 import b64decode, b64encode
from collections.abc import Sequence
from typing import Any, NamedTuple

from .._core.data import Json, dumps, parse
from .._core.errors import InvalidInput
from .apis import Route


class Envelope(NamedTuple):
    """A body as it came, and the request in it."""

    route: Route
    outer: Json
    keys: tuple[str, ...]
    """The keys that lead from the outer body to the request."""
    body: Json
    trigger: Json | None
    """The last item of a client that asks the server to compact. It is no part of the history, and must stay last."""

    @property
    def model(self) -> str | None:
        """The model, wherever it is named."""
        names = (self.route.model, self.outer.get("model"), self.body.get("model"))
        return next((name for name in names if isinstance(name, str)), None)

    @property
    def is_for_a_reply(self) -> bool:
        """Whether the request asks the model for its next step, and not for a count or a compaction."""
        return not (self.route.counts or self.route.compacts or self.trigger)

    def holding(self, body: Json) -> Json:
        """The same body with another request in it."""
        if self.trigger:
            body = {**body, "input": [*body["input"], self.trigger]}
        whole: Json = _with(self.outer, self.keys, body)
        return whole

    def asking(self, question: Json, model: str | None) -> Json:
        """The body for a question of ours. It is wrapped only if the API takes no bare request."""
        if () in self.route.api.wrappers:
            return question
        return {**_with(self.outer, self.keys, question), "model": model}


def envelope_of(routes: Sequence[Route], outer: Any) -> Envelope | None:
    """The request in a body. None means that the body is of another kind, which the same route takes too."""
    for route in routes:
        if not isinstance(outer, dict):
            if route.api.marker:
                continue
            raise InvalidInput("the body is not a JSON object")
        for keys in route.api.wrappers:
            body = _under(outer, keys)
            if isinstance(body, dict) and (route.api.marker is None or route.api.marker in body):
                return Envelope(route, outer, keys, *_without_trigger(body))
    return None


def _without_trigger(body: Json) -> tuple[Json, Json | None]:
    match body.get("input"):
        case [*history, {"type": "compaction_trigger"} as trigger] if history:
            return {**body, "input": history}, dict(trigger)
    return body, None


def _under(value: Any, keys: Sequence[str]) -> Any:
    for key in keys:
        value = value.get(key) if isinstance(value, dict) else None
    if isinstance(value, str):  # Bedrock's count route holds a whole body as base64.
        return parse(b64decode(value))
    return value


def _with(value: Any, keys: Sequence[str], body: Json) -> Any:
    if keys:
        return {**value, keys[0]: _with(value[keys[0]], keys[1:], body)}
    if isinstance(value, str):
        return b64encode(dumps(body).encode()).decode()
    return body
