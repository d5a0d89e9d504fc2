"""The short sections of a checkpoint, each of which states some of the ledger's facts."""

from collections import Counter
from collections.abc import Iterable, Iterator

from ..._meaning.actions import Action
from ..._meaning.rules import RULE_WORD
from ..._text.quoting import quote, section
from ..._text.shortening import fair_share, one_line, shorten, with_filters
from .. import tuning
from ..facts.files import File
from ..facts.ledger import Ledger
from ..facts.record import Failure
from ..terms import ModelSummary
from ..wording import Wording


class Sections:
    """Each method returns one section within a limit in tokens, or nothing."""

    def __init__(self, ledger: Ledger, wording: Wording) -> None:
        self.ledger, self.wording = ledger, wording
        self._count = ledger.facts.count

    def pinned(self, limit: int) -> str:
        """Protected messages, apart from the user's typed words, which are among the requests."""
        labelled = [(self.wording[label], text) for label, text in self.ledger.pinned]
        return self._quoted("pinned", labelled, limit)

    def summary(self, summary: ModelSummary, limit: int) -> str:
        """A model's account of the steps."""
        if not summary.text:
            return ""
        label = self.wording["summary_all"]
        if summary.end < self.ledger.end:
            label = self.wording["summary_part"]
        return self._quoted("summary", [(label, summary.text)], limit)

    def earlier(self, limit: int) -> str:
        """Summaries and checkpoints whose steps we do not have."""
        return self._quoted("earlier", [("-", text) for text in self.ledger.earlier], limit)

    def effects(self, limit: int) -> str:
        """Each effect, with its outcome. If they do not all fit, those of tools that may only look go first."""
        shown, spare = self.ledger.effects, tuning.FULL_EFFECTS * limit
        lines: list[str] = []
        for action in reversed(shown):
            lines.append(self._effect(action, in_full=spare > 0))
            spare -= self._count(lines[-1])
        lines = self.ledger.carried("effects") + lines[::-1]
        names = [line[2:].partition(" ")[0] for line in lines]
        certain = [True] * (len(lines) - len(shown)) + [action.is_certain_effect for action in shown]
        if self._cost(lines) > limit:
            limit -= 2 * tuning.HEADING  # For the line that counts the others.
        # The newest of each tool come before a second of any, so a hundred clicks cannot push out one payment.
        later: Counter[str] = Counter()
        rank = {}
        for number in reversed(range(len(lines))):
            rank[number] = not certain[number], later[names[number]]
            later[names[number]] += 1
        ranked = sorted(rank, key=lambda number: rank[number])
        kept = set(ranked[: len(self._affordable((lines[number] for number in ranked), limit))])
        entries = [line for number, line in enumerate(lines) if number in kept]
        if left_out := Counter(name for number, name in enumerate(names) if number not in kept):
            counts = ", ".join(f"{count} of {name}" for name, count in left_out.most_common(4))
            entries.insert(0, self.wording["effects_left_out"].format(counts=counts))
        return section(self.wording["effects"], entries)

    def jobs(self, limit: int) -> str:
        """Sub-agents and background commands that have not reported."""
        entries = (f"- {job.id}: {job.purpose}" for job in reversed(self.ledger.jobs))
        return section(self.wording["jobs"], reversed(self._affordable(entries, limit)))

    def commands(self, limit: int) -> str:
        """Each sort of command once."""
        entries = [f"- {one_line(command, 200)}" for command in self.ledger.commands] + self.ledger.carried("commands")
        return section(
            self.wording["commands"], self._affordable(list(dict.fromkeys(entries))[: tuning.COMMANDS], limit)
        )

    def notes(self, limit: int) -> str:
        """What the agent wrote when it completed each focus."""
        return self._quoted("notes", [("-", text) for text in self.ledger.focus_notes], limit)

    def plan(self, limit: int) -> str:
        """The todo list. If it is too long, finished items go first, from the oldest on."""
        items = self.ledger.todo
        ranked = [item for item in items if not item.is_done] + [item for item in reversed(items) if item.is_done]
        kept = set(self._affordable(map(str, ranked), limit))
        return section(self.wording["plan"], (str(item) for item in items if str(item) in kept))

    def failures(self, limit: int) -> str:
        """The newest failure of each distinct attempt. Those that still stand keep their place longer."""
        now = len(self.ledger.facts.steps)

        def age(failure: Failure) -> int:
            if failure.resolved:
                return (now - failure.time) * tuning.RESOLVED_FAILURE_AGE
            if failure.action.effect and failure.action.is_certain_effect:
                return min(now - failure.time, tuning.FAILURE_LASTS) // 2
            return now - failure.time

        # A refusal with a reason is in the dialogue.
        failures = [failure for failure in self.ledger.failures if not failure.action.refusal]
        ranked = sorted((failure for failure in failures if age(failure) <= tuning.FAILURE_LASTS), key=age)
        entries = self._affordable(map(self._failure, ranked), limit)
        in_order = [entry for _, entry in sorted(zip(ranked, entries, strict=False), key=lambda pair: pair[0].time)]

        carried = self.ledger.carried("failures")
        tried_again = tuple(
            f"- {action.brief} (" for step in self.ledger.facts.steps if carried for action in step.actions
        )
        carried = [entry for entry in reversed(carried) if not entry.startswith(tried_again)]
        return section(
            self.wording["failures"], self._affordable(carried, limit - self._cost(entries))[::-1] + in_order
        )

    def files(self, limit: int) -> str:
        """Paths by their state. Changed files keep their place longer than those only read."""
        now = len(self.ledger.steps)

        def age(file: File) -> int:
            if file.state == "read":
                return (now - file.time) * tuning.READ_FILE_AGE
            return now - file.time

        ranked = sorted(self.ledger.files, key=age)
        paths = [self.ledger.folder.shortened(file.path) for file in ranked]
        by_state: dict[str, list[str]] = {}
        for file, path in zip(ranked, self._affordable(paths, limit), strict=False):
            state = self.wording[file.state]
            if file.stale:
                state += f" ({self.wording['stale']})"
            by_state.setdefault(state, []).append(path)
        entries = [f"- {state}: {', '.join(paths)}" for state, paths in sorted(by_state.items())]
        entries = self._affordable(self.ledger.carried("files"), limit - self._cost(entries)) + entries
        if self.ledger.folder.path:
            entries.insert(0, "- " + self.wording["under"].format(folder=self.ledger.folder.path))
        return section(self.wording["files"], dict.fromkeys(entries))

    def latest_steps(self, limit: int) -> str:
        """The calls just before the tail that no other section tells of."""
        return section(self.wording["steps"], reversed(self._affordable(self._newest_first(), limit)))

    def _effect(self, action: Action, in_full: bool) -> str:
        call = action.effect
        if not in_full and action.kind == "run":
            call = " && ".join(with_filters(stage, tuning.SHORT_EFFECT) for stage in call.split(" && "))
        if action.pair.result is None:
            call += f" ({self.wording['unknown']})"
        elif action.failed:
            call += f" ({self.wording['partly']})"
        elif action.is_uncertain:
            call += f" ({self.wording['unseen']})"
        if not action.effect_outcome:
            return f"- {call}"
        return f"- {call} → {action.effect_outcome}"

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

    def _cost(self, entries: Iterable[str]) -> int:
        return sum(self._count(entry) + 1 for entry in entries)

    def _quoted(self, title: str, labelled: list[tuple[str, str]], limit: int) -> str:
        """Whole texts. Past the limit the long ones are clipped, and then the oldest go."""
        cap = max(60, fair_share([self._count(text) for _, text in labelled], limit - 20 * len(labelled)))
        entries = (label + quote(shorten(text, cap, self._count, RULE_WORD)) for label, text in reversed(labelled))
        return section(self.wording[title], reversed(self._affordable(entries, limit)))

    def _affordable(self, entries: Iterable[str], limit: int) -> list[str]:
        """The first entries, as many as fit."""
        taken = []
        for entry in entries:
            limit -= self._count(entry) + 1
            if limit < 0:
                break
            taken.append(entry)
        return taken
