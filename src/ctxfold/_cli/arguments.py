"""The command line's grammar. Every setting that can be typed, and that a command uses, is a flag of its name."""

import argparse
from collections.abc import Callable, Collection
from dataclasses import fields
from functools import partial
from typing import Any, NoReturn

from .. import __version__
from .._core import checks
from .._core.errors import InvalidInput, unknown
from .._settings.config import Config
from .._settings.groups import ConversationSettings
from . import brief, files, inspect, mcp, replay, serve, sessions, show, store, train

_OF_CONVERSATIONS = {setting.name for setting in fields(ConversationSettings)}
_TYPABLE = [
    setting
    for setting in fields(Config)
    if setting.metadata["check"] not in (checks.function, checks.functions) and setting.name not in _OF_CONVERSATIONS
]
_COUNTING = ("budget", "window", "model", "reserve", "counter")
_OF_A_RUN = "Reach only the project of this launch of `ctxfold run` (default: CTXFOLD_RUN)."
_COMPACTING = ("budget", "window", "model", "timing", "summarizer", "store", "preset")


class _HelpAll(argparse.Action):
    """Prints the help with the settings that `--help` leaves out."""

    def __call__(self, parser: argparse.ArgumentParser, *_: object) -> None:
        docs = {setting.name: setting.metadata["doc"] for setting in _TYPABLE}
        for action in parser._actions:
            action.help = docs.get(action.dest, action.help)
        parser.print_help()
        parser.exit()


class _Once(argparse.Action):
    """Stores a value, and refuses a second one. argparse would let the last win without a word."""

    def __call__(
        self, parser: argparse.ArgumentParser, namespace: argparse.Namespace, value: object, flag: str | None = None
    ) -> None:
        given = vars(namespace).setdefault("flags_given", set())
        if self.dest in given:
            parser.error(f"{'/'.join(self.option_strings)} is given twice, and cannot be repeated")
        given.add(self.dest)
        setattr(namespace, self.dest, self.const if self.nargs == 0 else value)


class _Parser(argparse.ArgumentParser):
    def __init__(self, **options: Any) -> None:
        super().__init__(**options)
        self.register("action", None, _Once)
        self.register("action", "store_true", partial(_Once, nargs=0, const=True, default=False))

    def error(self, message: str) -> NoReturn:
        stray = [word for word in message.split() if word.startswith("--")]
        if message.startswith("unrecognized") and stray:
            advice = unknown("flag", stray[0].partition("=")[0], (_flag(setting.name) for setting in _TYPABLE))
            message = str(advice) if "did you mean" in str(advice) else message
        raise InvalidInput(f"{message} (see {self.prog} --help)")


