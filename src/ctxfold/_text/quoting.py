"""Quoting a text inside one that ctxfold writes, so that it cannot close or forge a section."""

import re
from collections.abc import Iterable

_FENCE = re.compile("```+")


def quote(text: str) -> str:
    """The text exactly as it is, between delimiters that it does not contain, to be put after a label."""
    if '"' not in text and text.isprintable():
        return f' "{text}"'
    fence = "```"
    if fence in text:
        fence = max(_FENCE.findall(text)) + "`"
    return f"\n{fence}\n{text}\n{fence}"


def section(title: str, entries: Iterable[str]) -> str:
    """A heading with its entries, or nothing if there are none."""
    body = "\n".join(entries)
    if not body:
        return ""
    return f"## {title}\n{body}"
