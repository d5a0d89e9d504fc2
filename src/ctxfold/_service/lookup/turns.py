"""Storing every step of a conversation, so that the scope's other conversations can find it and recall from it."""

import logging
import time
from bisect import bisect_right
from collections.abc import Iterator, Sequence

from msgspec.structs import replace

from ..._core.data import Json
from ..._core.errors import StoreError
from ..._core.history import History, Step
from ..._core.owner import Owner
from ..._core.report import Hit
from ..._engine.dates import day_of, day_sent
from ..._engine.facts import Facts
from ..._engine.recall.passages import (
    REPLIES,
    OtherConversation,
    Passage,
    PassageSpeaker,
    is_short_reply,
    passages_of,
    questions_in,
)
from ..._formats.reader import Given
from ..._formats.steps import build
from ..._settings.groups import ContentSettings
from ..._stores.base import Storage, Text
from ..._text.passages import chunks
from ..._text.redact import redacted
from ..archive.originals import text_of_messages
from ..archive.records import Record, answer_digest, turn_ref, turn_refs
from ..archive.unfolding import Unfolded
from ..meter import Meter
from .searching import Searcher

_USUALLY_NEW = 8  # Steps. If the step before the last so many is stored, all earlier steps are.
_LINK_VERSION = 1
_HITS, _FOLLOWED = 60, 3
_LONGEST = 50_000  # Characters of one text that can be recalled. Search still finds the rest.
_ROLES = {"user": "user", "agent": "assistant", "call": "assistant", "report": "tool", "output": "tool"}
_Stored = tuple[PassageSpeaker, str, str, str]


def keep(store: Storage, owner: Owner, facts: Facts, heals: bool) -> None:
    """Store the steps that the store lacks. With `heals`, any step may be lost, and not only the newest."""
    history = facts.history
    steps = [step for step in history.steps if not step.pending]
    new = _missing(store, owner, history, steps[-_USUALLY_NEW - 1 :])
    if heals or len(new) > _USUALLY_NEW:
        new = _missing(store, owner, history, steps)
    originals: dict[str, Text] = {}
    records: dict[str, Json] = {}
    for step in new:
        # An answer is stored with its question, since only the question may have the words that are looked for.
        together = [step]
        if step.start and _answers(history, step):
            together.insert(0, history.step_at(step.start - 1))
        ref = turn_ref(history, step.end)
        originals[ref] = text_of_messages(history, together[0].start, step.end)
        # Another conversation could not tell what has become of a file since, so its text is only there for search.
        passages = [one for part in together for one in passages_of(facts.of(part)) if not (one.start or one.files)]
        passages = [one for one in passages if not one.is_inherited]  # The session that said them has them too.
        texts = [[passage.speaker, passage.call, passage.whole[:_LONGEST]] for passage in passages]
        record = records[Record.TURN.key(ref)] = {"time": time.time(), "end": step.end, "texts": texts}
        if any(passage.author for passage in passages):
            record["authors"] = [passage.author for passage in passages]
        if day := day_sent(history.messages[step.start]) or day_sent(history.messages[together[0].start]):
            record["sent"] = day
        records |= {key: {"version": _LINK_VERSION, "ref": ref} for key in _links_to(step, facts)}
    if new:
        store.put(owner, originals, records)


def keep_with_answer(store: Storage, meter: Meter, owner: Owner, unfolded: Unfolded, answer: str) -> None:
    """Store the steps that the store lacks, and the answer that follows them, which no later request may ever bring.

    The reply has been paid for by now, so a store that fails is no reason to withhold it.
    """
    request, given, format = unfolded.request, unfolded.given, unfolded.request.format
    history = given.history
    try:
        if answer.strip():
            # The request stored its own steps. If they are gone, the conversation was forgotten while the model wrote.
            if not history.steps or not store.held(owner, turn_refs(history, len(history.messages))):
                return
            reply = meter.reader.message(format, format.say("assistant", answer))
            messages = [*history.messages, replace(reply, digest=answer_digest(reply))]
            given = Given(build(messages, format.grammar, history), [*given.originals, None])
        keep(store, owner, meter.facts(request, given, unfolded.branch.workings), False)
    except StoreError as error:
        logging.getLogger("ctxfold").warning("an answer was not stored for other conversations: %s", error)


