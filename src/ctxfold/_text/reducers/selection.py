"""Choosing lines by how much they matter, and showing them in their own order."""

from collections.abc import Iterable, Mapping, Sequence

_LONGEST = 400  # Characters of a line, unless a reducer says otherwise.
_MISSES = 20  # After this many that did not fit, the rest are not tried.


class Selection:
    """Some of a text's lines, within a size in characters. `remarks` are added to the ends of lines."""

    def __init__(
        self,
        lines: Sequence[str],
        size: int,
        *,
        remarks: Mapping[int, str] | None = None,
        numbered: bool = True,
        longest: int = _LONGEST,
    ) -> None:
        self._lines, self._remarks, self._numbered, self._longest = lines, remarks or {}, numbered, longest
        self._gap_size = len(self._gap(len(lines) - 2, len(lines))) + 1
        self._size, self._spare = size, size - self._gap_size
        self._chosen: dict[int, str] = {}

    def take(self, places: Iterable[int], share: float = 1) -> None:
        """Add these lines in turn, within a share of the size."""
        self.take_groups(([at] for at in places), share)

    def take_unbroken(self, places: Iterable[int], share: float = 1) -> None:
        """The same, but only up to the first that does not fit."""
        self.take_groups(([at] for at in places), share, patience=0)

    def take_groups(self, groups: Iterable[Iterable[int]], share: float = 1, patience: int = _MISSES) -> None:
        """Add groups of lines that each come whole or not at all."""
        floor, misses = max(0, self._spare - share * self._size), 0
        for group in groups:
            new = {at: self._shown(at) for at in group if 0 <= at < len(self._lines) and at not in self._chosen}
            cost = sum(len(line) + 1 for line in new.values())
            for at in new:  # A line may split a gap in two, or close one.
                has_before = at == 0 or at - 1 in self._chosen or at - 1 in new
                has_after = at + 1 == len(self._lines) or at + 1 in self._chosen
                cost += self._gap_size * (1 - has_before - has_after)
            if self._spare - cost >= floor:
                self._spare -= cost
                self._chosen |= new
            elif (misses := misses + 1) > patience:
                break

    def __str__(self) -> str:
        shown, expected = [], 0
        for at in [*sorted(self._chosen), len(self._lines)]:
            if at - expected == 1 and len(self._shown(expected)) < self._gap_size:
                shown.append(self._shown(expected))
            elif any(self._lines[skipped].strip() for skipped in range(expected, at)):
                shown.append(self._gap(expected, at))
            if at in self._chosen:
                shown.append(self._chosen[at])
            expected = at + 1
        return "\n".join(shown)

    def _shown(self, at: int) -> str:
        return cut(self._lines[at], self._longest) + self._remarks.get(at, "")

    def _gap(self, start: int, end: int) -> str:
        if not self._numbered:
            return "[…]"
        return f"[… lines {start + 1}-{end} left out …]"


def cut(text: str, size: int) -> str:
    """The start of a text, with a mark if there is more. It ends between words if it can, so no number is halved."""
    if len(text) <= size:
        return text
    end = text.rfind(" ", size // 2, size + 1)
    return text[: end if end > 0 else size] + "…"
