"""Telling a request that is too long from the errors that look like one.

Providers word errors freely and reword them often, so the rules look for what a message is about, not for known
sentences. What compacting cannot cure is ruled out first.
"""

import ast
import re
from collections.abc import Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import partial
from typing import Any, Literal

from .._core import checks
from .._core.data import parse
from .._core.errors import InvalidInput

ErrorKind = Literal["tokens", "bytes", "thinking", "output", "rate", "other"]


@dataclass(frozen=True, kw_only=True, slots=True)
class ErrorClass:
    """Why a provider refused a request."""

    overflow: bool
    """Whether fewer input tokens would cure the error, which is so when `kind` is "tokens"."""
    kind: ErrorKind
    """Too many tokens; too many bytes, images or pixels; a refused thinking block; an output cap that is too large by
    itself; a limit on rate, quota or credit; or something else."""
    limit: int | None = None
    """For an overflow, the most tokens that the model takes, if the message says."""
    used: int | None = None
    """For an overflow, the input tokens. If the message gives only a total with the output, that total."""
    output: int | None = None
    """The output tokens that were requested, if the message says."""


# The rules are matched against lower-case text without quotes, where underscores and hyphens are spaces.
# Each rule is compiled on first use, which keeps importing quick.
_CAP = r"(?:max ?(?:new|output|completion|gen)? ?tokens(?: to sample)?|num predict|n predict)"
_INPUT = r"(?:input|prompt|messages?|conversation|history|request|query|text|sequence|context|tokens?)"
_WINDOW = r"(?:context (?:length|window|size|limit)|n ctx|max(?:imum)? (?:model|seq(?:uence)?|context) len|kv cache)"
_TOO = (
    r"(?:exceed|too (?:long|large|big|many|much)|(?:longer|larger|greater|more|bigger) than|overflow|over the|beyond"
    r"|(?:not|t) fit|out of range|limit reached|(?:must|should) (?:be|have) (?:<|less|at most|fewer|\[))"
)
_NEAR = r"(?:(?!\. )[^\n]){0,100}?"  # In one sentence.

_RATE = (
    r"rate ?limit|throttl|quota|too many requests|resource (?:has been )?exhausted|\b[tr]p[mdh]\b|credits?\b|billing"
    r"|(?:per|/) ?(?:min(?:ute)?|hour|day|month|second)\b|\b(?:hourly|daily|weekly|monthly|usage|spending) \w* ?limit"
    r"|insufficient (?:balance|funds)|can only afford|please wait before|budget (?:has been )?exceeded|concurren"
    r"|(?:limit|exceeded) for (?:this|your) (?:api )?(?:key|account|organi[sz]ation|plan)|余额|限流|频率|配额"
)
_THINKING = (
    rf"(?:thinking|thought|reasoning){_NEAR}(?:signature|cannot be modified)|signature{_NEAR}(?:thinking|thought)"
    rf"|invalid{_NEAR}redacted thinking|invalid encrypted content|encrypted content{_NEAR}not be (?:verifi|decrypt)ed"
    rf"|reasoning{_NEAR}without{_NEAR}following item"
)
_BYTES = (
    r"(?:entity|payload|body|content|request) (?:is |size )?too (?:large|big)|too (?:many images|many bytes|much media)"
    rf"|{_TOO}{_NEAR}(?:\d ?[kmg]i?b\b|bytes|pixels|images|pdf pages)|(?:at most|maximum of) \d+ (?:image|pdf page)"
    rf"|(?:image|payload|body|file|pdf|media|(?:request|message) size){_NEAR}{_TOO}|exceeds the max\w* (?:\w+ )?size"
)
_OUTPUT = (
    rf"(?:{_CAP}|(?:output|completion) tokens|tokens you requested){_NEAR}(?:{_TOO}|[<>]|above|range|at most|less than)"
    rf"|(?:range of|invalid|at most|maximum value for|exceeds?){_NEAR}(?:{_CAP}|(?:output|completion) token)"
)
_ABOUT_INPUT = r"input(?! validation| should)|prompt|messages|conversation|in request|total|输入"
_TOKENS = (
    rf"(?:{_WINDOW}|token){_NEAR}{_TOO}|{_TOO}{_NEAR}(?:{_WINDOW}|token|\bcontext\b|(?:input|prompt) (?:length|limit))"
    rf"|\b{_INPUT}(?: (?:length|size))?(?: is| are| was)? too long|(?:input|prompt) (?:length|size){_NEAR}{_TOO}"
    rf"|(?:prompt|input|conversation){_NEAR}(?:exceeds?{_NEAR}max(?:imum)? (?:allowed )?length|too (?:large|big) for)"
    rf"|max(?:imum)? (?:context|prompt|input) (?:length|size|tokens)|{_WINDOW} (?:is )?(?:full|too small|of only)"
    r"|reduce the length of (?:the|your) (?:messages|prompt|input)|range of input length|out of (?:room.{0,20})?context"
    r"|context ?(?:window)?(?:exceeded|overflow)"
    rf"|{_CAP} must be at least 1, got -"  # The server set the cap to what the input left of the window.
    r"|(?:上下文|输入|prompt|token).{0,20}(?:超[过出长限]|过长)|超[过出].{0,20}(?:上下文|token)"
)
# Things that can be too long, or have expired, while the conversation is short.
_ELSEWHERE = (
    r"(?:api|access|auth\w*|bearer|refresh|csrf) token|budget ?tokens|string (?:too long|above max)|array too long"
    r"|for this field|expired|lifetime|context (?:deadline|cancel)"
)

