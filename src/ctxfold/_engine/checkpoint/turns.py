"""The ledger's turns: what the user asked, and what came of it."""

from dataclasses import dataclass
from typing import Literal

from ..._core import markers
from ..._core.history import History, Kind, Step
from ..._core.speakers import Passage, passages


@dataclass(slots=True)
class Turn:
    """What the user typed in one message."""

    at: int
    text: str
    media: list[str]
    status: Literal["answered", "interrupted", "in_progress"] = "in_progress"
    conclusion: str = ""
    """The agent's last word on it."""
    concluded_at: int = 0


def said(history: History, step: Step) -> list[tuple[int, Passage]]:
    """The passages in a step that neither the agent nor a tool wrote, each with its message's place."""
    if "said" not in step.memo:
        step.memo["said"] = found = []
        for at, _, part in history.spots(step.start, step.end):
            if part.kind is Kind.TEXT and history.messages[at].role == "user":
                found += [(at, passage) for passage in passages(part)]
            elif part.kind is Kind.SUMMARY or (part.kind is Kind.TEXT and _is_checkpoint(markers.opening(part))):
                found.append((at, Passage("earlier", part.text)))
    known: list[tuple[int, Passage]] = step.memo["said"]
    return known


def reply_text(history: History, step: Step) -> str:
    """What the agent wrote in a step, beside its calls."""
    spots = history.spots(step.start, step.end)
    texts = (
        p.text
        for at, _, p in spots
        if p.kind is Kind.TEXT and history.messages[at].role == "assistant" and not markers.opening(p)
    )
    return "\n".join(texts).strip()


def turns(history: History) -> list[Turn]:
    """Every turn of the history."""
    found: list[Turn] = []
    waiting: list[Turn] = []  # Messages sent one after another share their answer.
    worked = False
    for step in history.steps:
        if history.messages[step.start].role == "assistant":
            worked = True
            final = "" if step.pairs else reply_text(history, step)
            for turn in waiting if final else ():
                turn.status = "answered"
            # A word of acknowledgement to the harness does not replace a real answer.
            if final and waiting and len(final) > min(80, len(waiting[-1].conclusion)):
                waiting[-1].conclusion, waiting[-1].concluded_at = final, step.start
        for at, passage in said(history, step):
            if passage.source != "typed":
                continue
            if found and found[-1].at == at:
                found[-1].text += "\n" + passage.text
                continue
            if worked:
                for turn in waiting:
                    turn.status = "interrupted" if turn.status == "in_progress" else turn.status
                waiting, worked = [], False
            found.append(Turn(at, passage.text, [p.name for p in history.messages[at].parts if p.kind is Kind.MEDIA]))
            waiting.append(found[-1])
    # The agent may be at work again after an answer, woken by its harness.
    if waiting and history.steps[-1].pairs:
        waiting[-1].status = "in_progress"
    return found


def _is_checkpoint(marker: markers.Marker | None) -> bool:
    return marker is not None and marker.what == "checkpoint"
