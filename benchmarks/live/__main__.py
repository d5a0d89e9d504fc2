"""Run the real pi through long tasks, with and without ctxfold, against a Chat Completions endpoint.

    python -m benchmarks.live --url http://127.0.0.1:8080/v1 --model NAME

The endpoint's key, if it needs one, is read from LIVE_API_KEY. The model's commands run unchecked, so use a container.
"""

import argparse
import json
import os
import shutil
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from threading import Thread

from .coding import Coding
from .meter import Meter
from .relay import Relay
from .research import Research
from .support import Support
from .task import Task

TASKS = {"coding": Coding, "support": Support, "research": Research}
WAYS = ("alone", "ctxfold", "no-memory")
# pi's own settings suit a window of about this size. They are scaled down with the window.
PI_WINDOW, PI_COMPACTION = 128_000, {"reserveTokens": 16_384, "keepRecentTokens": 20_000}
PROGRAM = """\
#!{python}
import json, sys, urllib.request
print(urllib.request.urlopen("{url}/task", json.dumps(sys.argv[1:]).encode()).read().decode())
"""


def set_up(task: Task, home: Path, url: str, options: argparse.Namespace) -> None:
    (task.folder / "AGENTS.md").write_text(task.instructions, encoding="utf-8")
    program = task.folder / task.program
    program.write_text(PROGRAM.format(python=sys.executable, url=url), encoding="utf-8")
    program.chmod(0o755)

    model = {"id": options.model, "contextWindow": options.window, "maxTokens": options.window // 8}
    provider = {"baseUrl": f"{url}/v1", "api": "openai-completions", "apiKey": "dummy", "models": [model]}
    compaction = {name: tokens * options.window // PI_WINDOW for name, tokens in PI_COMPACTION.items()}
    settings = home / ".pi" / "agent"
    settings.mkdir(parents=True)
    (settings / "models.json").write_text(json.dumps({"providers": {"live": provider}}), encoding="utf-8")
    (settings / "settings.json").write_text(json.dumps({"compaction": compaction}), encoding="utf-8")


def play(task: Task, way: str, home: Path, options: argparse.Namespace) -> None:
    """Say each of the user's turns to pi. Without memory, each begins a new session and the old ones are deleted."""
    launcher = [sys.executable, "-m", "ctxfold", "run"] if way == "ctxfold" else []
    path = os.pathsep.join([str(Path(options.node).parent), str(Path(sys.executable).parent), os.defpath])
    variables = {"HOME": str(home), "PATH": path, "PI_OFFLINE": "1", "PI_TELEMETRY": "0"}
    for number, turn in enumerate(task.turns(), 1):
        if way == "no-memory":
            shutil.rmtree(home / ".pi" / "agent" / "sessions", ignore_errors=True)
        command = [*launcher, options.pi, "--provider", "live", "--model", options.model, "--continue", "-p", turn]
        done = subprocess.run(
            command, cwd=task.folder, env=variables, stdin=subprocess.DEVNULL, capture_output=True, encoding="utf-8"
        )
        if done.returncode:
            sys.exit(f"pi failed in turn {number}:\n{done.stdout}{done.stderr}")


def run(name: str, way: str, folder: Path, options: argparse.Namespace) -> tuple[dict[str, bool], Meter]:
    (folder / "work").mkdir(parents=True)
    task = TASKS[name](folder / "work", options.seed)
    with Relay(task, options.url, os.environ.get("LIVE_API_KEY", "none")) as relay:
        set_up(task, folder / "home", relay.url, options)
        Thread(target=relay.serve_forever, daemon=True).start()
        play(task, way, folder / "home", options)
        relay.shutdown()
    return task.checks(), relay.meter


def program(name: str) -> str:
    if found := shutil.which(name):
        return os.path.abspath(found)
    raise argparse.ArgumentTypeError(
        f"{name} was not found. pi needs Node: npm install -g @earendil-works/pi-coding-agent"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("--url", required=True, help="The endpoint's base URL, usually ending in /v1.")
    parser.add_argument("--model", required=True)
    parser.add_argument("--tasks", nargs="+", choices=TASKS, default=list(TASKS))
    parser.add_argument(
        "--ways", nargs="+", choices=WAYS, default=WAYS[:2], help="no-memory shows that checks can fail."
    )
    parser.add_argument("--window", type=int, default=32_000, help="What pi is told that the model has.")
    parser.add_argument("--seed", type=int, default=0, help="Draws the tasks' names and figures.")
    parser.add_argument("--keep", type=Path, metavar="FOLDER", help="Leave each run's work and home in a new folder.")
    parser.add_argument("--pi", type=program, default="pi")
    parser.add_argument("--node", type=program, default="node")
    options = parser.parse_args()
    if options.keep and options.keep.exists():
        parser.error(f"{options.keep} exists already")

    print("| Task | Way | Checks passed | Requests | Look-ups | Compactions | Cost | Failed |")
    print("|---|---|--:|--:|--:|--:|--:|---|")
    with tempfile.TemporaryDirectory() as scratch:
        for name, way in product(options.tasks, options.ways):
            checks, meter = run(name, way, Path(options.keep or scratch).absolute() / f"{name}-{way}", options)
            failed = "; ".join(check for check, holds in checks.items() if not holds)
            counts = meter.requests, meter.look_ups, meter.compactions, f"{meter.cost:,.0f}"
            cells = name, way, f"{sum(checks.values())} of {len(checks)}", *counts, failed
            print("|", " | ".join(map(str, cells)), "|", flush=True)


if __name__ == "__main__":
    main()
