"""Finding the blocks that are set apart from the text around them, by their shape and whatever they say.

A harness has one way to reach the model in the middle of a turn, which is to add such a block to a result. A file or a
page can end in the same way, so finding one says nothing about who wrote it.
"""

import re

from .speakers import HARNESS_TAG

_CLOSING_TAG = re.compile(r"</([^\s<>/]{1,80})>\Z")
_RULED_LINE = r"(?:---|<<<) ?\w[^\n]{0,300}(?:---|>>>)"
_OPENS_RULED = re.compile(_RULED_LINE + r"\n")
_RULED_OPENING, _RULED_CLOSING = re.compile(rf"\n\n(?={_RULED_LINE}\n)"), re.compile(rf"\n{_RULED_LINE}\Z")
_LONGEST_CLOSING = 400  # Characters.
_MOST_BLOCKS, _DEEPEST = 40, 8  # Past these a text is a document in markup, and a search of it could take long.


def tag_around(text: str) -> str:
    """The name of the last element of a text that consists of nothing but elements, or else nothing."""
    text = text.strip()
    elements = _last_elements(text) if text.startswith("<") else []
    if elements and elements[-1][0] == 0:
        return elements[0][2]
    return ""


def blocks_at_end(result: str) -> list[str]:
    """The blocks that follow a tool's own output, in order."""
    if not result[-_LONGEST_CLOSING:].rstrip().endswith((">", "---")):
        return []
    blocks, end = [], len(result)
    for start, element_end, name in _last_elements(result):
        if not _is_added(result, start, name):
            break
        blocks.append(result[start:element_end])
        end = start
    if ruled := _last_ruled_block(result[:end].rstrip()):
        blocks.append(ruled)
    return blocks[::-1]


def without_known_blocks(result: str) -> str:
    """A result without the blocks in a harness's tags that follow its output."""
    for block in reversed(blocks_at_end(result)):
        start = result.rindex(block)
        if not (start and HARNESS_TAG.match(block)):
            break
        result = result[:start].removesuffix("\n")
    return result


def _is_added(result: str, start: int, name: str) -> bool:
    """Output that is markup itself ends in its own elements. A block after those has a gap, and a made-up name."""
    if HARNESS_TAG.match(result, start):
        return True
    if not result[:100].lstrip().startswith("<"):
        return result[start - 1] == "\n"
    return result.endswith("\n\n", 0, start) and not name.isalnum()


def _last_elements(text: str) -> list[tuple[int, int, str]]:
    """The start, the end and the name of each element of the run that a text ends in, from the last one back."""
    elements: list[tuple[int, int, str]] = []
    end = len(text)
    while len(elements) < _MOST_BLOCKS:
        window = max(0, end - _LONGEST_CLOSING)
        end = window + len(text[window:end].rstrip())
        closing = _CLOSING_TAG.search(text, window, end)
        start = _opening_of(text, closing) if closing else -1
        if closing is None or start < 0:
            break
        elements.append((start, end, closing[1]))
        end = start
    return elements


def _opening_of(text: str, closing: re.Match[str]) -> int:
    """Where the element that a tag closes begins, or -1. Its text may have whole elements of the same name."""
    start, found = closing.start(), -1
    for opened in range(1, _DEEPEST):
        start = text.rfind(f"<{closing[1]}", 0, start)
        if start < 0:
            break
        found = start
        if text.count(closing[0], start, closing.end()) <= opened:
            break
    return found


def _last_ruled_block(text: str) -> str:
    """A block between lines such as `--- Context ---`. Output that opens with such a line has them of its own."""
    if _OPENS_RULED.match(text) or not _RULED_CLOSING.search(text, max(0, len(text) - _LONGEST_CLOSING)):
        return ""
    opening = _RULED_OPENING.search(text)
    return text[opening.end() :] if opening else ""