def parser() -> argparse.ArgumentParser:
    """The parser for all commands."""
    top = _Parser(prog="ctxfold", description="Keep an LLM agent's conversation inside the context window.")
    top.add_argument("--version", action="version", version=f"ctxfold {__version__}")
    commands = top.add_subparsers(title="commands", metavar="COMMAND", required=True)

    def command(run: Callable[[argparse.Namespace], None], shown: Collection[str]) -> argparse.ArgumentParser:
        # Abbreviations would stop working whenever a flag is added.
        sub = commands.add_parser(run.__name__, help=run.__doc__, description=run.__doc__, allow_abbrev=False)
        sub.set_defaults(run=run, settings=[setting.name for setting in _TYPABLE])
        group = sub.add_argument_group("settings (also read from ctxfold.toml and CTXFOLD_*)")
        group.add_argument("--config", metavar="FILE", help="Read this, or an openclaw.json, in place of ctxfold.toml.")
        for setting in _TYPABLE:
            doc = setting.metadata["doc"] if setting.name in shown else argparse.SUPPRESS
            group.add_argument(
                _flag(setting.name), metavar="BOOL" if isinstance(setting.default, bool) else "X", help=doc
            )
        return sub

    compact = command(files.compact, _COMPACTING)
    restore = command(files.restore, ["store"])
    look = command(inspect.inspect, _COUNTING)
    again = command(replay.replay, _COUNTING)
    recall, query = (command(run, ["store"]) for run in (store.recall, store.query))
    search, gc = (command(run, ["store"]) for run in (store.search, store.gc))
    export, forget = (command(run, ["store"]) for run in (store.export, store.forget))
    proxy = command(serve.serve, _COMPACTING)
    status = command(serve.status, ["store"])
    status.add_argument("--line", action="store_true", help="Print one line, for an agent's status bar.")
    last_view = command(show.show, ["store"])
    last_view.add_argument(
        "conversation", metavar="CONVERSATION", nargs="?", help="Its id, or the start of it (default: the latest)."
    )
    last_view.add_argument("--scope", help="Whose it is, after `serve --record` (default: your own).")

    # With every setting spelt out, the usage alone would fill a screen.
    compact.usage, proxy.usage = "%(prog)s FILE [options] [settings]", "%(prog)s --upstream URL [options] [settings]"

    for sub in (compact, proxy, again):
        sub.add_argument("--help-all", action=_HelpAll, nargs=0, help="Show this help with every setting.")
    for sub in (compact, restore, look):
        sub.add_argument("file", metavar="FILE", help="JSON or JSON Lines, gzipped or not; - is standard input.")
        sub.add_argument("--format", metavar="NAME", help="The file's format, in place of recognising it.")
    for sub in (compact, restore):
        sub.add_argument("-o", "--output", metavar="OUT", help="Write here, not to standard output.")
        sub.add_argument("--scope", default="", help="Whose data it is. Nothing crosses scopes.")
    for sub in (recall, query, search):
        whose = sub.add_mutually_exclusive_group().add_argument
        whose("--scope", help="Whose data it is (default: your own).")
        whose("--run", metavar="ID", dest="run_id", help=_OF_A_RUN)
    for sub in (compact, recall, query, search):
        sub.add_argument("--conversation", metavar="ID", help="The conversation's id.")
    for sub in (look, again, search, status, last_view):
        sub.add_argument("--json", action="store_true", help="Print JSON.")

    look.add_argument("--whole", action="store_true", help="All that a log records, not just its live history.")
    compact.add_argument("--force", action="store_true", help="Compact even if it fits.")
    compact.add_argument("--focus", metavar="TEXT", help="Favour what matches this. Implies --force.")
    again.add_argument("files", metavar="FILE", nargs="+", help="Transcripts, or folders of them.")
    again.add_argument("--format", metavar="NAME", help="The files' format, in place of recognising it.")
    again.add_argument(
        "--strategy", metavar="A,B", action="append", help="Names or config files (default: all that are built in)."
    )
    again.add_argument("--html", metavar="OUT", help="Also write a page with every request, change and miss.")
    for sub in (recall, query):
        sub.add_argument("ref", metavar="REF", help="From a stub, a checkpoint or a search.")
        sub.add_argument("--max-tokens", metavar="N", help="Stop at this size; 0 for no limit.")
    query.add_argument("sql", metavar="SQL", help="One SELECT in SQLite's dialect. The table is named result.")
    recall.add_argument("--lines", metavar="A-B", help="Only these lines.")
    recall.add_argument("--pattern", metavar="REGEX", help="Only the lines that match.")
    recall.add_argument("--offset", metavar="N", default=0, help="Skip this many characters.")
    search.add_argument("query", metavar="QUERY", nargs="+", help="Words, names or identifiers.")
    search.add_argument("--limit", metavar="N", default=10, help="Most matches to show (default: 10).")
    gc.add_argument("--older-than", metavar="AGE", default="30d", help="Such as 12h, 30d or 2w (default: 30d).")
    export.add_argument("--scope", required=True, help="Whose data to print. A proxy's end user is CALLER/ID.")
    export.add_argument("--conversation", metavar="ID", help="Only this conversation.")
    forget.add_argument("--scope", required=True, help='Whose data goes. The default scope, "", needs --conversation.')
    forget.add_argument("--conversation", metavar="ID", help="Only this conversation.")
    _past_flags(command(sessions.sessions, []), command(files.shrink, ["budget", "model", "summarizer", "store"]))
    _brief_flags(command(brief.brief, ["store"]))
    _proxy_flags(proxy)
    _ui_flags(command(show.ui, ["store"]))
    _run_flags(command(serve.run, ["budget", "timing", "summarizer", "store"]))
    _mcp_flags(command(mcp.mcp, ["store", *_COUNTING]))
    _train_flags(command(train.train, [*_COUNTING, "plan_steps", "ranker"]))
    return top


