"""Replay transcripts through ctxfold, the baselines and the peers.

    pip install . -r benchmarks/requirements.txt
    python benchmarks/peers.py FOLDER... --budget 32k [--o200k] [--json] [--html OUT]

`contenders.py` says how each peer is configured.
"""

import json
import sys
from argparse import ArgumentParser

from chat import as_chat
from contenders import PEERS

from ctxfold import Compactor, Config, CtxfoldError
from ctxfold._cli.replay import compare, draw, find
from ctxfold._cli.setup import write_output
from ctxfold._cli.terminal import harmless
from ctxfold._core.errors import unknown
from ctxfold._replay import Prepare, Recording, Strategy, choose, summary
from ctxfold._web.replayed import replay_page


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", metavar="FILE", nargs="+", help="Transcripts, or folders of them.")
    parser.add_argument("--budget", default="32k")
    parser.add_argument("--only", metavar="A,B", help="Only these contenders.")
    parser.add_argument("--o200k", action="store_true", help="All count exactly, not by ctxfold's estimate.")
    parser.add_argument("--json", action="store_true")
    parser.add_argument("--html", metavar="OUT")
    arguments = parser.parse_args()

    config = Config(budget=arguments.budget, counter=_o200k() if arguments.o200k else None)
    untold = [Strategy("estimating", _estimating)] if arguments.o200k else []
    known = {strategy.name: strategy for strategy in (*untold, *choose(None, config), *PEERS)}
    names = arguments.only.split(",") if arguments.only else list(known)
    for name in set(names) - known.keys():
        raise unknown("contender", name, known)
    strategies = [known[name] for name in names]
    played = compare(find(arguments.files), strategies, config, detailed=bool(arguments.html), make_recording=as_chat)
    if arguments.json:
        print(json.dumps(summary(played), indent=2))
    else:
        draw(summary(played))
    if arguments.html:
        write_output(arguments.html, harmless(replay_page(played)))


def _estimating(recording: Recording) -> Prepare:
    """ctxfold as it comes, without the tokenizer that it is judged by."""
    compactor = Compactor(budget=recording.budget)
    return lambda request: compactor.prepare(request, **recording.options).request


def _o200k() -> object:
    from rs_bpe.bpe import openai

    return openai.o200k_base().count


if __name__ == "__main__":
    try:
        main()
    except CtxfoldError as error:
        sys.exit(f"peers.py: {error}")
