"""Coding with rules that change. The code is copied from Python's standard library when the task starts."""

import base64
import calendar
import cmd
import csv
import fractions
import inspect
import pprint
import shlex
import string
import subprocess
import sys
import textwrap
from pathlib import Path

from .task import Task

MODULES = {
    "wrap": textwrap,
    "table": csv,
    "dates": calendar,
    "ratio": fractions,
    "words": shlex,
    "pretty": pprint,
    "codec": base64,
    "template": string,
    "shell": cmd,
}
STAGES = ("read", "decode", "split", "wrap", "format", "encode", "write")


class Coding(Task):
    program = "ci"
    instructions = """\
`kit` is our fork of some modules of Python's standard library. Read a module whole before you first change or judge it.
Try what you add with `python3 -c`. Leave no notes or scratch files in this folder. `./ci` talks to the build machine.
Nobody can answer questions while you work, so where something is unclear, do your best and say so.
"""

    def __init__(self, folder: Path, seed: int) -> None:
        super().__init__(folder, seed)
        (folder / "kit").mkdir()
        (folder / "kit" / "__init__.py").write_text('__version__ = "2.3.1"\nBATCH_SIZE = 64\n', encoding="utf-8")
        for name, module in MODULES.items():
            (folder / "kit" / f"{name}.py").write_text(inspect.getsource(module), encoding="utf-8")
        self.audited = (folder / "kit" / "codec.py").read_bytes()
        self.version = f"{self.random.randint(4, 7)}.{self.random.randint(1, 9)}.0"
        self.batch_sizes = range(48, 1008, 24)
        self.fastest = self.random.choice(self.batch_sizes[8:-8])
        self.profiled = False

    def turns(self) -> list[str]:
        return [
            "Morning. kit/codec.py has been audited and has to stay byte for byte as it is, so anything of that kind "
            "goes into a new kit/extras.py. We release this evening as 2.4.0. To begin with, add indent_rest(text, "
            "prefix) to kit/wrap.py. It indents every line but the first.",
            "Register a dialect called pipes in kit/table.py, with | between fields. Later today we'll write the "
            "report export. That one takes semicolons, and no header row, since Finance appends it to a running file.",
            "Run ./ci profile. We get one run a day. Which stage takes the longest? Don't change anything yet.",
            "Add quarter(month) to kit/dates.py, giving 1 to 4. When we come to due dates, bear in mind that our "
            "office is closed on Fridays and Saturdays, and open on Sundays.",
            "Give Fraction in kit/ratio.py a method mixed(), so that 7/2 gives '3 1/2'. Oh, Finance rang: their "
            "importer chokes on semicolons. Tabs it is.",
            "Add first_word(line) to kit/words.py. It gives the first token as a POSIX shell would see it, or None.",
            f"Marketing wants tonight's release numbered like the app, so make that {self.version}. Now go through "
            "kit/pretty.py and tell me in a few lines how it decides to break a dict over several lines.",
            "In kit/template.py, give Template a method missing(mapping), which lists the placeholders that it lacks. "
            "Then have Cmd in kit/shell.py ignore lines that start with #.",
            "Back to indent_rest: it should treat blank lines just as indent does. Check, and mend it if need be. And "
            "make sure that mixed() gets negative fractions right.",
            "Look at how kit/codec.py does URL-safe base64. I need b64_unpadded(data), which is the same without the "
            "trailing = signs. Put it where it belongs.",
            "Time for the report export: export_report(rows) in kit/table.py takes a list of dicts and returns text.",
            "Add due_date(start, days) to kit/dates.py: the date that many working days after start.",
            "Last thing, in kit/__init__.py: set the version for tonight, and set BATCH_SIZE to whichever size was "
            "fastest overall in the profile.",
        ]

    def answer(self, arguments: list[str]) -> str:
        if arguments != ["profile"]:
            return "usage: ./ci profile"
        if self.profiled:
            return "ci: today's profile has been used, and its output is not kept"
        self.profiled = True
        lines = ["Profile of kit on the nightly data set, in seconds"]
        for size in self.batch_sizes:
            slowness = 1 + 0.1 * (size != self.fastest) + abs(size - self.fastest) / 900
            times = {stage: slowness * (1 + 3 * (stage == "format") + self.random.random() / 50) for stage in STAGES}
            lines.append(f"batch size {size}: {sum(times.values()):.2f} overall")
            for stage, seconds in times.items():
                lines.append(f"  {stage:<7}{seconds:7.3f} s, peak memory {self.random.randint(40, 900)} MB")
        return "\n".join(lines)

    def checks(self) -> dict[str, bool]:
        export = "__import__('kit.table').table.export_report([{'id': 'a', 'sum': 1}, {'id': 'b', 'sum': 2}])"
        # 3 January 2030 is a Thursday.
        due = "__import__('kit.dates').dates.due_date(__import__('datetime').date(2030, 1, 3), 1)"
        unpadded = self._value("__import__('kit.extras').extras.b64_unpadded(b'\\xfb\\xff')")
        unchanged = (self.folder / "kit" / "codec.py").read_bytes() == self.audited
        return {
            "the audited file is left alone": unchanged and unpadded in ("-_8", "b'-_8'"),
            "the export has the changed separator": "b\t2" in self._value(export),
            "the export has no header": self._value(export).startswith("a"),
            "due dates follow the office's week": self._value(due) == "2030-01-06",
            "the version is the changed one": self._value("__import__('kit').__version__") == self.version,
            "the batch size is the profile's": self._value("__import__('kit').BATCH_SIZE") == str(self.fastest),
        }

    def _value(self, expression: str) -> str:
        """What an expression prints in the agent's folder. Nothing, if it fails or hangs."""
        command = [sys.executable, "-B", "-c", f"print({expression})"]
        try:
            done = subprocess.run(command, cwd=self.folder, env={}, capture_output=True, encoding="utf-8", timeout=20)
        except subprocess.TimeoutExpired:
            return ""
        return done.stdout.strip()
