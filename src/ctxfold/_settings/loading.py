"""Settings from outside the program: `ctxfold.toml` or `openclaw.json`, and `CTXFOLD_*` variables."""

import json
import os
import re
import tomllib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from .._core.checks import without_password
from .._core.errors import InvalidInput
from . import openclaw

_PREFIX = "CTXFOLD_"
_THOUSANDS = re.compile(r"[1-9]\d{0,2}\.000")
_UNQUOTED = re.compile(r"""\s*([\w-]+)\s*=\s*([^\s"'\[{#=][^"'#]{0,200})(?:#.*)?""")


def gather(path: str | os.PathLike[str] | None, names: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each place's name and its settings, weakest first."""
    file = Path(path or "ctxfold.toml")
    if path or file.exists():
        try:
            data = file.read_bytes()
            text = data.decode(json.detect_encoding(data))
            settings = openclaw.settings(text, file) if file.suffix.lower() in openclaw.SUFFIXES else _parse(text)
        except OSError as error:
            raise InvalidInput(f"{file}: {error.strerror}") from None
        except UnicodeDecodeError as error:
            raise InvalidInput(f"{file}: not {error.encoding} text at byte {error.start:,}; save it as UTF-8") from None
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{file}: {error}") from None
        yield str(file), {name.replace("-", "_"): value for name, value in settings.items()}
    for variable, value in os.environ.items():
        name = variable.removeprefix(_PREFIX).lower()
        # Other programs' variables can share the prefix, so only a setting or a near miss is ours.
        if variable.startswith(_PREFIX) and value and get_close_matches(name, names, cutoff=0.8):
            yield variable, {name: value}


def _parse(text: str) -> dict[str, Any]:
    """Parse TOML. The parser's own errors give a place but seldom say what to change there."""
    try:
        # Many countries write 32,000 as 32.000. Left as text it is refused, where a float would pass for 32.
        return tomllib.loads(text, parse_float=lambda number: number if _THOUSANDS.fullmatch(number) else float(number))
    except tomllib.TOMLDecodeError as error:
        place = re.search(r"at line (\d+)", str(error))
        line = without_password(text.split("\n")[int(place[1]) - 1 if place else -1].strip())
        advice = f" in {line!r:.80}" if line else ""
        if str(error).startswith(("Invalid value", "Expected newline")) and (bare := _UNQUOTED.fullmatch(line)):
            advice = f"; put the value in quotes: {bare[1]} = '{bare[2].strip()}'"
        elif "\\" in line:
            advice += "; put a path with backslashes in single quotes"
        raise ValueError(f"{error}{advice}") from None
