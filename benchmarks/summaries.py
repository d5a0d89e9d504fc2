"""Compare ctxfold with the summaries that models wrote in Claude Code's and pi's logs.

    python benchmarks/summaries.py FOLDER...

At each summary, the agent's context is the summary and whatever it kept beside it. ctxfold gets the same number of
tokens for the whole history up to there. Both are searched for the earlier names that the next 30 steps' calls use,
and for the user's turns. What the agent did next followed from the model's summary, which favours the summary. Files
that a harness attaches again after a compaction are not in its log's messages, and count for neither.
"""

import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from pathlib import Path

from ctxfold import CannotFit, Compactor, Config, CtxfoldError, InvalidInput, count_tokens
from ctxfold._agents.json_file import JsonFile
from ctxfold._agents.log import Log
from ctxfold._agents.row_log import OURS, RowLog
from ctxfold._cli.replay import find
from ctxfold._cli.setup import opened
from ctxfold._core.history import Message
from ctxfold._formats.reader import Reader
from ctxfold._formats.request import open_request
from ctxfold._replay import Recording
from ctxfold._replay.needs import text_of, turns_in, words

_STEPS = 30
_COLUMNS = (
    "tokens",
    "ctxfold tokens",
    "names",
    "model names",
    "ctxfold names",
    "turns",
    "model turns",
    "ctxfold turns",
)


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", metavar="FILE", nargs="+", help="Logs, or folders of them.")
    rows = []
    for file, named in find(parser.parse_args().files).items():
        try:
            with opened(file) as log:
                rows += [(Path(file).name, figures) for figures in compare(log)]
        except InvalidInput as error:
            if named:
                raise
            print(f"warning: skipped {error}", file=sys.stderr)
    if not rows:
        raise InvalidInput("found no Claude Code or pi log with a summary and steps after it")
    print(f"{'':36}", *_COLUMNS, sep="  ")
    for name, figures in [*rows, (f"all {len(rows)}", sum((figures for _, figures in rows), Counter()))]:
        print(f"{name:36.36}", *(f"{figures[column]:{len(column)},}" for column in _COLUMNS), sep="  ")


def compare(log: Log) -> Iterator[Counter[str]]:
    """The figures at each summary on the log's live branch."""
    rows = log.rows if isinstance(log, RowLog) else []
    places = [at for at, row in enumerate(rows) if row.get("isCompactSummary") or row.get("type") == "compaction"]
    if not (places := [at for at in places if OURS not in rows[at]]):
        return
    whole = Recording.of("", log, Config(budget=1_000_000))
    for place in places:
        then = type(log)(JsonFile("", rows[: place + 1]))
        before = Recording.of("", then, whole.config)
        length, history = len(before.history.messages), before.history.messages
        following = [needs for step, needs in zip(whole.replies, whole.needs, strict=True) if step.start >= length]
        if not following or whole.history.chain[length] != before.history.chain[length]:
            print(f"warning: left out the summary in row {place + 1}: nothing goes on from it", file=sys.stderr)
            continue
        earlier = {word for message in history for word in words(text_of(message))}
        names = {name for needs in following[:_STEPS] for name in needs.names} & earlier
        turns = [turn for message in history for turn in turns_in(message)]

        tokens = count_tokens(then.request, **log.options)
        ours = _within(tokens, before)
        figures = Counter(tokens=tokens, names=len(names), turns=len(turns))
        figures["ctxfold tokens"] = count_tokens(ours, **log.options)
        for who, context in (("model", then.request), ("ctxfold", ours)):
            text = "".join(map(text_of, _messages(context, log)))
            figures[f"{who} names"] = sum(name in text for name in names)
            figures[f"{who} turns"] = sum(turn in text for turn in turns)
        yield figures


def _within(tokens: int, recording: Recording) -> object:
    """The largest view that ctxfold makes in this many tokens. The size in question is the one after a compaction."""
    request = recording.request.rebuilt(recording.request.messages)[1]
    for share in range(100, 0, -2):
        try:
            compactor = Compactor(budget=int(tokens / Config().target * share / 100))
            view = compactor.compact(request, **recording.options)
        except CannotFit:
            break
        if view.report.tokens_after <= tokens:
            return view.request
    return []


def _messages(request: object, log: Log) -> list[Message]:
    return list(Reader(len).read(open_request(request, **log.options)).history.messages)


if __name__ == "__main__":
    try:
        main()
    except CtxfoldError as error:
        sys.exit(f"summaries.py: {error}")
