"""Search for text on which one of ctxfold's regular expressions takes more than linear time.

    python benchmarks/patterns.py [--seed 0] [--tries 150]

The patterns are those that the modules hold, which include the agents' TOML, and those that are written in a call such
as `re.sub`. Each is tried in the way that the source uses it, since a pattern may be linear at one place and not when
it is searched for. The texts repeat a character, a line, or a piece of something that the pattern matches.
A find is a text on which ten times the length takes over twelve times as long. The exit status is 1 if there is any.
"""

import ast
import importlib
import os
import random
import re
import signal
import string
import sys
import time
from argparse import ArgumentParser
from collections import defaultdict, deque
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path
from re import _compiler, _parser
from typing import Any, NamedTuple

import ctxfold

_LENGTH, _GROWTH, _ALLOWED = 3000, 10, 12
_NOTICEABLE = 1e-4  # Seconds for the shorter text.
_TOO_SLOW = 0.08  # Seconds for 30,000 characters, which no linear pattern here comes near.
_SLOWEST = 4  # Texts of each pattern that are also tried at the greater length.
_UNITS = [*" \t\n\r-_=.,:;/\\\"'`<>()[]{}#*|0aA语", "\r\n", "\t\t\t\r\n", " \n", "a\n", "a ", "a.", "a/", "1,", "aA"]
_CHARACTERS = string.ascii_letters[::9] + "01" + string.punctuation + " \t\n"
_ONCE = {"match", "fullmatch", "search"}
_METHODS = {*_ONCE, "finditer", "findall", "sub", "subn", "split"}


class Use(NamedTuple):
    """A pattern, and how it is applied: `match`, `fullmatch`, `search`, or `finditer` for every way to find all."""

    place: str
    pattern: re.Pattern[str]
    method: str


