"""The settings. Each is declared once, with the function that checks it and a line for the docs and `--help`."""

import os
from collections.abc import Callable, Mapping
from dataclasses import dataclass, field, fields
from typing import Any

from . import checks, models
from .data import Json, digest
from .errors import InvalidInput, unknown
from .presets import PRESETS
from .report import Event

POLICY_VERSION = 1  # Raise it when earlier edits should no longer be reused.
LAYERS = ("guard", "clear", "snip", "fold")
TOOL_KINDS = ("read", "write", "run", "search", "plan", "other")
_RESULTS = (*TOOL_KINDS, "failure")
DEFAULT_RESERVE = 20_000


def _setting(default: Any, check: checks.Check, doc: str, *, shapes_view: bool = True) -> Any:
    metadata = {"check": check, "doc": doc, "shapes_view": shapes_view}
    if isinstance(default, dict):
        return field(default_factory=dict, hash=False, metadata=metadata)
    return field(default=default, metadata=metadata)


@dataclass(frozen=True, kw_only=True)
class Config:
    """All of a compactor's settings.

    An amount is a number of tokens (`8000`, `"8k"`) or a share (`0.25`, `"25%"`) of the room, which is the budget
    less the system prompt and the tool definitions.
    """

    preset: str | None = _setting(None, checks.one_of(tuple(PRESETS)), "Another system's numbers, as the defaults.")
    budget: int | None = _setting(None, checks.size, "Most input tokens that a view may have.")
    window: int | None = _setting(None, checks.size, "The model's window. The budget is this less the reserve.")
    model: str | None = _setting(None, checks.text, "The model's name, for its window and its tokenizer's family.")
    reserve: int | None = _setting(None, checks.number, "Tokens of the window kept for output.")
    max_bytes: int = _setting(30_000_000, checks.size, "Most bytes that a view may have as JSON.")
    max_images: int = _setting(100, checks.number, "Most images that a view may have.")
    counter: Any = _setting(None, checks.anything, "An exact counter: tiktoken:ENCODING, hf:MODEL or hf:FILE.")

    trigger: float = _setting(1.0, checks.amount, "The size above which a compaction starts.")
    headroom: int = _setting(0, checks.number, "Also start this many tokens below the budget.")
    trigger_turns: int | None = _setting(None, checks.size, "Also start once the view has more turns than this.")
    min_messages: int = _setting(0, checks.number, "Do not start while the view has fewer messages than this.")
    cooldown_turns: int = _setting(0, checks.number, "Do not start again until the user has spoken this many times.")
    target: float = _setting(0.52, checks.amount, "The size to get down to. A share is one of the trigger.")
    timing: str = _setting("full", checks.one_of(("full", "cost")), "With cost, also start whenever that saves money.")
    cost_target: int = _setting(40_000, checks.size, "The tokens that a compaction timed by cost gets down to.")
    cache_read: float = _setting(0.1, checks.ratio, "The price of a cached token, against a plain one.")
    cache_write: float = _setting(1.25, checks.ratio, "The price of a token that is added to the cache.")
    cache_ttl: float = _setting(300, checks.ratio, "Seconds without a request after which the cache has expired.")

    layers: tuple[str, ...] = _setting(("guard", "clear", "fold"), checks.some_of(LAYERS), "The layers, in order.")
    max_result: float = _setting(0.3, checks.amount, "The guard clips a result that is larger than this.")
    clip: str = _setting("ends", checks.one_of(("ends", "head")), "What is kept of such a result: ends or head.")
    clear_trigger: float | None = _setting(None, checks.amount, "Clear above this size too, short of a compaction.")
    clear_target: float = _setting(0, checks.amount, "The size that it then gets down to.")
    clear_kinds: tuple[str, ...] = _setting(_RESULTS, checks.some_of(_RESULTS), "The results that it then takes.")
    clear_arguments: bool = _setting(False, checks.switch, "Whether it also takes the bulky arguments of writes.")
    history_turns: int | None = _setting(None, checks.size, "Snip keeps this many turns, whatever their size.")
    history_messages: int | None = _setting(None, checks.size, "Snip keeps this many messages, whatever their size.")
    focus_reminder: int | None = _setting(
        None, checks.size, "Remind the agent of its focus tools after this many calls."
    )
    tail: float = _setting(0.1, checks.amount, "How much of the newest steps a compaction leaves alone.")
    tail_messages: int = _setting(0, checks.number, "The tail has at least this many messages, if they fit.")
    tail_turns: int = _setting(0, checks.number, "The tail has at least this many turns, if they fit.")
    user_share: float = _setting(0.25, checks.amount, "How much of the user's words a checkpoint keeps at least.")
    roles: Mapping[str, str] = _setting(
        {},
        checks.table(("keep", "fold", "drop"), keys=("system", "user", "assistant", "tool")),
        "What becomes of each role's old messages: keep, fold or drop.",
    )
    pin: Callable[[Json], bool] | None = _setting(None, checks.function, "True for messages to keep word for word.")
    tool_kinds: Mapping[str, str] = _setting(
        {}, checks.table(TOOL_KINDS), "What your tools do, by name: read, write, run, search, plan or other."
    )
    tool_output: Callable[[Json], bool] | None = _setting(
        None, checks.function, "True for user messages that hold a tool's output, beyond the usual wrappers."
    )
    stale_thinking: str = _setting(
        "drop", checks.one_of(("drop", "keep")), "Whether signed thinking that follows an edit is left out."
    )

    checkpoint_role: str = _setting(
        "user", checks.one_of(("user", "system", "assistant")), "The role of the checkpoint's message."
    )
    language: str = _setting("auto", checks.one_of(("auto", "en", "zh")), "The checkpoint's wording: auto, en or zh.")
    continuation: str | None = _setting(None, checks.text, "Replaces the checkpoint's last line, on how to go on.")
    recall_hint: str | None = _setting(None, checks.text, "Tells the agent how it can recall a ref.")
    stub_paths: bool = _setting(False, checks.switch, "Whether stubs give the path of the original in a folder store.")
    plan_steps: int = _setting(20, checks.number, "How many open items of the plan steer a compaction.")
    ranker: str | os.PathLike[str] | None = _setting(None, checks.path, "A file from ctxfold train.")
    recent_files: int | None = _setting(None, checks.number, "The working set is this many files, the last ones read.")
    file_tokens: int = _setting(5000, checks.size, "Most tokens for each of those files.")
    read_file: Callable[[str], str | None] | None = _setting(None, checks.function, "Gives a path's present text.")
    redact: Callable[[str], str] | None = _setting(
        None, checks.function, "Rewrites tool and agent text on its way into a checkpoint or stub."
    )

    summarizer: Any = _setting(None, checks.provider, "Adds a model's summary to checkpoints: PROVIDER:MODEL.")
    summarizer_url: str | None = _setting(None, checks.text, "The base URL of that provider's server.")
    fallback_summarizer: Any = _setting(None, checks.provider, "Takes over when the summarizer fails.")
    summary_template: str | os.PathLike[str] = _setting("nine", checks.path, "Its sections: nine, five or a file.")
    summary_instructions: str | None = _setting(None, checks.text, "Added to what the summarizer is told.")
    summary_share: float = _setting(0.1, checks.amount, "How much a summary may take.")
    summary_window: int | None = _setting(None, checks.size, "The summarizer's window, if it is not the budget.")
    summary_on_prefix: bool = _setting(False, checks.switch, "Ask by adding to the request, which is cached already.")
    summary_audit: bool = _setting(True, checks.switch, "Check a summary's sections, request and identifiers.")
    summary_retries: int = _setting(3, checks.number, "How often a summary that fails the audit is asked for again.")
    identifiers: str = _setting(
        "strict", checks.one_of(("strict", "off", "custom")), "Whether a summary must keep ids: strict, off or custom."
    )
    identifier_instructions: str | None = _setting(None, checks.text, "With custom, which ids to keep and how.")
    background: bool = _setting(False, checks.switch, "Start the summary before the trigger.", shapes_view=False)
    timeout: float = _setting(
        300, checks.ratio, "Most seconds for a summary, or for recovering from an overflow.", shapes_view=False
    )
    overflow_patterns: tuple[str, ...] = _setting(
        (), checks.patterns, "More ways in which an error can say that a request is too long.", shapes_view=False
    )

    memory: str | os.PathLike[str] | None = _setting(
        None, checks.path, "The folder in which a Conversation keeps dated notes.", shapes_view=False
    )
    memory_summarizer: Any = _setting(
        None, checks.provider, "Writes those notes, if not the summarizer.", shapes_view=False
    )
    memory_lead: int = _setting(
        4000, checks.number, "Write them this many tokens before the trigger.", shapes_view=False
    )
    successors: bool = _setting(
        False, checks.switch, "A Conversation starts a new transcript at each compaction.", shapes_view=False
    )
    notify: bool = _setting(False, checks.switch, "Announce each compaction in the ctxfold log.", shapes_view=False)

    store: str | os.PathLike[str] | None = _setting(
        None, checks.store, "The folder for originals, or a postgresql:// URL.", shapes_view=False
    )
    actor: str = _setting("", checks.text, "Who runs this compactor, for the audit record.", shapes_view=False)
    on_event: Callable[[Event], object] | None = _setting(
        None, checks.function, "Called when a compaction starts, finishes or is skipped.", shapes_view=False
    )

    def __new__(cls, **settings: Any) -> "Config":
        # A setting that is given wins over the preset's, even if it equals the usual default.
        config = super().__new__(cls)
        vars(config)["_given"] = tuple(settings)
        return config

    def __post_init__(self) -> None:
        for setting in fields(self):
            value = getattr(self, setting.name)
            if self.preset and setting.name not in vars(self)["_given"]:
                value = PRESETS[self.preset].get(setting.name, value)
            if value is not None or setting.default is not None:
                try:
                    object.__setattr__(self, setting.name, setting.metadata["check"](value))
                except InvalidInput as error:
                    raise InvalidInput(f"{setting.name}: {error}") from None
        for name in ("budget", "reserve"):
            if self.window and (getattr(self, name) or 0) + (name == "reserve") > self.window:
                raise InvalidInput(f"{name}: {getattr(self, name):,} is too much for a window of {self.window:,}")
        if self.target == 1.0 or (isinstance(self.trigger, int) and self.target >= self.trigger):
            raise InvalidInput("target: must be below the trigger, or every request would be compacted")

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, /, **settings: Any) -> "Config":
        """Read `path` (by default any `ctxfold.toml`), then `CTXFOLD_*`, then `settings`. The last wins."""
        from .sources import gather

        found: dict[str, Any] = {}
        for source, values in gather(path, [setting.name for setting in fields(cls)]):
            try:
                configure(None, values)
            except InvalidInput as error:
                raise InvalidInput(f"{source}: {error}") from None
            found |= values
        return configure(None, found | settings)


