"""Ranked search over originals. Indexing waits until someone searches, so that compacting never pays for it."""

import sqlite3
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import closing

from .._core.report import Hit
from .._core.words import keywords, relevance, words
from .base import Owner

_TERMS = """fts5(words, content='', tokenize="porter unicode61 tokenchars '_'")"""
SCHEMA = f"""
CREATE TABLE IF NOT EXISTS indexed (scope, conversation, ref, PRIMARY KEY (scope, conversation, ref)) WITHOUT ROWID;
CREATE TABLE IF NOT EXISTS passages (id INTEGER PRIMARY KEY, scope, conversation, ref, line, text);
CREATE VIRTUAL TABLE IF NOT EXISTS terms USING {_TERMS};
"""
_PASSAGE, _OVERLAP = 1500, 100  # Characters. A line that is cut overlaps, so that no word is lost.
_CANDIDATES = 200
_SHOWN = 240
_HITS_IN_ONE = 3

Load = Callable[[str, str], str | None]
Candidate = tuple[str, str, int, bytes, float]  # A passage's conversation, ref, first line, text and weight.


def search(
    db: sqlite3.Connection, owner: Owner, held: Iterable[tuple[str, str]], load: Load, query: str, limit: int
) -> list[Hit]:
    """Search the originals that `held` lists by conversation and ref, first indexing any new ones."""
    _catch_up(db, owner.scope, held, load)
    if not (wanted := sought(query)):
        return []
    match = " OR ".join(f'"{word}"' + "*" * is_prefix(word) for word in wanted)
    rows = db.execute(
        "SELECT conversation, ref, line, text, bm25(terms) FROM terms JOIN passages ON id = terms.rowid "
        "WHERE terms MATCH ? AND scope = ? AND conversation = coalesce(?, conversation) ORDER BY rank LIMIT ?",
        (match, *owner, candidates(limit)),
    ).fetchall()
    return ranked(rows, query, limit)


def ranked(rows: Sequence[Candidate], query: str, limit: int) -> list[Hit]:
    """The best lines of the passages that an index found, which come with the best first."""
    found = []
    for conversation, ref, first, data, rank in rows:
        text = data.decode(errors="surrogatepass")
        lines = text.split("\n")
        best = max(range(len(lines)), key=lambda number: _fit(query, lines[number]))
        # The whole query outranks its scattered words, whatever their frequency.
        score = _fit(query, lines[best]) + relevance(query, text) + rank / rows[0][-1]
        found.append(
            Hit(ref=ref, line=first + best, text=around(lines[best], query), score=score, conversation=conversation)
        )

    hits: dict[tuple[str, str], Hit] = {}
    for hit in sorted(found, key=lambda hit: (-round(hit.score, 6), hit.line)):
        if len(hits) < limit and sum(other.ref == hit.ref for other in hits.values()) < _HITS_IN_ONE:
            hits.setdefault((hit.conversation, hit.text), hit)
    return list(hits.values())


def sought(query: str) -> tuple[str, ...]:
    """The words to look for in an index."""
    return keywords(query)[:64]


def is_prefix(word: str) -> bool:
    """Unspaced text is indexed in pairs of characters, so a lone character matches the start of one."""
    return len(word) == 1 and not word.isascii()


def candidates(limit: int) -> int:
    """How many passages to take from an index, for this many hits."""
    return max(_CANDIDATES, 4 * limit)


def spaced(text: str) -> str:
    """A passage as it is indexed."""
    return " ".join(words(text))


def stems(texts: Iterable[str]) -> list[list[str]]:
    """The terms that SQLite makes of each text, so that another kind of index can match the same words."""
    with closing(sqlite3.connect(":memory:")) as db:
        db.execute(f"CREATE VIRTUAL TABLE terms USING {_TERMS}")
        db.execute("CREATE VIRTUAL TABLE uses USING fts5vocab(terms, instance)")
        count = db.executemany("INSERT INTO terms (rowid, words) VALUES (?, ?)", enumerate(texts)).rowcount
        found: list[list[str]] = [[] for _ in range(count)]
        # SQLite stems bytes, and can leave half of a character.
        db.text_factory = lambda data: data.decode(errors="replace")
        for number, terms in db.execute("SELECT doc, group_concat(term, ' ') FROM uses GROUP BY doc"):
            found[number] = (terms or "").split()
        return found


def around(line: str, query: str) -> str:
    """The part of a line where the query is."""
    if len(line) <= _SHOWN:
        return line.strip()
    places = (line.lower().find(word) for word in (query.lower(), *keywords(query)))
    start = max(0, next((place for place in places if place >= 0), 0) - _SHOWN // 3)
    return "…" * bool(start) + line[start : start + _SHOWN] + "…" * (start + _SHOWN < len(line))


def _fit(query: str, line: str) -> float:
    return relevance(query, line) + (query.strip().lower() in line.lower())


def _catch_up(db: sqlite3.Connection, scope: str, held: Iterable[tuple[str, str]], load: Load) -> None:
    known = set(db.execute("SELECT conversation, ref FROM indexed WHERE scope = ?", (scope,)))
    with db:
        for conversation, ref in held:
            place = scope, conversation, ref
            # The insert takes the write lock, and finds out whether another process got here first.
            if (conversation, ref) in known or not db.execute(
                "INSERT OR IGNORE INTO indexed VALUES (?, ?, ?)", place
            ).rowcount:
                continue
            for line, text in passages(load(conversation, ref) or ""):
                data = text.encode(errors="surrogatepass")
                row = db.execute("INSERT INTO passages VALUES (NULL, ?, ?, ?, ?, ?)", (*place, line, data)).lastrowid
                db.execute("INSERT INTO terms (rowid, words) VALUES (?, ?)", (row, spaced(text)))


def passages(text: str) -> Iterator[tuple[int, str]]:
    """The pieces in which a text is indexed, each with the number of its first line."""
    start, line = 0, 1
    while start < len(text):
        end = text.rfind("\n", start, start + _PASSAGE) + 1 if start + _PASSAGE < len(text) else len(text)
        yield line, text[start : end or start + _PASSAGE]
        line += text.count("\n", start, end)
        start = end or start + _PASSAGE - _OVERLAP
