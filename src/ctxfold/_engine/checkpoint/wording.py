"""The checkpoint's fixed phrases, and its way of quoting."""

import re
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

from ..._core.counting import Count
from ..draft import Draft
from .turns import said

Wording = Mapping[str, str]


def wording_for(draft: Draft) -> Wording:
    """The phrases in the configured language, or else in Chinese if that is what the user mostly writes."""
    language = draft.terms.config.language
    if language == "auto":
        texts = (
            p.text[:300] for step in draft.history.steps for _, p in said(draft.history, step) if p.source == "typed"
        )
        sample = "".join(texts)[-6000:]
        han, kana, words = (len(re.findall(p, sample)) for p in ("[\u4e00-\u9fff]", "[\u3040-\u30ff]", "[A-Za-z]+"))
        language = "zh" if han > max(words, 5 * kana) else "en"
    return _load(language)


@cache
def _load(language: str) -> Wording:
    import tomllib

    return tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text(encoding="utf-8"))


def quote(text: str) -> str:
    """The text exactly as it is, between delimiters that it does not contain. It follows a label."""
    if '"' not in text and text.isprintable():
        return f' "{text}"'
    fence = "`" * max(3, 1 + max(map(len, re.findall("`+", text)), default=0))
    return f"\n{fence}\n{text}\n{fence}"


def section(title: str, entries: Iterable[str]) -> str:
    """A heading with its entries, or nothing if there are none."""
    body = "\n".join(entries)
    return f"## {title}\n{body}" if body else ""


def affordable(entries: Iterable[str], limit: int, count: Count) -> list[str]:
    """The first entries, as many as fit."""
    taken = []
    for entry in entries:
        if (limit := limit - count(entry) - 1) < 0:
            break
        taken.append(entry)
    return taken
