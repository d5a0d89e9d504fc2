"""The fixed phrases of what the engine writes, which are in a file for each language."""

import re
import tomllib
from collections.abc import Iterable, Mapping
from functools import cache
from pathlib import Path

Wording = Mapping[str, str]
LANGUAGES = ("en", "zh")


@cache
def load(language: str) -> Wording:
    """The phrases in one language."""
    return tomllib.loads(Path(__file__).with_name(f"{language}.toml").read_text(encoding="utf-8"))


@cache
def for_a_brief(language: str) -> Wording:
    """The same phrases, for a reader who did not take the steps."""
    return {**load(language), **load(f"brief-{language}")}


def named(wording: Wording, role: str, author: str) -> str:
    """A speaker whose message had a name. Nothing stays of the name that could end a label."""
    name = re.sub(r"[^\w.@-]+", " ", author[:64]).strip()
    return wording[f"named_{role}"].format(name=f"[{name}]")


def language_of(typed: Iterable[str]) -> str:
    """Chinese if that is what a user's latest turns are mostly in, and else English. The newest comes first."""
    sample = ""
    for text in typed:
        sample += text[:300]
        if len(sample) >= 6000:
            break
    han = len(re.findall("[\u4e00-\u9fff]", sample))
    if not han:
        return "en"
    kana = len(re.findall("[\u3040-\u30ff]", sample))
    latin_words = len(re.findall("[A-Za-z]+", sample))
    if han > max(latin_words, 5 * kana):  # Japanese has Han characters too.
        return "zh"
    return "en"
