"""Large outputs of real tools, each with questions whose answers are in it. `results.py` uses them."""

import json
import random
import re
import shutil
import sqlite3
import subprocess
import sys
import sysconfig
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import closing
from html import unescape
from pathlib import Path
from typing import NamedTuple

from ctxfold import Config
from ctxfold._cli.replay import _recordings, find
from ctxfold._replay import Recording
from ctxfold._replay.needs import names_in, text_of, turns_in

_LIBRARY = Path(sysconfig.get_path("stdlib"))
_DRAWN = 5  # Questions of one sort for an output.
_LARGE = 3000  # Tokens, of a transcript's result.
# What grep puts before a line. It is no part of an answer, since a shorter form may give each path only once.
_PLACE = re.compile(r"(?m)^\S+?\.\w+[:-]\d+[:-]")


class Question(NamedTuple):
    request: str
    answer: Sequence[str]
    """It is kept if these texts are all there, close together."""
    is_named: bool = False
    """The request has a word from the place where the answer is."""


class Output(NamedTuple):
    kind: str
    tool: str
    arguments: dict[str, str]
    text: str
    questions: Sequence[Question]


def _run(*command: object, folder: Path) -> str:
    done = subprocess.run(list(map(str, command)), cwd=folder, stdout=subprocess.PIPE, stderr=subprocess.STDOUT)
    return done.stdout.decode(errors="replace")


def tables(folder: Path, draw: random.Random) -> Iterator[Output]:
    """The standard library's files, from the sqlite3 command in five of its modes. One row is made odd."""
    files = sorted(path for path in _LIBRARY.rglob("*.py") if "site-packages" not in path.parts)[:1500]
    rows = [
        [str(path.relative_to(_LIBRARY)), path.stat().st_size, draw.choice(["ok"] * 8 + ["failed"])] for path in files
    ]
    odd = draw.choice(rows)
    odd[2] = "quarantined"
    with closing(sqlite3.connect(folder / "files.db")) as database, database:
        database.execute("create table files (path, bytes, scan)")
        database.executemany("insert into files values (?, ?, ?)", rows)
    largest = max(rows, key=lambda row: row[1])
    for mode in ("json", "csv", "tabs", "markdown", "table"):
        text = _run("sqlite3", "-header", f"-{mode}", "files.db", "select * from files", folder=folder)
        questions = [
            Question(f"How large is {row[0]}?", [row[0], str(row[1])], True) for row in draw.sample(rows, _DRAWN)
        ]
        questions += [
            Question("Is anything unusual?", [odd[0], odd[2]]),
            Question("Which is the largest?", [largest[0], str(largest[1])]),
            *(Question("Have a look.", [row[0], str(row[1])]) for row in draw.sample(rows, 2)),
        ]
        yield Output("tables", "run_sql", {"sql": "select * from files"}, text, questions)


def test_runs(folder: Path, draw: random.Random) -> Iterator[Output]:
    """pytest, unittest and Node's runner on several hundred tests, of which four fail."""
    names = sorted(set(re.findall(r"def ([a-z]\w+)", _sources("email", "asyncio", "logging"))))[:800]
    failing = {name: draw.randrange(10_000, 99_999) for name in draw.sample(names, 4)}
    python = "".join(
        f"    def test_{name}(self):\n        self.assertEqual({failing.get(name, 1)}, 1)\n" for name in names
    )
    (folder / "test_all.py").write_text(f"import unittest\nclass All(unittest.TestCase):\n{python}")
    script = "".join(f"test('{name}', () => assert.equal({failing.get(name, 1)}, 1));\n" for name in names)
    (folder / "all.js").write_text(f"const test = require('node:test'), assert = require('assert');\n{script}")
    runs = [
        ([sys.executable, "-m", "pytest", "-v", "test_all.py"], "4 failed"),
        ([sys.executable, "-m", "unittest", "-v", "test_all"], "failures=4"),
        (["node", "--test", "all.js"], "fail 4"),
    ]
    for command, summary in runs:
        if shutil.which(command[0]):
            answers = [*([name] for name in failing), *([str(value)] for value in failing.values()), [summary]]
            questions = [Question("Run the tests.", answer) for answer in answers]
            yield Output("tests", "bash", {"command": " ".join(command)}, _run(*command, folder=folder), questions)


_SERVE = """
import functools, http.client, http.server, sys, threading
handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=sys.argv[1])
server = http.server.HTTPServer(("127.0.0.1", 0), handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
for path in sys.argv[2:]:
    connection = http.client.HTTPConnection(*server.server_address)
    connection.request("GET", path)
    connection.getresponse().read()
"""


def logs(folder: Path, draw: random.Random) -> Iterator[Output]:
    """The access log of `http.server`, with one 404 and one redirect, and what `python -v` says as it imports."""
    pages = [f"/{path.name}" for path in sorted(_LIBRARY.glob("*.py"))]
    paths = [f"{draw.choice(pages)}?visit={draw.randrange(10**6)}" for _ in range(1200)]
    questions = [
        Question(f"What came of visit={path.partition('=')[2]}?", [path], True) for path in draw.sample(paths, _DRAWN)
    ]
    for path in ("/missing.py", "/json"):
        paths.insert(draw.randrange(200, 1000), path)
        questions.append(Question("Is anything unusual?", [f"GET {path} "]))
    text = _run(sys.executable, "-c", _SERVE, _LIBRARY, *paths, folder=folder)
    yield Output("logs", "bash", {"command": "cat access.log"}, text, questions)
    text = _run(sys.executable, "-v", "-c", "import asyncio, email.parser, unittest", folder=folder)
    yield Output("logs", "bash", {"command": "python -v app.py"}, text, _about_lines(text.split("\n"), draw))


