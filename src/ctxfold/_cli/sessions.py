"""The command that lists the agents' past sessions."""

import json
from argparse import Namespace
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from datetime import datetime
from functools import partial, reduce
from typing import Any

from .._agents.log import Log
from .._agents.readers import log_folders
from .._agents.sessions import FoundLog, Session, found, logs_in, opened, ranked
from .._core.data import Json
from .._core.errors import InvalidInput
from .._core.report import pluralize
from .._replay import Cost, Estimate, estimate
from .._settings.config import Config
from .setup import config_from
from .terminal import harmless, progress_bar, show, tell

_SHOWN = 20
_SHORTEST_ID = 8


def sessions(arguments: Namespace) -> None:
    """List the agents' past sessions on this machine, the dearest first."""
    config = config_from(arguments)
    listed = ranked(_read(list(found())))
    estimates = _estimates(listed[:_SHOWN], config) if arguments.estimate else {}
    rows = [_row(session, estimates.get(session.log)) for session in listed]
    total = _total(rows, list(estimates.values()))
    if arguments.json:
        show(json.dumps({"total": total, "sessions": rows}, ensure_ascii=False, indent=2) + "\n")
    elif rows:
        show(harmless("\n".join(_lines(rows, total, arguments.estimate))) + "\n")
    else:
        tell(f"No sessions in {folders_searched()}")


def under_run(agent_name: str, log: Log, config: Config, **options: Any) -> Estimate:
    """The estimate for a log, had its agent been started by `ctxfold run`."""
    from .._run.agent import agent_for, usually_compacts_at, with_defaults

    agent = agent_for(agent_name)
    return estimate(log, with_defaults(config, agent), partial(usually_compacts_at, agent), **options)


def folders_searched() -> str:
    """The agents' folders, for a message that says that nothing was found."""
    return ", ".join(dict.fromkeys(str(folder.path) for _, folder in log_folders()))


def _read(files: Sequence[FoundLog]) -> list[Session]:
    read: list[Session] = []
    warnings: list[str] = []
    with progress_bar(len(files)) as bar:
        for number, file in enumerate(files):
            bar.start(number, file.path.name)
            with _skipping(f"skipped {file.path}", warnings):
                for each in logs_in(file):
                    with _skipping(f"skipped {_name(each)}", warnings):
                        log = opened(each)
                        read.append(Session.of(each, log))
                        warnings += (
                            f"{file.path}: skipped a line that is {flaw.cause}" for flaw in log.source.flaws[:1]
                        )
    for warning in warnings:
        tell(f"warning: {warning}")
    return [session for session in read if session.header.id or session.charges]  # Some hold nothing but a title.


def _estimates(listed: Sequence[Session], config: Config) -> dict[FoundLog, Estimate]:
    estimates = {}
    warnings: list[str] = []
    listed = [session for session in listed if session.charges]
    with progress_bar(len(listed)) as bar:
        for number, session in enumerate(listed):
            file = session.log
            bar.start(number, file.path.name)
            with _skipping(f"no estimate for {_name(file)}", warnings):
                options = {"paid_elsewhere": session.paid_elsewhere, "advance": bar.advance}
                estimates[file] = under_run(file.agent, opened(file), config, **options)
    for warning in warnings:
        tell(f"warning: {warning}")
    return estimates


@contextmanager
def _skipping(what: str, warnings: list[str]) -> Iterator[None]:
    """Turn an error in one log into a warning, which waits until the progress bar has gone."""
    try:
        yield
    except (InvalidInput, OSError) as error:
        warnings.append(f"{what}: {error}")


def _name(file: FoundLog) -> str:
    return f"{file.session} in {file.path}" if file.session else str(file.path)


def _row(session: Session, estimated: Estimate | None) -> Json:
    tokens = [charge.tokens for charge in session.charges]
    return {
        "agent": session.log.agent,
        "id": session.id,
        "path": str(session.log.path),
        "sub_agents": [str(file.path) for file in session.sub_agents],
        "folder": session.header.folder,
        "model": session.model,
        "last_used": round(session.last_used.timestamp()),
        "requests": len(tokens),
        "input_tokens": sum(each.input for each in tokens),
        "cached_tokens": sum(each.read for each in tokens),
        "output_tokens": sum(each.output for each in tokens),
        "dollars": session.dollars,
        "unpriced_requests": session.unpriced,
        "estimate": _comparison([estimated]) if estimated else None,
    }


