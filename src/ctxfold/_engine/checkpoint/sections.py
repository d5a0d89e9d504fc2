"""The short sections of a checkpoint, each of which states some of the ledger's facts."""

from collections import Counter
from collections.abc import Iterator
from itertools import islice

from ..._core.cache import cached_property
from ..._meaning.actions import Action
from ..._text.pack import Item
from ..._text.quoting import quote, section
from ..._text.shortening import one_line
from .. import tuning
from ..facts.files import File
from ..facts.ledger import Ledger
from ..facts.record import Failure, is_lasting
from ..terms import ModelSummary
from ..wording import Wording
from .offers import Chosen, Listing, Quotations, Section, Tier

_OTHER_TOOLS = "…"  # In a count, for all the tools that it does not name.
_MOST_ENTRIES = 200  # Of a list whose later entries are worth too little ever to stay.


class Sections:
    """Each method returns one section, with what it offers."""

    offers_what_can_be_read = True
    """Whether the working set and the names compete for room too."""

    def __init__(self, ledger: Ledger, wording: Wording) -> None:
        self.ledger, self.wording = ledger, wording
        self._count = ledger.facts.count

    def pinned(self) -> Section:
        """Protected messages, apart from the user's typed words, which are among the requests."""
        labelled = [(self.wording[label], text) for label, text in self.ledger.pinned]
        return Quotations(self.wording["pinned"], labelled, self._count, Tier.ESSENTIAL)

    def summary(self, summary: ModelSummary) -> Section:
        """A model's account of the steps."""
        label = self.wording["summary_part" if summary.end < self.ledger.end else "summary_all"]
        labelled = [(label, summary.text)] if summary.text else []
        return Quotations(self.wording["summary"], labelled, self._count, Tier.RECORD)

    def earlier(self) -> Section:
        """Summaries and checkpoints whose steps we do not have."""
        labelled = (("-", text) for text in self.ledger.earlier)
        return Quotations(self.wording["earlier"], labelled, self._count, Tier.OPEN)

    def notes(self) -> Section:
        """What the agent wrote when it completed each focus. It has given up the steps behind them."""
        labelled = (("-", text) for text in self.ledger.focus_notes)
        return Quotations(self.wording["notes"], labelled, self._count, Tier.OPEN)

    @cached_property
    def effects(self) -> Section:
        """Each effect, with its outcome."""
        return _Effects(self.ledger, self.wording)

    def jobs(self) -> Section:
        """Sub-agents and background commands that have not reported."""
        listing = self._listing("jobs")
        for later, job in enumerate(reversed(self.ledger.jobs)):
            listing.add(f"- {job.id}: {job.purpose}", tuning.RECORDS, -later, Tier.VITAL)
        return listing

    def commands(self) -> Section:
        """Each sort of command once."""
        listing = self._listing("commands")
        entries = [f"- {command}" for command in self.ledger.commands] + self.ledger.carried("commands")
        for entry in islice(dict.fromkeys(entries), tuning.MOST_NAMED):
            listing.add(entry, tuning.LOOK_UPS)
        return listing

    def plan(self) -> Section:
        """The todo list. Its open items come before the finished ones, of which the oldest go first."""
        listing, items = self._listing("plan"), list(enumerate(self.ledger.todo))
        for place, item in items:
            if not item.is_done:
                listing.add(str(item), tuning.RECORDS, place, Tier.RECORD)
        for place, item in reversed(items):
            if item.is_done:
                listing.add(str(item), tuning.RECORDS, place)
        return listing

    def failures(self) -> Section:
        """The newest failure of each distinct attempt. Those that still stand come first, above all in open work."""
        open_since = min((turn.at for turn in self.ledger.facts.open_turns), default=self.ledger.end)
        listing, now = self._listing("failures"), len(self.ledger.facts.steps)

        def age(failure: Failure) -> int:
            if failure.resolved:
                return (now - failure.time) * tuning.SETTLED_AGE
            if is_lasting(failure.action):
                return min(now - failure.time, tuning.LASTS) // 2
            return now - failure.time

        for failure in sorted(self.ledger.failures, key=age):
            # A call that the user refused with a reason is in the dialogue.
            if age(failure) <= tuning.LASTS and not failure.action.refusal:
                rate = tuning.LOOK_UPS if failure.resolved else tuning.RECORDS
                is_open = not failure.resolved and failure.action.pair.call.at > open_since
                tier = Tier.RECORD if is_open and len(listing.items) < tuning.RECENT_STEPS else Tier.OPEN
                listing.add(self._failure(failure), rate, failure.time, tier)
        carried = self.ledger.carried("failures")
        steps = self.ledger.facts.steps if carried else ()
        tried_again = tuple(f"- {action.brief} (" for step in steps for action in step.actions)
        for later, entry in enumerate(reversed(carried), 1):
            if not entry.startswith(tried_again):
                listing.add(entry, tuning.RECORDS, -later)
        return listing

    def files(self) -> Section:
        """Paths by their state."""
        return _Files(self.ledger, self.wording)

    def latest_steps(self) -> Section:
        """The calls just before the tail that no other section tells of."""
        listing = self._listing("steps")
        # Where no file was touched, the calls are the only record of what has been looked at.
        most = tuning.MOST_NAMED if self.ledger.files else _MOST_ENTRIES
        for later, entry in enumerate(islice(self._newest_first(), most)):
            listing.add(entry, tuning.LOOK_UPS, -later)
        return listing

    def _listing(self, title: str) -> Listing:
        return Listing(self.wording[title], self._count)

    def _failure(self, failure: Failure) -> str:
        action = failure.action
        if failure.resolved:
            return f"- {action.brief} ({self.wording['resolved']}):{quote(one_line(action.error, 140))}"
        if action.refusal is not None:
            return f"- {action.brief} ({self.wording['refused']})"
        return f"- {action.brief} ({self.wording['unresolved']}):{quote(action.error)}"

    def _newest_first(self) -> Iterator[str]:
        answered = {action.key for _, action in self.ledger.timeline if action.pair.result}
        for step in reversed(self.ledger.steps):
            for action in reversed(step.recorded_actions):
                is_answered_later = action.pair.result is None and action.key in answered
                if action.kind not in ("run", "search", "write", "other") or action.effect or is_answered_later:
                    continue
                call = self.ledger.folder.shortened(action.brief)
                if action.failed:
                    yield f"- {call} ({self.wording['failed']})"
                elif action.pair.result is None:
                    yield f"- {call} ({self.wording['no_result']})"
                else:
                    yield f"- {call}"


