"""Reading back what the proxy has stored of its requests, for `status`, `show`, `ui` and the end of a run."""

from collections.abc import Sequence
from typing import Any

from ..._core.data import Json
from ..._core.edits import Edit, decode
from ..._core.owner import Owner
from ..._core.report import pluralize
from ..._stores.base import Storage
from ..archive.originals import unlinked
from ..archive.records import Record
from . import journal, sessions
from .journal import Sent, last_step
from .tally import FIGURES, Tally

_NAMELESS: Json = {"agent": "", "folder": "", "session": "", "first_request": "", "is_side": False}


class Overview:
    """Reads the stored requests and figures, and writes nothing."""

    def __init__(self, store: Storage, tally: Tally) -> None:
        self._store, self._tally = store, tally

    def conversations(self, scopes: str) -> list[Json]:
        """The figures of each conversation in the scopes that start this way, the most recently used first."""
        rows = self.described([owner for owner in self._store.owners() if owner.scope.startswith(scopes)])
        return [row for row in rows if row["requests"]]

    def described(self, owners: Sequence[Owner]) -> list[Json]:
        """The figures and names of these conversations. Only a proxy counts requests, so any other has none."""
        names = {scope: self._names_in(scope) for scope in {owner.scope for owner in owners}}
        rows = []
        for owner in owners:
            records = self._tally.records(owner)
            last = max(records, key=lambda record: record["time"], default={"time": 0})
            row = {**owner._asdict(), **total_of(records), "last_used": round(last["time"]), "size": last.get("size")}
            rows.append((last["time"], row | names[owner.scope].get(owner.conversation, _NAMELESS)))
        return [row for _, row in sorted(rows, key=lambda pair: -pair[0])]

    def names(self, owner: Owner) -> Json:
        """What a person knows a conversation by. Only a local agent's has any of it."""
        return self._names_in(owner.scope).get(owner.conversation, _NAMELESS)

    def of_run(self, scope: str, run: str) -> Json:
        """The figures of one run, with how many `passages` were recalled for it and how often the agent `asked`."""
        figures, passages, asked = [], set(), 0
        for member in sessions.of_run(self._store, scope, run):
            owner = Owner(scope, member["conversation"])
            figures += [record for record in self._tally.records(owner) if record.get("run") == run]
            for request in self.requests(owner):
                if request["run"] == run:
                    passages.update(request["recalled"])
                    asked += request["asked"]
        return {**total_of(figures), "passages": len(passages), "asked": asked}

    def so_far(self, run: str) -> Json:
        """The figures of a run that this process serves, without a look at the store."""
        return self._tally.of_runs.get(run, {})

    def latest(self, scope: str, run: str = "") -> Owner | None:
        """The conversation in which an agent last took a step of its own, in any run or in this one."""
        members = [member for member in sessions.members(self._store, Owner(scope)) if run in ("", member["run"])]
        last: dict[Owner, Json] = {}
        newest = 0.0
        for member in reversed(sessions.with_own_work(members) or members):
            if member["time"] + sessions.PERIOD < newest:
                break
            owner = Owner(scope, member["conversation"])
            if owner not in last and (record := last_step(self.requests(owner))):
                last[owner], newest = record, max(newest, record["time"])
        return max(last, key=lambda owner: last[owner]["key"], default=None)

    def requests(self, owner: Owner) -> list[Json]:
        """The record of each of a conversation's requests, oldest first."""
        return journal.records_of(self._store, owner)

    def sent(self, owner: Owner, record: Json, requests: Sequence[Json]) -> Sent:
        """A stored request, as the model got it."""
        return journal.sent(self._store, owner, record, requests)

    def blocks(self, owner: Owner, names: Sequence[str]) -> dict[str, Any]:
        """What is in the blocks that some requests name. Those that the store has lost are left out."""
        return journal.blocks(self._store, owner, names)

    def edits(self, owner: Owner) -> list[Edit]:
        """Every edit that any view of a conversation has had, oldest first."""
        records = self._store.starting(owner, Record.EDITS.key())
        distinct = dict.fromkeys(decode(edit) for record in records for edit in record["edits"])
        return sorted(distinct, key=lambda edit: (edit.since, edit.at))

    def original(self, owner: Owner, ref: str) -> str | None:
        """The text under a ref. For a checkpoint that is the steps of its own fold, without those of earlier ones."""
        text = self._store.original(owner, ref)
        if text is None:
            return None
        return unlinked(ref, text)[0]

    def dropped(self, owner: Owner, sent: Sent) -> list[Json]:
        """The `ref` and the number of `messages` of each original that the session had, and this history lacks."""
        session = self.names(owner)["session"]
        members = sessions.members(self._store, Owner(owner.scope), session) if session else []
        owners = {Owner(owner.scope, member["conversation"]) for member in members}
        records = (record for one in owners for record in self._store.starting(one, Record.DROPPED.key()))
        gone = (record for record in records if not record["blocks"] or set(record["blocks"]) - set(sent.history))
        return sorted(gone, key=lambda record: record["time"])

    def _names_in(self, scope: str) -> dict[str | None, Json]:
        members = sessions.members(self._store, Owner(scope))
        own = {member["conversation"] for member in sessions.with_own_work(members)}
        return {
            member["conversation"]: {name: member[name] for name in _NAMELESS}
            | {"is_side": member["conversation"] not in own}
            for member in members
        }


