"""A history, in terms that no wire format owns. Parts point at their originals and never replace them.

A long history has tens of thousands of these objects. So the commonest are structs, which are quick to make, and which
the garbage collector can pass over: being frozen, they are in no circle of references.
"""

from bisect import bisect_left, bisect_right
from collections.abc import Iterable, Iterator, Sequence
from functools import lru_cache
from operator import attrgetter
from typing import Literal, NamedTuple

from msgspec import Struct

from .cache import caching_words
from .data import REF_LENGTH, Json, Path, short_digest

Speaker = Literal["typed", "standing", "passing", "report", "unknown", "earlier"]
"""Who wrote a text in a user message. The user typed it, or a harness injected it: as standing text, or as passing text
that matters only at the time. A report is a sub-agent's, and unknown text may be the user's or the harness's. Earlier
text stands for steps that are gone."""
Role = Literal["system", "user", "assistant", "tool"]
Kind = Literal["text", "thinking", "call", "result", "media", "summary", "other"]
"""What a part is. A summary is what the provider's own compaction left."""
START_FOCUS, COMPLETE_FOCUS = "start_focus", "complete_focus"
FIND_TOOLS, CALL_TOOL = "find_tools", "call_tool"
COMPACTION, TOOL_CHANGES = "compaction", "tool_changes"
"""The names of two parts that a provider's own compaction leaves: an encrypted summary, and the tools' changes."""
_START = attrgetter("start")


def is_tool(name: str, tool: str) -> bool:
    """Whether a call is to one of ctxfold's tools. A server may put a prefix and a separator before the name."""
    return name.endswith(tool) and not name[: -len(tool)][-1:].isalnum()


@caching_words(256)
def is_focus_tool(name: str) -> bool:
    """Whether a call starts or completes a focus."""
    return is_tool(name, START_FOCUS) or is_tool(name, COMPLETE_FOCUS)


class Attachment(NamedTuple):
    """An image, a sound, a video or a document."""

    sort: str
    data: str
    """Base64 or a data URL, or empty if the file is held elsewhere."""


class Image(NamedTuple):
    """An image of a type that every provider takes."""

    media_type: str
    data: str
    """Base64."""

    @property
    def url(self) -> str:
        """The image as a data URL."""
        return f"data:{self.media_type};base64,{self.data}"


class Part(Struct, frozen=True, gc=False):
    """A piece of a message."""

    kind: Kind
    path: Path
    """Where the part is in the original message."""
    text: str = ""
    """What the model reads. For a call, its arguments."""
    id: str = ""
    """What pairs a call with its result."""
    name: str = ""
    """The tool called, or the sort of media."""
    failed: bool = False
    signed: bool = False
    """Valid only while everything before it is unchanged."""
    rigid: bool = False
    """No text can stand in for the part, so it stays whole until its step is folded."""
    loose: bool = False
    """A result that is the text of a user message, as agents without native calls have them."""
    speaker: Speaker = "typed"
    """For text in a user message, who wrote it as far as the format can tell."""
    extra_tokens: int = 0
    """The cost of what is not text: media and encrypted content."""
    extra_bytes: int = 0
    images: int = 0
    attachments: tuple[Attachment, ...] = ()
    """The media in the part, at any depth. Their price is added to `extra_tokens` once the provider is known."""
    doubt: int = 0
    """How many of the `extra_tokens` the provider may not charge."""

    # What ties a part to others.
    offers: tuple[str, ...] = ()
    """The ids by which later parts can name this one."""
    needs: tuple[str, ...] = ()
    """The ids of the earlier parts without which the provider would refuse this one."""
    provides: tuple[str, ...] = ()
    """What the model has only while this part is in view, such as the deferred tools that it loads."""
    stays_open: bool = False
    """A call, or a result so far, after which a result may come at any later time."""
    may_repeat: bool = False
    """A result that the provider takes even if its call has had one, at any later time."""
    for_program: bool = False
    """A call that a program on the server made. The result goes to that program, and not to the model."""
    unknown: bool = False
    """A result of a type whose rules ctxfold does not know, and which may need no call."""
    expires: bool = False
    """Text that the model is shown only until the next user message."""


class Size(Struct, frozen=True, gc=False):
    """What a request is limited in."""

    tokens: int = 0
    bytes: int = 0
    images: int = 0

    def plus(self, other: "Size") -> "Size":
        """The sum."""
        return Size(self.tokens + other.tokens, self.bytes + other.bytes, self.images + other.images)

    def less(self, other: "Size") -> "Size":
        """The difference."""
        return Size(self.tokens - other.tokens, self.bytes - other.bytes, self.images - other.images)

    def fits_in(self, other: "Size") -> bool:
        """Whether it is no larger in any way."""
        return self.tokens <= other.tokens and self.bytes <= other.bytes and self.images <= other.images


def total(sizes: Iterable[Size]) -> Size:
    """The sum of some sizes."""
    tokens = bytes = images = 0
    for size in sizes:
        tokens, bytes, images = tokens + size.tokens, bytes + size.bytes, images + size.images
    return Size(tokens, bytes, images)


