"""A store in PostgreSQL, which any number of machines can share.

Whatever came from a caller is kept as bytes, since PostgreSQL's text and JSON refuse NUL and lone surrogates. Scopes
and conversations are known by their hashes, since an index refuses long values.

A conversation's row is its lock, and `used` is a time that its last use is not after. A read sets it a minute ahead,
so that the next reads need not write. So `gc` can be a minute late, and is never early.

An entry that does not match its hash is marked as `damaged`, and keeps its bytes until it is put again.
"""

import time
from collections.abc import Callable, Collection, Mapping, Sequence
from functools import partial
from hashlib import sha256
from typing import Any, TypeVar

from .._core.data import Json, digest, dumps, parse
from .._core.owner import Owner
from .._core.report import Hit
from . import search, search_index
from .base import (
    LEASE_SECONDS,
    RENEW_SECONDS,
    Damage,
    Storage,
    Subset,
    Text,
    encoded,
    to_bytes,
    to_text,
    unhashed_original,
    unhashed_record,
)
from .database import Connection, Database

T = TypeVar("T")
_ATTEMPTS = 3  # Attempts at a search, with the damaged passages indexed again in between.

# A single statement, and so a single transaction. Locking the conversation first puts its writers, and gc, in a queue.
_PUT = """
WITH locked AS (
    INSERT INTO ctxfold_conversations AS old VALUES (%(conversation)s, %(scope_name)s, %(name)s, %(now)s)
    ON CONFLICT (id) DO UPDATE SET used = greatest(old.used, excluded.used) RETURNING id
)
INSERT INTO ctxfold_entries AS old (conversation, key, scope, is_original, data, hash)
SELECT id, key, %(scope)s, place <= %(originals)s, data, hash FROM locked,
    unnest(%(keys)b::bytea[], %(values)b::bytea[], %(hashes)b::bytea[]) WITH ORDINALITY AS new (key, data, hash, place)
ON CONFLICT (conversation, key) DO UPDATE
SET data = excluded.data, hash = excluded.hash, is_original = excluded.is_original, damaged = false, indexed = false
WHERE old.damaged OR old.hash IS NULL
"""
# A conversation that gc takes during this statement cannot be renewed, and is left out. If its originals were
# reported as held, the caller would go on to write records without them.
_READ = """
WITH found AS (
    SELECT place, key, data, hash, conversation,
        (SELECT used < %(now)s + {margin} FROM ctxfold_conversations WHERE id = conversation) AS due
    FROM unnest(%(keys)b::bytea[]) WITH ORDINALITY AS wanted (key, place), LATERAL (
        SELECT conversation, {data} AS data, hash FROM ctxfold_entries AS entries
        WHERE {which} AND key = wanted.key AND NOT damaged LIMIT 1
    ) AS entry
), renewed AS (
    UPDATE ctxfold_conversations SET used = greatest(used, %(now)s + {ahead}) WHERE id = {due} RETURNING id
)
SELECT conversation, key, data, hash FROM found WHERE NOT due OR conversation IN (SELECT id FROM renewed) ORDER BY place
"""
# Which conversations a read renews. Several are locked in order, against deadlock.
_ALL_DUE = """ANY(ARRAY(
    SELECT id FROM ctxfold_conversations WHERE id = ANY(ARRAY(SELECT conversation FROM found WHERE due))
    ORDER BY id FOR NO KEY UPDATE
))"""
# The planner expects ten ids in an array, and for ten it would go through a table of a thousand conversations.
_ONE_DUE = "(SELECT conversation FROM found WHERE due LIMIT 1)"
# A row that is locked is in use.
_COLLECT = """
DELETE FROM ctxfold_conversations WHERE id IN (
    SELECT id FROM ctxfold_conversations WHERE used < %s AND (%s OR id = ANY(%s::uuid[])) FOR UPDATE SKIP LOCKED
)
"""
_ENTRIES = "SELECT conversation, key, data, hash FROM ctxfold_entries"
_DAMAGE_COUNT = "(SELECT count(*) FROM ctxfold_entries WHERE conversation = entries.conversation AND damaged)"
# The server does the hashing, so that nothing but the result crosses the network.
_CHECK = """
SELECT conversation, key, hash FROM ctxfold_entries
WHERE {which} AND NOT damaged AND hash IS DISTINCT FROM sha256(key || sha256(data))
"""
# Another replica may have put the entry again since it was read.
_MARK = """
UPDATE ctxfold_entries SET damaged = true WHERE conversation = %(id)s AND key = %(key)s AND NOT damaged
    AND hash IS DISTINCT FROM sha256(key || sha256(data))
RETURNING conversation, key, is_original
"""
_ADD_PASSAGES = "COPY ctxfold_passages (conversation, key, scope, line, data, hash, terms) FROM STDIN"
# PostgreSQL has no BM25. Like BM25, this query favours rare terms, repeated terms and short passages.
_CANDIDATES = """
WITH matched AS (
    SELECT id, ts_rank(terms, term, 1) AS rank, count(*) OVER (PARTITION BY term) AS spread
    FROM unnest(%(terms)s::tsquery[]) AS term JOIN ctxfold_passages ON terms @@ term WHERE {which}
), best AS (
    SELECT id, sum(rank * ln(1 + (SELECT count(*) FROM ctxfold_passages WHERE {which})::float8 / spread)) AS weight
    FROM matched GROUP BY id ORDER BY weight DESC, id LIMIT %(limit)s
)
SELECT name, key, line, data, weight, conversation, hash
FROM best JOIN ctxfold_passages USING (id) JOIN ctxfold_conversations AS c ON c.id = conversation
ORDER BY weight DESC, best.id
"""