def matching(searcher: Searcher, config: ContentSettings, owner: Owner, history: History, words: str) -> list[Passage]:
    """The passages of the stored steps that best match some words, oldest first, without this history's own."""
    scope, store = Owner(owner.scope), searcher.store
    hits = searcher.hits(scope, words, _HITS)
    # A correction has words of what it corrects, and may have none of the turn's.
    best = [hit.text for hit in hits if hit.conversation != owner.conversation][:_FOLLOWED]
    if best:
        hits += store.search(scope, " ".join(best), _HITS // 2)
    conversations = {hit.ref: hit.conversation for hit in hits}
    conversations |= {sequel: conversations[ref] for ref, sequel in _sequels(store, owner.scope, hits)}
    records = store.find(scope, [Record.TURN.key(ref) for ref in conversations])
    found: list[Passage] = []
    latest: dict[str, _Stored] = {}  # Each conversation's last text, which its next step may have too.
    for key, record in sorted(records.items(), key=lambda item: (item[1]["time"], item[1]["end"])):
        ref = key.removeprefix(Record.TURN.key())
        if record["end"] <= len(history.messages) and ref in turn_refs(history, record["end"]):
            continue
        origin = origin_of(record, conversations[ref], ref)
        texts = texts_of(record)
        if texts and texts[0] == latest.get(origin.conversation):
            texts = texts[1:]
        for speaker, call, text, author in texts:
            latest[origin.conversation] = speaker, call, text, author
            # The settings that count are the reader's, which may be stricter than the writer's were.
            if config.roles.get(_ROLES[speaker]) == "drop":
                continue
            if speaker != "user":
                call, text = call and redacted(call, config), redacted(text, config)
            at = len(found)
            found += [Passage(at, speaker, text, *span, call, author=author, origin=origin) for span in chunks(text)]
    return [passage for passage in found if passage.text]


def _sequels(store: Storage, scope: str, hits: Sequence[Hit]) -> Iterator[tuple[str, str]]:
    """Pairs of a hit's ref and the ref of a short turn, or its answer, that followed in the hit's own conversation.

    Conversations that open alike have links under the same keys, and another's link may lead into another project.
    """
    links = {hit.ref: [Record.SEQUEL.key(f"{hit.ref}{place}") for place in range(2 * REPLIES)] for hit in hits}
    held = store.held(Owner(scope), [key for keys in links.values() for key in keys])  # Most steps have no link.
    for conversation, ref in dict.fromkeys((hit.conversation, hit.ref) for hit in hits):
        if keys := [key for key in links[ref] if key in held]:
            yield from ((ref, link["ref"]) for link in store.find(Owner(scope, conversation), keys).values())


def origin_of(record: Json, conversation: str, ref: str) -> OtherConversation:
    """A stored step's day is the one on which its message was sent or, failing that, on which it was stored."""
    return OtherConversation(conversation, ref, record.get("sent") or day_of(record["time"]))


def texts_of(record: Json) -> list[_Stored]:
    """The speaker, the call, the words and the author's name of each text of a stored step."""
    authors = record.get("authors") or [""] * len(record["texts"])
    return [
        (speaker, call, text, author) for (speaker, call, text), author in zip(record["texts"], authors, strict=True)
    ]


def _links_to(step: Step, facts: Facts) -> Iterator[str]:
    """For a short turn or its answer: the keys that lead to it from the turns before, which it may take back."""
    history = facts.history
    number = bisect_right(history.typed, step.start) - 1
    if number < 0 or step.start - history.typed[number] > 1:
        return
    for distance, turn in enumerate(range(number, max(0, number - REPLIES), -1)):
        at = history.typed[turn]
        if not is_short_reply(facts.request_before(at + 1)):
            return
        place = 2 * distance + step.start - history.typed[number]
        for earlier in (history.typed[turn - 1], at - 1):
            yield Record.SEQUEL.key(f"{turn_ref(history, history.step_at(earlier).end)}{place}")


def _answers(history: History, step: Step) -> bool:
    """Whether a step follows the user's words, or is the user's answer to a question."""
    before = history.messages[step.start - 1]
    if before.typed:
        return True
    is_after_reply = history.messages[step.start].typed and before.role == "assistant"
    return bool(is_after_reply and before.parts and questions_in(before.parts[-1].text.strip().rpartition("\n")[2]))


def _missing(store: Storage, owner: Owner, history: History, steps: Sequence[Step]) -> list[Step]:
    by_ref = {ref: step for step in steps for ref in turn_refs(history, step.end)}
    held = store.held(owner, [*by_ref, *map(Record.TURN.key, by_ref)])
    stored = {step for ref, step in by_ref.items() if {ref, Record.TURN.key(ref)} <= held}
    return [step for step in steps if step not in stored]
