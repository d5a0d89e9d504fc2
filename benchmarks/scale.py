"""How time and memory grow with the input, as ratios within one run.

    pip install . -r benchmarks/requirements.txt
    python benchmarks/scale.py [--budget 180k] [--repeats 3]

Inputs are generated. Each measurement has a process of its own, so it is cold, and the least of the repeats counts.
Imports, and the peer's conversion to its own messages, are not timed.
"""

import json
import random
import resource
import subprocess
import sys
import time
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable
from pathlib import Path
from tempfile import TemporaryDirectory

from contenders import TARGET, compact_pydantic, to_pydantic

from ctxfold import Compactor, Config, count_tokens
from ctxfold._core.data import Json

_WORDS = ("ledger", "queue", "retry", "parse", "socket", "buffer", "index", "value", "order", "cache", "route", "token")
_RESULT_BYTES = 10_000_000


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--budget", default="180k")
    parser.add_argument("--repeats", type=int, default=3)
    parser.add_argument("--measure", nargs=2, help=SUPPRESS)
    arguments = parser.parse_args()
    budget = Config(budget=arguments.budget).budget
    if arguments.measure:
        print(json.dumps(measure(*arguments.measure, budget)))
        return

    with TemporaryDirectory() as folder:

        def best(contender: str, label: str, messages: list[Json]) -> tuple[float, float]:
            path = Path(folder, "input.jsonl")
            path.write_text("".join(json.dumps(message) + "\n" for message in messages))
            command = [sys.executable, __file__, "--budget", str(budget), "--measure", contender, str(path)]
            runs = [json.loads(subprocess.check_output(command)) for _ in range(arguments.repeats)]
            seconds, memory = map(min, zip(*runs, strict=True))
            size = path.stat().st_size
            print(f"{contender:20}{label:24}{size / 1e6:6.1f} MB in{seconds:8.3f} s{memory / 1e6:7.1f} MB above idle")
            return seconds, memory / size

        large, lines = history(2_000_000), _text(random.Random(0), _RESULT_BYTES // 30)[:_RESULT_BYTES]
        ours, memory = best("ctxfold", "2M tokens", large)
        peer, _ = best("pydantic-ai-harness", "2M tokens", large)
        small, _ = best("ctxfold", "200k tokens", history(200_000))
        short, short_memory = best("ctxfold", "10 MB of short lines", _one_result(lines))
        long, long_memory = best("ctxfold", "10 MB on one line", _one_result(lines.replace("\n", " ")))
    print(f"\nTime for 2M tokens, against pydantic-ai-harness  {ours / peer:6.2f}")
    print(f"Time for 2M tokens, against 200k                 {ours / small:6.2f}")
    print(f"Time for one line, against short lines           {long / short:6.2f}")
    print(f"Peak memory for 2M tokens, against the input     {memory:6.2f}")
    print(f"Peak memory for a 10 MB result, against the input{max(short_memory, long_memory):6.2f}")


def measure(contender: str, path: str, budget: int) -> tuple[float, int]:
    """Processor seconds to compact a file, and the peak bytes above the idle process, the input among them."""
    _loaded(contender, history(3000), 1500)()  # Whatever is imported on first use.
    idle = _peak_memory()
    with open(path) as file:
        compact = _loaded(contender, list(map(json.loads, file)), budget)
    started = time.process_time()
    compact()
    return time.process_time() - started, _peak_memory() - idle


def history(tokens: int) -> list[Json]:
    """A coding session of about this size: reads, edits and test runs, and now and then a word from the user."""
    rng = random.Random(tokens)
    messages: list[Json] = [{"role": "system", "content": "You maintain this program."}]
    while tokens > 0:
        path, text = f"src/{_name(rng)}.py", _text(rng, rng.randint(20, 200))
        old = rng.choice(text.splitlines())
        added = [{"role": "user", "content": f"Now fix {_name(rng)}."}] * (len(messages) == 1 or rng.random() < 0.15)
        for name, arguments, output in (
            ("read_file", {"path": path}, text),
            ("edit_file", {"path": path, "old_string": old, "new_string": _text(rng, 3)}, "Edited."),
            ("bash", {"command": f"pytest tests/test_{_name(rng)}.py"}, _text(rng, rng.randint(2, 40))),
        ):
            added += _step(f"call_{len(messages) + len(added)}", name, arguments, output)
        messages += added
        tokens -= count_tokens(added)
    return messages


def _loaded(contender: str, messages: list[Json], budget: int) -> Callable[[], object]:
    if contender == "ctxfold":
        return lambda: Compactor(budget=budget).prepare(messages)
    converted = to_pydantic(messages)
    return lambda: compact_pydantic(converted, int(TARGET * budget))


def _peak_memory() -> int:
    status = Path("/proc/self/status")
    if status.exists():  # On Linux, `getrusage` starts from the peak of the parent process.
        return 1024 * int(status.read_text().partition("VmHWM:")[2].split()[0])
    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss


def _one_result(text: str) -> list[Json]:
    return [{"role": "user", "content": "Read the log."}, *_step("call_1", "bash", {"command": "cat build.log"}, text)]


def _step(id: str, name: str, arguments: Json, output: str) -> list[Json]:
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": json.dumps(arguments)}}
    reply = {"role": "assistant", "content": None, "tool_calls": [call]}
    return [reply, {"role": "tool", "tool_call_id": id, "content": output}]


def _name(rng: random.Random) -> str:
    return f"{rng.choice(_WORDS)}_{rng.choice(_WORDS)}{rng.randrange(40)}"


def _text(rng: random.Random, lines: int) -> str:
    return "\n".join(f"    {rng.choice(_WORDS)} = {_name(rng)}({rng.choice(_WORDS)}, {n})" for n in range(lines))


if __name__ == "__main__":
    main()