def _proxy_flags(proxy: argparse.ArgumentParser) -> None:
    add = proxy.add_argument
    add("--upstream", metavar="URL", required=True, help="The model's API.")
    add("--host", metavar="ADDRESS", default="127.0.0.1", help="Listen here (default: 127.0.0.1).")
    add("--port", metavar="N", default=8787, help="Listen on this port; 0 for any (default: 8787).")
    add("--access-token", metavar="TOKEN", help="Needed beyond loopback. Better given as CTXFOLD_ACCESS_TOKEN.")
    add("--allow-host", metavar="NAME", action="append", default=[], help="A name by which the proxy is reached.")
    add("--allow-origin", metavar="URL", action="append", default=[], help="A web origin that may use it.")
    add("--max-body", metavar="BYTES", default="64m", help="Refuse larger requests (default: 64m).")
    add("--expire", metavar="AGE", default="30d", help="Remove conversations unused for this long (default: 30d).")
    add("--drain", metavar="AGE", default="60s", help="On SIGTERM, wait this long for replies (default: 60s).")
    add("--shadow", action="store_true", help="Change nothing, and report what would have been saved.")
    add("--record", action="store_true", help="Store every caller's requests, for `show` and `ui`.")
    add("--tools", action="store_true", help="Let the model look up what was removed, out of the client's sight.")
    add("--local", action="store_true", help="All requests are yours, whatever their key. Store each for `show`.")


def _brief_flags(writer: argparse.ArgumentParser) -> None:
    about = "Its id or the start of it, or an agent's log (default: the latest in this project)."
    writer.add_argument("conversation", metavar="CONVERSATION", nargs="?", help=about)
    budget = next(action for action in writer._actions if action.dest == "budget")
    budget.help = f"The most tokens in the brief (default: {brief.BUDGET:,})."


def _ui_flags(viewer: argparse.ArgumentParser) -> None:
    add = viewer.add_argument
    add("--scope", action="append", help="Show this scope, and not your own data. It can be repeated.")
    add("--port", metavar="N", default=0, help="Listen on this port of 127.0.0.1 (default: any that is free).")


def _run_flags(launcher: argparse.ArgumentParser) -> None:
    launcher.usage = "%(prog)s [options] [settings] [--] AGENT [ARGS]"
    add = launcher.add_argument
    add(
        "command",
        metavar="AGENT",
        nargs=argparse.REMAINDER,
        help="claude, codex, gemini, pi, opencode, openclaw, or another.",
    )
    either = launcher.add_mutually_exclusive_group().add_argument
    either("--shadow", action="store_true", help="Change nothing, and report what would have been saved.")
    either("--from", metavar="last|ID|LOG", dest="earlier", help="Start with the brief of an earlier session.")
    add("--help-all", action=_HelpAll, nargs=0, help="Show this help with every setting.")


def _past_flags(lister: argparse.ArgumentParser, shrinker: argparse.ArgumentParser) -> None:
    lister.add_argument("--json", action="store_true", help="Print JSON, with every session.")
    lister.add_argument("--estimate", action="store_true", help="Add what ctxfold would have saved on the dearest 20.")
    which = shrinker.add_mutually_exclusive_group(required=True).add_argument
    which("log", metavar="LOG|ID", nargs="?", help="A log, or the start of a session's id.")
    which("--last", action="store_true", help="The session that was last written to, in any folder.")


def _mcp_flags(server: argparse.ArgumentParser) -> None:
    whose = server.add_mutually_exclusive_group().add_argument
    whose("--key-env", metavar="NAME", action="append", help="The variable with the key that the proxy is sent.")
    whose("--scope", help="Whose data it is, for an agent that is not behind the proxy.")
    whose("--run", metavar="ID", dest="run_id", help=_OF_A_RUN)
    server.add_argument("--conversation", metavar="ID", help="Reach only this conversation.")
    server.add_argument("--no-focus", action="store_true", help="Offer only recall and search_history.")


def _train_flags(trainer: argparse.ArgumentParser) -> None:
    add = trainer.add_argument
    add("files", metavar="FILE", nargs="*", help="Transcripts, folders of them, or files of targets.")
    add("-o", "--output", metavar="OUT", help="Write the ranker here.")
    add("--format", metavar="NAME", help="The transcripts' format, in place of recognising it.")
    add("--synthetic", metavar="N", help="Learn from this many generated workflows, in place of files.")
    add("--domain", metavar="A,B", action="append", help="Their domains (default: all).")
    add("--seed", metavar="N", default=0, help="The first one's seed (default: 0).")
    add("--targets", metavar="OUT", help="Write their targets here, as JSON Lines.")


def _flag(name: str) -> str:
    return "--" + name.replace("_", "-")
