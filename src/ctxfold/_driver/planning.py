"""The terms that the engine is given for a request."""

import re
from collections.abc import Callable

from .._core import config as settings
from .._core import models
from .._core.config import Config
from .._core.counting import Count
from .._core.data import Json
from .._core.history import Size
from .._engine.draft import Calibration, Terms
from .._formats.request import Request

_MARGIN = 3


def factor_for(config: Config, request: Request) -> float:
    """The model family's factor. An exact counter needs none."""
    return 1.0 if config.counter else models.factor(config.model or request.model)


def fixed_for(config: Config, request: Request, count: Count) -> dict[str, Size]:
    """The sizes that no layer can change. On a very short request the estimate needs a margin of its own."""
    return request.fixed_sizes(count) | ({} if config.counter else {"margin": Size(_MARGIN)})


def terms_for(config: Config, request: Request, count: Count, original: Callable[[int], Json]) -> Terms:
    """The terms before any calibration by usage."""
    pin, factor = config.pin, factor_for(config, request)
    return Terms(
        config=config,
        budget=settings.budget(config, request.model, request.output),
        fixed=fixed_for(config, request, count),
        count=count,
        calibration=Calibration(factor),
        recall_tool=lambda: _recall_tool(request),
        pinned=lambda at: pin is not None and bool(pin(original(at))),
        drops_thinking=config.stale_thinking == "drop"
        and not request.format.checks_thinking_itself(request.body or {}),
    )


def _recall_tool(request: Request) -> str | None:
    """Other tools are called `recall` too, so ours is known by its companion, which has the same prefix."""
    found = re.search(r"""["']?name["']?[:=] ?["']([\w.:/-]*)search_history["']""", str(request.fixed))
    return f"{found[1]}recall" if found else None
