"""Steps as a summarizer reads them: redacted text, labelled with its source, and markers for media."""

from collections.abc import Iterator

from .._core.history import Kind, Spot
from .._core.speakers import passages
from .._engine.actions import safe
from .._engine.clip import one_line
from .._engine.draft import Draft
from .._summary.audit import identifiers, telling
from .._summary.author import Record

_USER, _AGENT, _EARLIER = "User:", "Agent:", "Notes on earlier steps, not the user's words:"
_HARNESS = "Added by the agent's program, not the user's words:"
_LABELS = {"typed": _USER, "earlier": _EARLIER}
_FEW = 3  # An output with more identifiers than this is a listing, and none of them stands out.
_MOST = 40


def record(draft: Draft, end: int) -> Record:
    """The originals of the first `end` messages."""
    entries = list(_entries(draft, 0, end, edited=False))
    typed = [text for label, text in reversed(entries) if label == _USER]
    # "Go on" says nothing that a summary could reflect.
    request = next((text for text in typed if len(telling(text[:1000])) > 1), "")
    names = [name for text in typed for name in identifiers(text)]
    for _, text in reversed(entries):
        if len(names) >= _MOST:
            break
        if len(found := identifiers(text)) <= _FEW:
            names += [name for name in found if name not in names]
    return Record(entries, request, list(dict.fromkeys(names))[:_MOST])


def in_view(draft: Draft, end: int) -> list[tuple[str, str]]:
    """What the view shows of the first `end` messages."""
    notes = [(_EARLIER, safe(text, draft.terms.config)) for _, text in draft.fold.notes] if draft.fold else []
    return [*notes, *_entries(draft, draft.start, end, edited=True)]


def _entries(draft: Draft, start: int, end: int, edited: bool) -> Iterator[tuple[str, str]]:
    config, tools = draft.terms.config, dict[str, str]()
    for spot in draft.history.spots(start, end):
        part = spot.part
        role = "tool" if part.kind is Kind.RESULT else draft.history.messages[spot.at].role
        if part.kind is Kind.CALL:
            tools[part.id] = one_line(part.name, 60)
        if config.roles.get(role) != "drop":
            shown = getattr(draft.edit_of(spot), "text", None) if edited else None
            for label, text in _labelled(spot, role, tools.get(part.id, "a tool")):
                if text := safe(text if shown is None else shown, config):
                    yield label, text


def _labelled(spot: Spot, role: str, tool: str) -> Iterator[tuple[str, str]]:
    part = spot.part
    if part.kind is Kind.CALL:
        yield f"Agent called {tool}:", part.text or "{}"
    elif part.kind is Kind.RESULT:
        media = "\n[image]" * part.images or "\n[attachment]" * bool(part.extra_tokens)
        yield f"{'Error' if part.failed else 'Output'} from {tool}:", (part.text + media).strip("\n")
    elif part.kind is Kind.MEDIA:
        yield "Attached:", f"[{part.name or 'attachment'}]"
    elif part.kind is Kind.SUMMARY:
        yield _EARLIER, part.text
    elif part.kind is Kind.TEXT and role == "user":
        yield from ((_LABELS.get(source, _HARNESS), text) for source, text in passages(part))
    elif part.kind is Kind.TEXT:
        yield _AGENT if role == "assistant" else _HARNESS, part.text
    elif part.kind is Kind.OTHER:
        yield "Other data:", part.text