class PostgresStore(Storage):
    """The tables are made on first use."""

    def __init__(self, url: str) -> None:
        self._database = Database(url)

    def put(self, owner: Owner, originals: Mapping[str, Text], records: Mapping[str, Json]) -> None:
        keys = [to_bytes(key) for key in (*originals, *records)]
        values = [data for _, _, data in encoded(originals, records)]
        self._run(
            _PUT,
            owner,
            scope_name=to_bytes(owner.scope),
            name=to_bytes(owner.conversation or ""),
            keys=keys,
            values=values,
            hashes=list(map(_hash, keys, values)),
            originals=len(originals),
        )

    def held(self, owner: Owner, keys: Sequence[str]) -> set[str]:
        return {to_text(key) for _, key, _, _ in self._read(owner, keys, "NULL", _owned(owner))}

    def stamps(self, owner: Owner, keys: Sequence[str]) -> dict[str, object]:
        rows = self._read(owner, keys, _DAMAGE_COUNT, f"{_owned(owner)} AND NOT is_original")
        return {to_text(key): (hashed, damage) for _, key, damage, hashed in rows}

    def check(self, owner: Owner) -> set[str]:
        unhashed = set()
        for conversation, key, hashed in self._run(_CHECK.format(which=_owned(owner)), owner):
            if hashed is None:
                unhashed.add(_name(key))
            else:
                self._mark_damaged(conversation, key)
        return unhashed

    def damage(self, owner: Owner) -> list[Damage]:
        query = f"SELECT conversation, key, is_original FROM ctxfold_entries WHERE {_owned(owner)} AND damaged"
        return [self._damage(*row) for row in self._run(query, owner)]

    def find(self, owner: Owner, keys: Sequence[str]) -> dict[str, Json]:
        which = f"{_owned(owner)} AND NOT is_original"
        return dict(self._sound(lambda: self._read(owner, keys, "data", which), _record))

    def records(self, owner: Owner, prefix: str) -> list[tuple[str, Json]]:
        query = f"{_ENTRIES} WHERE {_owned(owner)} AND NOT is_original AND NOT damaged"
        query += " AND key BETWEEN %(first)s AND %(last)s"
        read = partial(self._run, query, owner, first=to_bytes(prefix), last=to_bytes(prefix) + b"\xff")
        return self._sound(read, _record)

    def original(self, owner: Owner, ref: str) -> str | None:
        query = f"{_ENTRIES} WHERE {_owned(owner)} AND is_original AND NOT damaged AND key = %(ref)s LIMIT 1"
        found = self._sound(partial(self._run, query, owner, ref=to_bytes(ref)), _original)
        return next((text for _, text in found), None)

    def refs(self, owner: Owner) -> list[tuple[str, str]]:
        query = "SELECT (SELECT name FROM ctxfold_conversations WHERE id = conversation), key FROM ctxfold_entries"
        rows = self._run(f"{query} WHERE {_owned(owner)} AND is_original AND NOT damaged", owner)
        return [(_name(name), _name(ref)) for name, ref in rows]

    def search(self, owner: Owner, query: str, limit: int, among: Subset = None, within: Subset = None) -> list[Hit]:
        which = _owned(owner)
        if among is not None:
            which += " AND key = ANY(%(among)b::bytea[])"
        if within is not None:
            which += " AND conversation IN (SELECT id FROM ctxfold_conversations WHERE name = ANY(%(within)b::bytea[]))"
        values = {"terms": _query_terms(query), "among": [to_bytes(ref) for ref in among or ()]}
        values["within"] = [to_bytes(name) for name in within or ()]
        for _ in range(_ATTEMPTS):
            self._index_new(owner)
            rows = self._run(_CANDIDATES.format(which=which), owner, limit=search.candidate_limit(limit), **values)
            found, damaged = [], set()
            for name, ref, line, data, weight, conversation, hashed in rows:
                if hashed == _passage_hash(ref, line, data):
                    found.append(search.FoundPassage(_name(name), to_text(ref), line, data, weight))
                else:
                    damaged.add(conversation)
            if not damaged:
                return search.ranked(found, query, limit)
            self._run("UPDATE ctxfold_entries SET indexed = false WHERE conversation = ANY(%(ids)s)", ids=[*damaged])
        raise self._database.failure("ctxfold_passages is damaged, and could not be rebuilt")

    def owners(self) -> list[Owner]:
        return [Owner(*map(_name, row)) for row in self._run("SELECT scope_name, name FROM ctxfold_conversations")]

    def gc(self, before: float, among: Collection[Owner] | None = None) -> int:
        values = (before, among is None, [_id_of(owner) for owner in among or ()])
        return self._database.use(lambda db: db.execute(_COLLECT, values).rowcount)

    def forget(self, owner: Owner) -> int:
        which = "scope_name = %(scope_name)s" if owner.conversation is None else "id = %(conversation)s"
        # Unlike gc it waits for the rows that are in use. It locks them in the order that reads do.
        locked = f"SELECT id FROM ctxfold_conversations WHERE {which} ORDER BY id FOR UPDATE"
        query = f"DELETE FROM ctxfold_conversations WHERE id IN ({locked}) RETURNING id"
        return len(self._run(query, owner, scope_name=to_bytes(owner.scope)))

    def forget_entries(self, owner: Owner, keys: Collection[str]) -> None:
        # The conversation is locked before its entries, as in `put`, against deadlock.
        locked = "SELECT id FROM ctxfold_conversations WHERE id = %(conversation)s FOR NO KEY UPDATE"
        query = f"DELETE FROM ctxfold_entries WHERE conversation = ({locked}) AND key = ANY(%(keys)b::bytea[])"
        self._run(query, owner, keys=[to_bytes(key) for key in keys])

    def _read(self, owner: Owner, keys: Sequence[str], data: str, which: str) -> list[Any]:
        due = _ALL_DUE if owner.conversation is None else _ONE_DUE
        query = _READ.format(data=data, which=which, due=due, margin=RENEW_SECONDS, ahead=LEASE_SECONDS)
        return self._run(query, owner, keys=[to_bytes(key) for key in keys])

    def _run(self, query: str, owner: Owner | None = None, **values: object) -> list[Any]:
        if owner:
            values |= {"scope": digest(owner.scope), "conversation": _id_of(owner), "now": time.time()}

        def run(db: Connection) -> list[Any]:
            cursor = db.execute(query, values, binary=True)
            if not cursor.description:  # The statement returns no rows.
                return []
            return cursor.fetchall()

        return self._database.use(run)

    def _sound(
        self, read: Callable[[], list[Any]], decode: Callable[[bytes, bytes, bytes | None], T | None]
    ) -> list[tuple[str, T]]:
        """The keys and values that a read gives. After damage the read is repeated, since there may be another copy."""
        seen: set[tuple[object, bytes]] = set()
        while True:
            found, damaged = [], set()
            for conversation, key, data, hashed in read():
                if (value := decode(key, data, hashed)) is None:
                    damaged.add((conversation, key))
                else:
                    found.append((_name(key), value))
            if not damaged:
                return found
            if damaged <= seen:
                raise self._database.failure("ctxfold_entries reads differently each time")
            seen |= damaged
            for conversation, key in damaged:
                self._mark_damaged(conversation, key)

    def _index_new(self, owner: Owner) -> None:
        query = f"SELECT conversation, key FROM ctxfold_entries WHERE {_owned(owner)}"
        for conversation, ref in self._run(f"{query} AND is_original AND NOT indexed AND NOT damaged", owner):
            if not self._database.use(partial(_index, conversation, ref)):
                self._mark_damaged(conversation, ref)

    def _mark_damaged(self, conversation: object, key: bytes) -> None:
        for row in self._run(_MARK, id=conversation, key=key):
            self._damage(*row).log()

    def _damage(self, conversation: object, key: bytes, is_original: bool) -> Damage:
        place = f"the row of ctxfold_entries with conversation {conversation} and key {_name(key)!r}"
        return Damage(_name(key), is_original, f"the store at {self._database.name} is damaged: {place}")


