"""What has been done, apart from files: effects, jobs that still run, failures and commands that worked."""

from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Sequence
from itertools import islice
from typing import NamedTuple

from msgspec import Struct

from ..._meaning import shell
from ..._meaning.actions import Action
from ..._meaning.jobs import is_named, notice_ends, says_ended
from .. import tuning
from .step import StepFacts

_OFTEN = 3  # Times that a command is run.
_MOST_FAILURES = 200  # Each costs a search of the later calls, and no checkpoint has room for more.
_PRINTED = " # → "


class Deed(Struct, frozen=True, gc=False):
    """A call, and the number of its step in the whole history."""

    action: Action
    time: int


class Failure(NamedTuple):
    """The newest failure of one attempt."""

    action: Action
    time: int
    resolved: bool
    """It has succeeded since, in this form or another."""


class Job(NamedTuple):
    """A sub-agent or a command in the background."""

    id: str
    purpose: str
    lapses: int | None = None
    """For a command that merely outlasted its call: the message by which the agent has plainly moved on."""
    call_id: str = ""


def deeds_in(steps: Sequence[StepFacts]) -> list[Deed]:
    """The calls of some steps. A slow command has the result that a later call fetched, and that call is left out."""
    found: list[Deed] = []
    running: dict[str, int] = {}  # The place of each slow command, by its id.
    places: dict[tuple[int, ...], int] = {}  # That of each call, by its key.
    polls: set[int] = set()
    for time, step in enumerate(steps):
        for action in step.recorded_actions:
            if action.pair.call.at < step.start and action.key in places:  # A late result, for a call that stayed open.
                own = places[action.key]
                found[own] = Deed(action, found[own].time)
            else:
                own = places[action.key] = len(found)
                found.append(Deed(action, time))
            arguments = action.pair.call.part.text
            for id, place in running.items():
                if id in arguments and (finished := found[place].action.finished_by(action)):
                    found[place] = Deed(finished, found[place].time)
                    del running[id]
                    polls.add(own)
                    break
            else:
                if action.kind == "run" and action.job_id and len(running) < tuning.MOST_TRACKED:
                    running[action.job_id] = own
        for action in step.actions if running else ():
            running.pop(action.ended_job or "", None)
    return [deed for place, deed in enumerate(found) if place not in polls]


def effects(actions: Iterable[Action], jobs: Iterable[Job]) -> list[Action]:
    """The calls that may have changed something outside the workspace. A command can, even if it fails later on."""
    running = {job.id for job in jobs}
    found = []
    for action in actions:
        may_have_run = action.effect and action.refusal is None and (not action.failed or action.has_several_steps)
        if may_have_run and action.job_id not in running:
            found.append(action)
    return found


def is_lasting(action: Action) -> bool:
    """Whether a call is for an effect that is known to last."""
    return bool(action.effect) and action.is_certain_effect


def failures(deeds: Sequence[Deed], all_deeds: Sequence[Deed], since: int) -> list[Failure]:
    """Those among some deeds, newest first. Of those before the time `since`, only a lasting effect's still counts."""
    newest: dict[tuple[str, ...], Deed] = {}
    for deed in reversed(deeds):
        if deed.action.failed and (deed.time >= since or is_lasting(deed.action)):
            newest.setdefault(deed.action.attempts[-1], deed)
    found = []
    for deed in islice(newest.values(), _MOST_FAILURES):
        action = deed.action
        tries = [one for one in later_tries(action, all_deeds) if one.is_uncertain or (one.worked and not one.job_id)]
        resolved = any(one.succeeded for one in tries)
        # After a try that gave no sign of how it went, the failure is known to stand only if its error came again.
        if resolved or not tries or action.error.rpartition("\n")[2] in tries[0].output:
            found.append(Failure(action, deed.time, resolved))
    return found


def later_tries(failed: Action, deeds: Sequence[Deed]) -> Iterator[Action]:
    """The calls after a failure that tried the same, in any form, newest first."""
    tried = failed.attempts[-1]
    for deed in reversed(deeds):
        if deed.action.key <= failed.key:
            return
        for attempt in deed.action.attempts:
            if attempt[0] == tried[0] and shell.covers(attempt, tried):
                yield deed.action
                break


