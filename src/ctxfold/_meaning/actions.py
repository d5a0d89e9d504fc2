"""What a call means: the user's words that it brought, its effects and jobs, and what it did to files."""

import re
from collections.abc import Sequence

from .._core import markers
from .._core.cache import cached_property
from .._core.data import Json, parse, readable
from .._core.history import Pair, is_focus_tool
from .._core.protocols import Reducer
from .._text.shortening import one_line
from . import agents, file_text, jobs, outcome, shell, tools, user_words
from .calls import PATCH, Call, unwrapped
from .file_text import Excerpt, FileWrite, Replacement
from .results import ReadableResult

_CONTENT, _OLD, _NEW, _PURPOSE, _BACKGROUND, _ANSWER = (
    agents.listed("arguments", key) for key in ("content", "old_text", "new_text", "purpose", "background", "answer")
)
_OPENING_MARKUP = re.compile(r"(?:<[\w-]+>|[\s\[<(])*")
_UNCHANGED = re.compile(agents.any_of("results", "unchanged"))
_IDENTIFIES = re.compile(r"(?i)(?:id|name|path|url|number|to)$")
_LONGEST_REPLY = 1000  # Characters of a result that may be the user's answer.


class Action(Call):
    """A call, with what a checkpoint needs to know of it."""

    _finished: "Action | None" = None

    @property
    def calls(self) -> "list[Action]":
        """The calls that were made: this call itself or, for a script, the calls in it."""
        return [self]

    @cached_property
    def key(self) -> tuple[int, ...]:
        """What tells this call from every other, even in one script."""
        return self.pair.call.place

    @cached_property
    def attempts(self) -> list[tuple[str, ...]]:
        """What the call tries to do, in a form that a second try would share even if its details differ."""
        if self.kind == "run":
            stages = shell.working_stages(self.command) or shell.stages(shell.without_cd(self.command))[:1]
            # If the last stage works one day, the earlier ones have too. A stage that the error names is to blame.
            blamed = [
                stage
                for stage in shell.stages(self.command)
                if self.failed and f"{stage.partition(' ')[0]}: " in self.error
            ]
            if self.failed:
                stages = blamed[-1:] or stages[-1:]
            return [shell.attempt(stage) for stage in stages] or [(self.brief,)]
        if self.kind in ("read", "write"):
            paths = [self.path] if self.path else re.findall(r"File: (.*)", self.argument_text)
            return [(f"{self.kind} {path.strip().rpartition('/')[2]}",) for path in paths] or [(self.brief,)]
        values = {key: str(value) for key, value in self.arguments.items() if isinstance(value, (str, int))}
        subject = [values[key] for key in values if _IDENTIFIES.search(key)] or list(values.values())[:1]
        del subject[4:]
        # A second try may add an id that was missing, but one with another id is about something else.
        return [(" ".join([self.name, *subject[:size]]),) for size in range(min(1, len(subject)), len(subject) + 1)]

    @property
    def reducer(self) -> Reducer | None:
        """The user's own reducer for this tool."""
        return tools.entry_for(self.pair.call.part.name, self._settings.reducers)

    @cached_property
    def readable(self) -> ReadableResult:
        """The result, for a checkpoint or a recalled passage."""
        return ReadableResult(self, self.reducer)

    # The user's words.

    @property
    def may_speak(self) -> bool:
        """Whether the call may bring words of the user's, a plan or a sub-agent's report. Most calls do not."""
        return self.kind in ("ask", "agent") or bool(self.refusal) or tools.is_among(self.name, "proposes_plan")

    @property
    def gives_answer(self) -> bool:
        """Whether the call is how the agent gives its answer, and so asks nothing."""
        return self.kind == "ask" and tools.is_among(self.name, "gives_answer")

    @property
    def questions(self) -> str:
        """What the call asked the user, or told them."""
        if self.gives_answer:
            return self.text(_ANSWER) or ""
        return self.redacted("\n".join(user_words.questions_in(self.arguments)))

    @cached_property
    def answers(self) -> Sequence[user_words.UserAnswer]:
        """What the user answered, if the call asked them. Their words are not redacted."""
        if self.kind != "ask" or not self.worked or self.pair.result is None or markers.opening(self.pair.result.part):
            return ()
        if self.gives_answer:
            feedback = user_words.feedback_in(self.pair.result.part.text)
            return [user_words.UserAnswer(self.questions, feedback)] if feedback else []
        answers = user_words.answers_in(unwrapped(self.pair.result.part.text), self.arguments)
        return [answer._replace(question=self.redacted(answer.question)) for answer in answers]

    @property
    def _may_hold_answer(self) -> bool:
        """Whether a question's result reads as the harness's word, which the user could have written too.

        Such a result stays on record as a tool's output, like that of any other message that was sent.
        """
        return self.kind == "ask" and self.worked and bool(self.raw_output) and not (self.gives_answer or self.answers)

    @cached_property
    def approved_plan(self) -> str:
        """The plan that the user approved. They may have edited it, so the result's copy counts."""
        if not (tools.is_among(self.name, "proposes_plan") and self.worked):
            return ""
        _, has_copy, copy = self.output.partition("Approved Plan")
        if has_copy:
            return copy.partition("\n")[2].strip()
        return self.text(["plan"]) or ""

    @property
    def binds(self) -> bool:
        """Whether the result has something that could not be looked up again, so that no stub can stand for it."""
        return bool(self.refusal or self.answers or self._may_hold_answer or self.approved_plan or self.job_id)

    # Effects and jobs.

    @cached_property
    def effect(self) -> str:
        """The call with its key arguments, if it may have changed something outside the workspace."""
        if self.kind == "run":
            return self.in_folder(shell.effects_as_run(self.command))
        if self._may_hold_answer:
            return f"{self.name} {one_line(self.questions, 160)}".rstrip()
        is_bookkeeping = is_focus_tool(self.name)
        is_bookkeeping |= any(tools.is_among(self.name, key) for key in ("proposes_plan", "enters_mode", "loads_skill"))
        if self.kind == "effect" or (self.kind == "other" and not self.only_looks and not is_bookkeeping):
            arguments = parse(self.redacted(readable(self.arguments)))
            if not isinstance(arguments, dict):  # Redaction has broken the JSON.
                return self.brief
            return f"{self.name} {outcome.key_arguments(arguments)}".rstrip()
        return ""

    @property
    def has_several_steps(self) -> bool:
        """Whether the command has more stages after its first effect, so that the effect may have happened anyway."""
        stages = shell.stages(self.command) if self.kind == "run" else ()
        return not set(stages[:-1]).isdisjoint(shell.effects(self.command))

    @property
    def is_certain_effect(self) -> bool:
        """Whether the effect is known to last, which that of an unknown program or of a commit is not."""
        if self.kind == "run":
            return any(map(shell.is_lasting, shell.effects(self.command)))
        return self.kind == "effect" or self._verb == "changes"

    @cached_property
    def program(self) -> str:
        """The tool, or the program and subcommand, that had the effect. Of several, the first that lasts."""
        effects = shell.effects(self.command) if self.kind == "run" else []
        return shell.program(max(effects, key=shell.is_lasting)) if effects else self.name

    @cached_property
    def effect_outcome(self) -> str:
        """What the result says came of the effect."""
        if self.kind == "run":
            return outcome.outcome_of_command(self.output, self.command, self.failed)
        if self.shows_state:  # The result is the page, and will soon be out of date.
            return ""
        if self._may_hold_answer:
            return one_line(self.output, _LONGEST_REPLY)
        return outcome.outcome_of_tool(self.readable.text, self.arguments)

    @property
    def is_ok(self) -> bool:
        """Whether the result itself proves that the call worked, as a file's text does, or a status of 0."""
        if self.calls != [self]:
            return self.worked and all(call.is_ok for call in self.calls)
        if self.kind == "run" and self.pair.result:
            return self.succeeded and outcome.exit_status(self.pair.result.part.text, in_prose=True) == "0"
        return self.kind == "read" and self.worked

    @cached_property
    def last_word(self) -> str:
        """The line of a command's output that best tells how it went."""
        if self.kind != "run" or self.only_looks:
            return ""
        return outcome.telling_line(self.output)

    @cached_property
    def routines(self) -> list[str]:
        """The programs and subcommands of a command that could be run again as it is."""
        return shell.routines(self.command.strip())

    @cached_property
    def reports_pass(self) -> bool:
        """Whether a command of one routine shows the end of its output, and that says that it passed."""
        return len(self.routines) == 1 and shell.shows_end(self.command) and outcome.says_passed(self.raw_output)

    @property
    def in_background(self) -> bool:
        """Whether the call asks to be left running."""
        return any(self.arguments.get(key) is True for key in _BACKGROUND) or self.arguments.get("tty") is True

    @cached_property
    def job_id(self) -> str | None:
        """The id of the sub-agent or the command that the call left running."""
        if self.pair.result is None or self.kind not in ("run", "agent", "other", "effect") or self.failed:
            return None
        result = self.pair.result.part.text
        if self.kind == "run" and not self.in_background:  # Only the harness can say so, and not the command's output.
            has_header = result.startswith(("Chunk ID", "Command: "))
            result = result.removesuffix(self.raw_output) if has_header else result[:200]
            if not re.search(
                r"(?m)^(?:Command|Process) (?:is )?(?:still )?running|moved to (?:the )?background", result
            ):
                return None
        elif self.only_looks:
            return None
        id = jobs.started_id(result, self.in_background)
        if id is None or self.redacted(id) != id:
            return None
        # A call that names the job only asks after it, unless it gives a new agent its name.
        if jobs.is_named(id, self.pair.call.part.text) and not (self.kind == "agent" and self.text(_PURPOSE)):
            return None
        return id

    @property
    def ended_job(self) -> str | None:
        """The id of a job whose end this result is."""
        return None

    def finished_by(self, poll: "Action") -> "Action | None":
        """For a command that outlasted its call: the same call with its real result, if `poll` has brought that."""
        call, result = poll.pair
        if self.kind != "run" or result is None or not self.job_id or not jobs.is_named(self.job_id, call.part.text):
            return None
        if outcome.exit_status(result.part.text) is None:
            return None
        if self._finished is None or self._finished.pair.result != result:
            self._finished = Action(Pair(self.pair.call, result), self._settings)
        return self._finished

    @property
    def purpose(self) -> str:
        """What a job was started for."""
        if self.kind == "run":
            return self.brief
        return f"{self.name} {one_line(self.text(_PURPOSE) or self.argument_text, 160)}"

    @cached_property
    def reports(self) -> Sequence[str]:
        """What sub-agents reported in the result."""
        if self.kind != "agent" or not self.worked or self.job_id:
            return ()
        return [report for report in jobs.reports_in_result(self.output) if report.strip()]

    # Files.

    @cached_property
    def says_unchanged(self) -> bool:
        """Whether a read gave only a notice that the file is as it was."""
        if self.kind != "read" or len(self.raw_output) >= 400:
            return False
        return bool(_UNCHANGED.match(_OPENING_MARKUP.sub("", self.raw_output, count=1)))

    @cached_property
    def content(self) -> str | None:
        """The file's whole new text, if the call wrote it whole."""
        if self.kind == "write" and self.path:
            return self.text(_CONTENT)
        return None

    @cached_property
    def excerpt(self) -> Excerpt:
        """What a read showed of its file."""
        return file_text.excerpt(self.output, self.range)

    @cached_property
    def written(self) -> list[FileWrite]:
        """What a write did to each file."""
        if self.content is not None:
            return [FileWrite(self.path, self.content)]
        # The call's own text is looked at first, since `argument_text` has to be redacted.
        if not self.path or (PATCH in self.pair.call.part.text and PATCH in self.argument_text):
            return list(file_text.patched(self.argument_text))
        edits = self.arguments.get("edits")
        if not isinstance(edits, list):
            edits = [self.arguments]
        return [FileWrite(self.path, self._change(edit)) for edit in edits if isinstance(edit, dict)]

    @cached_property
    def rewritten_files(self) -> list[str] | None:
        """Words among which are the names of the files that the call may have changed in a way that is not known.

        None means that it could be any.
        """
        if self.kind == "run":
            known = shell.rewritten_files(self.command)
            if known is None:
                return None
            paths = [*known, *shell.handed_over(self.command)]
        elif self.kind == "write" and not self.written:
            paths = [word for word in self.argument_text.split() if "*" not in word]
        elif self.kind in ("other", "effect") and not self.only_looks:
            paths = [line for line in self.argument_text.split("\n") if " " not in line and "*" not in line]
        else:
            return []
        return [path.rpartition("/")[2] for path in paths]

    @cached_property
    def changed_files(self) -> Sequence[str]:
        """The paths that the call may have edited or overwritten. See `shell.changed_files`."""
        if self.kind == "write":
            return [] if self.failed else [path for path, _ in self.written]
        return shell.changed_files(self.command) if self.kind == "run" and self.refusal is None else []

    @cached_property
    def removed_files(self) -> list[str]:
        """See `shell.removed_files`."""
        paths = shell.removed_files(self.command) if self.command else []
        if paths and self.worked and not re.search(r"(?m)^(?:rm|mv|fatal): ", self.raw_output):
            return paths
        return []

    @cached_property
    def touched_names(self) -> tuple[str, ...]:
        """The names of all files and folders that the call may have changed or removed. An empty one may be any."""
        rewritten = self.rewritten_files
        paths = (*self.changed_files, *self.removed_files, *(["*"] if rewritten is None else rewritten))
        names = (path.rstrip("/").rpartition("/")[2] for path in paths)
        return tuple("" if "*" in name else name for name in names if name)

    def _change(self, edit: Json) -> Replacement:
        return Replacement(self.text(_OLD, edit) or "", self.text(_NEW, edit) or "", bool(edit.get("replace_all")))