class Message(Struct, frozen=True, eq=False, gc=False):
    """A message that has been read and measured."""

    raw: Json
    """A private copy of the original, which is never handed out."""
    role: Role
    parts: tuple[Part, ...]
    sizes: tuple[Size, ...]
    """The size of each part."""
    size: Size
    digest: str
    weight: int
    """About the bytes that the message keeps in memory, with its share of a history's."""
    attached: bool = False
    """The message makes no sense without the one before it, so no cut falls between them."""
    resets: bool = False
    """The provider ignores all that comes before this message."""
    marked: bool = False
    """The message has a part that ctxfold wrote."""
    typed: bool = False
    """The user speaks in this message."""
    as_output: "Message | None" = None
    """The same message read as a tool's output, which it is if it answers an action written out in a reply."""
    as_spoken: "Message | None" = None
    """The way back from `as_output`, since the same message may be the user's after other messages."""
    as_shown: "Message | None" = None
    """For a message whose results go to a program, the reading in which the model is shown them."""

    @property
    def instructs(self) -> bool:
        """Whether this is a system message, or changes the tools as one does."""
        return self.role == "system" or any(part.name == TOOL_CHANGES and part.kind == "other" for part in self.parts)

    @property
    def author(self) -> str:
        """The name that it gives its speaker, as messages do in a chat of several people or agents."""
        name = self.raw.get("name")
        return name if isinstance(name, str) and any(part.kind == "text" for part in self.parts) else ""

    def ref(self, index: int) -> str:
        """The ref under which a part's text is stored."""
        return _ref_of_part(self.digest, index)


@lru_cache(maxsize=2048)  # Only hashes. Each compaction asks again for the ref of every stub in view.
def _ref_of_part(message_digest: str, index: int) -> str:
    return short_digest(message_digest, str(index))


class Spot(NamedTuple):
    """A part, and where it is in the history."""

    at: int
    """The place of the part's message."""
    slot: int
    """The part's place among its message's parts."""
    part: Part

    @property
    def place(self) -> tuple[int, int]:
        """What tells this part from every other part."""
        return self.at, self.slot


class Pair(NamedTuple):
    """A call and its result, if that has come."""

    call: Spot
    result: Spot | None


class Tie(NamedTuple):
    """Two parts of which the later cannot be sent without the earlier."""

    earlier: Spot
    later: Spot


class Step(Struct, frozen=True, eq=False, weakref=True):
    """Messages that are never split: a reply with its results, or a message that stands alone."""

    start: int
    end: int
    pairs: tuple[Pair, ...] = ()
    """The step's own calls, and then any calls of earlier steps that had stayed open and have a result in this one."""
    orphans: tuple[Spot, ...] = ()
    """Results that answer none of the step's calls."""
    disordered: bool = False
    """The step's results are not where the provider wants them."""
    pending: bool = False
    """The history ends in the step's calls, which may yet be answered."""
    broken: bool = False
    """The provider would refuse the step."""


class History(Struct, frozen=True, eq=False):
    """Every message after the system prompt."""

    messages: Sequence[Message]
    steps: Sequence[Step]
    chain: Sequence[str]
    """`chain[n]` is a hash of the first n messages."""
    totals: Sequence[Size] = (Size(),)
    """`totals[n]` is the size of the first n messages."""
    marked: Sequence[int] = ()
    """The places of the messages that have a part that ctxfold wrote."""
    focused: Sequence[int] = ()
    """The places of the messages that start or complete a focus."""
    reset: int = -1
    """The place of the last message that `resets`."""
    typed: Sequence[int] = ()
    """The places of the messages that the user speaks in."""
    first_typed: int | None = None
    """The place of the first message that the user speaks in."""
    first_call: int | None = None
    """The place of the first message with a native call."""
    outputs: Sequence[int] = ()
    """The places of the user messages that were found to be a tool's output by their wrappers."""
    open_calls: Sequence[Spot] = ()
    """The calls that stayed open past their steps, whether or not they have ended since."""
    providing: Sequence[Spot] = ()
    """The parts that provide something."""
    ties: Sequence[Tie] = ()
    """The ties between parts, in the order of their later parts' steps."""
    weight: int = 0
    """About the bytes that the history keeps in memory."""
    lacks_cache_markers: bool = True
    """No message has a cache marker, and none had in a history that this one was built on."""

    def spots(self, start: int, end: int | None = None) -> Iterator[Spot]:
        """Every part of a range of messages."""
        for at, message in enumerate(self.messages[start:end], start):
            for slot, part in enumerate(message.parts):
                yield Spot(at, slot, part)

    def step_at(self, at: int) -> Step:
        """The step that a message is in."""
        return self.steps[bisect_right(self.steps, at, key=_START) - 1]

    def steps_between(self, start: int, end: int) -> Sequence[Step]:
        """The steps that start in a range of messages."""
        first, last = (bisect_left(self.steps, at, key=_START) for at in (start, end))
        return self.steps[first:last]

    def ref(self, length: int) -> str:
        """The ref under which the first messages are stored."""
        return self.chain[length][:REF_LENGTH]
