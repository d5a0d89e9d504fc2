"""Telling what the user typed from what else arrives in a user message.

Users write tags of their own, so only the wrappers that harnesses are known to use take a text away from the user. What
a harness wrote is standing, whatever it says, unless it is known to be passing.
"""

import re
from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

from .._core import markers
from .._core.history import Kind, Part, Speaker
from . import agents

_NOTIFICATION_TAG = re.compile(agents.any_of("tags", "notification"))
_PASSING_TAG = re.compile(f"{agents.any_of('tags', 'passing')}|{_NOTIFICATION_TAG.pattern}")
HARNESS_TAG = re.compile(
    f"<({agents.any_of('tags', 'standing')}|{agents.any_of('tags', 'latest')}|{_PASSING_TAG.pattern})>"
)
_COMMAND_TAG = re.compile(agents.any_of("tags", "command"))
_COMMAND_ARGUMENTS_TAG = re.compile(agents.any_of("tags", "command_arguments"))
_COMMAND_OUTPUT_TAG = re.compile(agents.any_of("tags", "command_output"))
_REPORTING_COMMANDS = agents.listed("notices", "reporting_commands")
PASSING_NOTICE = re.compile(rf"(?m)^(?:{agents.any_of('notices', 'passing')})")
_NOTIFICATION_LINE = re.compile(rf"\n<(?:{_NOTIFICATION_TAG.pattern})>")
_QUEUED = re.compile(agents.any_of("notices", "queued"))
_RELAYED = agents.patterns("notices", "relayed")
_NOT_THE_USER: tuple[Speaker, ...] = ("standing", "passing", "earlier")
_OPENINGS = {speaker: re.compile(agents.any_of("openings", speaker)) for speaker in _NOT_THE_USER}
_ATTACHED_LINES = re.compile(r"(?:\n[^\n<][^\n]*)+")

# How agents without native tool calls wrap a result, and how a reply asks for one.
RESULT_HEADER = re.compile(rf"(?:{agents.any_of('results', 'headers')})\s*")
WRAPPED_RESULT = re.compile(rf"\s*(?:{agents.any_of('results', 'wrappers')}|{agents.any_of('results', 'headers')})")
WRITTEN_CALL = re.compile(r"(?m)```|</\w+>|^Action\b|^\s*\{|\[TOOL_CALLS\]")
# The written calls that cannot be mistaken for code that is shown to a person.
EXPLICIT_CALL = re.compile(
    r"(?m)^Action(?: \d+| Input)?:|^(?:Thought|THOUGHT):|\[TOOL_CALLS\]"
    r"|(?:<end_code>|</(?:[a-z]+_\w+|code|function|invoke|execute|action|response)>)\Z"
    r'|\A\s*\{(?s:.*?)"(?:action|tool|arguments|commands)":'
)


class Passage(NamedTuple):
    """Text that has one speaker."""

    speaker: Speaker
    text: str


def passages(part: Part) -> list[Passage]:
    """Split a part of a user message by who wrote it."""
    if part.kind is not Kind.TEXT:
        return []
    found = []
    for speaker, text in _split_at_markers(part.text):
        if speaker == "typed":
            speaker = part.speaker  # The format may know better, from a flag on the message.
        if text.strip():
            found.append(Passage(speaker, text))
    return found


def typed(part: Part) -> str:
    """Only the user's own words."""
    return "\n".join(passage.text for passage in passages(part) if passage.speaker == "typed")


def with_commands_attributed(parts: Sequence[Part]) -> list[Part]:
    """The parts of a user message, where the block that follows a slash command is no longer taken for the user's.

    A command that the harness runs by itself has its name first. Such a command starts no request, so the last words
    of the message are the user's. Any other command is followed by the prompt that it stands for.
    """
    attributed = list(parts)
    for slot in range(1, len(parts)):
        if not HARNESS_TAG.match(parts[slot - 1].text) or parts[slot].speaker != "typed":
            continue
        before = passages(parts[slot - 1])
        command = next(filter(None, map(command_in, before)), None)
        if command is None or any(map(is_command_output, before)):
            continue
        if not command_in(before[0]):
            attributed[slot] = replace(parts[slot], speaker="standing")
        elif any(map(typed, parts[slot + 1 :])):
            attributed[slot] = replace(parts[slot], speaker="passing" if command in _REPORTING_COMMANDS else "unknown")
    return attributed


def command_in(passage: Passage) -> str | None:
    """The name of the slash command that a passage from the harness stands for."""
    tag = HARNESS_TAG.match(passage.text)
    if tag and _COMMAND_TAG.fullmatch(tag[1]):
        return passage.text[tag.end() :].partition("</")[0].strip()
    return None


def is_command_output(passage: Passage) -> bool:
    """Whether a passage is the output of a command that the harness ran by itself."""
    return _has_tag(passage.text, _COMMAND_OUTPUT_TAG)


