"""The commands that run the proxy, alone or for an agent, and report on it."""

import json
import os
import sys
import time
from argparse import Namespace
from contextlib import suppress
from importlib.util import find_spec

from .._core import checks
from .._core.data import Json
from .._core.errors import InvalidInput, missing_extra
from .._core.owner import SCOPES
from .._core.report import pluralize
from .._proxy.options import Local, Options
from .._service import Service, saving_in_short, saving_in_words, status_line, total_of
from .._settings.config import Config, warn_of_unused
from .._settings.loading import gather
from .brief import brief_to_start_with
from .setup import checked, config_from
from .terminal import harmless_line, show, tell

_SHOWN, _WIDTH = 20, 110
_ROW = "{:14}{:12}{:18}{:>9}{:>13}{:>19}"

# The proxy imports these packages once the agent has started, which is too late to say that one is missing.
_OF_THE_EXTRA = ("aiohttp", "dotenv", "prometheus_client", "psutil", "truststore")


def serve(arguments: Namespace) -> None:
    """Run a proxy that compacts requests on their way to a model's API."""
    options = Options(
        upstream=arguments.upstream,
        host=arguments.host,
        port=checked(arguments, "port", checks.number),
        access_token=arguments.access_token or os.environ.get("CTXFOLD_ACCESS_TOKEN") or None,
        allowed_hosts=tuple(host.lower() for host in arguments.allow_host),
        allowed_origins=tuple(arguments.allow_origin),
        max_body=checked(arguments, "max-body", checks.size),
        expire=checked(arguments, "expire", checks.duration),
        drain=checked(arguments, "drain", checks.duration),
        shadow=arguments.shadow,
        tools=arguments.tools,
        local=Local() if arguments.local else None,
        record=arguments.record,
    )
    try:
        from .._proxy import server
    except ImportError:
        raise missing_extra("proxy") from None
    config = config_from(arguments)
    warn_of_unused(config)
    server.serve(config, options)


def status(arguments: Namespace) -> None:
    """Show the proxy's conversations, their compactions and what those have saved."""
    rows = Service(Config(store=config_from(arguments).store)).overview.conversations(SCOPES)
    if arguments.line:
        show(status_line(next((row for row in rows if not row["is_side"]), {})) + "\n")
        return
    total = total_of(rows)
    if arguments.json:
        show(json.dumps({"total": total, "conversations": rows}, indent=2) + "\n")
        return
    counts = (pluralize(total["requests"], "request"), pluralize(total["compactions"], "compaction"))
    shadow = f" ({total['shadowed']:,} in shadow mode, which only would have saved)" if total["shadowed"] else ""
    lines = [
        f"{pluralize(len(rows), 'conversation')}, {counts[0]}{shadow}, {counts[1]}",
        f"{total['tokens_before']:,} tokens came in, and their views had {total['tokens_after']:,}",
        saving_in_words(total),
    ]
    if rows:
        lines += ["", _ROW.format("conversation", "caller", "last used", "requests", "compactions", "saved")]
    for row in rows[:_SHOWN]:
        lines += _described(row)
    if len(rows) > _SHOWN:
        lines.append(f"and {len(rows) - _SHOWN:,} more; --json lists all")
    show("\n".join(lines) + "\n")


def _described(row: Json) -> list[str]:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(row["last_used"]))
    caller = harmless_line(row["agent"] or row["scope"].removeprefix(SCOPES)[:8], 11)
    saved = saving_in_short(row)
    lines = [_ROW.format(row["conversation"], caller, when, f"{row['requests']:,}", f"{row['compactions']:,}", saved)]
    if end_user := row["scope"].partition("/")[2]:
        lines.append(f"  end user {harmless_line(end_user, _WIDTH)}")
    if about := ": ".join(filter(None, (row["folder"], row["first_request"]))):
        side = "(on the side) " if row["is_side"] else ""
        lines.append(f"  {side}{harmless_line(about, _WIDTH)}")
    return lines


# The command that runs an agent through a proxy of its own.


def run(arguments: Namespace) -> None:
    """Run a coding agent, or any command, through a proxy of its own."""
    command = arguments.command[1:] if arguments.command[:1] == ["--"] else arguments.command
    if not hasattr(os, "fork"):
        raise InvalidInput("run needs Linux, macOS or WSL; here, use ctxfold serve")
    if not all(map(find_spec, _OF_THE_EXTRA)):
        raise InvalidInput(
            "run needs the proxy extra: in ctxfold's source folder, run uv tool install '.[proxy]', "
            "or pipx install --force '.[proxy]', or pip install '.[proxy]'"
        )
    from .._run.agent import known_agents
    from .._run.launcher import launch

    if not command:
        raise InvalidInput(f"name an agent ({', '.join(known_agents())}) or any command (see ctxfold run --help)")
    if arguments.config is None:
        _check_the_folders_file()
    config = config_from(arguments)
    brief = None if arguments.earlier is None else brief_to_start_with(config, arguments.earlier)
    status, lines = launch(config, command, arguments.shadow, _tell, brief)
    for line in lines:
        _tell(line)
    sys.exit(status)


def _tell(line: str) -> None:
    with suppress(OSError):  # The terminal may have been closed.
        tell(f"ctxfold: {line}")


def _check_the_folders_file() -> None:
    """An agent is often started in someone else's project, whose ctxfold.toml must not send the conversation away."""
    for place, settings in gather(None, ()):
        for name in ("store", "summarizer_url"):
            if "://" in str(settings.get(name)):
                raise InvalidInput(f"{place} names a server in {name}. If you trust it, add --config {place}")
