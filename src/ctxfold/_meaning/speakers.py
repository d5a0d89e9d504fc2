"""Who wrote what: the user's typing, and the blocks that a harness adds to a user message or to a result.

Users write tags of their own, so only the wrappers that harnesses are known to use take a text away from the user. What
a harness wrote is standing, whatever it says, unless it is known to be passing.

In the middle of a turn a harness can reach the model only by adding a block to a result. Such blocks are found by their
shape. A file or a page can end in the same way, so finding a block says nothing about who wrote it.
"""

import re
from collections.abc import Iterator, Sequence
from typing import NamedTuple

from msgspec.structs import replace

from .._core import markers
from .._core.history import Part, Speaker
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
WRITTEN_CALL = re.compile(r"(?m)```|</\w+>|^Action\b|^[^\S\n]*+\{|\[TOOL_CALLS\]")
# The written calls that cannot be mistaken for code that is shown to a person.
EXPLICIT_CALL = re.compile(
    r"(?m)^Action(?: \d+| Input)?:|^(?:Thought|THOUGHT):|\[TOOL_CALLS\]"
    r"|(?:<end_code>|</(?:[a-z]+_\w+|code|function|invoke|execute|action|response)>)\Z"
    r'|\A\s*\{(?s:.*?)"(?:action|tool|arguments|commands)":'
)

_CLOSING_TAG = re.compile(r"</([^\s<>/]{1,80})>\Z")
_RULED_LINE = r"(?:---|<<<) ?\w[^\n]{0,300}(?:---|>>>)"
_OPENS_RULED = re.compile(_RULED_LINE + r"\n")
_RULED_OPENING, _RULED_CLOSING = re.compile(rf"\n\n(?={_RULED_LINE}\n)"), re.compile(rf"\n{_RULED_LINE}\Z")
_LONGEST_CLOSING = 400  # Characters.
_MOST_ALIKE = 2  # More elements of one unknown name are the rows of some data.
_MOST_BLOCKS, _DEEPEST = 40, 8  # Past these limits a text is a document in markup, and slow to search.


class Utterance(NamedTuple):
    """Text that has one speaker."""

    speaker: Speaker
    text: str


def utterances(part: Part) -> list[Utterance]:
    """Split a part of a user message by who wrote it."""
    if part.kind != "text":
        return []
    found = []
    for speaker, text in _split_at_markers(part.text):
        if speaker == "typed":
            speaker = part.speaker  # The format may know better, from a flag on the message.
        if text.strip():
            found.append(Utterance(speaker, text))
    return found


def typed(part: Part) -> str:
    """Only the user's own words."""
    return "\n".join(utterance.text for utterance in utterances(part) if utterance.speaker == "typed")


def with_commands_attributed(parts: Sequence[Part]) -> list[Part]:
    """The parts of a user message, where the block that follows a slash command is no longer taken for the user's.

    A command that the harness runs by itself has its name first. Such a command starts no request, so the last words
    of the message are the user's. Any other command is followed by the prompt that it stands for.
    """
    attributed = list(parts)
    for slot in range(1, len(parts)):
        if not HARNESS_TAG.match(parts[slot - 1].text) or parts[slot].speaker != "typed":
            continue
        before = utterances(parts[slot - 1])
        command = next(filter(None, map(command_in, before)), None)
        if command is None or any(map(is_command_output, before)):
            continue
        if not command_in(before[0]):
            attributed[slot] = replace(parts[slot], speaker="standing")
        elif any(map(typed, parts[slot + 1 :])):
            attributed[slot] = replace(parts[slot], speaker="passing" if command in _REPORTING_COMMANDS else "unknown")
    return attributed


def command_in(utterance: Utterance) -> str | None:
    """The name of the slash command that an utterance from the harness stands for."""
    tag = HARNESS_TAG.match(utterance.text)
    if tag and _COMMAND_TAG.fullmatch(tag[1]):
        return utterance.text[tag.end() :].partition("</")[0].strip()
    return None


def is_command_output(utterance: Utterance) -> bool:
    """Whether an utterance is the output of a command that the harness ran by itself."""
    return _has_tag(utterance.text, _COMMAND_OUTPUT_TAG)


