"""Compare the saving that ctxfold reports with the true difference between two bills.

    TEST_REAL_PARTS=FOLDER python benchmarks/true_saving.py [--agents claude-5m,claude-1h,codex] [--steps 40,200]

A real agent does the same work with and without `ctxfold run`, against the cache of `billing_server.py`. Run it in a
network namespace that has only loopback. The exit status is 1 if a report is off by over 3% of the agent's own bill.
"""

import argparse
import json
import os
import subprocess
import sys
import tempfile
from itertools import product
from pathlib import Path
from typing import NamedTuple

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))

from billing_server import Account, tokens_in
from support.agents import Agent, ClaudeCode, Codex
from support.upstream import Reply, Request, Upstream

TOLERANCE = 0.03
FILE_SIZE, PAUSE = 6000, 600  # Characters, and seconds.
NEEDS_EVERY, NEEDS_BACK = 18, 15  # Steps.
ASKS_FOR_A_SUMMARY = ("create a detailed summary", "CONTEXT CHECKPOINT COMPACTION")


class Sonnet(ClaudeCode):
    variables = {"ANTHROPIC_MODEL": "claude-sonnet-4-6"}  # noqa: RUF012

    def _start(self, *arguments: str, **variables: str) -> str:
        return super()._start(*arguments, **variables, **self.variables)


class SonnetForAnHour(Sonnet):
    variables = Sonnet.variables | {"ENABLE_PROMPT_CACHING_1H": "1"}


class Gpt(Codex):
    config = Codex.config.replace('model = "m"', 'model = "gpt-5.4"')


AGENTS = {"claude-5m": (Sonnet, {"5m"}), "claude-1h": (SonnetForAnHour, {"1h"}), "codex": (Gpt, set())}


class Model:
    """Reads a file in each step. Now and then it needs an earlier one, and reads that again if it is out of view.

    Two thirds of the way through, the server's clock moves on by ten minutes.
    """

    agent: Agent

    def __init__(self, steps: int) -> None:
        self.account, self.steps = Account(), steps
        self.done = self.look_ups = self.summaries = 0

    def __call__(self, request: Request) -> Reply:
        body = request.body
        reply = self._reply(request.data, json.dumps(request.messages[-2:]))
        return Reply(reply.text, reply.call, usage=self.account.usage(body, tokens_in([reply.text, reply.call or ""])))

    def _reply(self, data: bytes, ending: str) -> Reply:
        if any(words in ending for words in ASKS_FOR_A_SUMMARY):
            self.summaries += 1
            return Reply(f"<summary>{self.done} files are read.{' Each was in order.' * 800}</summary>")
        if self.done == self.steps:
            return Reply("Done.")
        needed = self.done - NEEDS_BACK
        if self.done and self.done % NEEDS_EVERY == 0 and f"middle of part {needed}.".encode() not in data:
            self.look_ups += 1
            return Reply("I need an earlier file again.", self.agent.shell(f"cat part{needed}.py"))
        self.done += 1
        self.account.now += PAUSE * (self.done == 2 * self.steps // 3)
        return Reply(f"Next is file {self.done}.", self.agent.shell(f"cat part{self.done}.py"))


def write_files(folder: Path, count: int) -> None:
    """Stretches of the standard library's source."""
    source = "".join(path.read_text(encoding="utf-8") for path in sorted(Path(os.__file__).parent.glob("[a-m]*.py")))
    for number in range(1, count + 1):
        text, half = source[number * FILE_SIZE :][:FILE_SIZE], FILE_SIZE // 2
        marked = f"{text[:half]}\n# The middle of part {number}.\n{text[half:]}\n"
        (folder / f"part{number}.py").write_text(marked, encoding="utf-8")


class Session(NamedTuple):
    model: Model
    figures: dict
    """What `ctxfold status` has."""


def session(name: str, steps: int, launched: bool, budget: str = "") -> Session:
    model, (kind, lifetimes) = Model(steps), AGENTS[name]
    with tempfile.TemporaryDirectory() as folder, Upstream(model) as upstream:
        model.agent = agent = kind(Path(folder), upstream.url)
        agent.launched, agent.run_flags = launched, ["--budget", budget] if budget else []
        write_files(agent.work, steps)
        assert "Done." in agent.run("Read every file.") and model.done == steps, agent.errors
        assert model.account.lifetimes == lifetimes
        command = [sys.executable, "-m", "ctxfold", "status", "--json"]
        status = subprocess.run(command, env={"HOME": str(agent.home)}, cwd=folder, capture_output=True, check=True)
    return Session(model, json.loads(status.stdout)["total"])


def compare(name: str, steps: int, budget: str) -> float:
    """Print a row, and return the report's error as a share of the agent's own bill."""
    alone, (ours, figures) = session(name, steps, False).model, session(name, steps, True, budget)
    bill, reported = alone.account.dollars, figures["dollars_saved"]
    true = bill - ours.account.dollars
    dollars = (f"{'-' * (amount < 0)}${abs(amount):.2f}" for amount in (bill, ours.account.dollars, true, reported))
    counts = f"{alone.summaries} / {figures['compactions']}", f"{alone.look_ups} / {ours.look_ups}"
    error = (reported - true) / bill
    print("|", " | ".join([name, str(steps), *dollars, f"{error:+.1%}", *counts]), "|", flush=True)
    return error


def main() -> None:
    parser = argparse.ArgumentParser(description="Compare the reported saving with the true one.")
    parser.add_argument("--agents", default=",".join(AGENTS))
    parser.add_argument("--steps", default="40,200")
    parser.add_argument("--budget", default="", help="For `ctxfold run`, so that a short session is compacted.")
    arguments = parser.parse_args()
    print("| Agent | Steps | Alone | With ctxfold | True saving | Reported | Error | Compactions | Look-ups |")
    print("|---" + "|--:" * 8 + "|")
    runs = product(arguments.agents.split(","), map(int, arguments.steps.split(",")))
    errors = [compare(name, steps, arguments.budget) for name, steps in runs]
    sys.exit(any(abs(error) > TOLERANCE for error in errors))


if __name__ == "__main__":
    main()
