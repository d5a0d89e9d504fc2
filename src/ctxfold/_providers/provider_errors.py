"""What a provider said when it refused a request, from a body in any shape or from an SDK's exception."""

import ast
import re
from collections.abc import Iterator, Mapping
from contextlib import suppress
from typing import Any

from .._core.data import parse

_DEPTH = 12
_LONGEST = 200_000  # Characters that are worth parsing. No explanation is as long, so the rest is an echo.
# Servers echo the request and their headers, either of which can say anything.
_ECHOES = {"input", "messages", "prompt", "body", "request", "headers", "httpheaders", "param"}
_STATUS = re.compile(r"(?i)^\W{0,3}([45]\d\d)\b(?! tokens)|\b(?:error|status|http)(?:[ _]?code)?\W{1,3}([45]\d\d)\b")


def from_exception(error: BaseException) -> tuple[int | None, list[Any]]:
    """The status, and all that may be the body. Each SDK has its own names for them, and frameworks wrap the SDKs."""
    statuses: list[Any] = []
    bodies: list[Any] = []
    link: BaseException | None = error
    while link is not None and len(statuses) < 4 * _DEPTH:
        response = _attribute(link, "response")
        if isinstance(response, Mapping):  # botocore
            statuses.append(response.get("ResponseMetadata", {}).get("HTTPStatusCode"))
        statuses += [_attribute(holder, name) for holder in (link, response) for name in ("status_code", "code")]
        held = response if isinstance(response, Mapping) else _attribute(response, "text")
        body = _attribute(link, "body") or _attribute(link, "details") or held
        bodies += [body, str(link), type(link).__name__]
        link = link.__cause__
    return next((int(code) for code in statuses if isinstance(code, int) and 400 <= code < 600), None), bodies


def status_in(text: str) -> int | None:
    """The status that a message gives in words."""
    return int(match[1] or match[2]) if (match := _STATUS.search(text)) else None


def lines(body: Any, name: str = "", depth: int = 0) -> Iterator[str]:
    """Every text in a body, and every number under its name. JSON or a Python repr inside a text is opened too."""
    if isinstance(body, (bytes, bytearray)):
        body = body.decode(errors="replace")
    if depth > _DEPTH or isinstance(body, bool):
        return
    if isinstance(body, Mapping):
        for key, value in body.items():
            if str(key).lower() not in _ECHOES or (key == "body" and depth == 0):
                yield from lines(value, str(key), depth + 1)
    elif isinstance(body, (list, tuple)):
        for value in body:
            yield from lines(value, name, depth + 1)
    elif isinstance(body, int):
        yield f"{name}={body}"
    elif isinstance(body, str):
        start, end = body.find("{"), body.rfind("}") + 1
        if 0 <= start < end <= _LONGEST and (inner := _object(body[start:end])):
            yield from lines([body[:start], inner, body[end:]], name, depth + 1)
        elif text := " ".join(body.replace("\\n", " ").split()):
            yield text


def _object(text: str) -> Any:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return parse(text) or parse(f"[{text}]") or (isinstance(found := ast.literal_eval(text), dict) and found)


def _attribute(holder: object, name: str) -> Any:
    with suppress(Exception):  # A streamed response that was never read raises for its text.
        return getattr(holder, name, None)
