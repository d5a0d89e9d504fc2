"""Every setting, declared once: its type, default and check, its line in the docs, and what it depends on.

`Config` inherits from all of these groups. A part of ctxfold is handed the config under the type of its own group,
so the type checker refuses any use of another part's settings. After a change here, run `python docs/generate.py`.
"""

import os
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any, Literal, NamedTuple, get_args

from .._core import checks
from .._core.protocols import Reducer, Store
from .._core.report import Event
from .presets import PRESETS, Preset

Timing = Literal["full", "cost"]
LayerName = Literal["guard", "clear", "snip", "fold"]
ClipMode = Literal["ends", "head"]
ResultKind = Literal["read", "write", "run", "search", "plan", "other", "failure"]
StaleThinking = Literal["drop", "keep"]
CheckpointRole = Literal["user", "system", "assistant"]
Language = Literal["auto", "en", "zh"]
Identifiers = Literal["strict", "off", "custom"]

ROLES = ("system", "user", "assistant", "tool")
TOOL_KINDS = ("read", "write", "run", "search", "plan", "ask", "agent", "effect", "snapshot", "other")


class Need(NamedTuple):
    """Something without which a setting has no effect."""

    description: str
    is_met: Callable[[Any], object]
    """Takes the whole `Config`."""


def _layer(name: LayerName) -> Need:
    return Need(f"{name} among the layers", lambda config: name in config.layers)


def _has_folder(config: Any) -> bool:
    return isinstance(config.store, (str, os.PathLike)) and "://" not in str(config.store)


_EARLY_CLEARING = _layer("clear"), Need("clear_trigger", lambda config: config.clear_trigger is not None)
_SUMMARIZER = Need("a summarizer", lambda config: config.summarizer)
_MEMORY = Need("memory or across_conversations", lambda config: config.memory or config.across_conversations)
_ANY_SUMMARIZER = Need(
    "a summarizer", lambda config: config.summarizer or (_MEMORY.is_met(config) and config.memory_summarizer)
)


