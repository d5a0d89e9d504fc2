"""The ledger: the facts in the folded steps, and the short sections that state them."""

from collections.abc import Iterator
from functools import cached_property
from math import log
from typing import NamedTuple

from ..._core.history import COMPLETE_FOCUS, Kind, Source, is_tool
from ..actions import Action, actions, safe
from ..clip import fair_share, one_line, shorten
from ..draft import Draft
from .files import File, files
from .plan import DONE, plan
from .requests import RULE
from .turns import reply_text, said
from .wording import Wording, affordable, quote, section

_STEPS = 8  # About this many steps all count as just now.


class Age(NamedTuple):
    """How long ago a step was. Both figures are logarithms, since old things do come back."""

    steps: float
    turns: float


class Ledger:
    """Each method returns one section within a limit in tokens, or nothing."""

    def __init__(self, draft: Draft, end: int, wording: Wording, start: int = 0) -> None:
        self.draft, self.end, self.wording = draft, end, wording
        self.history, self.config, self.count = draft.history, draft.terms.config, draft.terms.count
        self.steps = [step for step in draft.history.steps if start <= step.start and step.end <= end]

    @cached_property
    def timeline(self) -> list[tuple[int, Action]]:
        """The folded actions, each with the number of its step."""
        steps = [] if self.config.roles.get("tool") == "drop" else self.steps
        return [(time, action) for time, step in enumerate(steps) for action in actions(step, self.config)]

    @cached_property
    def known_files(self) -> list[File]:
        """The files read or changed, the most recent first."""
        return files(self.timeline)

    @cached_property
    def ages(self) -> list[Age]:
        """The age of each step of the history."""
        ages, turns = [], 0
        for steps, step in enumerate(reversed(self.history.steps)):
            ages.append(Age(log(1 + steps / _STEPS), log(1 + turns)))
            for _, passage in said(self.history, step):
                turns += passage.source == "typed"
        return ages[::-1]

    def pinned(self, limit: int) -> str:
        """Protected messages, apart from the user's typed words, which are among the requests."""
        quoted: list[tuple[str, str]] = []
        for step in self.steps:
            for at in filter(self.draft.protected, range(step.start, step.end)):
                message = self.history.messages[at]
                if message.role == "user":
                    quoted += [
                        ("user", p.text) for where, p in said(self.history, step) if where == at and p.source != "typed"
                    ]
                for part in message.parts:
                    if part.kind is Kind.RESULT:
                        quoted.append(("tool", part.text))
                    elif message.role == "assistant" and part.kind in (Kind.TEXT, Kind.CALL):
                        quoted.append(("assistant", f"{part.name} {part.text}" if part.name else part.text))
        labelled = [(self.wording[f"pinned_{role}"], text) for role, text in quoted if text]
        return self._quoted("pinned", labelled, limit)

    def summary(self, limit: int) -> str:
        """A model's account of the steps."""
        text, covered = self.draft.summary
        label = self.wording["summary_all" if covered >= self.end else "summary_part"]
        return self._quoted("summary", [(label, text)] if text else [], limit)

    def earlier(self, limit: int) -> str:
        """Summaries and checkpoints whose steps we do not have."""
        return self._quoted("earlier", [("-", text) for text in self._passages("earlier")], limit)

    def standing(self, limit: int) -> str:
        """The newest of each sort of standing text from the harness."""
        newest = {
            text.lstrip().partition("\n")[0][:200]: safe(text, self.config) for text in self._passages("standing")
        }
        return self._quoted("standing", [("-", text) for text in newest.values()], limit)

    def notes(self, limit: int) -> str:
        """What the agent wrote when it completed each focus."""
        calls = (action for _, action in self.timeline if is_tool(action.name, COMPLETE_FOCUS))
        texts = (action.text("summary") for action in (calls if self.history.focused else ()))
        return self._quoted("notes", [("-", text) for text in texts if text], limit)

    def plan(self, limit: int) -> str:
        """The todo list. If it is too long, finished items go first."""
        items = plan(self.draft, self.steps)
        done = [item for item in reversed(items) if item.startswith(DONE)]
        ranked = [*(item for item in items if not item.startswith(DONE)), *done]
        kept = set(affordable(ranked, limit, self.count))
        return section(self.wording["plan"], (item for item in items if item in kept))

    def failures(self, limit: int) -> str:
        """The newest failure of each distinct attempt, those that still stand first."""
        succeeded: set[str] = set()
        found: dict[str, tuple[bool, int, Action]] = {}
        for time, step in reversed(list(enumerate(self.history.steps))):
            for action in reversed(actions(step, self.config)) if self.timeline else ():
                attempt = action.brief
                if action.failed and self.steps[0].start <= step.start < self.end:
                    found.setdefault(attempt, (attempt in succeeded, time, action))
                elif action.pair.result and not action.failed:
                    succeeded.add(attempt)
        now = len(self.history.steps)
        ranked = sorted(found.values(), key=lambda failure: (now - failure[1]) * (4 if failure[0] else 1))
        entries = (
            f"- {action.brief} ({self.wording['resolved' if resolved else 'unresolved']}):"
            + quote(one_line(action.error, 140) if resolved else action.error)
            for resolved, _, action in ranked
        )
        kept = zip(ranked, affordable(entries, limit, self.count), strict=False)
        return section(self.wording["failures"], (entry for _, entry in sorted(kept, key=lambda pair: pair[0][1])))

    def files(self, limit: int) -> str:
        """Changed files first, then those only read."""
        ranked = sorted(
            self.known_files, key=lambda file: (len(self.steps) - file.time) * (3 if file.state == "read" else 1)
        )
        groups: dict[str, list[str]] = {}
        for file, path in zip(ranked, affordable((file.path for file in ranked), limit, self.count), strict=False):
            state = self.wording[file.state] + (f" ({self.wording['stale']})" if file.stale else "")
            groups.setdefault(state, []).append(path)
        return section(
            self.wording["files"], (f"- {state}: {', '.join(paths)}" for state, paths in sorted(groups.items()))
        )

    def latest_steps(self, limit: int) -> str:
        """What the agent said and did just before the tail."""
        return section(self.wording["steps"], reversed(affordable(self._log(), limit, self.count)))

    def _log(self) -> Iterator[str]:
        for step in reversed(self.steps):
            for action in reversed(actions(step, self.config)) if self.timeline else ():
                outcome = "failed" if action.failed else None if action.pair.result else "no_result"
                if action.kind not in ("read", "plan"):
                    yield f"- {action.brief}" + (f" ({self.wording[outcome]})" if outcome else "")
            if step.pairs and self.config.roles.get("assistant") != "drop" and (text := reply_text(self.history, step)):
                yield f"- {self.wording['said']}{quote(one_line(safe(text, self.config), 300))}"

    def _passages(self, source: Source) -> list[str]:
        return [p.text for step in self.steps for _, p in said(self.history, step) if p.source == source]

    def _quoted(self, title: str, labelled: list[tuple[str, str]], limit: int) -> str:
        """Whole texts. Past the limit the long ones are clipped, and then the oldest go."""
        cap = max(60, fair_share([self.count(text) for _, text in labelled], limit - 20 * len(labelled)))
        entries = (label + quote(shorten(text, cap, self.count, RULE)) for label, text in reversed(labelled))
        return section(self.wording[title], reversed(affordable(entries, limit, self.count)))
