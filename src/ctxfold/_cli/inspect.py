"""The command that shows where a conversation's tokens are."""

import json
from argparse import Namespace
from collections import Counter
from dataclasses import asdict
from math import ceil

from .._agents.log import Log
from .._core.data import Json
from .._core.report import pluralize
from .._formats.request import Request, open_request
from .._providers.counting import MESSAGE_TOKENS
from .._service import Meter, problems
from .._settings.config import Config
from .._text.redact import redacted
from .._text.shortening import one_line
from .setup import config_from, opened
from .terminal import harmless, show

_ROWS, _BAR = 10, 30


def inspect(arguments: Namespace) -> None:
    """Show where the tokens are, and what is wrong with the history."""
    config = config_from(arguments)
    with opened(arguments.file, arguments.format) as log:
        request = open_request(log.recorded if arguments.whole else log.request, **log.options)
        figures = {"log": log.name, **_figures(request, config)}
        figures["calls_on_other_branches"] = log.calls_left_out()
        if request.off_limits:
            log.warnings.append(f"pairs are not checked, and compact leaves it as it is: {request.off_limits}")
    if arguments.json:
        show(json.dumps(figures, ensure_ascii=False, indent=2) + "\n")
    else:
        _draw(figures, log)


def _figures(request: Request, config: Config) -> Json:
    meter = Meter(config)
    factor, offset, history = meter.factor(request), len(request.prompt), meter.history(request)
    calls = {spot.place: action for action in meter.actions(history) for spot in action.pair if spot}

    roles: Counter[str] = Counter()
    for name, size in meter.fixed(request).items():
        roles[name] += size.tokens
    tools: Counter[str] = Counter()
    items = []
    for message in history.messages:
        roles[message.role] += MESSAGE_TOKENS
    for at, slot, part in history.spots(0):
        tokens, action = history.messages[at].sizes[slot].tokens, calls.get((at, slot))
        role = "tool" if part.kind == "result" else history.messages[at].role
        roles[role] += tokens
        tools.update({action.name: tokens} if action else {})
        items.append((tokens, at, role, part, action))

    def scaled(counts: Counter[str]) -> dict[str, int]:
        return {name: round(tokens * factor) for name, tokens in counts.most_common() if tokens}

    return {
        "format": request.format.name,
        "messages": offset + len(history.messages),
        "turns": sum(message.typed for message in history.messages),
        "calls": sum(len(step.pairs) for step in history.steps),
        "tokens": ceil(roles.total() * factor),
        "budget": meter.budget(request) if config.budget or config.window or config.model else None,
        "by_role": scaled(roles - Counter(margin=roles["margin"])),
        "by_tool": scaled(tools),
        "largest": [
            {
                "index": at + offset,
                "tokens": round(tokens * factor),
                "kind": role if part.kind == "text" else part.kind,
                "about": action.brief if action else one_line(redacted(part.text[:2000], config), 100) or part.name,
            }
            for tokens, at, role, part, action in sorted(items, key=lambda item: -item[0])[:_ROWS]
        ],
        # The other half of a pair may be on the server.
        "problems": [] if request.off_limits else [asdict(problem) for problem in problems(history.steps, offset)],
    }


def _draw(figures: Json, log: Log) -> None:
    from rich.cells import set_cell_size
    from rich.console import Console
    from rich.text import Text

    console, total = Console(), max(1, figures["tokens"])

    def line(*pieces: str | tuple[str, str]) -> None:
        console.print(Text.assemble(*pieces), no_wrap=True, overflow="crop")

    kind = "" if figures["log"] == "json" else f" in {log.described}"
    of_budget = f" ({total / figures['budget']:.0%} of {figures['budget']:,})" if figures["budget"] else ""
    counts = ", ".join(pluralize(figures[f"{noun}s"], noun) for noun in ("message", "turn", "call"))
    line((f"{figures['tokens']:,} tokens", "bold"), f"{of_budget}: {counts}; {figures['format']}{kind}")
    for title, rows in (("By role", figures["by_role"]), ("By tool, with results", figures["by_tool"])):
        if rows:
            line((f"\n{title}", "bold"))
        for name, tokens in list(rows.items())[:_ROWS]:
            bar = "█" * ceil(_BAR * tokens / total)
            line(f"  {set_cell_size(harmless(name), 28)}{tokens:>10,} {tokens / total:>4.0%}  ", (bar, "cyan"))
    line(("\nLargest", "bold"))
    for item in figures["largest"]:
        line(f"  {'message ' + str(item['index']):14}{item['kind']:10}{item['tokens']:>10,}  {harmless(item['about'])}")
    if figures["problems"]:
        line(("\nProblems", "bold red"))
    elif log.is_partly_read:
        line("\nNo broken pairs, but some of the file was not understood.")
    elif left_out := figures["calls_on_other_branches"]:
        line(f"\nNo broken pairs on this branch. Not read: {pluralize(left_out, 'call')} on other branches.")
    else:
        line("\nNo problems found.")
    for problem in figures["problems"]:
        console.print(Text(f"  message {problem['index']}: {harmless(problem['detail'])}"), soft_wrap=True)