def configure(config: Config | None, settings: Mapping[str, Any]) -> Config:
    """A config with some settings changed."""
    if not isinstance(config, Config | None):
        raise InvalidInput(f"expected a Config, not {config!r:.40}; other settings go by keyword")
    names = [setting.name for setting in fields(Config)]
    for name in settings:
        if name not in names:
            raise unknown("setting", name, names)
    given = {name: getattr(config, name) for name in vars(config)["_given"]} if config else {}
    return Config(**{**given, **settings})


def policy(config: Config) -> str:
    """Names the settings that shape a view. Edits made under one policy are not reused under another."""
    described = []
    for setting in fields(config):
        value = getattr(config, setting.name)
        if setting.metadata["shapes_view"] and value not in (setting.default, {}):
            if not isinstance(
                value, (str, int, float, tuple, Mapping, os.PathLike)
            ):  # Its repr would differ between processes.
                value = _identity(value)
            described.append(f"{setting.name}={sorted(value.items()) if isinstance(value, Mapping) else value!r}")
    return f"{POLICY_VERSION}-{digest(*described)[:8]}"


def _identity(function: object) -> str:
    code = getattr(function, "__code__", None)
    body = (
        (code.co_code, code.co_names, [c for c in code.co_consts if isinstance(c, (str, int, float))]) if code else ""
    )
    return f"{getattr(function, '__qualname__', type(function).__qualname__)}{body}"


def budget(config: Config, model: str | None = None, output: int | None = None) -> int:
    """The budget for a request that names this model and asks for this much output."""
    if config.budget:
        return config.budget
    if config.window:
        window = most = config.window
    elif name := config.model or model:
        window, most = models.limits(name)
    else:
        raise InvalidInput("no budget: set budget, window or model")
    reserve = config.reserve
    if reserve is None:
        reserve = min(output, window // 2) if output else min(DEFAULT_RESERVE, window // 4)
    if reserve >= window:
        raise InvalidInput(f"reserve: {reserve:,} is too much for a window of {window:,}")
    return min(most, window - reserve)
