"""`Config`, which is all the groups of settings in one flat object."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, fields
from typing import Any, NamedTuple, Unpack

from .._core import checks
from .._core.errors import InvalidInput, unknown
from . import groups
from .keywords import Settings
from .presets import PRESETS


# A dataclass lists the fields of its last base first.
@dataclass(frozen=True, kw_only=True)
class Config(
    groups.ServiceSettings,
    groups.ConversationSettings,
    groups.SummarySettings,
    groups.RecallSettings,
    groups.CheckpointSettings,
    groups.ContentSettings,
    groups.TailSettings,
    groups.LayerSettings,
    groups.TimingSettings,
    groups.BudgetSettings,
):
    """All of a compactor's settings.

    An amount is a number of tokens (`8000`, `"8k"`) or a share (`0.25`, `"25%"`) of the room, which is the budget
    less the system prompt and the tool definitions.
    """

    preset: str | None = groups.setting(
        None, checks.one_of(tuple(PRESETS)), "Another system's numbers, as the defaults."
    )

    def __new__(cls, **settings: Any) -> "Config":
        # A setting that is given wins over the preset's, even if it equals the usual default.
        config = super().__new__(cls)
        vars(config)["_given"] = tuple(settings)
        return config

    def __post_init__(self) -> None:
        self._check("preset", self.preset)
        from_preset = PRESETS.get(self.preset or "", {})
        for setting in fields(self):
            if setting.name in from_preset and setting.name not in vars(self)["_given"]:
                self._check(setting.name, from_preset[setting.name])
            else:
                self._check(setting.name, getattr(self, setting.name))

        if self.window and self.budget and self.budget > self.window:
            raise InvalidInput(f"budget: {self.budget:,} is too much for a window of {self.window:,}")
        if self.window and (self.reserve or 0) >= self.window:
            raise InvalidInput(f"reserve: {self.reserve:,} is too much for a window of {self.window:,}")
        if self.target == 1.0 or (isinstance(self.trigger, int) and self.target >= self.trigger):
            raise InvalidInput("target: must be below the trigger, or every request would be compacted")

    def _check(self, name: str, value: object) -> None:
        """Check a setting, and keep it in its usual form: `"32k"` becomes 32000."""
        setting = self.__dataclass_fields__[name]
        if value is None and setting.default is None:
            return
        try:
            object.__setattr__(self, name, setting.metadata["check"](value))
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, /, **settings: Unpack[Settings]) -> "Config":
        """Read `path` (by default any `ctxfold.toml`), then `CTXFOLD_*`, then `settings`. The last wins."""
        from .loading import gather  # Its parsers are slow to import.

        found: dict[str, Any] = {}
        for place, values in gather(path, [setting.name for setting in fields(cls)]):
            try:
                configure(None, values)
            except InvalidInput as error:
                raise InvalidInput(f"{place}: {error}") from None
            found |= values
        return configure(None, {**found, **settings})


def is_given(config: Config, name: str) -> bool:
    """Whether the user has set this setting, even if to its default."""
    return name in vars(config)["_given"]


def configure(config: Config | None, settings: Mapping[str, Any]) -> Config:
    """A config with some settings changed."""
    if not isinstance(config, Config | None):
        raise InvalidInput(f"expected a Config, not {config!r:.40}; other settings go by keyword")
    names = [setting.name for setting in fields(Config)]
    for name in settings:
        if name not in names:
            raise unknown("setting", name, names)
    given = {}
    if config:
        given = {name: getattr(config, name) for name in vars(config)["_given"]}
    return Config(**{**given, **settings})


class _Dependency(NamedTuple):
    names: str
    """The settings that depend on it, with spaces between them."""
    holds: object
    needs: str


def warn_of_unused(config: Config) -> None:
    """Warn of each such setting. One that is off, or that the preset would give anyway, is nobody's mistake."""
    usual = Config(preset=config.preset)
    unused: dict[str, str] = {}
    for names, holds, needs in _dependencies(config):
        for name in names.split():
            value = getattr(config, name)
            if not holds and value is not False and value != getattr(usual, name):
                unused.setdefault(name, needs)
    for name, needs in unused.items():
        warnings.warn(f"{name} has no effect without {needs}", stacklevel=_depth_of_caller())


def _depth_of_caller() -> int:
    """The `stacklevel` of the first code outside ctxfold, since that is where the setting was made."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("ctxfold."):
        frame, depth = frame.f_back, depth + 1
    return depth


def _dependencies(config: Config) -> Iterator[_Dependency]:
    early_clearing = "clear_target clear_kinds clear_arguments"
    writes_notes = config.memory and config.memory_summarizer
    yield _Dependency("cost_target", config.timing == "cost", 'timing="cost"')
    yield _Dependency("max_result", "guard" in config.layers, "guard among the layers")
    yield _Dependency(f"clear_trigger {early_clearing}", "clear" in config.layers, "clear among the layers")
    yield _Dependency(early_clearing, config.clear_trigger is not None, "clear_trigger")
    yield _Dependency("history_turns history_messages", "snip" in config.layers, "snip among the layers")
    yield _Dependency("file_tokens", config.recent_files, "recent_files")
    yield _Dependency("read_file", config.recent_files != 0, "recent_files above 0")
    is_folder = isinstance(config.store, (str, os.PathLike)) and "://" not in str(config.store)
    yield _Dependency("stub_paths", is_folder, "a folder as the store")
    yield _Dependency("summarizer_url summary_window", config.summarizer or writes_notes, "a summarizer")
    yield _Dependency(
        "fallback_summarizer summary_template summary_instructions summary_share summary_on_prefix summary_audit "
        "summary_retries identifiers identifier_instructions background",
        config.summarizer,
        "a summarizer",
    )
    yield _Dependency("identifier_instructions", config.identifiers == "custom", 'identifiers="custom"')
    yield _Dependency("memory_summarizer memory_lead", config.memory, "memory")
