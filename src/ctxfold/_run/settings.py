"""Reading an agent's own settings, to learn where it would have gone."""

import io
import json
import os
import tomllib
from collections.abc import Collection, Iterator, Mapping, Sequence
from itertools import pairwise, takewhile
from pathlib import Path
from typing import Any, NamedTuple

from .._core.data import Json
from .._core.errors import InvalidInput
from .agent import SettingsSource, rendered


class SettingsLayer(NamedTuple):
    """The settings from one place."""

    place: str
    values: Json
    is_of_project: bool = False


class AgentSettings(NamedTuple):
    """An agent's settings, and the user's arguments once those that hold settings have been taken out."""

    layers: list[SettingsLayer]
    """The settings from each place, weakest first."""
    moved: list[str]
    """The arguments that go before the launch's own."""
    rest: list[str]
    given: Json
    """What a flag held that the launch gives in the user's place."""


def find(sources: Sequence[SettingsSource], arguments: Sequence[str], names: Mapping[str, Any]) -> AgentSettings:
    """Read each source. `names` are for its templates."""
    found = AgentSettings([], [], list(arguments), {})
    for source in sources:
        for file, is_of_project in _candidates(source, names):
            if os.path.isfile(file):
                found.layers.append(SettingsLayer(str(file), read(file), is_of_project))
                break
        if source.replaced_flag and (texts := take(found.rest, [source.replaced_flag])):
            is_json = texts[-1].lstrip().startswith("{")
            found.given.update(parsed(texts[-1], source.replaced_flag) if is_json else read(Path(texts[-1])))
            found.layers.append(SettingsLayer(source.replaced_flag, found.given))
        for text in take(found.rest, source.override_flags):
            found.moved.extend((source.override_flags[0], text))
            found.layers.append(SettingsLayer(source.override_flags[0], _override(text)))
    return found


def take(arguments: list[str], flags: Collection[str]) -> list[str]:
    """Remove some flags from a list, and return their values. `--flag=x` and `-fx` count too."""
    values, at = [], 0
    joined = [f"{flag}=" for flag in flags] + [flag for flag in flags if not flag.startswith("--")]
    while at < len(arguments) and arguments[at] != "--":
        word = arguments[at]
        if word in flags:
            if at + 1 == len(arguments):  # The agent will say that its value is missing.
                break
            values.append(arguments[at + 1])
            del arguments[at : at + 2]
        elif opening := next(filter(word.startswith, joined), None):
            values.append(arguments.pop(at).removeprefix(opening))
        else:
            at += 1
    return values


def flags_in(arguments: Sequence[str]) -> list[str]:
    """The names of the flags that are given."""
    return [word.partition("=")[0] for word in takewhile("--".__ne__, arguments) if word.startswith("-")]


def commands_in(arguments: Sequence[str]) -> list[str]:
    """The words that may be a subcommand. A word after a flag may also be its value, so the search goes on past it."""
    words = []
    for before, word in pairwise(["", *takewhile("--".__ne__, arguments)]):
        if not word.startswith("-"):
            words.append(word)
            if not before.startswith("-") or "=" in before:
                break
    return words


def merged(*tables: object) -> Json:
    """Tables laid over one another, at every depth. Lists are joined, and of other values the last wins."""
    result: Json = {}
    for table in tables:
        for key, value in table.items() if isinstance(table, Mapping) else ():
            if isinstance(value, Mapping):
                result[key] = merged(result.get(key), value)
            elif isinstance(value, list) and isinstance(result.get(key), list):
                result[key] = result[key] + value
            else:
                result[key] = value
    return result


def read(file: Path) -> Json:
    """A file of TOML, of JSON with or without comments, or of variables, which come under `env`."""
    try:
        data = file.read_bytes()
    except OSError as error:
        raise InvalidInput(f"{file}: {error.strerror}") from None
    text = data.decode(json.detect_encoding(data), errors="replace")
    if file.name == ".env":
        from dotenv.parser import parse_stream  # Unlike `dotenv_values`, it does not warn of lines that it skips.

        return {"env": {line.key: line.value for line in parse_stream(io.StringIO(text)) if line.key and line.value}}
    if file.suffix == ".toml":
        try:
            return tomllib.loads(text)
        except tomllib.TOMLDecodeError as error:
            raise InvalidInput(f"{file}: {error}") from None
    return parsed(text, str(file))


def parsed(text: str, place: str) -> Json:
    """A JSON object, which may have comments. No text is an empty one."""
    try:
        value = json.loads(text.strip() or "{}")
    except ValueError:
        import json5  # json5 is far slower, and an agent's file can be large.

        try:
            value = json5.loads(text)
        except ValueError as error:
            raise InvalidInput(f"{place}: not JSON: {error}") from None
    if not isinstance(value, dict):
        raise InvalidInput(f"{place}: expected a JSON object")
    return value


def _candidates(source: SettingsSource, names: Mapping[str, Any]) -> Iterator[tuple[Path, bool]]:
    paths = [Path(path) for template in source.files if (path := rendered(template, names))]
    here = Path.cwd()
    for folder in (here, *here.parents) if source.upwards else (here,):
        yield from ((folder / path, folder != Path.home()) for path in paths if not path.is_absolute())
    yield from ((path, False) for path in paths if path.is_absolute())


def _override(text: str) -> Json:
    """`a.b=value` as a table. A value that is not TOML is a string."""
    path, _, literal = text.partition("=")
    try:
        value = tomllib.loads(f"value = {literal}")["value"]
    except tomllib.TOMLDecodeError:
        value = literal.strip().strip("\"'")
    *outer, key = path.strip().split(".")
    table: Json = {key: value}
    for key in reversed(outer):
        table = {key: table}
    return table