def is_notification(passage: Passage) -> bool:
    """Whether a passage is the harness's word on a job in the background."""
    return passage.speaker == "passing" and _has_tag(passage.text, _NOTIFICATION_TAG)


def is_passing(block: str) -> bool:
    """Whether a block in one of the harnesses' tags is known to matter only at the time."""
    tag = HARNESS_TAG.match(block)
    if tag is None or _PASSING_TAG.fullmatch(tag[1]):
        return tag is not None
    inside = block[tag.end() : block.rfind("</")].strip()
    return bool(PASSING_NOTICE.match(inside)) and not PASSING_NOTICE.sub("", inside).strip()


def words_of_user(inside: list[Passage]) -> str:
    """The user's words in one message. A command counts, unless the harness ran it without the agent."""
    words = []
    for passage in inside:
        if passage.speaker == "typed":
            words.append(passage.text)
        elif passage.speaker == "passing" and (queued := _QUEUED.fullmatch(passage.text)):
            words += filter(None, queued.groups())
    if not words and not any(map(is_command_output, inside)):
        words += filter(None, map(command_in, inside))
    return "\n".join(words)


def _has_tag(text: str, names: re.Pattern[str]) -> bool:
    tag = HARNESS_TAG.match(text)
    return bool(tag and names.fullmatch(tag[1]))


def _split_at_markers(text: str) -> Iterator[Passage]:
    """What ctxfold itself wrote, and the passages around it."""
    at = 0
    while marker := markers.find(text, start=at):
        yield from _split_at_tags(text[at : marker.start])
        if marker.what in ("checkpoint", "clipped"):
            yield Passage("earlier", text[marker.start : marker.end])
        else:
            yield Passage("passing", text[marker.start : marker.end])
        at = marker.end
    yield from _split_at_tags(text[at:])


def _split_at_tags(text: str) -> Iterator[Passage]:
    for relay in _RELAYED:
        if match := relay.match(text):
            yield Passage("passing", text[: match.start("words")])
            yield Passage("typed", match["words"])
            yield Passage("passing", text[match.end("words") : match.end()])
            text = text[match.end() :]
    for speaker, opening in _OPENINGS.items():
        if opening.match(text.lstrip()):
            yield Passage(speaker, text)
            return
    at, command = 0, ""
    unclosed = set()  # Looking for the same missing end again and again would take quadratic time.
    for tag in HARNESS_TAG.finditer(text):
        name = tag[1]
        closing = f"</{name.partition(' ')[0]}>"  # Without its attributes.
        if tag.start() < at or closing in unclosed or _is_quoted(text, at, tag.start(), closing):
            continue
        end = _end_of_block(text, tag, closing)
        if end < 0:
            unclosed.add(closing)
            continue
        yield Passage("typed", text[at : tag.start()].rstrip())
        inside, at = text[tag.end() : end], end + len(closing)
        block = text[tag.start() : at]
        if _COMMAND_TAG.fullmatch(name):
            command = inside
        if _COMMAND_ARGUMENTS_TAG.fullmatch(name) and inside.strip():
            yield Passage("typed", f"{command} {inside}".lstrip())
        elif is_passing(block) or _QUEUED.fullmatch(block):  # `words_of_user` takes the words out of a queued one.
            yield Passage("passing", block)
        elif _NOTIFICATION_LINE.search(inside) and _NOTIFICATION_TAG.search(inside[-100:]):
            # A sub-agent's report must not gain the authority of the reminder that brings it.
            for speaker, piece in _split_at_tags(inside.strip()):
                yield Passage("standing" if speaker == "typed" else speaker, piece)
        else:
            yield Passage("standing", block)
        # Nobody typed a notification, so lines that are run on to its end are likely to be the harness's too.
        if _NOTIFICATION_TAG.fullmatch(name) and (lines := _ATTACHED_LINES.match(text, at)):
            yield Passage("unknown", lines[0].strip())
            at = lines.end()
    if at:
        yield Passage("typed", text[at:].lstrip("\r\n"))
    else:
        yield Passage("typed", text)


def _end_of_block(text: str, tag: re.Match[str], closing: str) -> int:
    """Where a block is closed, or -1. A file or a report inside it may have the closing tag too.

    So the block goes on to a later closing tag that ends a line, unless the tag has been opened again before that.
    """
    end = text.find(closing, tag.end())
    while end >= 0:
        reopened = text.find(f"<{closing[2:-1]}", end)
        later = text.rfind(closing, end + 1, reopened if reopened >= 0 else None)
        if later < 0 or text[later + len(closing) : later + len(closing) + 1].strip():
            break
        end = later
    return end


def _is_quoted(text: str, passage_start: int, tag_start: int, closing: str) -> bool:
    """A harness starts its tags on a line of their own, or adds them at the end. Any other is the user's quotation."""
    before = text[max(passage_start, tag_start - 40) : tag_start].rstrip(" \t")
    starts_line = not before or before.endswith("\n")
    return not starts_line and not text.endswith((closing, closing + "\n"))
