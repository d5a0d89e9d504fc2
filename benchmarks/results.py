"""Plant questions in large outputs, and count the answers that ctxfold, clipping and headroom keep.

    pip install . 'headroom-ai[html,code]==0.42.0' onnxruntime rs-bpe pytest playwright
    python benchmarks/results.py [FOLDER...] [--pages FILE...] [--seed 0]
    python benchmarks/results.py --growth

It needs sqlite3, grep and git. All tokens are o200k's. `docs/guides/results.md` explains the columns.
"""

import json
import os
import random
import time
from argparse import ArgumentParser
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
from itertools import chain
from pathlib import Path
from tempfile import TemporaryDirectory

import outputs
from outputs import Output, Question
from rs_bpe.bpe import openai

from ctxfold import Compactor
from ctxfold._core.data import Json, parse, well_formed
from ctxfold._text.shortening import fit

_LIMIT = 2000  # Tokens.
_CLOSE = 150  # Characters between the parts of an answer, or more if they are on one line.
_COLUMNS = ("ctxfold", "clipping", "headroom clipped", "headroom", "ctxfold equal", "ctxfold half", "clipping equal")
count = openai.o200k_base().count


def messages(output: Output, request: str) -> list[Json]:
    call = {
        "id": "c1",
        "type": "function",
        "function": {"name": output.tool, "arguments": json.dumps(output.arguments)},
    }
    return [
        {"role": "user", "content": request or "Go on."},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "c1", "content": output.text},
    ]


def by_ctxfold(output: Output, request: str, limit: int, counter: Callable[[str], int] | None = count) -> str:
    compactor = Compactor(budget="5m", max_result=max(2, limit), counter=counter, auto_recall=0)
    return compactor.prepare(messages(output, request)).messages[-1]["content"]


def by_clipping(text: str, limit: int) -> str:
    if count(text) <= limit:
        return text
    return fit(lambda size: f"{text[: size // 2]}\n…\n{text[len(text) - size // 2 :]}", len(text), limit, count)


def by_headroom(output: Output, request: str) -> str:
    """Without its model, and without the settings and the tool names by which it leaves a result alone."""
    from headroom import compress

    sent = messages(output._replace(tool="tool"), request)
    settings = {"protect_recent": 0, "protect_analysis_context": False, "kompress_model": "disabled"}
    return compress(sent, model="gpt-4o", **settings).messages[-1]["content"]


def has_answer(text: str, question: Question) -> bool:
    if isinstance(unquoted := parse(text), str):  # headroom writes a table as one JSON string.
        text = unquoted
    first, *others = (" ".join(part.split()) for part in question.answer)
    lines = [" ".join(line.split()) for line in text.split("\n")]
    text, at = " ".join(lines), -1
    if any(first in line and all(other in line for other in others) for line in lines):
        return True
    while (at := text.find(first, at + 1)) >= 0:
        if all(other in text[max(0, at - _CLOSE) : at + len(first) + _CLOSE] for other in others):
            return True
    return False


def measure(found: Iterable[Output]) -> dict[str, Counter[str]]:
    rows: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for output in found:
        output = output._replace(text=well_formed(output.text))
        for number, question in enumerate(one for one in output.questions if has_answer(output.text, one)):
            request, started = question.request, time.process_time()
            theirs = by_headroom(output, request)
            between = time.process_time()
            ours = by_ctxfold(output, request, _LIMIT)
            figures = Counter(questions=1, tokens=count(output.text), left=count(theirs))
            if not number:  # headroom remembers a text that it has seen.
                figures.update(outputs=1, their_time=between - started, our_time=time.process_time() - between)
            equal, half = figures["left"], figures["left"] // 2
            texts = [
                (ours, _LIMIT),
                (by_clipping(output.text, _LIMIT), _LIMIT),
                (by_clipping(theirs, _LIMIT), _LIMIT),
                (theirs, equal),
                (by_ctxfold(output, request, equal), equal),
                (by_ctxfold(output, request, half), half),
                (by_clipping(output.text, equal), equal),
            ]
            for column, (text, limit) in zip(_COLUMNS, texts, strict=True):
                figures[column] = has_answer(text, question) and count(text) <= limit
            for row in (output.kind, "~named" if question.is_named else "~not named", "~~all"):
                rows[row].update(figures)
    return rows


