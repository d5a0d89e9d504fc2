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
_MOST_ALIKE = 2  # More elements of one unknown name are the rows of some data.
_MOST_BLOCKS, _DEEPEST = 40, 8  # Past these a text is a document in markup, and a search of it could take long.


def tag_around(text: str) -> str:
    """The name of the last element of a text that consists of nothing but elements, or else nothing."""
    text = text.strip()
    elements = _last_elements(text, len(text)) if text.startswith("<") else []
    if elements and elements[-1][0] == 0:
        return elements[0][2]
    return ""


def blocks_at_end(result: str) -> list[str]:
    """The blocks that follow a tool's own output, in order."""
    ending = result[-_LONGEST_CLOSING:].rstrip()
    if ">" not in ending and not ending.endswith("---"):
        return []
    blocks, end = [], len(result)
    if not ending.endswith((">", "---")):  # A line such as an exit status may follow the blocks.
        end = result.rfind(">") + 1
    if ruled := _ruled_block(result, end):
        blocks.append(ruled)
        end = result.rindex(ruled, 0, end)
    elements = _last_elements(result, end)
    names = [name for _, _, name in elements]
    for start, element_end, name in elements:
        is_data = names.count(name) > _MOST_ALIKE or not ending.endswith((">", "---"))
        if not HARNESS_TAG.match(result, start) and (is_data or not _looks_added(result, start, element_end, name)):
            break
        blocks.append(result[start:element_end])
        end = start
    if elements and (ruled := _ruled_block(result, end)):
        blocks.append(ruled)
    return blocks[::-1]


def without_known_blocks(result: str) -> str:
    """A result without the blocks in a harness's tags that follow its output."""
    for block in reversed(blocks_at_end(result)):
        start = result.rindex(block)
        if not (start and HARNESS_TAG.match(block)) or result[start + len(block) :].strip():
            break
        result = result[:start].removesuffix("\n")
    return result


def _looks_added(result: str, start: int, end: int, name: str) -> bool:
    """Whether an element in an unknown tag may be a harness's. Output that is markup ends in elements of its own."""
    is_document = name in ("script", "style") or (name.isalnum() and result.count("</", start, end) > _DEEPEST)
    gap = "\n\n" if result[:100].lstrip().startswith("<") else "\n"
    return result.endswith(gap, 0, start) and not is_document


def _last_elements(text: str, end: int) -> list[tuple[int, int, str]]:
    """The start, the end and the name of each element of the run that a text ends in, from the last one back."""
    elements: list[tuple[int, int, str]] = []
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
    """Where the element that a tag closes begins, or -1. Its text may mention the tag, or hold a whole pair of them."""
    opening, start, found = f"<{closing[1]}", closing.start(), -1
    for _ in range(_DEEPEST):
        start = text.rfind(opening, 0, start)
        if start < 0:
            break
        starts_line = start == 0 or text[start - 1] == "\n"
        opened, closed = (text.count(tag, start, closing.end()) for tag in (opening, closing[0]))
        if opened >= closed and starts_line:
            return start if found < 0 or text.find(closing[0], start, found) < 0 else found
        if opened >= closed and found < 0:
            found = start
    return found


def _ruled_block(text: str, end: int) -> str:
    """The block between lines such as `--- Context ---` that ends here. Output that opens with one has its own."""
    text = text[:end].rstrip() if text[max(0, end - _LONGEST_CLOSING) : end].rstrip().endswith(("---", ">>>")) else ""
    if _OPENS_RULED.match(text) or not _RULED_CLOSING.search(text, max(0, len(text) - _LONGEST_CLOSING)):
        return ""
    opening = _RULED_OPENING.search(text)
    return text[opening.end() :] if opening else ""
