"""Task success on generated workflows, each domain with a ranker that was trained on the others.

    pip install '.[train]'
    python benchmarks/workflows.py [--budgets 6000,8000,12000] [--workflows 10] [--seed 1000] [--plan-steps N]

A task succeeds if all of its calls do. Peak context is the mean of each run's largest view, and cumulative dependency
the mean sum of its views. Full history and masking ignore the budget. Only the trained weights are new to
a domain: the engine's matching was developed on all of them, with other seeds.
"""

from argparse import ArgumentParser
from collections import defaultdict
from pathlib import Path
from statistics import mean
from tempfile import TemporaryDirectory
from typing import NamedTuple

from ctxfold import Compactor, Config
from ctxfold._replay import Recording, strategies
from ctxfold._train.fit import Batch, fit
from ctxfold._train.lesson import Lesson, examples
from ctxfold._train.targets import Viewer, solve, targets, workflows
from ctxfold._train.workflow import DOMAINS, Workflow

TRAINING = 4  # Workflows of each domain.
BASELINES = {"full history": strategies.none, "recency": strategies.recency, "masking": strategies.masking}
STRATEGIES = (*BASELINES, "default, no plan", "plan in a todo tool", "plan passed", "plan passed, trained")


class Result(NamedTuple):
    domain: str
    succeeded: bool
    calls: float
    """The share that worked of the calls that need a value."""
    peak: int
    total: int


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budgets", default="6000,8000,12000")
    parser.add_argument("--workflows", type=int, default=10, help="For each domain.")
    parser.add_argument("--seed", type=int, default=1000, help="The first workflow's.")
    parser.add_argument("--plan-steps", type=int, default=Config.plan_steps)
    arguments = parser.parse_args()
    for budget in arguments.budgets.split(","):
        config, results = Config(budget=budget, plan_steps=arguments.plan_steps), defaultdict(list)
        batches = [
            (workflow.domain.name, Batch(examples(Lesson.of_targets(rows, config))))
            for workflow in workflows(TRAINING * len(DOMAINS))
            if (rows := targets(workflow))
        ]
        with TemporaryDirectory() as folder:
            for left_out in DOMAINS:
                ranker = Path(folder, f"{left_out}.json")
                ranker.write_text(fit([batch for domain, batch in batches if domain != left_out]).dump())
                for workflow in workflows(arguments.workflows, [left_out], arguments.seed):
                    for strategy in STRATEGIES:
                        results[strategy].append(run(workflow, strategy, config, ranker))
        show(config, results)


def run(workflow: Workflow, strategy: str, config: Config, ranker: Path) -> Result:
    # The baselines take their budget and counter from a transcript, and nothing else.
    terms = Recording(workflow.name, solve(workflow, lambda history, plan: history).history[:4], {}, config)
    viewer, reader, sizes = viewer_for(strategy, terms, ranker), terms.reader(), []

    def measured(history: list, plan: list[str]) -> list:
        view = viewer(history, plan)
        sizes.append(terms.tokens(terms.fixed + reader.read(terms.open(view)).history.totals[-1].tokens))
        return view

    outcome = solve(workflow, measured, todos="todo" in strategy)
    calls = [attempt.succeeded for attempt, item in zip(outcome.attempts, workflow.plan, strict=True) if item.needs]
    return Result(workflow.domain.name, outcome.succeeded, mean(calls), max(sizes), sum(sizes))


def viewer_for(strategy: str, terms: Recording, ranker: Path) -> Viewer:
    if strategy in BASELINES:
        prepare = BASELINES[strategy](terms)
        return lambda history, plan: prepare(history)
    compactor = Compactor(terms.config, ranker=ranker if "trained" in strategy else None)
    return lambda history, plan: compactor.prepare(history, plan=plan if "passed" in strategy else None).messages


def show(config: Config, results: dict[str, list[Result]]) -> None:
    print(f"\nBudget {config.budget:,}, plan_steps {config.plan_steps}, {len(results['recency'])} workflows\n")
    titles = ["Strategy", "Task success", "Calls that worked", "Peak context", "Cumulative dependency", *DOMAINS]
    print("|", " | ".join(titles), "|\n" + "|---" * len(titles) + "|")
    for strategy, runs in results.items():
        _, succeeded, calls, peak, total = zip(*runs, strict=True)
        cells = [strategy, f"{mean(succeeded):.0%}", f"{mean(calls):.1%}", f"{mean(peak):,.0f}", f"{mean(total):,.0f}"]
        cells += [f"{mean(run.succeeded for run in runs if run.domain == domain):.0%}" for domain in DOMAINS]
        print("|", " | ".join(cells), "|", flush=True)


if __name__ == "__main__":
    main()