def _hash(key: bytes, data: bytes) -> bytes:
    return sha256(key + sha256(data).digest()).digest()


def _passage_hash(ref: bytes, line: int, data: bytes) -> bytes:
    return _hash(b"%b:%d" % (ref, line), data)


def _record(key: bytes, data: bytes, hashed: bytes | None) -> Json | None:
    if hashed is None:
        return unhashed_record(parse(data))
    if hashed != _hash(key, data):
        return None
    record: Json = parse(data)
    return record


def _original(ref: bytes, data: bytes, hashed: bytes | None) -> str | None:
    if hashed is None:
        return unhashed_original(data)
    if hashed != _hash(ref, data):
        return None
    return to_text(data)


def _index(conversation: object, ref: bytes, db: Connection) -> bool:
    """Add an original to the search index, unless it is damaged. Returns whether it was sound."""
    which, entry = "conversation = %s AND key = %s", (conversation, ref)
    # The update waits for any other process that is doing the same.
    claim = f"UPDATE ctxfold_entries SET indexed = true WHERE {which} AND NOT indexed RETURNING scope, data, hash"
    with db.transaction():
        for scope, data, hashed in db.execute(claim, entry, binary=True).fetchall():
            db.execute(f"DELETE FROM ctxfold_passages WHERE {which}", entry)
            original = _original(ref, data, hashed)
            if original is None:
                return False
            passages = list(search.passages(original))
            stemmed = search_index.stems(search.spaced(text) for _, text in passages)
            with db.cursor().copy(_ADD_PASSAGES) as copy:
                for (line, text), stems in zip(passages, stemmed, strict=True):
                    terms = " ".join(f"{_lexeme(stem)}:{place}" for place, stem in enumerate(stems, 1))
                    passage = to_bytes(text)
                    copy.write_row((*entry, scope, line, passage, _passage_hash(ref, line, passage), terms))
    return True


def _query_terms(query: str) -> list[str]:
    """A `tsquery` for each term that is sought."""
    words = search.sought(query)
    terms = []
    for word, stems in zip(words, search_index.stems(words), strict=True):
        for stem in stems:
            if search.is_prefix(word):
                terms.append(f"{_lexeme(stem)}:*")
            else:
                terms.append(_lexeme(stem))
    return terms


def _lexeme(stem: str) -> str:
    # Hex is safe from the query syntax, and from the database's encoding and locale. A lexeme's length has a limit.
    return to_bytes(stem[:200]).hex()


def _owned(owner: Owner) -> str:
    """SQL for the owner's rows. Either column is the start of an index."""
    if owner.conversation is None:
        return "scope = %(scope)s"
    return "conversation = %(conversation)s"


def _name(data: bytes) -> str:
    """A key, a scope or an id, which is printable unless it is damaged."""
    return data.decode(errors="replace")


def _id_of(owner: Owner) -> str:
    return digest(dumps([owner.scope, owner.conversation or ""]))