class _Effects:
    """The newest of each tool comes before a second of any, so a hundred clicks cannot push out one payment.

    Effects that are known to last come before those of commits and of unknown programs. Each counts for its words, so
    one that only repeats another gives way.
    """

    def __init__(self, ledger: Ledger, wording: Wording) -> None:
        self._wording = wording
        self._listing = Listing(wording["effects"], ledger.facts.count)
        self._listing.heading.cost += 25  # For the line that counts those that are left out.
        read_back = (step.read_back.effects_left_out for step in ledger.steps[:2] if step.read_back)
        self._left_out_before = sum(read_back, Counter[str]())
        lines = [(line, line[2:].partition(" ")[0], True) for line in ledger.carried("effects")]
        lines += [(self._line(action), action.program, action.is_certain_effect) for action in ledger.effects]
        later: Counter[str] = Counter()
        ranked = []
        for place, (line, tool, lasts) in reversed(list(enumerate(lines))):
            ranked.append((not lasts, later[tool], -place, tool, line))
            later[tool] += 1
        tools: dict[int, tuple[Item, str]] = {}
        for may_not_last, later_ones, place, tool, line in sorted(ranked):
            tier = Tier.OPEN if may_not_last or later_ones >= tuning.RECENT_STEPS else Tier.VITAL
            weight = tuning.LESSER if may_not_last else tuning.GREATER
            tools[-place] = self._listing.add(line, weight, -place, tier, by_words=True), tool
        self._tools = dict(tools.values())
        self._oldest_first = [tools[place][0] for place in sorted(tools)]
        self.items = self._listing.items

    def text(self, chosen: Chosen) -> str:
        entries = self._listing.entries(chosen)
        left_out = Counter(tool for item, tool in self._tools.items() if item not in chosen) + self._left_out_before
        if entries and left_out:
            named = [(tool, count) for tool, count in left_out.most_common() if tool != _OTHER_TOOLS][:4]
            if rest := left_out.total() - sum(count for _, count in named):
                named.append((_OTHER_TOOLS, rest))
            counts = ", ".join(f"{count} of {tool}" for tool, count in named)
            newest = self._oldest_first[-len(entries) :]
            are_earlier = not self._left_out_before and all(item in chosen for item in newest)
            phrase = self._wording["effects_left_out" if are_earlier else "other_effects_left_out"]
            entries.insert(0, phrase.format(counts=counts))
        return section(self._wording["effects"], entries)

    def _line(self, action: Action) -> str:
        call = action.effect
        if action.pair.result is None:
            call += f" ({self._wording['unknown']})"
        elif action.failed:
            call += f" ({self._wording['partly']})"
        elif action.is_uncertain:
            call += f" ({self._wording['unseen']})"
        if not action.effect_outcome:
            return f"- {call}"
        return f"- {call} → {action.effect_outcome}"


class _Files:
    """Changed files keep their place longer than those only read."""

    def __init__(self, ledger: Ledger, wording: Wording) -> None:
        self._wording, self._folder = wording, ledger.folder.path
        count = ledger.facts.count
        self._listing = Listing(wording["files"], count)
        self._listing.heading.cost += count(self._folder) + 12  # For the line on the folder, and the states' labels.
        now = len(ledger.steps)

        def age(file: File) -> int:
            return (now - file.time) * (tuning.SETTLED_AGE if file.state == "read" else 1)

        self._paths: dict[Item, tuple[str, str]] = {}
        for file in sorted(ledger.files, key=age)[:_MOST_ENTRIES]:
            path = ledger.folder.shortened(file.path)
            state = wording[file.state] + f" ({wording['stale']})" * file.stale
            rate = tuning.LOOK_UPS if file.state == "read" else tuning.RECORDS
            tier = Tier.RECORD if file.state != "read" and len(self._paths) < tuning.MOST_NAMED else Tier.OPEN
            self._paths[self._listing.add(path, rate, tier=tier)] = state, path
        self._carried = {self._listing.add(line, tuning.LOOK_UPS): line for line in ledger.carried("files")}
        self.items = self._listing.items

    def text(self, chosen: Chosen) -> str:
        by_state: dict[str, list[str]] = {}
        for item, (state, path) in self._paths.items():
            if item in chosen:
                by_state.setdefault(state, []).append(path)
        entries = [line for item, line in self._carried.items() if item in chosen]
        entries += [f"- {state}: {', '.join(paths)}" for state, paths in sorted(by_state.items())]
        if entries and self._folder:
            entries.insert(0, "- " + self._wording["under"].format(folder=self._folder))
        return section(self._wording["files"], dict.fromkeys(entries))
