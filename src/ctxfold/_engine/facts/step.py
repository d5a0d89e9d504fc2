"""The facts of one step. They never change, so each is worked out once, however many compactions ask for it.

Redaction and the role policy are applied here, so no part of a checkpoint has to remember them. Most facts of most
steps are empty, so they are kept as tuples: an empty list would take memory, and the garbage collector's time.
"""

import posixpath
from collections import defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import replace
from math import log
from weakref import WeakKeyDictionary

from msgspec import Struct

from ..._agents.codex import code_mode
from ..._core import markers
from ..._core.cache import cached_property
from ..._core.history import History, Message, Spot, Step
from ..._meaning import jobs, speakers, standing, todo, tools
from ..._meaning.actions import Action
from ..._meaning.calls import unwrapped
from ..._meaning.speakers import Utterance, tag_around, utterances
from ..._meaning.standing import Standing
from ..._settings.groups import ContentSettings
from ..._text.names import names_in
from ..._text.prose import urls_in
from ..._text.ranker import Features, Ranker
from ..._text.redact import redacted
from ..dates import Date, stated_in
from .read_back import ReadBack, read_back
from .said import Speech, SpeechKind, UserWords

_LAST_PLACE_OF_CHECKPOINT = 1  # As a reply, it has a user message before it.
_STEP_BYTES, _COPIES = 2500, 1.3  # The facts of a step keep about this much, and this many times its messages.


class Mention(Struct, frozen=True, gc=False):
    """The names of one shape in one text."""

    names: tuple[str, ...]
    seen_in: str
    features: Features
    odds: float
    """The odds that one of the names is needed again, while it is new."""