def is_notification(utterance: Utterance) -> bool:
    """Whether an utterance is the harness's word on a job in the background."""
    return utterance.speaker == "passing" and _has_tag(utterance.text, _NOTIFICATION_TAG)


def is_passing(block: str) -> bool:
    """Whether a block is known to matter only at the time."""
    tag = HARNESS_TAG.match(block)
    if tag is None:
        return bool(PASSING_NOTICE.fullmatch(block))
    if _PASSING_TAG.fullmatch(tag[1]):
        return True
    inside = block[tag.end() : block.rfind("</")].strip()
    return bool(PASSING_NOTICE.match(inside)) and not PASSING_NOTICE.sub("", inside).strip()


def words_of_user(inside: list[Utterance]) -> str:
    """The user's words in one message. A command counts, unless the harness ran it without the agent."""
    words = []
    for utterance in inside:
        if utterance.speaker == "typed":
            words.append(utterance.text)
        elif utterance.speaker == "passing" and (queued := _QUEUED.fullmatch(utterance.text)):
            words += filter(None, queued.groups())
    if not words and not any(map(is_command_output, inside)):
        words += filter(None, map(command_in, inside))
    return "\n".join(words)


def _has_tag(text: str, names: re.Pattern[str]) -> bool:
    tag = HARNESS_TAG.match(text)
    return bool(tag and names.fullmatch(tag[1]))


def _split_at_markers(text: str) -> Iterator[Utterance]:
    """What ctxfold itself wrote, and the utterances around it."""
    at = 0
    while marker := markers.find(text, start=at):
        yield from _split_at_tags(text[at : marker.start])
        if marker.what in ("checkpoint", "clipped"):
            yield Utterance("earlier", text[marker.start : marker.end])
        else:
            yield Utterance("passing", text[marker.start : marker.end])
        at = marker.end
    yield from _split_at_tags(text[at:])


def _split_at_tags(text: str) -> Iterator[Utterance]:
    for relay in _RELAYED:
        if match := relay.match(text):
            yield Utterance("passing", text[: match.start("words")])
            yield Utterance("typed", match["words"])
            yield Utterance("passing", text[match.end("words") : match.end()])
            text = text[match.end() :]
    for speaker, opening in _OPENINGS.items():
        if opening.match(text.lstrip()):
            yield Utterance(speaker, text)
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
        yield Utterance("typed", text[at : tag.start()].rstrip())
        inside, at = text[tag.end() : end], end + len(closing)
        block = text[tag.start() : at]
        if _COMMAND_TAG.fullmatch(name):
            command = inside
        if _COMMAND_ARGUMENTS_TAG.fullmatch(name) and inside.strip():
            yield Utterance("typed", f"{command} {inside}".lstrip())
        elif is_passing(block) or _QUEUED.fullmatch(block):  # `words_of_user` takes the words out of a queued one.
            yield Utterance("passing", block)
        elif _NOTIFICATION_LINE.search(inside) and _NOTIFICATION_TAG.search(inside[-100:]):
            # A sub-agent's report must not gain the authority of the reminder that brings it.
            for speaker, piece in _split_at_tags(inside.strip()):
                yield Utterance("standing" if speaker == "typed" else speaker, piece)
        else:
            yield Utterance("standing", block)
        # Nobody typed a notification, so lines that are run on to its end are likely to be the harness's too.
        if _NOTIFICATION_TAG.fullmatch(name) and (lines := _ATTACHED_LINES.match(text, at)):
            yield Utterance("unknown", lines[0].strip())
            at = lines.end()
    if at:
        yield Utterance("typed", text[at:].lstrip("\r\n"))
    else:
        yield Utterance("typed", text)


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


def _is_quoted(text: str, utterance_start: int, tag_start: int, closing: str) -> bool:
    """A harness starts its tags on a line of their own, or adds them at the end. Any other is the user's quotation."""
    before = text[max(utterance_start, tag_start - 40) : tag_start].rstrip(" \t")
    starts_line = not before or before.endswith("\n")
    return not starts_line and not text.endswith((closing, closing + "\n"))


# Blocks that are set apart by their shape.


