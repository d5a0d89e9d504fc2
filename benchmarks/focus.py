"""Replay transcripts with and without Focus. The focus calls are scripted: no model chose them or wrote their notes.

    python benchmarks/focus.py FOLDER... --budget 32k [--run 3] [--note 200] [--json]

A focus goes around each run of steps that only look. Its note is what the agent itself said next, then what it said
on the way, then the calls that it made. Transcripts are converted by `chat.py`. The side with Focus pays for the two
tool definitions and the added requests, and both sides are scored on the needs of the recorded replies.
"""

import json
import re
import sys
from argparse import ArgumentParser
from collections import Counter
from collections.abc import Iterator
from dataclasses import replace
from itertools import groupby, takewhile

from chat import as_chat

from ctxfold import Config, CtxfoldError, tool_definitions
from ctxfold._cli.replay import _recordings, draw, find
from ctxfold._core.data import Json, readable
from ctxfold._core.history import COMPLETE_FOCUS, START_FOCUS, History, Step
from ctxfold._meaning.actions import Action
from ctxfold._replay import Recording, choose, play, summary
from ctxfold._replay.needs import Needs
from ctxfold._text.shortening import fit

_LOOKS = re.compile(r"\s*(?:cd|ls|find|tree|grep|rg|cat|nl|head|tail|wc|sort|pwd|sed -n|git (?:log|show|grep))\b")
_NEXT = 3  # Replies that a note draws on.
_NOTHING = Needs(frozenset(), frozenset(), (), ())


def actions(step: Step, config: Config) -> list[Action]:
    return [Action(pair, config) for pair in step.pairs]


def reply_text(history: History, step: Step) -> str:
    spots = (spot for spot in history.spots(step.start, step.end) if history.messages[spot.at].role == "assistant")
    return "\n".join(spot.part.text for spot in spots if spot.part.kind == "text").strip()


def looks(action: Action) -> bool:
    """Whether a call reads, searches or lists, and does nothing else."""
    if action.kind != "run":
        return action.kind in ("read", "search")
    bare = re.sub(r"""'[^']*'|"[^"]*"|2>\S+""", "", action.command)
    return not re.search(r">|-delete|-exec", bare) and all(map(_LOOKS.match, re.split(r"&&|\|\|?|[;\n]", bare.strip())))


def explorations(recording: Recording, least: int) -> Iterator[list[Step]]:
    """The runs of steps that only look, and after which the agent goes on by itself."""
    history, starts = recording.history, {step.start for step in recording.replies}
    for exploring, steps in groupby(
        history.steps, lambda step: bool(step.pairs) and all(map(looks, actions(step, recording.config)))
    ):
        if exploring and len(run := list(steps)) >= least and {run[0].start, run[-1].end} <= starts:
            yield run


def note(recording: Recording, run: list[Step], size: int) -> str:
    """It has the agent's words from after the run, but never the arguments of its later calls."""
    history = recording.history
    later = [step for step in history.steps if step.start >= run[-1].end][:_NEXT]
    replies = takewhile(lambda step: history.messages[step.start].role == "assistant", later)
    said = [reply_text(history, step) for step in (*replies, *reversed(run))]
    tried = "; ".join(action.brief for step in run for action in actions(step, recording.config))
    text = "\n".join([*filter(None, said), f"Looked at: {tried}"])
    return fit(lambda length: text[:length], len(text), size, recording.count)


def scripted(plain: Recording, least: int, size: int, totals: Counter[str]) -> Recording:
    """The transcript with focus calls in it."""
    before: dict[int, list[Json]] = {}
    for run in explorations(plain, least):
        topic, text = reply_text(plain.history, run[0])[:100] or "Look around.", note(plain, run, size)
        before[run[0].start] = _call(f"start_{run[0].start}", START_FOCUS, {"topic": topic}, "Focus started.")
        before[run[-1].end] = _call(f"end_{run[0].start}", COMPLETE_FOCUS, {"summary": text}, "Focus complete.")
        totals.update(focuses=1, steps=len(run), note_tokens=plain.count(text))
    needs = {reply.start: needs for reply, needs in zip(plain.replies, plain.needs, strict=True)}
    messages, needed = [], {}
    for at, message in enumerate(plain.request.messages):
        messages += before.get(at, ())
        needed[len(messages)] = needs.get(at, _NOTHING)
        messages.append(message)
    tools = [tool for tool in tool_definitions(focus=True) if tool not in tool_definitions()]
    body = {"messages": [*plain.request.prompt, *messages], "tools": tools}
    focused = Recording(plain.name, body, plain.options, plain.config, plain.model)
    focused.needs = [needed.get(reply.start, _NOTHING) for reply in focused.replies]
    return focused


def _call(id: str, name: str, arguments: Json, result: str) -> list[Json]:
    call = {"id": id, "type": "function", "function": {"name": name, "arguments": readable(arguments)}}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": id, "content": result},
    ]


def main() -> None:
    parser = ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("files", metavar="FILE", nargs="+", help="Transcripts, or folders of them.")
    parser.add_argument("--budget", default="32k")
    parser.add_argument("--run", type=int, default=3, help="The fewest steps that get a focus.")
    parser.add_argument("--note", type=int, default=200, help="The most tokens of a note.")
    parser.add_argument("--json", action="store_true")
    arguments = parser.parse_args()

    config, played = Config(budget=arguments.budget), []
    totals = Counter(focuses=0, steps=0, note_tokens=0)
    none, default = choose(["none", "default"], config)
    for _, plain in _recordings(find(arguments.files), config, None, as_chat):
        whole, without = play(plain, none), play(plain, default)
        focused = play(scripted(plain, arguments.run, arguments.note, totals), default)
        played.append([whole, without, replace(focused, strategy="focus", uncompacted_cost=whole.uncompacted_cost)])
    figures = summary(played)
    if arguments.json:
        print(json.dumps({"scripted": totals, **figures}, indent=2))
        return
    draw(figures)
    print(
        f"The focus calls were scripted, not made by a model: {totals['focuses']:,} pairs around {totals['steps']:,} "
        f"steps, with notes of {totals['note_tokens'] / max(1, totals['focuses']):.0f} tokens on average.\n"
        "The notes use what the agent said next, which favours Focus. The bill leaves out the cost of writing them."
    )


if __name__ == "__main__":
    try:
        main()
    except CtxfoldError as error:
        sys.exit(f"focus.py: {error}")