def searches(folder: Path, draw: random.Random) -> Iterator[Output]:
    """grep and git on the standard library."""
    for pattern in ("raise ValueError", "timeout"):
        command = ["grep", "-rn", "--include=*.py", pattern, "asyncio", "email", "http", "multiprocessing", "logging"]
        text = _run(*command, folder=_LIBRARY)
        paths = sorted({line.partition(":")[0] for line in text.splitlines()})
        questions = [Question("Where is it used?", path.rsplit("/", 1)) for path in draw.sample(paths, _DRAWN)]
        questions += _about_lines([line.split(":", 2)[-1] for line in text.splitlines()], draw)
        yield Output("searches", "bash", {"command": f"grep -rn '{pattern}' ."}, text, questions)
    for package, old, new in (("asyncio", "loop", "reactor"), ("email", "header", "field")):
        for side in "ab":
            shutil.copytree(_LIBRARY / package, folder / side / package, ignore=shutil.ignore_patterns("__pycache__"))
        for path in (folder / "b" / package).rglob("*.py"):
            path.write_text(path.read_text().replace(old, new))
        text = _run("git", "diff", "--no-index", f"a/{package}", f"b/{package}", folder=folder)
        paths = re.findall(r"(?m)^\+\+\+ .*/(.*)", text)
        questions = [Question("What has changed?", [path]) for path in draw.sample(paths, _DRAWN)]
        questions += _about_lines([line[1:] for line in text.splitlines() if line.startswith("+ ")], draw)
        yield Output("diffs", "bash", {"command": "git diff"}, text, questions)


def pages(files: Sequence[Path], draw: random.Random) -> Iterator[Output]:
    """Each as it is fetched and, if Chromium is there, as Playwright's snapshot of it."""
    for file in files:
        text = file.read_text(errors="replace")
        sentences = [unescape(found) for found in re.findall(r"<p>([^<]{60,300})", text)]
        headings = [unescape(found) for found in re.findall(r"<h[23][^>]*>(?:<[^>]*>|\s)*([^<]{8,})", text)]
        questions = _about_lines(sentences, draw)
        questions += [
            Question("What does it cover?", [one]) for one in draw.sample(headings, min(_DRAWN, len(headings)))
        ]
        yield Output("pages", "fetch_url", {"url": f"https://example.com/{file.name}"}, text, questions)
        if browser := shutil.which("chromium"):
            yield Output("snapshots", "browser_snapshot", {}, _snapshot(text, browser), questions)


def _snapshot(html: str, browser: str) -> str:
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=browser).new_page(offline=True, java_script_enabled=False)
        page.set_content(html, wait_until="domcontentloaded")
        return page.locator("body").aria_snapshot()


def recorded(paths: Sequence[str], draw: random.Random) -> Iterator[Output]:
    """Transcripts' large results. Besides the planted questions: the names that the next calls took from each."""
    if not paths:
        return
    for _, recording in _recordings(find(paths), Config(budget="1m"), None, Recording.of):
        history, seen, request = recording.history, set(), ""
        for step, following in zip(history.steps, history.steps[1:], strict=False):
            for call, result in step.pairs:
                arguments = json.loads(call.part.text) if call.part.text.startswith("{") else {"input": call.part.text}
                if result and history.messages[result.at].sizes[result.slot].tokens > _LARGE and not result.part.images:
                    text = result.part.text
                    used = names_in(" ".join(pair.call.part.text for pair in following.pairs)) & names_in(text)
                    questions = [Question(request, [name]) for name in sorted(used - seen)[:2]]
                    questions += _about_lines(_PLACE.sub("", text).split("\n"), draw)[:1]
                    yield Output("transcripts", call.part.name, arguments, text, questions)
            for message in history.messages[step.start : step.end]:
                seen |= names_in(text_of(message))
                request = "\n".join(turns_in(message)) or request


def _about_lines(lines: Sequence[str], draw: random.Random) -> list[Question]:
    """Questions that each name the rarest word of a line. The answer is the line."""
    counts = Counter(word for line in lines for word in re.findall(r"[A-Za-z_]\w{4,}", line))
    usable = sorted(
        {line.strip() for line in lines if 30 <= len(line.strip()) <= 300 and re.search(r"[A-Za-z_]\w{4,}", line)}
    )
    questions = []
    for line in draw.sample(usable, min(_DRAWN, len(usable))):
        word = min(re.findall(r"[A-Za-z_]\w{4,}", line), key=counts.__getitem__)
        questions.append(Question(f"What does it say about {word}?", [line], True))
    return questions


def _sources(*packages: str) -> str:
    return "".join(path.read_text() for name in packages for path in sorted((_LIBRARY / name).glob("*.py")))