def draw(rows: dict[str, Counter[str]]) -> None:
    print("| outputs | questions |", " | ".join(_COLUMNS), "| headroom leaves | time |")
    for name, row in sorted(rows.items()):
        shares = (f"{row[column] / row['questions']:.0%}" for column in _COLUMNS)
        left, time_taken = row["left"] / row["tokens"], row["our_time"] / row["their_time"]
        print(f"| {name.strip('~')} | {row['questions']} | {' | '.join(shares)} | {left:.0%} | {time_taken:.2f} |")


def growth() -> None:
    """The time for 10 MB over that for 1 MB, each the best of three."""
    hunk = "@@ -1,2 +1,2 @@\n def f():\n-    return {0}\n+    return -{0}\n"
    shapes: dict[str, tuple[str, str, Callable[[int], str], str]] = {
        "JSON": (
            "list",
            "[",
            lambda n: f'{{"id": "A{n:07}", "kind": "k{n % 7}", "total": {n * 37 % 991}}},',
            '{"id": ""}]',
        ),
        "CSV": ("list", "id,kind,total\n", lambda n: f"A{n:07},k{n % 7},{n * 37 % 991}\n", ""),
        "log": ("bash", "", lambda n: f"10:{n % 60:02} INFO request {n:07} took {n * 37 % 991}ms\n", ""),
        "HTML": ("fetch", "<html><body>", lambda n: f'<p>Part {n:07} has <a href="/{n:07}">a page</a>.</p>', "</html>"),
        "diff": ("bash", "", lambda n: f"--- a/f{n // 9:07}.py\n+++ b/f{n // 9:07}.py\n{hunk.format(n % 991)}", ""),
        "search": ("grep", "", lambda n: f"src/f{n // 9:07}.py:{n % 991}:    return total\n", ""),
        "snapshot": ("browser_snapshot", "", lambda n: f'- listitem:\n  - link "Item {n:07}" [ref=e{n:07}]\n', ""),
    }
    for name, (tool, opening, piece, closing) in shapes.items():
        seconds = []
        for size in (10**6, 10**7):
            output = Output(name, tool, {}, opening + "".join(map(piece, range(size // len(piece(500))))) + closing, [])
            times = []
            for _ in range(3):
                started = time.process_time()
                by_ctxfold(output, "What about A0000123?", _LIMIT, counter=None)
                times.append(time.process_time() - started)
            seconds.append(min(times))
        print(f"{name}: {seconds[1] / seconds[0]:.1f} times as long ({seconds[0]:.2f} s and {seconds[1]:.2f} s)")


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", metavar="FOLDER", nargs="*", help="Transcripts, or folders of them.")
    parser.add_argument("--pages", metavar="FILE", nargs="+", type=Path, default=[], help="HTML files.")
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--growth", action="store_true", help="Only compare the times for 1 MB and 10 MB.")
    arguments = parser.parse_args()
    if arguments.growth:
        return growth()

    os.environ.update(HEADROOM_TELEMETRY="off", LITELLM_LOCAL_MODEL_COST_MAP="True", HF_HUB_OFFLINE="1")
    chance = random.Random(arguments.seed)
    with TemporaryDirectory() as folder:
        tools = (outputs.tables, outputs.test_runs, outputs.logs, outputs.searches)
        found = [output for tool in tools for output in tool(Path(folder), chance)]
    found += outputs.pages(arguments.pages, chance)
    measure(
        output._replace(text=output.text[:9000], questions=[Question("", [""])]) for output in found
    )  # For imports.
    return draw(measure(chain(found, outputs.recorded(arguments.files, chance))))


if __name__ == "__main__":
    main()
