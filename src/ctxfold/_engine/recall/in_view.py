"""How much of a passage the model can see already."""

from ..._core.cache import cached_property
from ..._core.edits import Replace
from ..._text.prose import pieces_of
from ..view import DraftView
from .passages import Passage


class InView:
    """That of one view."""

    def __init__(self, view: DraftView) -> None:
        self._view = view
        self._shares: dict[Passage, float] = {}

    def share(self, passage: Passage) -> float:
        """From 0 to 1. A checkpoint may have some sentences of what the agent said."""
        if passage not in self._shares:
            self._shares[passage] = self._share(passage)
        return self._shares[passage]

    def _share(self, passage: Passage) -> float:
        view, text = self._view, passage.text
        if not passage.origin:
            is_kept = passage.at >= max(view.start, view.reset or 0) and passage.at not in view.dropped
            if is_kept and (passage.at not in self._stand_ins or text in self._stand_ins[passage.at]):
                return 1
        if text in self._added:
            return 1
        if not passage.is_dialogue:
            return 0
        sentences = (text[piece.start : piece.end] for piece in pieces_of(text))
        return sum(len(sentence) for sentence in sentences if sentence in self._added) / len(text)

    @cached_property
    def _stand_ins(self) -> dict[int, str]:
        """The stubs and the clipped texts of each message that has any."""
        found: dict[int, str] = {}
        for edit in self._view.edits:
            if isinstance(edit, Replace):
                found[edit.at] = found.get(edit.at, "") + edit.text
        return found

    @cached_property
    def _added(self) -> str:
        """The checkpoint, and what has been recalled before."""
        texts = [edit.text for edit in self._view.recalls]
        if self._view.fold:
            texts += [text for _, text in self._view.fold.notes]
        return "\n".join(texts)