def tag_around(text: str) -> str:
    """The name of the last element of a text that consists of nothing but elements, or else nothing."""
    text = text.strip()
    elements = _last_elements(text, len(text)) if text.startswith("<") else []
    if elements and elements[-1][0] == 0:
        return elements[0][2]
    return ""


def blocks_at_end(result: str) -> list[str]:
    """The blocks that follow a tool's own output, in order."""
    ending = result[-_LONGEST_CLOSING:].rstrip()
    if ">" not in ending and not ending.endswith("---"):
        return []
    blocks, end = [], len(result)
    if not ending.endswith((">", "---")):  # A line such as an exit status may follow the blocks.
        end = result.rfind(">") + 1
    if ruled := _ruled_block(result, end):
        blocks.append(ruled)
        end = result.rindex(ruled, 0, end)
    elements = _last_elements(result, end)
    names = [name for _, _, name in elements]
    for start, element_end, name in elements:
        is_data = names.count(name) > _MOST_ALIKE or not ending.endswith((">", "---"))
        if not HARNESS_TAG.match(result, start) and (is_data or not _looks_added(result, start, element_end, name)):
            break
        blocks.append(result[start:element_end])
        end = start
    if elements and (ruled := _ruled_block(result, end)):
        blocks.append(ruled)
    return blocks[::-1]


def split_at_blocks(result: str) -> tuple[str, str]:
    """A tool's own output, and the blocks that follow it, which a harness may have added."""
    end = len(result)
    for block in reversed(blocks_at_end(result)):
        end = result.rindex(block, 0, end)
    if end == len(result):
        return result, ""
    return result[:end].rstrip("\n"), f"\n\n{result[end:]}"


def without_known_blocks(result: str) -> str:
    """A result without the blocks in a harness's tags that follow its output."""
    for block in reversed(blocks_at_end(result)):
        start = result.rindex(block)
        if not (start and HARNESS_TAG.match(block)) or result[start + len(block) :].strip():
            break
        result = result[:start].removesuffix("\n")
    return result


def _looks_added(result: str, start: int, end: int, name: str) -> bool:
    """Whether an element in an unknown tag may be a harness's. Output that is markup ends in elements of its own."""
    is_document = name in ("script", "style") or (name.isalnum() and result.count("</", start, end) > _DEEPEST)
    gap = "\n\n" if result[:100].lstrip().startswith("<") else "\n"
    return result.endswith(gap, 0, start) and not is_document


def _last_elements(text: str, end: int) -> list[tuple[int, int, str]]:
    """The start, the end and the name of each element of the run that a text ends in, from the last one back."""
    elements: list[tuple[int, int, str]] = []
    while len(elements) < _MOST_BLOCKS:
        window = max(0, end - _LONGEST_CLOSING)
        end = window + len(text[window:end].rstrip())
        closing = _CLOSING_TAG.search(text, window, end)
        start = _opening_of(text, closing) if closing else -1
        if closing is None or start < 0:
            break
        elements.append((start, end, closing[1]))
        end = start
    return elements


def _opening_of(text: str, closing: re.Match[str]) -> int:
    """Where the element that a tag closes begins, or -1. Its text may mention the tag, or hold a whole pair of them."""
    opening, start, found = f"<{closing[1]}", closing.start(), -1
    for _ in range(_DEEPEST):
        start = text.rfind(opening, 0, start)
        if start < 0:
            break
        starts_line = start == 0 or text[start - 1] == "\n"
        opened, closed = (text.count(tag, start, closing.end()) for tag in (opening, closing[0]))
        if opened >= closed and starts_line:
            return start if found < 0 or text.find(closing[0], start, found) < 0 else found
        if opened >= closed and found < 0:
            found = start
    return found


def _ruled_block(text: str, end: int) -> str:
    """The block between lines such as `--- Context ---` that ends here. Output that opens with one has its own."""
    text = text[:end].rstrip() if text[max(0, end - _LONGEST_CLOSING) : end].rstrip().endswith(("---", ">>>")) else ""
    if _OPENS_RULED.match(text) or not _RULED_CLOSING.search(text, max(0, len(text) - _LONGEST_CLOSING)):
        return ""
    opening = _RULED_OPENING.search(text)
    return text[opening.end() :] if opening else ""