def _comparison(estimates: Sequence[Estimate]) -> Json:
    reported = reduce(Cost.plus, (each.reported for each in estimates))
    as_recorded = reduce(Cost.plus, (each.as_recorded for each in estimates))
    with_ctxfold = reduce(Cost.plus, (each.with_ctxfold for each in estimates))
    return {
        "reported_dollars": reported.dollars,
        "baseline_dollars": as_recorded.dollars,
        "input_dollars": with_ctxfold.dollars,
        "saved_dollars": with_ctxfold.dollars_saved(as_recorded),
        "saved": with_ctxfold.share_saved(as_recorded),
        "look_ups": sum(each.look_ups for each in estimates),
    }


def _total(rows: Sequence[Json], estimates: Sequence[Estimate]) -> Json:
    added = ("requests", "input_tokens", "cached_tokens", "output_tokens", "unpriced_requests")
    prices = [row["dollars"] for row in rows if row["dollars"] is not None]
    # A model without a price should not hide the dollars of all the others.
    priced = [each for each in estimates if each.with_ctxfold.dollars is not None] or estimates
    shares = [each.with_ctxfold.share_saved(each.as_recorded) or 0 for each in priced]
    by_session = {"least_saved": min(shares, default=0), "most_saved": max(shares, default=0)}
    return {
        "sessions": len(rows),
        **{name: sum(row[name] for row in rows) for name in added},
        "dollars": sum(prices) if prices else None,
        "estimate": {"sessions": len(priced), **_comparison(priced), **by_session} if priced else None,
    }


def _lines(rows: Sequence[Json], total: Json, with_estimates: bool) -> list[str]:
    ids = _shortened([row["id"] for row in rows])[:_SHOWN]
    width = max(map(len, ids)) + 2
    estimate_title = "  with ctxfold" if with_estimates else ""
    lines = [f"{'cost':>9}  {'agent':9}{'id':{width}}{'last used':11}{'requests':>9}{'input':>9}{estimate_title}"]
    for id, row in zip(ids, rows, strict=False):
        day = datetime.fromtimestamp(row["last_used"]).strftime("%Y-%m-%d")
        line = f"{_dollars(row):>9}  {row['agent']:9}{id:{width}}{day:11}{row['requests']:>9,}"
        line += f"{row['input_tokens'] / 1e6:>8,.1f}M"
        if row["estimate"]:
            line += f"  {_saving(row['estimate'])}"
        lines += [line, f"{'':11}{row['path']}"]
    if len(rows) > _SHOWN:
        lines.append(f"and {len(rows) - _SHOWN:,} more; --json lists all")

    counts = f"{pluralize(len(rows), 'session')}, {pluralize(total['requests'], 'request')}"
    lines += ["", counts if total["dollars"] is None else f"{counts}, {_dollars(total)} at list prices"]
    if total["unpriced_requests"]:
        lines.append(f"The price of {pluralize(total['unpriced_requests'], 'request')} is not known, and is left out.")
    if total["estimate"]:
        lines += _in_all(total["estimate"])
    elif not with_estimates:
        lines.append("--estimate adds what ctxfold would have saved.")
    return lines


def _in_all(estimate: Json) -> list[str]:
    lines = [f"Over {pluralize(estimate['sessions'], 'session')}, ctxfold {_saving(estimate)}."]
    if estimate["sessions"] > 1:
        shares = estimate["least_saved"], estimate["most_saved"]
        least, most = (f"{abs(share):.0%} {'lost' if share < 0 else 'saved'}" for share in shares)
        lines[0] += f" By session, from {least} to {most}."
    look_ups = pluralize(estimate["look_ups"], "look-up")
    return [*lines, f"Both sides are estimates. ctxfold is charged for its tools, and for {look_ups} by the agent."]


def _shortened(ids: Sequence[str]) -> list[str]:
    """The ids, cut as short as still tells them apart. Codex's start with the time, so they can need more."""
    length = _SHORTEST_ID
    while len({id[:length] for id in ids}) < len(set(ids)):
        length += 1
    return [" ".join(id[:length].split()) for id in ids]


def _dollars(figures: Json) -> str:
    if figures["dollars"] is None:
        return "-"
    return f"{'>' if figures['unpriced_requests'] else ''}${figures['dollars']:,.2f}"


def _saving(comparison: Json) -> str:
    share, dollars = comparison["saved"], comparison["saved_dollars"]
    if not share:
        return "changes nothing"
    verb = "saves" if share > 0 else "loses"
    if dollars is None:
        return f"{verb} {abs(share):.0%} of input"
    return f"{verb} ${abs(dollars):,.2f}, {abs(share):.0%} of input"