# In the rules for figures, # is the number that is meant. The surest come first.
_NUMBER = r"(?<![\w.<])(\d{1,12})(?!\w|\.\d)"
_IS = r"(?:[ :=(\[]|(?:is|are|of|only|just|was|to|be|tokens?|allowed|length|size|count|about|at least)\b)*"
_LIMIT = (
    r"\bn ctx\W{1,3}#",
    r"\d(?: tokens?)?\)? ?[>/] ?#",
    r", max(?:imum)?:? #",
    rf"(?:{_WINDOW}\w*|max(?:imum)? (?:allowed )?(?:prompt|input|total))"
    rf"(?: for [\w ./]{{1,40}}? (?:is|of))?{_IS}#",
    r"# (?:tokens? )?(?:max(?:imum)?|limit|context)\b",
    r"(?:<=? |(?:less than|fewer than|at most|up to|more than|not exceed|equal to) |\[\d, ?)#",
    r"(?:limit|max(?:imum)?|allowed|capacity|supports?)"
    rf"(?: (?:number|input|context|supported|sequence|for this model))*{_IS}#",
    rf"(?:exceeds?|than)(?: the)?{_IS}#",
    r"(?:最大|上限|限制)\D{0,12}(\d{3,12})",
)
_USED = (
    r"\bn (?:prompt tokens|keep)\W{1,3}#",
    r"# ?\+ ?\d+ ?[>=]",
    r"# (?:tokens? )?(?:(?:in|from|of) (?:the |your )?(?:text )?(?:messages|prompt|input)|(?:inputs?|prompt) tokens)",
    r"#(?: tokens?)?\)? ?[>/] ?\d",
    rf"(?:inputs?|prompt|messages?|request|current|total)(?: (?:has|have|contains?|with|number))*{_IS}#",
    rf"(?:requested|resulted in|received|given|got|found|actual|sent|passed|provided|first|count|too long){_IS}#",
)
_ANY_TOKENS = (r"(?<!by )# tokens", r"tokens?[ :(]+#")
_EXTRA_INPUT = r"(\d{1,12}) (?:in the (?:functions|tools)|of (?:tool|image|file|audio) input)"
_REQUESTED_OUTPUT = (
    r"# (?:tokens? )?(?:(?:in|for) the (?:completion|output)|output tokens (?:and|requested))",
    r"\d ?\+ ?# ?[>=]",
    rf"and # {_CAP}",
    rf"{_CAP}(?: is too large| value)?[ :=(]+(?:of )?#",
    r"requested (?:up to )?# (?:output |completion )tokens",
)
_SMALLEST_WINDOW = 16


def classify_error(
    status: int | BaseException | None, body: Any = None, *, patterns: str | Sequence[str] = ()
) -> ErrorClass:
    """Say why a request was refused, from the HTTP status and the body, or from an SDK's exception alone.

    `patterns` are regular expressions for more wordings of an overflow. Case does not matter in them.
    """
    if isinstance(status, BaseException):
        status, body = None, status
    if isinstance(status, bool) or not isinstance(status, int | None):
        raise InvalidInput(f"status: expected an HTTP status, None or an exception, not {status!r:.40}")
    if isinstance(body, BaseException):
        found, body = _from_exception(body)
        status = status or found
    said = "\n".join(line[:2000] for line in dict.fromkeys(_lines(body)))[:8000]
    text = _normal(said)
    if any(re.search(pattern, said, re.IGNORECASE) for pattern in checks.patterns(patterns)):
        kind: ErrorKind = "tokens"
    else:
        kind = _kind(status or _status_in(said), text)
    if kind not in ("tokens", "output"):
        return ErrorClass(overflow=False, kind=kind)

    limit, used, output = _numbers(text)
    if kind == "output" or (limit and output and output >= limit):  # Not even an empty history would fit.
        return ErrorClass(overflow=False, kind="output", output=output)
    return ErrorClass(overflow=True, kind=kind, limit=limit, used=used, output=output)


