"""Giving back an original: a part small enough that recalling cannot overflow the window again, with media labelled.

A model can make nothing of base64, so a label stands for it, and an image goes beside. Media that has no text is stored
as its JSON. The images of a result that has text are in a record of their own, and those of folded steps are in the
records of those steps. A label never changes the number of a line.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..._core.data import dumps, parse
from ..._core.errors import InvalidInput
from ..._core.history import Attachment, Image
from ..._core.owner import Owner
from ..._providers import media
from ..._providers.counting import Count
from ..._settings.budget import budget_for
from ..._settings.groups import BudgetSettings
from ..._stores.base import Storage
from ..._text.shortening import fit
from ..archive.records import IMAGES_VERSION, Record, folds

Lines = str | int | tuple[int, int] | None
_MOST, _SHARE = 20_000, 0.2
_WINDOW = 1500
_AROUND = 150  # Characters on each side of a match in a long line.

_ENCODED = re.compile(r'"(?:data:[^",]{1,100},)?[\w+/=\\-]{40,}+"', re.ASCII)  # A string of JSON.
_MEDIA_HEADING = re.compile(r"(?m)^=== message (\d{1,9}): (?:media|result)\b.* ===$")
_SHORTEST_FILE = 200  # Characters. What is shorter, and no image, is more likely a hash or an id.
_DEEPEST = 20


def limit_for(settings: BudgetSettings) -> int:
    """The most tokens that one recall gives by default."""
    if not (settings.budget or settings.window or settings.model):
        return _MOST
    return min(_MOST, max(100, int(_SHARE * budget_for(settings))))


def select(text: str, lines: Lines, pattern: str | None, offset: int, limit: int | None, count: Count) -> str:
    """Apply the range, then the pattern, then skip `offset` characters, and stop at `limit` tokens."""
    first = 1
    if lines is not None:
        first, last = _range(lines)
        rows = text.split("\n")
        if first > len(rows):
            raise InvalidInput(f"lines: the original has only {len(rows):,} lines")
        text = "\n".join(rows[first - 1 : last])
    if pattern is not None:
        text = "\n".join(_matches(text, pattern, first)) or "[No line matches.]"
    if offset > len(text):
        raise InvalidInput(f"offset: there are only {len(text):,} characters")
    if limit is None:
        return text[offset:]

    def page(size: int) -> str:
        if offset + size >= len(text):
            return text[offset:]
        end = text.rfind("\n", offset + size // 2, offset + size) + 1 or offset + size
        onward = f"offset={end}"
        if pattern is None and text[end - 1 : end] == "\n":
            onward = f"lines={first + text.count(chr(10), 0, end)}-"
        return f"{text[offset:end].removesuffix(chr(10))}\n[Cut for size. The rest: {onward}]"

    # Runs of blanks take few tokens, so a text can be far longer than `fit` would try and still be whole.
    if len(text) - offset <= 100 * limit and count(text[offset:]) <= limit:
        return text[offset:]
    return fit(page, len(text) - offset, limit, count)


def _range(lines: Lines) -> tuple[int, int | None]:
    """The first and the last line. None for the last means up to the end."""
    typed = str(lines)
    if isinstance(lines, (tuple, list)):
        typed = "-".join(map(str, lines))
    if match := re.fullmatch(r" *+(\d{0,12}) *+([-:,])? *+(\d{0,12}) *+", typed):
        first = int(match[1] or 1)
        last = int(match[3] or first)
        if first > 0 and match[2] and not match[3]:
            return first, None
        if 0 < first <= last:
            return first, last
    raise InvalidInput(f"lines: expected a range such as 10-40, counted from 1, not {lines!r:.40}")


def _matches(text: str, pattern: str, first: int) -> Iterator[str]:
    try:
        compiled = re.compile(pattern)
    except (re.error, TypeError, OverflowError, RecursionError) as error:
        raise InvalidInput(f"pattern: {pattern!r:.60} is not a regular expression: {error}") from None
    for number, line in enumerate(text.split("\n"), first):
        if len(line) <= 4 * _AROUND:
            if compiled.search(line):
                yield f"{number}: {line}"
            continue
        at = 0
        while at < len(line):
            # A pattern such as `.*x` takes quadratic time, so a long line is searched a window at a time.
            if (match := compiled.search(line, at, at + _WINDOW)) is None:
                at += _WINDOW - 2 * _AROUND
                continue
            start, at = max(0, match.start() - _AROUND), match.end() + _AROUND
            yield f"{number}: {'…' * bool(start)}{line[start:at]}{'…' * (at < len(line))}"


class Labelled:
    """An original with labels in the place of its media."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.images: dict[str, Image] = {}
        """The images in the original, by their labels."""
        self.has_folded_steps = False
        if text.startswith(("{", "[")) and _ENCODED.search(text):
            self._label_json()

    def add_stored_images(self, store: Storage, owners: Sequence[Owner], ref: str) -> None:
        """Add the images that left the view together with this text."""
        key = Record.IMAGES.key(ref)
        for owner in owners:
            record = store.find(owner, [key]).get(key)
            if record and record["version"] == IMAGES_VERSION:
                self.text += "".join(f"\n{self._label('image', data)}" for data in record["images"])
                return
            chain = [steps for _, steps in folds(store, owner, ref)]
            if chain and chain[-1]["earlier"] is None:  # Without the first fold, the messages' numbers are unknown.
                self._label_steps([message for steps in reversed(chain) for message in steps["messages"]])
                return

    def _label_json(self) -> None:
        sorts = {data: sort for sort, data in _attachments(parse(self.text.encode(errors="replace")))}

        def replaced(string: re.Match[str]) -> str:
            data = parse(string[0])
            if data in sorts and (len(data) >= _SHORTEST_FILE or media.image_in(data)):
                return dumps(self._label(sorts[data], data))
            return string[0]

        self.text = _ENCODED.sub(replaced, self.text)

    def _label_steps(self, messages: Sequence[Any]) -> None:
        """A message's labels go after the heading of its first result or image."""
        self.has_folded_steps = True
        unlabelled = dict(enumerate(messages, 1))

        def with_labels(heading: re.Match[str]) -> str:
            found = _attachments(unlabelled.pop(int(heading[1]), None))
            return " ".join([heading[0], *(self._label(*attachment) for attachment in found if attachment.data)])

        self.text = _MEDIA_HEADING.sub(with_labels, self.text)

    def _label(self, sort: str, data: str) -> str:
        size = f"{max(1, round(len(data) * 0.75 / 1000)):,} kB, not shown as text"
        image = media.image_in(data)
        if image is None:
            return f"[{sort}: {size}]"
        label = f"[image {len(self.images) + 1}: {image.media_type}, {size}]"
        self.images[label] = image
        return label


def _attachments(value: Any, label: str = "", depth: int = 0) -> Iterator[Attachment]:
    """The media in a value, at any depth. `label` has the types and keys that lead to the value."""
    if depth > _DEEPEST:
        return
    if isinstance(value, list):
        for item in value:
            yield from _attachments(item, label, depth + 1)
    elif isinstance(value, dict):
        label = f"{label} {value.get('type')!s:.40}"
        for key, item in value.items():
            if found := media.in_field(value, key, label):
                yield found
            else:
                yield from _attachments(item, f"{label} {key}", depth + 1)
