"""Output. Transcripts hold escape sequences, and a terminal would obey them."""

import re
import sys

_CONTROL = re.compile("[\x00-\x08\x0b-\x1f\x7f-\x9f\u202a-\u202e\u2066-\u2069\ud800-\udfff]")


def harmless(text: str) -> str:
    """Control characters spelt out, in the way that JSON also understands."""
    return _CONTROL.sub(lambda match: f"\\u{ord(match[0]):04x}", text.replace("\r\n", "\n"))


def one_line(text: str, width: int) -> str:
    """A harmless text for a cell of a table."""
    line = harmless(" ".join(text.split()))
    return line if len(line) <= width else line[: width - 1] + "…"


def encoded(text: str) -> bytes:
    """UTF-8, with a lone surrogate as the escape that it was in the JSON."""
    return text.encode(errors="backslashreplace")


def show(text: str) -> None:
    """Write a result to standard output: exactly, unless that is a terminal."""
    sys.stdout.buffer.write(encoded(harmless(text) if sys.stdout.isatty() else text))
    sys.stdout.buffer.flush()


def tell(text: object) -> None:
    """Write a report, a warning or an error to standard error."""
    if sys.stderr:  # If standard error was closed, `print` would write among the output.
        print(harmless(str(text)), file=sys.stderr)
