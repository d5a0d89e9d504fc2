"""`Config`, which is all the groups of settings in one flat object."""

import os
import sys
import warnings
from collections.abc import Iterator, Mapping
from dataclasses import MISSING, Field, InitVar, dataclass, fields
from typing import TYPE_CHECKING, Any, Unpack

from .._core.errors import InvalidInput, unknown
from . import groups
from .keywords import Settings
from .presets import PRESETS


# A dataclass lists the fields of its last base first.
@dataclass(frozen=True, kw_only=True)
class Config(
    groups.PresetSettings,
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

    # The values that nobody gave. `dataclasses.replace` passes every setting to the copy, and these too.
    _unset: InitVar[Mapping[str, Any] | None] = None

    if TYPE_CHECKING:  # The keywords take more than the fields hold, such as "32k" for 32000.

        def __init__(self, **settings: Unpack[Settings]) -> None: ...

    def __new__(cls, _unset: Mapping[str, Any] | None = None, **settings: Any) -> "Config":
        # A setting that is given wins over the preset's, even if it equals the usual default.
        config = super().__new__(cls)
        unset = _unset or {}
        vars(config)["_given"] = tuple(name for name in settings if name not in unset or settings[name] != unset[name])
        return config

    def __post_init__(self, _unset: Mapping[str, Any] | None) -> None:
        self._check("preset", self.preset)
        from_preset = PRESETS[self.preset] if self.preset else {}
        unset = vars(self)["_unset"] = {}
        for setting in fields(self):
            name, value = setting.name, getattr(self, setting.name)
            if name in vars(self)["_given"]:
                self._check(name, value)
            else:  # A copy may have another preset than its original had.
                self._check(name, from_preset.get(name, _default_of(setting) if _unset else value))
                unset[name] = getattr(self, name)

        if self.window and self.budget and self.budget > self.window:
            raise InvalidInput(f"budget: {self.budget:,} is too much for a window of {self.window:,}")
        if self.window and (self.reserve or 0) >= self.window:
            raise InvalidInput(f"reserve: {self.reserve:,} is too much for a window of {self.window:,}")
        if self.target == 1.0 or (isinstance(self.trigger, int) and self.target >= self.trigger):
            raise InvalidInput("target: must be below the trigger, or every request would be compacted")

    def _check(self, name: str, value: object) -> None:
        """Check a setting, and keep it in its usual form: `"32k"` becomes 32000."""
        setting = self.__dataclass_fields__[name]
        is_off = value is None and setting.default is None
        try:
            object.__setattr__(self, name, None if is_off else setting.metadata["check"](value))
        except InvalidInput as error:
            raise InvalidInput(f"{name}: {error}") from None

    @classmethod
    def load(cls, path: str | os.PathLike[str] | None = None, /, **settings: Unpack[Settings]) -> "Config":
        """Read `path` (by default any `ctxfold.toml`), then `CTXFOLD_*`, then `settings`. The last wins."""
        from .loading import gather  # The parsers are slow to import.

        found: dict[str, Any] = {}
        for place, values in gather(path, [setting.name for setting in fields(cls)]):
            try:
                configure(None, values)
            except InvalidInput as error:
                raise InvalidInput(f"{place}: {error}") from None
            found |= values
        return configure(None, {**found, **settings})


def _default_of(setting: Field[Any]) -> Any:
    return setting.default if setting.default_factory is MISSING else setting.default_factory()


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


def changed(config: Config, usual: Config) -> Iterator[tuple[Field[Any], Any]]:
    """Each setting that differs from the usual one, with its value."""
    for setting in fields(Config):
        value = getattr(config, setting.name)
        if value != getattr(usual, setting.name):
            yield setting, value


def warn_of_unused(config: Config) -> None:
    """Warn of each setting that can have no effect, unless it is switched off or is what the preset gives anyway."""
    for setting, value in changed(config, Config(preset=config.preset)):
        unmet = [need.description for need in setting.metadata["needs"] if not need.is_met(config)]
        if unmet and value is not False:
            warnings.warn(f"{setting.name} has no effect without {unmet[0]}", stacklevel=_depth_of_caller())


def _depth_of_caller() -> int:
    """The `stacklevel` of the first code outside ctxfold, since that is where the setting was made."""
    frame, depth = sys._getframe(1), 1
    while frame.f_back and frame.f_globals.get("__name__", "").startswith("ctxfold."):
        frame, depth = frame.f_back, depth + 1
    return depth