def setting(default: Any, check: checks.Check, doc: str, *, needs: Sequence[Need] = (), in_policy: bool = True) -> Any:
    """Declare a field of `Config`. A setting is in the policy unless changing it leaves every stored edit good."""
    metadata = {"check": check, "doc": doc, "needs": needs, "in_policy": in_policy}
    if isinstance(default, dict):
        return field(default_factory=dict, hash=False, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class BudgetSettings:
    """How large a view may be, and how it is counted."""

    budget: int | None = setting(
        None, checks.size, "The most input tokens that a request may have. It wins over window and model."
    )
    window: int | None = setting(None, checks.size, "The model's context window. The budget is this less the reserve.")
    model: str | None = setting(None, checks.text, "The model's name, for its window and its tokenizer's family.")
    reserve: int | None = setting(None, checks.number, "Tokens of the window that are kept for the model's output.")
    max_bytes: int = setting(30_000_000, checks.size, "Most bytes that a view may have as JSON.")
    max_images: int = setting(100, checks.number, "Most images that a view may have. Unless set, the provider's limit.")
    counter: Any = setting(None, checks.anything, "An exact counter: tiktoken:ENCODING, hf:MODEL or hf:FILE.")


@dataclass(frozen=True, kw_only=True)
class TimingSettings:
    """When a compaction starts, and how far it goes."""

    trigger: float = setting(
        1.0, checks.amount, "The amount above which a compaction starts. In tokens, it is the size of the whole view."
    )
    headroom: int = setting(
        0, checks.number, "Also compact this many tokens below the budget, up to a fifth of the room."
    )
    trigger_turns: int | None = setting(None, checks.size, "Also compact once the view has more turns than this.")
    min_messages: int = setting(0, checks.number, "Do not compact while the view has fewer messages than this.")
    cooldown_turns: int = setting(0, checks.number, "Do not compact again until the user has spoken this many times.")
    target: float = setting(
        0.52, checks.amount, "The size that a compaction gets down to: tokens, or a share of the trigger."
    )
    timing: Timing = setting(
        "full",
        checks.one_of(get_args(Timing)),
        "With full, compact at the trigger. With cost, also compact whenever that saves money.",
    )
    cost_target: int = setting(
        42_000,
        checks.size,
        "The tokens of history that a compaction timed by cost gets down to. Unless set, it adapts.",
        needs=[Need('timing="cost"', lambda config: config.timing == "cost")],
    )
    cache_read: float = setting(
        0.1, checks.ratio, "The price of a cached token, where an uncached one costs 1. Unless set, the model's."
    )
    cache_write: float = setting(
        1.25, checks.ratio, "The price of a token that is added to the cache, on that scale. Unless set, the model's."
    )
    cache_ttl: float = setting(
        300, checks.ratio, "Seconds without a request after which the cache has expired. Unless set, the provider's."
    )


@dataclass(frozen=True, kw_only=True)
class LayerSettings:
    """Which layers run, and what each of them takes."""

    layers: tuple[LayerName, ...] = setting(
        ("guard", "clear", "fold"),
        checks.some_of(get_args(LayerName)),
        "The layers that a compaction runs, in order, out of guard, clear, snip and fold.",
    )
    max_result: float = setting(
        0.3,
        checks.amount,
        "The guard clips a tool result above this amount. Unless you set it, files and narrow misses are spared.",
        needs=[_layer("guard")],
    )
    clip: ClipMode = setting(
        "ends",
        checks.one_of(get_args(ClipMode)),
        "With ends, a clipped result keeps what suits its kind. With head, it keeps its start.",
    )
    clear_trigger: float | None = setting(
        None,
        checks.amount,
        "Above this amount, clear old results without waiting for a compaction.",
        needs=[_layer("clear")],
    )
    clear_target: float = setting(
        0, checks.amount, "The amount that clear_trigger gets the view down to.", needs=_EARLY_CLEARING
    )
    clear_kinds: tuple[ResultKind, ...] = setting(
        get_args(ResultKind),
        checks.some_of(get_args(ResultKind)),
        "The results that clear_trigger removes: kinds of tool, and failure.",
        needs=_EARLY_CLEARING,
    )
    clear_arguments: bool = setting(
        False,
        checks.switch,
        "Whether clearing also removes the long arguments of calls that write files.",
        needs=_EARLY_CLEARING,
    )
    history_turns: int | None = setting(
        None, checks.size, "Snip keeps this many turns, whatever their size.", needs=[_layer("snip")]
    )
    history_messages: int | None = setting(
        None, checks.size, "Snip keeps this many messages, whatever their size.", needs=[_layer("snip")]
    )
    focus_reminder: int | None = setting(
        None, checks.size, "Remind the agent of its focus tools after this many calls without one."
    )
    stale_thinking: StaleThinking = setting(
        "drop",
        checks.one_of(get_args(StaleThinking)),
        "With drop, thinking that is bound to its prefix is left out after an edit. With keep, it stays.",
    )


@dataclass(frozen=True, kw_only=True)
class TailSettings:
    """Which recent steps a compaction leaves alone."""

    tail: float = setting(0.07, checks.amount, "The amount of the newest steps that a compaction leaves alone.")
    tail_messages: int = setting(0, checks.number, "The tail has at least this many messages, if they fit.")
    tail_turns: int = setting(0, checks.number, "The tail has at least this many turns, if they fit.")


@dataclass(frozen=True, kw_only=True)
class ContentSettings:
    """How the history's text is understood, and what of it must be kept or withheld."""

    roles: Mapping[str, str] = setting(
        {},
        checks.table(("keep", "fold", "drop"), keys=ROLES),
        "What becomes of each role's old messages: fold (the default), keep (pin them) or drop.",
    )
    pin: Callable[[Any], object] | None = setting(
        None, checks.function, "A function that is true for each message to keep word for word."
    )
    tool_kinds: Mapping[str, str] = setting(
        {}, checks.table(TOOL_KINDS), "What your tools do, by name, such as read, write, run, search, ask or effect."
    )
    reducers: Mapping[str, Reducer] = setting(
        {}, checks.functions, "Your own functions that shorten large results, by the name of the tool."
    )
    tool_output: Callable[[Any], object] | None = setting(
        None, checks.function, "A function that is true for each user message that really holds a tool's output."
    )
    plan_steps: int = setting(
        20, checks.number, "How many open items of the plan steer a compaction. 0 turns that off."
    )
    redact: Callable[[str], str] | None = setting(
        None, checks.function, "A function that rewrites tool and agent text on its way into a checkpoint or stub."
    )


@dataclass(frozen=True, kw_only=True)
class CheckpointSettings:
    """What a checkpoint holds, and how it is worded."""

    user_share: float = setting(0.25, checks.amount, "The amount that a checkpoint sets aside for the user's words.")
    checkpoint_role: CheckpointRole = setting(
        "user",
        checks.one_of(get_args(CheckpointRole)),
        "The role of the checkpoint's message: user, system or assistant.",
    )
    language: Language = setting(
        "auto",
        checks.one_of(get_args(Language)),
        "The checkpoint's language: en, zh, or auto for Chinese if the user mostly writes it.",
    )
    continuation: str | None = setting(None, checks.text, "Replaces the checkpoint's last line, on how to go on.")
    recall_hint: str | None = setting(None, checks.text, "A sentence that tells the agent how to recall a ref.")
    stub_paths: bool = setting(
        False,
        checks.switch,
        "Whether stubs give the path of the original in a folder store.",
        needs=[Need("a folder as the store", _has_folder)],
    )
    ranker: str | os.PathLike[str] | None = setting(
        None, checks.path, "A file from ctxfold train, to choose the names and text that stay."
    )
    recent_files: int | None = setting(
        None, checks.number, "Fill the working set with this many files, the last ones read or written."
    )
    file_tokens: int = setting(
        5000,
        checks.size,
        "Most tokens for each of the recent_files.",
        needs=[Need("recent_files", lambda config: config.recent_files)],
    )
    read_file: Callable[[str], str | None] | None = setting(
        None,
        checks.function,
        "A function from a path to its present text, or None. It must check the path.",
        needs=[Need("recent_files above 0", lambda config: config.recent_files != 0)],
    )


@dataclass(frozen=True, kw_only=True)
class RecallSettings:
    """What comes back unasked, and how it is found."""

    auto_recall: float = setting(
        0.35,
        checks.amount,
        "The amount that may come back beside a new turn. 0 turns automatic recall off.",
        in_policy=False,
    )
    embedder: str | Callable[[list[str]], Any] | None = setting(
        None,
        checks.embedder,
        "An embedding model's name, or a function, to match by meaning as well as by words.",
        in_policy=False,
    )
    across_conversations: bool = setting(
        False,
        checks.switch,
        "Let recall and the tools reach the other conversations of a named scope.",
        in_policy=False,
    )


@dataclass(frozen=True, kw_only=True)
class SummarySettings:
    """Who writes a checkpoint's summary, and how it is checked."""

    summarizer: str | Callable[..., Any] | None = setting(
        None, checks.provider, "Adds a model's summary to checkpoints: PROVIDER:MODEL."
    )
    summarizer_url: str | None = setting(
        None, checks.text, "The base URL of the summarizer's server.", needs=[_ANY_SUMMARIZER]
    )
    fallback_summarizer: str | Callable[..., Any] | None = setting(
        None, checks.provider, "Takes over when the summarizer fails.", needs=[_SUMMARIZER]
    )
    summary_template: str | os.PathLike[str] = setting(
        "nine", checks.path, "The summary's sections: nine, five or a file of your own.", needs=[_SUMMARIZER]
    )
    summary_instructions: str | None = setting(
        None, checks.text, "Added to what the summarizer is told.", needs=[_SUMMARIZER]
    )
    summary_share: float = setting(
        0.1, checks.amount, "The amount that a summary may take, up to half the target.", needs=[_SUMMARIZER]
    )
    summary_window: int | None = setting(
        None, checks.size, "The summarizer's window, if it is not the budget.", needs=[_ANY_SUMMARIZER]
    )
    summary_on_prefix: bool = setting(
        False,
        checks.switch,
        "Ask for the summary at the end of the agent's own request, which is cached already.",
        needs=[_SUMMARIZER],
    )
    summary_audit: bool = setting(
        True, checks.switch, "Check a summary's sections, request and identifiers.", needs=[_SUMMARIZER]
    )
    summary_retries: int = setting(
        3, checks.number, "How often a summary that fails the audit is asked for again.", needs=[_SUMMARIZER]
    )
    identifiers: Identifiers = setting(
        "strict",
        checks.one_of(get_args(Identifiers)),
        "Whether a summary must keep ids: strict, off or custom.",
        needs=[_SUMMARIZER],
    )
    identifier_instructions: str | None = setting(
        None,
        checks.text,
        "When identifiers is custom, says which ids to keep and how.",
        needs=[_SUMMARIZER, Need('identifiers="custom"', lambda config: config.identifiers == "custom")],
    )
    background: bool = setting(
        False,
        checks.switch,
        "Start writing the summary shortly before the trigger.",
        needs=[_SUMMARIZER],
        in_policy=False,
    )
    timeout: float = setting(
        300, checks.ratio, "Most seconds for a summary, or for recovering from an overflow.", in_policy=False
    )


@dataclass(frozen=True, kw_only=True)
class ConversationSettings:
    """Notes for later conversations, and a `Conversation`'s transcripts."""

    memory: str | os.PathLike[str] | None = setting(
        None, checks.path, "A folder in which dated notes are kept as files too.", in_policy=False
    )
    memory_summarizer: str | Callable[..., Any] | None = setting(
        None, checks.provider, "Writes the notes, in place of the summarizer.", needs=[_MEMORY], in_policy=False
    )
    memory_lead: int = setting(
        4000, checks.number, "Write the notes this many tokens before the trigger.", needs=[_MEMORY], in_policy=False
    )
    successors: bool = setting(
        False, checks.switch, "A Conversation starts a new transcript at each compaction.", in_policy=False
    )


@dataclass(frozen=True, kw_only=True)
class ServiceSettings:
    """Where data is stored, and who is told of a compaction."""

    store: str | os.PathLike[str] | Store | None = setting(
        None, checks.store, "The folder for originals, or a postgresql:// URL.", in_policy=False
    )
    cache_bytes: int = setting(
        256_000_000,
        checks.size,
        "Bytes of memory for live conversations. In the proxy it is 24,000,000 by default.",
        in_policy=False,
    )
    overflow_patterns: tuple[str, ...] = setting(
        (),
        checks.patterns,
        "Regular expressions for more errors that mean that a request is too long.",
        in_policy=False,
    )
    notify: bool = setting(
        False, checks.switch, "Announce each compaction as a warning in the ctxfold log.", in_policy=False
    )
    actor: str = setting("", checks.text, "Who runs this compactor, for the audit record.", in_policy=False)
    on_event: Callable[[Event], object] | None = setting(
        None,
        checks.function,
        "A function that is called when a compaction starts, finishes or is skipped.",
        in_policy=False,
    )


@dataclass(frozen=True, kw_only=True)
class PresetSettings:
    """Any setting that you give wins over the preset's."""

    preset: Preset | None = setting(None, checks.one_of(tuple(PRESETS)), "Another system's numbers, as the defaults.")
