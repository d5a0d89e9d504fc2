"""Media in an original. A model can make nothing of base64, so a label stands for it, and an image goes beside.

Media that has no text is stored as its JSON. The images of a result that has text are in a record of their own, and
those of folded steps are in the records of those steps. A label never changes the number of a line.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any

from ..._core.data import dumps, parse
from ..._core.history import Attachment, Image
from ..._core.owner import Owner
from ..._providers import media
from ..._stores.base import Store
from ..archive.records import Record
from ..archive.removed import IMAGES_VERSION, folds

_ENCODED = re.compile(r'"(?:data:[^",]{1,100},)?[\w+/=\\-]{40,}+"', re.ASCII)  # A string of JSON.
_HEADING = re.compile(r"(?m)^=== message (\d{1,9}): (?:media|result)\b.* ===$")
_SHORTEST_FILE = 200  # Characters. What is shorter, and no image, is more likely a hash or an id.
_DEEPEST = 20


class Labelled:
    """An original with labels in the place of its media."""

    def __init__(self, text: str) -> None:
        self.text = text
        self.images: dict[str, Image] = {}
        """By their labels."""
        self.has_folded_steps = False
        if text.startswith(("{", "[")) and _ENCODED.search(text):
            self._label_json()

    def add_stored_images(self, store: Store, owners: Sequence[Owner], ref: str) -> None:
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

        self.text = _HEADING.sub(with_labels, self.text)

    def _label(self, sort: str, data: str) -> str:
        size = f"{max(1, round(len(data) * 0.75 / 1000)):,} kB, not shown as text"
        image = media.image_in(data)
        if image is None:
            return f"[{sort}: {size}]"
        label = f"[image {len(self.images) + 1}: {image.media_type}, {size}]"
        self.images[label] = image
        return label


def _attachments(value: Any, label: str = "", depth: int = 0) -> Iterator[Attachment]:
    """`label` has the types and keys that lead to the value."""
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
