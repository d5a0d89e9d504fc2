"""The page's documents for a store. Nothing here writes to it, or reads a conversation that is out of reach."""

import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import cache

from .._core.cache import Cache
from .._core.data import Json
from .._core.errors import MissingRef
from .._core.owner import Owner
from .._core.report import Hit
from .._service import Meter, Service, saving_in_short, saving_in_words, total_of
from .._text.escapes import unescaped
from .recorded import Recorded, figures_of, unrecorded

_OPEN_CONVERSATIONS = 4  # Each is held with all of its text.


class StoreDocuments:
    """Answers the page. `reached` gives the conversations that may be shown, and is asked anew each time."""

    def __init__(self, service: Service, reached: Callable[[], list[Owner]]) -> None:
        self._service, self._overview, self._reached = service, service.overview, reached
        self._meter = Meter(service.config)
        self._recorded: Cache[Recorded] = Cache(_OPEN_CONVERSATIONS)
        self._sizes: dict[Owner, tuple[object, int | None]] = {}  # Each with the state of its row when it was read.
        self._lock = threading.Lock()

    def home(self) -> Json:
        """The list of conversations, the most recently used first."""
        rows = self._overview.described(self._reached())
        for row in rows:
            if not row["requests"]:  # Only a proxy counts requests, but every compaction leaves a record.
                events = self._service.audit(Owner(row["scope"], row["conversation"]))
                row |= {"compactions": len(events), "last_used": max((event.time for event in events), default=0)}
                row["size"] = events[-1].tokens_after if events else None
            else:
                row["size"] = self._size(row)
            row |= {"title": _title(row), "saving": _saving(row)}
        counted = [row for row in rows if row["requests"]]
        return {
            "kind": "store",
            "saving": saving_in_words(total_of(counted)) if counted else "",
            "conversations": sorted(rows, key=lambda row: -row["last_used"]),
        }

    def conversation(self, owner: Owner, known: str) -> Json:
        """A conversation's document. `known` is that field of the page's last such document, if it has one."""
        self._check(owner)
        [row] = self._overview.described([owner])
        facts = [row["agent"], row["folder"], f"conversation {owner.conversation}"]
        if row["requests"]:
            facts.append(saving_in_words(row))
        about = {"title": _title(row), "facts": list(filter(None, facts))}
        with self._lock:
            if records := self._overview.requests(owner):
                recorded = self._recorded.setdefault(owner, Recorded(self._overview, self._meter, owner))
                recorded.catch_up(records)
                return about | recorded.data(known)
        edits = self._overview.edits(owner)
        about |= {"known": f"{len(edits)} edits", "compactions": list(map(asdict, self._service.audit(owner)))}
        if known == about["known"]:
            return about | {"continues": True, "pieces": [], "messages": [], "timelines": [{"requests": []}]}
        return about | unrecorded(self._overview, self._meter.count, owner, edits)

    def search(self, query: str, most: int) -> Json:
        """The places in removed originals that best match some words. One that lacks any of them `is_near`."""
        reached, hits = self._reached(), []
        stored = self._service.owners()
        for scope in {owner.scope for owner in reached}:
            owners = [owner for owner in reached if owner.scope == scope]
            if set(owners) >= {owner for owner in stored if owner.scope == scope}:
                owners = [Owner(scope)]  # The whole scope takes a single search.
            found = self._hits(owners, query, most + 1)
            hits += [{**asdict(hit), "scope": scope} for hit in found if Owner(scope, hit.conversation) in reached]
        has_more, hits = len(hits) > most, sorted(hits, key=lambda hit: -hit["score"])[:most]
        rows = self._overview.described(list({Owner(hit["scope"], hit["conversation"]) for hit in hits}))
        titles = {(row["scope"], row["conversation"]): _title(row) for row in rows}
        lines = cache(lambda owner, ref: (self._overview.original(owner, ref) or "").split("\n"))
        for hit in hits:
            # A hit's own text may be cut short of a word that its line has.
            line = "".join(lines(Owner(hit["scope"], hit["conversation"]), hit["ref"])[hit["line"] - 1 : hit["line"]])
            text = "\n".join((hit["text"], line, unescaped(line))).lower()
            hit["is_near"] = not all(word in text for word in query.lower().split())
            hit["title"] = titles[hit["scope"], hit["conversation"]]
        return {"hits": hits, "has_more": has_more}

    def original(self, owner: Owner, ref: str) -> Json:
        """A removed text. Passages can be recalled from the scope's other conversations, so those are tried next."""
        self._check(owner)
        others = [other for other in self._reached() if other.scope == owner.scope]
        for holder in (owner, *others):
            if (text := self._overview.original(holder, ref)) is not None:
                return {"text": text, "conversation": holder.conversation}
        raise MissingRef(f"no original under ref {ref!r:.40}")

    def _hits(self, owners: list[Owner], query: str, least: int) -> list[Hit]:
        """At least so many hits, if there are that many. A search drops copies of a line, and so can come up short."""
        hits: list[Hit] = []
        limit = least
        while len(hits) < least and len(more := self._service.search(owners, query, limit)) > len(hits):
            hits, limit = more, 4 * limit
        return hits

    def _size(self, row: Json) -> int | None:
        """The size of the latest view as its own page gives it. The row's own is scaled to the provider's usage."""
        owner, state = Owner(row["scope"], row["conversation"]), (row["requests"], row["last_used"])
        if owner not in self._sizes or self._sizes[owner][0] != state:
            records = self._overview.requests(owner)
            self._sizes[owner] = state, figures_of(records[-1])["tokens"] if records else row["size"]
        return self._sizes[owner][1]

    def _check(self, owner: Owner) -> None:
        """Refuse a conversation that is out of reach, in the same words as one that does not exist."""
        if owner not in self._reached():
            self._recorded.discard(owner.covers)
            raise MissingRef(
                "no such conversation: it was removed, or is in a scope that this page was not started for"
            )


def _title(row: Json) -> str:
    return str(row["first_request"] or row["conversation"])


def _saving(row: Json) -> str:
    return saving_in_short(row) if row["requests"] else ""