class StepFacts:
    """What was said and done in a step. `dropped` has the roles that the role policy drops."""

    def __init__(
        self, step: Step, history: History, settings: ContentSettings, ranker: Ranker, dropped: frozenset[str]
    ) -> None:
        # Holding the step itself would keep the step, and so these facts, in the cache for ever.
        self.start, self.end, self._pairs = step.start, step.end, step.pairs
        self.messages = history.messages[step.start : step.end]
        # A harness may send a command and the text that it brings in as two messages.
        self._before = history.messages[step.start - 1] if step.start else None
        self.is_reply = self.messages[0].role == "assistant"
        """Whether the agent opens the step."""
        self.has_calls = bool(step.pairs)
        looks_back = step.start and not (self.is_reply and step.pairs)
        self._pairs_before = history.step_at(step.start - 1).pairs if looks_back else ()
        self._runs = tuple([code_mode.run_of(pair, step, history) for pair in step.pairs])
        self._settings, self._ranker, self._dropped = settings, ranker, dropped
        opens_view = step.start <= _LAST_PLACE_OF_CHECKPOINT and not (self._before and self._before.typed)
        self.read_back = self._read_back() if opens_view else None
        """What a checkpoint in the step held. Ours opens a view, so a later one could be anybody's imitation."""

    def redacted(self, text: str) -> str:
        """A text of the step's, as it may be copied."""
        return redacted(text, self._settings)

    @cached_property
    def actions(self) -> list[Action]:
        """The calls with their results, for deciding what stays in view."""
        return [code_mode.action_of(*both, self._settings) for both in zip(self._pairs, self._runs, strict=True)]

    @cached_property
    def actions_by_result(self) -> dict[tuple[int, int], Action]:
        """The actions by the places of their results. A step may have thousands."""
        return {action.pair.result.place: action for action in self.actions if action.pair.result}

    @cached_property
    def calls(self) -> list[Action]:
        """The actions, with the calls in a script in place of the script."""
        if not any(self._runs):
            return self.actions
        return [call for action in self.actions for call in action.calls]

    @cached_property
    def recorded_actions(self) -> list[Action]:
        """The calls that a checkpoint may tell of."""
        if "tool" in self._dropped:
            return []
        return self.calls

    @cached_property
    def passages(self) -> Sequence[tuple[int, Utterance]]:
        """What neither the agent nor a tool wrote, each with its message's place. The user's words stay exact."""
        found = []
        for at, message in enumerate(self.messages, self.start):
            for part in message.parts:
                if part.kind == "text" and message.role == "user":
                    found += [(at, passage) for passage in utterances(part)]
                elif part.kind == "summary" or (part.kind == "text" and markers.holds_checkpoint(part)):
                    found.append((at, Utterance("earlier", part.text)))
        if found and self._awaited_skill and found[0][1].speaker == "typed" and "\n" in found[0][1].text:
            found[0] = found[0][0], Utterance("standing", found[0][1].text)
        return tuple(found)

    @cached_property
    def _awaited_skill(self) -> str | None:
        """The skill that the agent has just loaded, if the harness sends its text next, as if the user had typed it."""
        for call, result in self._pairs if self.is_reply else self._pairs_before:
            if result and tools.is_among(call.part.name, "loads_skill"):
                return standing.announced_skill(unwrapped(result.part.text))
        return None

    @cached_property
    def dates(self) -> Sequence[Date]:
        """The dates that the step states."""
        found: list[Date] = []
        for at, message in enumerate(self.messages, self.start):
            if message.role not in self._dropped:
                found += stated_in(message, at)
        return tuple(date for date in found if self.redacted(date.text) == date.text) if found else ()

    @cached_property
    def subjects(self) -> set[str]:
        """The tools that the step calls, and the folders of its files, which end in a slash."""
        folders = {posixpath.dirname(action.path) + "/" for action in self.actions if action.path}
        return folders | {action.name for action in self.actions}

    @cached_property
    def pages(self) -> Sequence[str]:
        """The URLs that the step fetched."""
        looks = (action for action in self.recorded_actions if action.kind in ("search", "other") and action.only_looks)
        # A search's pattern may have a URL in it too.
        fetches = (action for action in looks if action.worked and "pattern" not in action.arguments)
        return tuple(url for action in fetches for url in urls_in(action.argument_text) if url.isprintable())

    def _read_back(self) -> ReadBack | None:
        for at, passage in self.passages:
            marker = passage.speaker == "earlier" and markers.find(passage.text)
            if marker and marker.what == "checkpoint" and marker.ref:
                return read_back(passage.text, at, self._media_in(at))
        return None

    @cached_property
    def earlier(self) -> Sequence[str]:
        """Summaries of steps that we do not have."""
        texts = [passage.text for _, passage in self.passages if passage.speaker == "earlier"]
        if self.read_back:
            return self.read_back.earlier + [text for text in texts if markers.kind_of(text) != "checkpoint"]
        return tuple(texts)

    @cached_property
    def standing(self) -> Sequence[Standing]:
        """What a harness has injected into the step, or may have, apart from what is known to be passing."""
        found = list(self.read_back.standing) if self.read_back else []
        loaded = list(filter(None, map(standing.loaded_by, self.recorded_actions)))
        found += loaded
        for action in self.actions:
            if action.added_blocks and "tool" not in self._dropped:
                found += self._at_end_of_result(action, loaded)
        if self.passages:
            found += self._in_passages()
        for at, message in enumerate(self.messages, self.start):
            if message.role == "system" and not message.marked:
                texts = [part.text for part in message.parts if part.kind == "text" and not part.expires]
                found.append(Standing("\n\n".join(texts), "system", at, 0))
        return tuple(found)

    def _in_passages(self) -> Iterator[Standing]:
        command = next(filter(None, map(speakers.command_in, _passages_of(self._before))), self._awaited_skill)
        for at, passage in self.passages:
            command = speakers.command_in(passage) or command
            if passage.speaker == "standing":
                yield standing.from_harness(passage.text, at, self._slot_of(at, passage.text), command)
            elif passage.speaker == "unknown":
                yield self.unattributed(at, passage.text)

    def unattributed(self, at: int, text: str) -> Standing:
        """A text in a user message that may be the user's or the harness's."""
        return Standing(text, "unknown", at, self._slot_of(at, text))

    def _slot_of(self, at: int, text: str) -> int:
        parts = self.messages[at - self.start].parts
        return next((slot for slot, part in enumerate(parts) if text in part.text), 0)

    def _at_end_of_result(self, action: Action, loaded: list[Standing]) -> Iterator[Standing]:
        """The blocks after a tool's output, without those that only wrap the output or the user's answer."""
        for block in action.added_blocks:
            users_words = filter(None, [action.refusal, *(answer.words for answer in action.answers)])
            wraps_answer = not speakers.HARNESS_TAG.match(block) and any(words in block for words in users_words)
            is_output = any(block in one.text for one in loaded) or (action.says_unchanged and block in action.output)
            if action.pair.result and not (wraps_answer or is_output or speakers.is_passing(block)):
                yield standing.from_end_of_result(self.redacted(block), action, *action.pair.result.place)

    @cached_property
    def said(self) -> Sequence[UserWords | Speech]:
        """The step's part of the dialogue, in order."""
        found: list[UserWords | Speech] = list(self.read_back.said) if self.read_back else []
        if self.reply:
            kind: SpeechKind = "remark" if self._pairs else "answer"
            found.append(Speech(self.start, self.reply, kind, author=self.messages[0].author))
        for action in self.calls:
            if action.may_speak:
                found += self._said_in(action)
        for at, message in enumerate(self.messages, self.start):
            if message.role == "user":
                inside = [passage for place, passage in self.passages if place == at]
                found += self._reports_in(at, inside)
                found += [replace(words, author=message.author) for words in self._users_words(at, inside)]
        return tuple(found)

    def _reports_in(self, at: int, inside: list[Utterance]) -> list[Speech]:
        if "tool" in self._dropped:
            return []
        reports = []
        for passage in inside:
            if passage.speaker == "report":
                reports.append(passage.text)
            elif speakers.is_notification(passage):
                reports += jobs.reports_in_notice(passage.text)
        return [Speech(at, self.redacted(report), "report") for report in reports]

    def _users_words(self, at: int, inside: list[Utterance]) -> list[UserWords]:
        """A block in a tag is an entry of its own, since only the whole dialogue shows whether it is the user's."""
        tags = {passage: tag_around(passage.text) for passage in inside if passage.speaker == "typed"}
        found = [UserWords(at, passage.text, tag=tag) for passage, tag in tags.items() if tag]
        media = () if self.read_back and self.read_back.in_progress else self._media_in(at)
        if text := speakers.words_of_user([passage for passage in inside if not tags.get(passage)]):
            found.append(UserWords(at, text, media=media))
        elif found:
            found[-1] = replace(found[-1], media=media)
        elif media and not (self._pairs or self._pairs_before or self.read_back):  # After a call, media are a tool's.
            found.append(UserWords(at, "", media=media))
        return found

    @property
    def recorded_words(self) -> list[UserWords | Speech]:
        """What was said, without the user's words if the role policy drops those."""
        return [said for said in self.said if not (isinstance(said, UserWords) and "user" in self._dropped)]

    def _media_in(self, at: int) -> tuple[Spot, ...]:
        parts = self.messages[at - self.start].parts
        return tuple(Spot(at, slot, part) for slot, part in enumerate(parts) if part.kind == "media")

    def _said_in(self, action: Action) -> Iterator[UserWords | Speech]:
        if action.pair.result is None:
            return
        at, speaks = action.pair.result.at, "assistant" not in self._dropped
        kind: SpeechKind = "answer" if action.gives_answer else "question"
        for question, words in action.answers:
            if question and speaks:
                yield Speech(at, question, kind)
            yield UserWords(at, words, "answering")
        if action.kind == "ask" and not action.answers and speaks and (asked := action.questions):
            yield Speech(at, asked, kind)
        if action.refusal:
            if speaks:
                yield Speech(at, action.brief, "attempt")
            yield UserWords(at, action.refusal, "refusing")
        if action.approved_plan and speaks:
            yield Speech(at, action.approved_plan, "approved_plan")
        if "tool" not in self._dropped:
            yield from (Speech(at, report, "report") for report in action.reports)

    @property
    def is_only_command(self) -> bool:
        """Whether the step is a slash command without arguments."""
        return not self.messages[0].typed and any(speakers.command_in(passage) for _, passage in self.passages)

    @property
    def is_command_output(self) -> bool:
        """Whether the step is the output of a command that the harness ran by itself."""
        return bool(self.passages) and any(speakers.is_command_output(passage) for _, passage in self.passages)

    @property
    def is_answer(self) -> bool:
        """Whether the agent says something and makes no call, which ends its turn."""
        return not self._pairs and bool(self._written)

    @cached_property
    def reply(self) -> str:
        """What the agent wrote beside its calls."""
        if "assistant" in self._dropped or not self._written:
            return ""
        text = self._written
        for call, result in self._pairs:
            if call.slot < 0 and result and result.part.name:  # The call is written out as XML, which ends the reply.
                text = text.partition(f"<{call.part.name}>")[0].rstrip()
        return self.redacted(text)

    @property
    def checklist(self) -> list[todo.TodoItem]:
        """A todo list that the agent wrote out in its reply, or that a checkpoint held."""
        if self.read_back:
            return todo.listed(self.read_back.lists.get("plan", []))
        return todo.checklist(self.reply)

    @property
    def todo_calls(self) -> list[Action]:
        """The calls to a todo tool that worked."""
        return [
            action
            for action in self.recorded_actions
            if action.kind == "plan" and not (action.failed or action.is_uncertain)
        ]

    @cached_property
    def changes_todo(self) -> bool:
        return bool(self.checklist or self.todo_calls)

    @cached_property
    def mentions(self) -> list[Mention]:
        """The names in the step."""
        found = []
        for text, origin, seen_in, deliberate in self._texts():
            if not text:
                continue
            by_shape: defaultdict[str, list[str]] = defaultdict(list)
            for name, shape in names_in(text, deliberate).items():
                by_shape[shape].append(name)
            for shape, names in by_shape.items():
                features = {"name": 1, f"name.{origin}": 1, f"name.{shape}": 1, "name.crowd": log(len(names))}
                found.append(Mention(tuple(names), seen_in, features, self._ranker.odds(features)))
        return found

    def _texts(self) -> Iterator[tuple[str, str, str, bool]]:
        """Each text that names may come from: the ranker's word for it, its label, and whether it is deliberate."""
        yield self.reply, "reply", "assistant", False
        if "user" not in self._dropped:
            for _, passage in self.passages:
                speaker = "harness"
                if passage.speaker == "typed":
                    speaker = "user"
                yield self.redacted(passage.text), speaker, speaker, False
        for action in self.calls:
            label = short_path(action.path) or action.name
            if "assistant" not in self._dropped:
                arguments = action.command if action.kind == "run" else action.argument_text
                yield arguments, "call", label, action.kind not in ("write", "plan", "agent")
            if "tool" not in self._dropped and not action.shows_state:  # A page's ids die with it.
                yield action.readable.text, action.broad_kind, label, False

    @cached_property
    def _written(self) -> str:
        parts = [part for message in self.messages if message.role == "assistant" for part in message.parts]
        texts = [part.text for part in parts if part.kind == "text" and not markers.opening(part, "assistant")]
        return "\n".join(texts).strip()


class FactCache:
    """Each step's facts, for as long as the step lives. Histories that begin alike share their `Step` objects."""

    def __init__(self, settings: ContentSettings, ranker: Ranker) -> None:
        self._settings, self.ranker = settings, ranker
        self._dropped = frozenset(role for role, policy in settings.roles.items() if policy == "drop")
        self._known: WeakKeyDictionary[Step, StepFacts] = WeakKeyDictionary()
        self.weight = 0
        """About the bytes of all the facts that have been made. It errs high once a history has been rewound."""

    def of(self, history: History, step: Step) -> StepFacts:
        """The facts of a step of this history."""
        facts = self._known.get(step)
        if facts is None:
            facts = StepFacts(step, history, self._settings, self.ranker, self._dropped)
            self._known[step] = facts
            self.weight += _STEP_BYTES + int(_COPIES * sum(message.weight for message in facts.messages))
        return facts


def _passages_of(message: Message | None) -> list[Utterance]:
    if message is None or message.role != "user":
        return []
    return [passage for part in message.parts for passage in utterances(part)]


def short_path(path: str) -> str:
    """A file with only its own folder."""
    return "/".join(path.split("/")[-2:])
