"""Settings as keywords and flags: their types, their help, and the warning for one that can have no effect."""

import inspect
import re
import subprocess
import sys
from dataclasses import fields
from pathlib import Path
from typing import get_type_hints

import pytest
from support.paths import ROOT

from ctxfold import Compactor, Config, Conversation
from ctxfold._settings.keywords import Settings
from ctxfold._settings.presets import PRESETS


def test_every_setting_is_a_typed_keyword():
    assert set(Settings.__annotations__) == {setting.name for setting in fields(Config)}


@pytest.mark.parametrize(
    ("forwarder", "method"),
    [
        *((getattr(Compactor, f"a{name}"), name) for name in ("prepare", "compact", "restore", "recall", "search")),
        (Compactor.call, "prepare"),
        (Compactor.acall, "prepare"),
    ],
)
def test_a_method_that_passes_keywords_on_types_every_one(forwarder, method):
    (typed,) = get_type_hints(forwarder)["options"].__args__
    parameters = inspect.signature(getattr(Compactor, method)).parameters.values()
    assert set(typed.__annotations__) == {p.name for p in parameters if p.kind is p.KEYWORD_ONLY}


def check_types(opening, right, wrong):
    """Have mypy read a program, which is never run. Only the wrong lines may be refused, and all of them must be."""
    pytest.importorskip("mypy", reason="needs the dev extra")
    opening = [*opening, "async def main() -> None:"]
    Path("program.py").write_text("\n".join(opening + [f"    {line}" for line in right + wrong]))
    command = [sys.executable, "-m", "mypy", "--strict", "--cache-dir", ROOT / ".mypy_cache", "program.py"]
    said = subprocess.run(command, capture_output=True, text=True).stdout
    refused = {int(line) for line in re.findall(r"program.py:(\d+): error", said)}
    first = len(opening + right) + 1
    assert refused == set(range(first, first + len(wrong))), said


def test_a_type_checker_refuses_misspelt_keywords_and_choices():
    right = [
        'compactor = Compactor(budget="32k", tail=0.2, layers=["guard"], roles={"tool": "drop"}, pin=lambda m: True)',
        'await compactor.aprepare([], scope="a", plan=["x"])',
        'Conversation("t.jsonl", scope="a", budget=9).recall("r", lines="1-2")',
        'Compactor(Config(budget="32k", timing="cost", preset="offload"), layers="guard,fold", language="zh")',
        'size: int | None = Config(budget="32k").budget',
    ]
    wrong = [
        "Compactor(budgit=1)",
        'await compactor.aprepare([], scoep="a")',
        'compactor.call(print, [], scoep="a")',
        'Conversation("t.jsonl", budgit=1)',
        "Config.load(budgit=1)",
        "count_tokens([], countr=len)",
        "Compactor(budget=[1])",
        "Config(budgit=1)",
        'Config(timing="cots")',
        'Compactor(timing="cots")',
        'Compactor(preset="open-claw")',
        'Compactor(layers=["gaurd"])',
        'compactor.config.timing == "cots"',
    ]
    check_types(["from ctxfold import Compactor, Config, Conversation, count_tokens"], right, wrong)


def test_a_type_checker_lets_the_sdks_be_handed_a_view():
    opening = ["import anthropic, openai", "from ctxfold import Compactor, Conversation, tool_definitions"]
    right = [
        "view, tools = Compactor(budget=9000).prepare([]), tool_definitions()",
        'openai.OpenAI().chat.completions.create(model="m", messages=view.messages, tools=tools).choices',
        'openai.OpenAI().responses.create(model="m", input=view.messages, tools=tools).output_text',
        'anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=view.messages, tools=tools).content',
        'anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=Conversation("t").view().messages)',
    ]
    wrong = [
        'openai.OpenAI().chat.completions.create(model="m", messages=view)',
        'anthropic.Anthropic().messages.create(model="m", max_tokens=9, messages=view)',
    ]
    check_types(opening, right, wrong)


@pytest.mark.parametrize(
    ("idle", "needs", "enabling"),
    [
        ({"cost_target": 9000}, 'timing="cost"', {"timing": "cost"}),
        ({"history_turns": 9}, "snip among the layers", {"layers": ["snip"]}),
        ({"max_result": 900, "layers": ["fold"]}, "guard among the layers", {"layers": ["guard"]}),
        ({"clear_trigger": 0.5, "layers": ["fold"]}, "clear among the layers", {"layers": ["clear"]}),
        ({"clear_arguments": True}, "clear_trigger", {"preset": "offload"}),
        ({"file_tokens": 900}, "recent_files", {"recent_files": 2}),
        ({"stub_paths": True}, "a folder as the store", {"store": "store"}),
        ({"summary_template": "five"}, "a summarizer", {"summarizer": print}),
        ({"summary_window": 9000}, "a summarizer", {"memory": "notes", "memory_summarizer": print}),
        ({"identifier_instructions": "Keep.", "summarizer": print}, 'identifiers="custom"', {"identifiers": "custom"}),
        ({"memory_lead": 9}, "memory or across_conversations", {"memory": "notes"}),
    ],
)
def test_a_setting_that_can_have_no_effect_gives_a_warning(idle, needs, enabling):
    with pytest.warns(UserWarning) as caught:
        Compactor(budget=9000, **idle)
    (warning,) = caught
    assert str(warning.message) == f"{next(iter(idle))} has no effect without {needs}"
    assert warning.filename == __file__
    # Warnings are errors in these tests, and a config alone may yet be given what it lacks.
    Compactor(Config(budget=9000, **idle), **enabling)


@pytest.mark.parametrize("preset", PRESETS)
def test_a_preset_gives_no_warning(preset, recwarn):
    Compactor(budget=9000, preset=preset)
    assert not recwarn


def test_a_conversation_warns_too():
    with pytest.warns(UserWarning, match="cost_target has no effect"):
        Conversation("talk.jsonl", budget=9000, cost_target=100)


@pytest.mark.parametrize("command", ["compact", "replay"])
def test_the_command_warns_once(run, command):
    status, _, err = run(command, ROOT / "examples" / "session.json", "--budget", "5k", "--cost-target", "2k")
    assert status == 0
    assert re.findall("warning: .*", err) == ['warning: cost_target has no effect without timing="cost"']


@pytest.mark.parametrize("command", ["compact", "serve"])
def test_help_shows_a_few_settings_and_the_rest_on_request(command, run, capfd):
    def settings_in(flag):
        with pytest.raises(SystemExit):
            run(command, flag)
        flags = {flag.replace("-", "_") for flag in re.findall(r"(?m)^  --([\w-]+)", capfd.readouterr().out)}
        return flags & {setting.name for setting in fields(Config)}

    few, every = settings_in("--help"), settings_in("--help-all")
    assert {"budget", "model", "store"} <= few and len(few) <= 8
    assert every >= few | {"cost_target", "summary_retries", "checkpoint_role"} and len(every) > 55
