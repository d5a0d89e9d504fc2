"""Steps as a summarizer reads them: redacted text, labelled with who wrote it, and markers for media."""

from collections.abc import Iterator

from ..._core.edits import Replace
from ..._core.history import History, Part
from ..._engine.view import DraftView
from ..._meaning.speakers import utterances
from ..._settings.groups import ContentSettings
from ..._summary.audit import distinctive_words, identifiers
from ..._summary.author import LabelledText, Material
from ..._text.redact import redacted
from ..._text.shortening import one_line

_USER, _AGENT, _EARLIER = "User:", "Agent:", "Notes on earlier steps, not the user's words:"
_HARNESS = "Added by the agent's program, not the user's words:"
_LABELS = {"typed": _USER, "earlier": _EARLIER}
_LISTING_ABOVE = 3  # An output with more identifiers is a listing, and none of them stands out.
_MOST_IDENTIFIERS = 40


def material(history: History, end: int, settings: ContentSettings) -> Material:
    """The originals of the first `end` messages."""
    entries = list(_entries(DraftView(history, (), len), end, settings))
    typed = [text for label, text in reversed(entries) if label == _USER]
    # "Go on" says nothing that a summary could reflect.
    request = next((text for text in typed if len(distinctive_words(text[:1000])) > 1), "")
    names = [name for text in typed for name in identifiers(text)]
    for _, text in reversed(entries):
        if len(names) >= _MOST_IDENTIFIERS:
            break
        found = identifiers(text)
        if len(found) <= _LISTING_ABOVE:
            names += [name for name in found if name not in names]
    return Material(entries, request, list(dict.fromkeys(names))[:_MOST_IDENTIFIERS])


def in_view(view: DraftView, end: int, settings: ContentSettings) -> list[LabelledText]:
    """What a view shows of the first `end` messages."""
    notes = []
    if view.fold:
        notes = [(_EARLIER, redacted(text, settings)) for _, text in view.fold.notes]
    return [*notes, *_entries(view, end, settings)]


def _entries(view: DraftView, end: int, settings: ContentSettings) -> Iterator[LabelledText]:
    tools: dict[str, str] = {}
    for spot in view.history.spots(view.start, end):
        part, role = spot.part, view.history.messages[spot.at].role
        if part.kind == "result":
            role = "tool"
        if part.kind == "call":
            tools[part.id] = one_line(part.name, 60)
        if settings.roles.get(role) == "drop":
            continue
        edit = view.edit_of(spot)
        for label, text in _labelled(part, role, tools.get(part.id, "a tool")):
            if isinstance(edit, Replace):
                text = edit.text
            if text := redacted(text, settings):
                yield label, text


def _labelled(part: Part, role: str, tool: str) -> Iterator[LabelledText]:
    if part.kind == "call":
        yield f"Agent called {tool}:", part.text or "{}"
    elif part.kind == "result":
        media = "\n[image]" * part.images
        if part.extra_tokens and not media:
            media = "\n[attachment]"
        yield f"{'Error' if part.failed else 'Output'} from {tool}:", (part.text + media).strip("\n")
    elif part.kind == "media":
        yield "Attached:", f"[{part.name or 'attachment'}]"
    elif part.kind == "summary":
        yield _EARLIER, part.text
    elif part.kind == "text" and role == "user":
        yield from ((_LABELS.get(speaker, _HARNESS), text) for speaker, text in utterances(part))
    elif part.kind == "text" and role == "assistant":
        yield _AGENT, part.text
    elif part.kind == "text":
        yield _HARNESS, part.text
    elif part.kind == "other":
        yield "Other data:", part.text
