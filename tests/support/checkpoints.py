"""Folding a scripted conversation, and reading the checkpoint as the next agent would."""

import re

from ctxfold import Compactor

from .dialects import ANTHROPIC, CHAT, strings
from .histories import Script

_QUOTED = r'(?: "(?P<line>[^"\n]*)"$|\n(?P<fence>`{3,})\n(?P<block>(?s:.*?))\n(?P=fence)$)'


def begin(request="Tidy up the greenhouse controller.", dialect=CHAT):
    """A conversation with enough work in it to be worth folding."""
    return Script(dialect).user(request).work(6, size=60)


def checkpoint_in(messages):
    return next(text for text in strings(messages) if re.match(r"\[ctxfold:\S+ checkpoint", text))


def fold(script, plan=None, **settings):
    """The checkpoint of everything so far. It is in English, whatever the user writes in."""
    compactor = Compactor(**{"budget": 30_000, "tail": 0, "language": "en", **settings})
    view = compactor.compact(script.work(2, size=2).messages, format=script.dialect.name, plan=plan)
    script.dialect.check(view.messages)
    return checkpoint_in(view.messages)


def flagged(script):
    """Set the error flag on the latest result."""
    assert script.dialect is ANTHROPIC
    script.messages[-1]["content"][0]["is_error"] = True
    return script


def entries(text):
    """Each line outside a quotation, with the text that it quotes, if any."""
    for match in re.finditer(rf"(?m)^(?P<label>[^\n]+?)(?:{_QUOTED}|$)", text):
        yield match["label"], match["line"] or match["block"] or "", match[0]


def section(text, title):
    """What stands under a heading, or nothing if there is no such section."""
    found, is_inside = [], False
    for label, _, whole in entries(text):
        if label.startswith(("## ", "The folded steps", "If you need a detail")):
            is_inside = label.startswith(f"## {title}")
        elif is_inside:
            found.append(whole)
    return "\n".join(found)


def dialogue(text):
    """The labels and the words of the dialogue, in order."""
    return [(label, words) for label, words, _ in entries(section(text, "Requests"))]


def users_words(text):
    """All that the checkpoint gives the user's authority."""
    return [words for label, words, _ in entries(text) if label.startswith("User")]