def running_jobs(steps: Sequence[StepFacts], end: int) -> list[Job]:
    """Those that were started before a message, and that no later step says have ended."""
    running: dict[str, Job] = {}
    for step in steps:
        if step.start >= end and not running:
            break
        for id in list(running):
            if step.start > (running[id].lapses or step.start) or _ends(step, id, running):
                del running[id]
        if step.start < end:
            for job in _started(step):
                running[job.id] = job
            while len(running) > tuning.MOST_TRACKED:
                del running[next(iter(running))]
    return list(running.values())


def useful_commands(actions: Iterable[Action], listed: Iterable[str]) -> list[str]:
    """The commands that worked and are likely to be needed again, such as the tests', the likeliest first.

    Each is whole, as it was run. Where only its output showed that it worked, that line follows as a comment.
    """
    runs: defaultdict[str, list[Action]] = defaultdict(list)
    for action in actions:
        if action.kind == "run" and action.worked and not action.job_id:
            runs[action.in_folder(action.command.strip())].append(action)
    forms: defaultdict[str, Counter[str]] = defaultdict(Counter)
    for command, its_runs in runs.items():
        for routine in its_runs[0].routines:
            forms[routine][command] += len(its_runs)
    # Those that a checkpoint listed keep their rank, or each restart would add another form of the same command.
    known = {entry.partition(_PRINTED)[0]: entry for entry in (line.removeprefix("- ") for line in listed)}
    for command in known:
        for routine in shell.routines(command):
            forms[routine][command] += _OFTEN
    useful = [routine for routine in forms if forms[routine].total() >= _OFTEN or shell.checks_work(routine)]
    useful.sort(key=lambda routine: (not shell.checks_work(routine), -forms[routine].total()))
    found: list[str] = []
    for routine in useful:
        # The form that was used most, or else the shortest, is the general one.
        general_first = sorted(forms[routine], key=lambda form: (-forms[routine][form], len(form)))
        entries = (known.get(form) or _entry(form, runs[form]) for form in general_first)
        found += islice(filter(None, entries), 1)
    return list(dict.fromkeys(found))


def _entry(command: str, runs: Sequence[Action]) -> str:
    """A command as it is listed, or nothing if no run shows that it works. Judging a run is slow, so one is enough."""
    for action in reversed(runs):
        if action.succeeded:
            return command
        if action.reports_pass:
            return command + _PRINTED + action.last_word
    return ""


def _started(step: StepFacts) -> list[Job]:
    jobs = []
    for action in step.recorded_actions:
        if action.job_id and action.kind == "run" and not action.in_background:
            jobs.append(Job(action.job_id, action.purpose, step.end + tuning.LASTS))
        elif action.job_id:
            jobs.append(Job(action.job_id, action.purpose, call_id=action.pair.call.part.id))
    if step.read_back:
        listed = (line.removeprefix("- ").partition(": ") for line in step.read_back.lists.get("jobs", ()))
        jobs += [Job(id, purpose) for id, _, purpose in listed]
    return jobs


def _notices(step: StepFacts) -> Iterator[str]:
    """What the harness said in a step: as the user, as the system, or at the end of a result."""
    yield from (passage.text for _, passage in step.passages if passage.speaker not in ("typed", "earlier"))
    yield from (part.text for message in step.messages if message.role == "system" for part in message.parts)
    yield from (block for action in step.actions for block in action.added_blocks)


def _ends(step: StepFacts, id: str, running: dict[str, Job]) -> bool:
    if any(notice_ends(id, running[id].call_id, notice) for notice in _notices(step)):
        return True
    if any(action.ended_job == id for action in step.actions):
        return True
    for action in step.calls:
        call, result = action.pair
        if result is None or action.kind in ("read", "write", "search"):
            continue
        names_it = is_named(id, call.part.text)
        # A short number turns up by chance, so it counts only in the answer to a call that names it.
        if names_it or (len(id) > 6 and action.kind != "run"):
            is_only_one = names_it and sum(is_named(other, call.part.text) for other in running) == 1
            if says_ended(id, result.part.text, is_only_one):
                return True
    return False
