"""The names in a text: paths, symbols, ids, hashes and URLs."""

import re
from collections.abc import Sequence

from .._core.cache import caching_words

# A table for `bytes.translate`, which turns all that cannot be in a name into spaces, far faster than a pattern.
_SEPARATORS = re.sub(rb"[^\w./-]", b" ", bytes(range(256)))
# Prose is a run of letters with at most an opening capital, perhaps hyphenated. Short numbers tell nothing either.
_NO_NAME = re.compile(
    r"[A-Z]?[a-z]+(?:-[A-Z]?[a-z]+)?|[\d./-]{,4}|\d+[.-]\d+-*[A-Za-z]*|\d+-+\w+|\d+p|_+|\S+\.\w+-\d+-*"
)
_PATH = re.compile(r"/|\.[a-z]{1,4}$")
_CUT = re.compile(r"[./]")
_ID = re.compile(r"\d\d")
_URL = re.compile(r"https?://[^\s\"'`<>)\]\\]{4,200}")
_EMAIL = re.compile(r"\b[\w.+-]{1,64}@[\w-]{1,63}\.[\w.-]{2,100}")
# Left in, the letters of an escape would join the next word. A backslash after a word may be in a Windows path.
_ESCAPE = re.compile(r"\\(?:[nt](?=[A-Z])|u[0-9a-f]{4}|(?<![\w:.]\\)[nt])")
_PERCENT_ESCAPE = re.compile(r"%[0-9A-F]{2}")
_LONGEST = 200
_PHRASE = re.compile(r"[A-Za-z][a-z]*(?:/[A-Za-z][a-z]*){1,2}|(?:[a-z]\.)+[a-z]")  # Such as and/or, or e.g.
_IN_QUOTES, _IN_BACKTICKS = re.compile(r'"([A-Za-z./]++)(?=")'), re.compile(r"`([A-Za-z./]++)(?=`)")
_NUMBER = re.compile(r"[\d./-]+")
_DOUBTFUL = frozenset(("number", "phrase"))  # The shapes that make a name only in some texts.
_FEW_NUMBERS = 4  # More long numbers than this in one text are a table's cells, and no names.
_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff"
_ASCII, _LETTER = bytes(range(128)), re.compile(r"\w")
_WORD_BEYOND_ASCII = re.compile(r"(?<![\w./-])[A-Za-z0-9_./-]*+[^\W\x00-\x7f][\w./-]*")
# Where words are not set apart by spaces, only a slash or an extension shows that some characters are a path.
_UNSPACED_PATH = re.compile(
    rf"(?:[A-Za-z0-9_.-]{{0,200}}+|[{_UNSPACED}]{{1,12}})(?:/[\w.-]{{1,80}}?){{1,40}}\.[A-Za-z]{{1,5}}(?![A-Za-z])|^\w{{1,20}}\.[a-z]{{1,4}}$"
)
_HAS_UNSPACED = re.compile(f"[{_UNSPACED}]")


def names_in(text: str, deliberate: bool = False) -> dict[str, str]:
    """The words of a text that are not prose, each with its shape: path, id or symbol.

    In a `deliberate` text, such as a command, `origin/main` and any long number count too. Elsewhere
    `origin/main` counts only in quotes.
    """
    found: dict[str, str] = {}
    if "://" in text:
        found |= {url.rstrip(".,;:"): "path" for url in _URL.findall(text)}
    if "@" in text:
        lines = (line for line in text.split("\n") if "@" in line)
        found |= {address.rstrip("."): "id" for line in lines for address in _EMAIL.findall(line)}
    if _has_letters_beyond_ascii(text):
        lines = (line if line.isascii() else _take_names_beyond_ascii(line, found) for line in text.split("\n"))
        text = "\n".join(lines)

    if "\\" in text:
        text = _ESCAPE.sub(" ", text)
    if "%" in text:
        text = _PERCENT_ESCAPE.sub(" ", text)
    # Left in, the slash of a closing tag and the dot before a method would make words look like paths.
    data = text.encode("ascii", "replace").replace(b"</", b"  ").replace(b").", b"  ")
    found = dict(filter(None, map(_as_name, data.translate(_SEPARATORS).split()))) | found
    if _DOUBTFUL.isdisjoint(found.values()):
        return found

    doubtful = [name for name, shape in found.items() if shape in _DOUBTFUL]
    numbers = [found[name] for name in doubtful].count("number")
    quoted: set[str] = set()
    if numbers < len(doubtful) and not deliberate:
        quoted.update(_IN_QUOTES.findall(text), _IN_BACKTICKS.findall(text))
    for name in doubtful:
        if found[name] == "number" and (deliberate or numbers <= _FEW_NUMBERS):
            found[name] = "id"
        elif found[name] == "phrase" and (deliberate or name in quoted):
            found[name] = "path"
        else:
            del found[name]
    return found


def _has_letters_beyond_ascii(text: str) -> bool:
    """Most texts beyond ASCII only have dashes, arrows and the like."""
    return not text.isascii() and bool(_LETTER.search(text.encode(errors="ignore").translate(None, _ASCII).decode()))


def _take_names_beyond_ascii(line: str, found: dict[str, str]) -> str:
    """Add the names with letters beyond ASCII to `found`, and return the line without them, so that none is halved."""

    def take(match: re.Match[str]) -> str:
        word = match[0].rstrip("./-")
        if len(word) > _LONGEST:
            return match[0]
        if _HAS_UNSPACED.search(word):
            paths = [path for path in _UNSPACED_PATH.findall(word) if not path.isascii()]
            for path in paths:
                found[path], word = "path", word.replace(path, " ")
            return word
        if word.count("/") > 1 or re.search(r"\.[a-z]{1,4}$", word):
            found[word] = "path"
        elif "_" in word:
            found[word] = "symbol"
        return " "

    if not _has_letters_beyond_ascii(line):
        return line
    return _WORD_BEYOND_ASCII.sub(take, line)


@caching_words(1 << 13)
def shorter_names(name: str) -> Sequence[str]:
    """The names that can be read off a name, such as a path's folder and its file."""
    found: list[str] = []
    for cut in _CUT.finditer(name):
        found += name[: cut.start()], name[cut.end() :]
    return tuple(found)


@caching_words(1 << 16)
def _as_name(word: bytes) -> tuple[str, str] | None:
    name = word.decode().rstrip("./-").lstrip("-").removeprefix("//")
    if not 4 < len(name) <= _LONGEST or _NO_NAME.fullmatch(name):
        return None
    if _NUMBER.fullmatch(name):
        return name, "number"
    if _PHRASE.fullmatch(name):
        return name, "phrase"
    if _PATH.search(name):
        return name, "path"
    if _ID.search(name):
        return name, "id"
    return name, "symbol"
