"""Any text: its head and tail, with mentioned lines and errors between them, or only its head."""

from functools import partial
from itertools import accumulate, islice

from ..._core.report import pluralize
from ..shortening import ERROR_WORD, Excerpts, Range, head
from .choosing import mentioned
from .source import LongText, Shorten

_MOST_MENTIONED, _LONGEST_MENTIONED = 30, 600  # Lines, and the characters of one.
_FEW_ERRORS = 5


def reducer(source: LongText, head_only: bool) -> Shorten:
    """Takes every text, so this reducer is the last one tried."""
    lines = source.text.count("\n") + 1
    opening = source.note(f"Too long to show whole ({pluralize(lines, 'line')}).")
    excerpt: Shorten
    if head_only:
        excerpt = partial(head, source.text)
    elif source.origin == "source" and any(islice(ERROR_WORD.finditer(source.text), _FEW_ERRORS, None)):
        # In code "error" is a word like any other. A file that has it only a few times may be a program's output.
        excerpt = Excerpts(source.text, None, _mentioned_lines(source))
    else:
        excerpt = Excerpts(source.text, ERROR_WORD, _mentioned_lines(source))
    return lambda size: f"{opening}\n{excerpt(size)}".rstrip()


def _mentioned_lines(source: LongText) -> list[Range]:
    lines = source.text.split("\n")
    starts = [0, *accumulate(len(line) + 1 for line in lines)]
    short = [at for at in mentioned(lines, source.asked) if len(lines[at]) <= _LONGEST_MENTIONED]
    return [(starts[at], min(starts[at + 1], len(source.text))) for at in short[:_MOST_MENTIONED]]