def _normal(text: str) -> str:
    text = re.sub(r"https?://\S+|[`'\"’\\]", "", text.lower()).replace("_", " ")
    text = re.sub(r"(?<=[a-z])-(?=[a-z])|(?<=\d)-(?=token)", " ", text)
    text = re.sub(r"\b\d{1,3}(?:,\d{3})+\b", lambda number: number[0].replace(",", ""), text)
    return re.sub(r"(?<![\w.-])(\d{1,4})k\b(?!-)", r"\g<1>000", text)


def _kind(status: int | None, text: str) -> ErrorKind:
    says = partial(re.search, string=text)
    if says(_RATE) or status == 402:
        return "rate"
    # Gateways pass an overflow on under their own status, so a message that names the window is believed.
    if status == 429 and not (says(_TOKENS) and says(_WINDOW)):
        return "rate"
    if says(_THINKING) and not says("missing"):  # Leaving more out would not bring back a missing block.
        return "thinking"
    if says(_BYTES) and not says(f"token|input limit|{_WINDOW}"):
        return "bytes"
    if (status == 401 or says(_ELSEWHERE)) and not says(_WINDOW):
        return "other"
    if says(_OUTPUT) and not says(_ABOUT_INPUT):
        return "output"
    limit, used, _ = _numbers(text)
    if says(_TOKENS) or (limit and used and used > limit and says(f"token|{_WINDOW}")):
        return "tokens"
    return "bytes" if status == 413 else "other"


def _numbers(text: str) -> tuple[int | None, int | None, int | None]:
    """The limit, the input and the output that a message names. No number is taken for two of them."""
    taken: set[int] = set()

    def take(patterns: Sequence[str], least: int) -> int | None:
        for match in (match for pattern in patterns for match in re.finditer(pattern.replace("#", _NUMBER), text)):
            if match.start(1) not in taken and int(match[1]) >= least:
                taken.add(match.start(1))
                return int(match[1])
        return None

    # A bare number in brackets with nothing counted is an error code.
    if "token" not in text and len(set(re.findall(r"(?<![\w=])\d{4,}\b", text))) == 1:
        text = re.sub(r"(?m)limit \(\d{4}\)", "limit", text)
    output = take(_REQUESTED_OUTPUT, 0)
    limit = take(_LIMIT, _SMALLEST_WINDOW)
    used = take(_USED, 1) or take(_ANY_TOKENS, (limit or 0) + 1)
    return limit, used and used + sum(map(int, set(re.findall(_EXTRA_INPUT, text)))), output


# Finding the provider's words, in a body of any shape or in an SDK's exception.

_DEPTH = 12
_LONGEST = 200_000  # Characters that are worth parsing. No explanation is as long, so the rest is an echo.
# Servers echo the request and their headers, either of which can say anything.
_ECHOES = {"input", "messages", "prompt", "body", "request", "headers", "httpheaders", "param"}
_STATUS = re.compile(r"(?i)^\W{0,3}([45]\d\d)\b(?! tokens)|\b(?:error|status|http)(?:[ _]?code)?\W{1,3}([45]\d\d)\b")


def _from_exception(error: BaseException) -> tuple[int | None, list[Any]]:
    """An exception's status, and all that may be its body. SDKs name these differently, and frameworks wrap them."""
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


def _status_in(text: str) -> int | None:
    """The status that a message gives in words."""
    return int(match[1] or match[2]) if (match := _STATUS.search(text)) else None


def _lines(body: Any, name: str = "", depth: int = 0) -> Iterator[str]:
    """Every text in a body, and every number under its name. JSON or a Python repr inside a text is opened too."""
    if isinstance(body, (bytes, bytearray)):
        body = body.decode(errors="replace")
    if depth > _DEPTH or isinstance(body, bool):
        return
    if isinstance(body, Mapping):
        for key, value in body.items():
            if str(key).lower() not in _ECHOES or (key == "body" and depth == 0):
                yield from _lines(value, str(key), depth + 1)
    elif isinstance(body, (list, tuple)):
        for value in body:
            yield from _lines(value, name, depth + 1)
    elif isinstance(body, int):
        yield f"{name}={body}"
    elif isinstance(body, str):
        start, end = body.find("{"), body.rfind("}") + 1
        if 0 <= start < end <= _LONGEST and (inner := _object(body[start:end])):
            yield from _lines([body[:start], inner, body[end:]], name, depth + 1)
        elif text := " ".join(body.replace("\\n", " ").split()):
            yield text


def _object(text: str) -> Any:
    with suppress(ValueError, SyntaxError, TypeError, RecursionError, MemoryError):
        return parse(text) or parse(f"[{text}]") or (isinstance(found := ast.literal_eval(text), dict) and found)


def _attribute(holder: object, name: str) -> Any:
    with suppress(Exception):  # A streamed response that was never read raises for its text.
        return getattr(holder, name, None)