class Text(NamedTuple):
    opening: str
    unit: str
    closing: str

    def of_length(self, length: int) -> str:
        return self.opening + self.unit * (length // len(self.unit)) + self.closing


def uses() -> Iterator[Use]:
    methods: defaultdict[tuple[str, str], set[str]] = defaultdict(set)
    fields: defaultdict[str, set[str]] = defaultdict(set)
    held: dict[tuple[str, str], list[tuple[str, re.Pattern[str]]]] = {}
    package = Path(ctxfold.__file__).parent
    for file in sorted(package.rglob("*.py")):
        tree = ast.parse(source := file.read_text(encoding="utf-8"))
        module_name = ".".join(file.relative_to(package.parent).with_suffix("").parts).removesuffix(".__init__")
        # An adapter's framework may be missing, or may go online when it is imported.
        has_patterns = re.search(r"(?m)^import re$|agents\.patterns", source)
        values = vars(importlib.import_module(module_name)) if has_patterns else {}
        for node in tree.body:
            for target in getattr(node, "targets", [getattr(node, "target", ast.Pass())]):
                for name in (name.id for name in ast.walk(target) if isinstance(name, ast.Name)):
                    held[module_name, name] = list(_patterns_in(values.get(name)))
        # A loop over patterns applies them under another name.
        loops = [node for node in ast.walk(tree) if isinstance(node, (ast.For, ast.comprehension))]
        calls = {node.func: node for node in ast.walk(tree) if isinstance(node, ast.Call)}
        for applied in ast.walk(tree):
            if not (isinstance(applied, ast.Attribute) and applied.attr in _METHODS):
                continue
            call = calls.get(applied)  # A method may also be handed to `map` or `filter`.
            method = applied.attr if applied.attr in _ONCE else "finditer"
            if call and "count=1" in map(ast.unparse, call.keywords):
                method = "search"
            name = ast.unparse(applied.value).partition("[")[0].rpartition(".")[2]
            if isinstance(applied.value, ast.Attribute):  # The pattern is a field of some object.
                fields[name].add(method)
            if call and name == "re":
                with suppress(NameError, TypeError):  # The pattern is put together from a function's own variables.
                    pattern = re.compile(eval(ast.unparse(call.args[0]), values))
                    yield Use(f"{module_name}:{call.lineno}", pattern, method)
            sources = (ast.unparse(loop.iter) for loop in loops if name in re.findall(r"\w+", ast.unparse(loop.target)))
            for one in (name, *(source.partition(".")[0] for source in sources)):
                methods[module_name if one.startswith("_") else "", one].add(method)
    for (module_name, name), patterns in held.items():
        for field, pattern in patterns:
            used = fields[field] or methods[module_name if name.startswith("_") else "", name] or {"finditer"}
            yield from (Use(f"{module_name}.{name}", pattern, method) for method in sorted(used))


def _patterns_in(value: Any, field: str = "", depth: int = 0) -> Iterator[tuple[str, re.Pattern[str]]]:
    """The patterns in a value, each with the name of the field that holds it, if one does."""
    if isinstance(value, re.Pattern):
        yield field, value
    elif depth < 4:
        if hasattr(value, "_asdict") and not isinstance(value, type):
            value = value._asdict()
        elif type(value).__module__.startswith("ctxfold") and hasattr(value, "__dict__"):
            value = vars(value)
        if isinstance(value, dict):
            for key, item in value.items():
                yield from _patterns_in([key, item], str(key), depth + 1)
        elif isinstance(value, (list, tuple)):
            for item in value:
                yield from _patterns_in(item, field, depth + 1)


def example(nodes: Any, chance: random.Random) -> list[str]:
    """The pieces of a text that a parsed pattern is likely to match."""
    pieces = []
    for node in nodes:
        kind, value = str(node[0]), node[1]
        if kind == "LITERAL":
            pieces.append(chr(value))
        elif kind in ("IN", "ANY", "NOT_LITERAL"):
            one = _compiler.compile(_parser.SubPattern(_parser.State(), [node]), re.UNICODE)
            pieces.append(chance.choice(one.findall(_CHARACTERS + " a\n" * 8) or ["语"]))
        elif kind == "BRANCH":
            pieces += example(chance.choice(value[1]), chance)
        elif kind.endswith("_REPEAT"):
            for _ in range(min(value[1], value[0] + chance.randrange(3))):
                pieces += example(value[2], chance)
        elif kind in ("SUBPATTERN", "ATOMIC_GROUP"):
            pieces += example(value[3] if kind == "SUBPATTERN" else value, chance)
    return pieces


def texts(pattern: re.Pattern[str], chance: random.Random, tries: int) -> Iterator[Text]:
    yield from (Text("", unit, "\0") for unit in _UNITS)
    parsed = _parser.parse(pattern.pattern, pattern.flags)
    for _ in range(tries // 10):
        sample = "".join(example(parsed, chance)) or " "
        for _ in range(10):
            start = chance.randrange(len(sample))
            end = chance.choice([start + 1, chance.randint(start + 1, len(sample))])
            closing = chance.choice(["", "\0", "\n\0"])
            yield chance.choice(
                [
                    Text(sample[:start], sample[start:end], closing),
                    Text(sample[:start], chance.choice(_UNITS), closing),
                    Text("", sample[:end] + chance.choice(["", " ", "\n"]), closing),
                ]
            )


def seconds(use: Use, text: str, most: float) -> float:
    """The processor time of one use, which is given up after `most` seconds."""
    given = text if isinstance(use.pattern.pattern, str) else text.encode()
    started = time.thread_time()
    with suppress(TimeoutError):
        signal.setitimer(signal.ITIMER_REAL, most)
        found = getattr(use.pattern, use.method)(given)
        if use.method == "finditer":
            deque(found, maxlen=0)
        signal.setitimer(signal.ITIMER_REAL, 0)
    return time.thread_time() - started


def growth(use: Use, text: Text) -> float:
    """How many times as long ten times the text takes. Noise can pass for growth once, so the least of four counts."""
    least = float("inf")
    for length in (_LENGTH, _LENGTH * _GROWTH) * 2:
        short = seconds(use, text.of_length(length), 1)
        if short >= _TOO_SLOW:
            return min(least, 2 * _ALLOWED)
        least = min(least, seconds(use, text.of_length(length * _GROWTH), min(2, 60 * short)) / short)
        if least <= _ALLOWED:
            break
    return least


def _give_up(*_: object) -> None:
    raise TimeoutError


def main() -> int:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--tries", type=int, default=150, help="Texts that are drawn for each pattern.")
    parser.add_argument("--only", default="", help="An expression for the names of the patterns to try.")
    arguments = parser.parse_args()
    os.environ["LITELLM_LOCAL_MODEL_COST_MAP"] = "True"
    signal.signal(signal.SIGALRM, _give_up)
    tried, finds = [use for use in uses() if re.search(arguments.only, use.place)], 0
    for use in tried:
        drawn = dict.fromkeys(texts(use.pattern, random.Random(arguments.seed), arguments.tries))
        times = sorted(((seconds(use, text.of_length(_LENGTH), 0.01), text) for text in drawn), reverse=True)
        for taken, text in times[:_SLOWEST]:
            if taken > _NOTICEABLE and (times_as_long := growth(use, text)) > _ALLOWED:
                print(f"{use.place} ({use.method}): at least {times_as_long:.0f} times on {tuple(text)}", flush=True)
                finds += 1
                break
    print(f"{finds} of {len(tried)} uses of patterns grow faster than their text")
    return int(finds > 0)


if __name__ == "__main__":
    sys.exit(main())
