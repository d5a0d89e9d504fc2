"""Whether a model's answer may stand in a checkpoint. These checks catch broken summaries, not subtly wrong ones."""

import re
from collections.abc import Iterator, Sequence
from math import ceil

from .._text.words import keywords

CUT_OFF = ("length", "max_tokens", "max_output_tokens", "model_context_window_exceeded", "incomplete")
_CALLED = ("tool_calls", "tool_use", "function_call")
_DECLINED = ("refusal", "content_filter", "content_filtered", "safety")

# An opening tag can be part of a local model's prompt, so that the answer has only the closing one.
_REASONING = re.compile(r"(?s)<(analysis|think|thinking)>.*?(?:</\1>|\Z)|\A.*?</think>")
_WRAPPER = re.compile(r"\A\s*<summary>|</summary>\s*\Z")
_CALL = re.compile(r"""<(?:tool_call|function_calls|invoke)\b|\[TOOL_CALLS\]|\{\s*"(?:name|tool_calls)"\s*:""")
_REFUSAL = re.compile(r"(?i)(?:I(?:['’]m| am) )?(?:sorry|unable)\b|I (?:can['’]?t|cannot|won['’]t|apologi)|抱歉|对不起")
_IDENTIFIER = re.compile(
    r"""https?://[\w.~:/?#@%&=+-]{3,200}[\w/]
    | \b[0-9a-fA-F]{8}(?:-[0-9a-fA-F]{4}){3}-[0-9a-fA-F]{12}\b
    | \b(?!SHA|ISO|UTF|RFC|AES|HTTP|GPT)[A-Z]{2,10}(?:-[A-Z]{1,10})?-[A-Z]?\d\d[A-Z\d-]{0,30}\b  # A ticket or an order.
    | \b(?=[a-f]{0,63}\d)(?=\d{0,63}[a-f])[0-9a-f]{7,64}\b  # A hash.
    | \b(?=\w{7,80}\b)[A-Za-z](?:[A-Za-z_]*+\d){4}\w*  # A word with many digits.
    | (?<![\w.])\d{6,40}\b""",
    re.ASCII | re.VERBOSE,
)


def identifiers(text: str) -> list[str]:
    """The ids, hashes and URLs in a text. Paths are the ledger's job, and a summary may well propose a new one."""
    return list(dict.fromkeys(_IDENTIFIER.findall(text)))


def distinctive_words(request: str) -> list[str]:
    """The words by which a request can be recognised."""
    return [word for word in keywords(request) if len(word) > 3 or not word.isascii()]


def stripped(answer: str) -> str:
    """The summary in an answer, without the analysis or reasoning before it."""
    return _WRAPPER.sub("", _REASONING.sub("", answer)).strip()


def unusable(text: str, stop: str, material: str, tokens: int, limit: int) -> Iterator[str]:
    """What is wrong with an answer, whatever it was meant to say."""
    if stop in CUT_OFF:
        yield "it was cut off"
    elif stop in _CALLED or _CALL.match(text):
        yield "it was a tool call"
    elif stop in _DECLINED or _REFUSAL.match(text):
        yield "it was a refusal"
    elif not re.search(r"\w", text):
        yield "it was empty"
    elif material in text:
        yield "it repeated its input"
    elif tokens > limit:
        yield f"it took {tokens:,} tokens of {limit:,}"


def unfaithful(text: str, headings: Sequence[str], request: str, kept: Sequence[str], source: str) -> Iterator[str]:
    """What a summary lacks, and which ids it invents. `source` is all that the model was shown, in lower case."""
    body, missing = text.lower().replace("’", "'"), []
    for heading in headings:
        title = re.escape(heading.lower().replace("’", "'"))
        body, found = re.subn(rf"(?m)^[#*_\d.) \t]*{title}[*_ \t]*(?:[:：]|\r?$)", "", body)
        missing += [] if found else [heading]
    if missing:
        yield f"it lacked the sections {', '.join(missing)}"
    elif not re.search(r"\w", re.sub(r"\b(?:none|n/a)\b", "", body)):
        yield "its sections were all empty"
    wanted = distinctive_words(request)
    if sum(word in body for word in wanted) < min(3, ceil(len(wanted) / 3)):
        yield "it did not reflect the latest request"
    if lost := [name for name in kept if name not in text]:
        yield f"it left out {', '.join(lost[:10])}"
    if invented := [name for name in identifiers(text) if name.lower() not in source]:
        yield f"it invented {', '.join(invented[:10])}"