def total_of(records: Sequence[Json]) -> Json:
    """The sum of some figures."""
    counted = (record for record in records if "requests" in record)  # A library stores only times.
    whole = [record if "baseline" in record else _of_the_first_release(record) for record in counted]
    total = {name: sum(record.get(name, 0) for record in whole) for name in FIGURES}
    return total | {name: round(total[name], 6) for name in ("dollars_saved", "dollars_baseline")}


def _of_the_first_release(record: Json) -> Json:
    """A record of 0.1.0 in today's fields. 0.1.0 knew no prices, and compared a view with the whole history."""
    return record | {"saved_unpriced": record["saved"], "without_limit": record["requests"]}


def saving_in_words(figures: Json) -> str:
    """A sentence on some figures, in dollars as far as the prices are known."""
    saved, baseline, unpriced = figures["saved"], figures["baseline"], 0
    words = _in_tokens(saved)
    if figures["dollars_saved"]:
        saved, baseline, unpriced = figures["dollars_saved"], figures["dollars_baseline"], figures["saved_unpriced"]
        words = f"{_verb(saved)} about ${abs(saved):,.2f}" if abs(saved) >= 0.005 else f"{_verb(saved)} under a cent"
    if not saved:
        return "nothing saved and nothing lost"

    if baseline and not figures["without_limit"]:
        words += f", {abs(saved) / baseline:.0%} of what the agent would have paid for input by itself (an estimate)"
    if figures["look_ups"]:
        words += f", after paying for {pluralize(figures['look_ups'], 'look-up')}"
    if unpriced:
        words += f"; with models of unknown price, {_in_tokens(unpriced)}"
    if figures["without_limit"]:
        requests = pluralize(figures["without_limit"], "request")
        words += f"; that may be too high, as no window is known for {requests} and the whole history is priced"
    return words


def status_line(figures: Json) -> str:
    """The view's size, the compactions and the saving, short enough for an agent's status bar."""
    if not figures.get("requests"):
        return "ctxfold: no request yet"
    facts = [f"view {_in_thousands(figures['size'])}"] if figures.get("size") else []
    facts.append(pluralize(figures["compactions"], "compaction"))
    saved, amount = figures["saved"], f"{_in_thousands(abs(figures['saved']))} tokens"
    if _is_priced(figures):
        saved = round(figures["dollars_saved"], 2)
        amount = _in_dollars(abs(saved))
    if saved:
        bound = "at most" if saved > 0 and figures["without_limit"] else "about"
        facts.append(f"{'would have ' if figures['shadowed'] else ''}{_verb(saved)} {bound} {amount}")
    return f"ctxfold: {' · '.join(facts)}"


def saving_in_short(figures: Json) -> str:
    """The saving as one amount, for a table."""
    return _in_dollars(figures["dollars_saved"]) if _is_priced(figures) else f"{figures['saved']:,} tokens"


def _is_priced(figures: Json) -> bool:
    """Whether the dollars stand for the whole saving."""
    return bool(figures["dollars_baseline"]) and not figures["saved_unpriced"]


def _in_thousands(tokens: int) -> str:
    return f"{tokens / 1000:,.0f}k" if tokens >= 1000 else str(tokens)


def _in_tokens(saved: int) -> str:
    return f"{_verb(saved)} the price of {abs(saved):,} plain input tokens"


def _verb(saved: float) -> str:
    return "saved" if saved > 0 else "lost"


def _in_dollars(amount: float) -> str:
    """An amount as text, with a sign if it is a loss."""
    return f"{'-' if round(amount, 2) < 0 else ''}${abs(amount):,.2f}"
