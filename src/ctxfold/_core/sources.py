"""Settings from outside the program: `ctxfold.toml` and `CTXFOLD_*` variables."""

import json
import os
import tomllib
from collections.abc import Iterator, Sequence
from difflib import get_close_matches
from pathlib import Path
from typing import Any

from .errors import InvalidInput

_PREFIX = "CTXFOLD_"


def gather(path: str | os.PathLike[str] | None, names: Sequence[str]) -> Iterator[tuple[str, dict[str, Any]]]:
    """Each source's name and its settings, weakest first."""
    file = Path(path or "ctxfold.toml")
    if path or file.exists():
        try:
            data = file.read_bytes()
            settings = tomllib.loads(data.decode(json.detect_encoding(data)))
        except OSError as error:
            raise InvalidInput(f"{file}: {error.strerror}") from None
        except (ValueError, RecursionError) as error:
            raise InvalidInput(f"{file}: {error}") from None
        yield str(file), {name.replace("-", "_"): value for name, value in settings.items()}
    for variable, value in os.environ.items():
        name = variable.removeprefix(_PREFIX).lower()
        # Other programs' variables can share the prefix, so only a setting or a near miss is ours.
        if variable.startswith(_PREFIX) and value and get_close_matches(name, names, cutoff=0.8):
            yield variable, {name: value}
