"""Each framework's own agent loop, with ctxfold in it."""

# ruff: noqa: F811

import asyncio
import inspect
import re
import subprocess
import sys
from importlib import import_module
from itertools import pairwise
from types import ModuleType

import pytest
from support.dialects import CHAT, text_of
from support.frameworks import LOOPS, Mind, runner  # noqa: F401
from support.paths import ROOT

from ctxfold import CannotFit, Compactor, InvalidInput

# One worker pays for the imports.
pytestmark = [pytest.mark.xdist_group("frameworks"), pytest.mark.usefixtures("bare_environment")]
pytestmark += [pytest.mark.filterwarnings("ignore::UserWarning:pydantic")]  # About LiteLLM's own types.
each_framework = pytest.mark.parametrize("loop", LOOPS, ids=lambda loop: loop.__name__)
BUDGET = 3000


@each_framework
@pytest.mark.parametrize("blocking", [True, False], ids=["sync", "async"])
def test_a_hundred_calls_in_a_small_window(loop, blocking, o200k, runner):
    mind, compactions = Mind(o200k), []

    def note(event):
        compactions.extend([len(mind.requests)] * (event.kind == "finished"))

    compactor = Compactor(budget=BUDGET, on_event=note)
    run, arun = loop(compactor, mind, "one", {}, scope=lambda context: "ada")
    assert (run() if blocking else runner.run(arun())) == ("marmalade", 2 * 103)
    assert max(mind.sizes) <= BUDGET
    moved = [n for n, (old, new) in enumerate(pairwise(mind.requests), 1) if new[: len(old)] != old]
    assert moved == compactions and 3 < len(moved) < 34
    assert len(compactor.audit(scope="ada", conversation="one")) == len(moved) and not compactor.audit()


@each_framework
def test_concurrent_runs_are_kept_apart_and_learn_from_usage(loop, o200k, runner):
    """They open alike and share one adapter. One model's tokens are so dear that the estimate alone would overflow."""
    minds = {"one": Mind(o200k, 20, "marmalade", dearer=1.5), "two": Mind(o200k, 20, "porridge")}
    compactor, shared = Compactor(budget=4000), {}

    async def both():
        return await asyncio.gather(*(loop(compactor, mind, name, shared)[1]() for name, mind in minds.items()))

    assert [answer for answer, _ in runner.run(both())] == ["marmalade", "porridge"]
    assert "porridge" not in minds["one"].found and "marmalade" not in minds["two"].found
    assert max(minds["one"].sizes) <= 4000
    assert len(compactor.audit(conversation="one")) > len(compactor.audit(conversation="two"))


@each_framework
def test_the_system_prompt_and_the_tools_are_counted(loop, o200k, runner):
    mind = Mind(o200k)
    with pytest.raises(CannotFit, match=r"system\D+[3-5]\d\d\b.*tool\D+[2-5]\d\d\b"):
        runner.run(loop(Compactor(budget=500), mind, "one", {})[1]())
    assert not mind.requests


@each_framework
def test_the_example(loop):
    example = ROOT / "examples" / f"with_{loop.__name__}.py"
    printed = subprocess.run([sys.executable, example], env={}, stdout=subprocess.PIPE, text=True, check=True).stdout
    assert re.search(r"(?s)After [1-9]\d* compactions.*The code is 7421", printed)


@each_framework
def test_a_missing_extra_is_named(loop, monkeypatch):
    name = f"ctxfold.integrations.{loop.__name__}"
    package = {"openai_agents": "agents"}.get(loop.__name__, loop.__name__)
    for module in [module for module in sys.modules if module == name or module.startswith(f"{package}.")]:
        monkeypatch.delitem(sys.modules, module)
    monkeypatch.setitem(sys.modules, package, None)
    with pytest.raises(InvalidInput, match=rf"\.\[{loop.__name__.replace('_', '-')}\]") as raised:
        import_module(name)
    assert isinstance(raised.value, ImportError)


def test_a_framework_that_is_too_old_names_the_extra(monkeypatch):
    monkeypatch.delitem(sys.modules, "ctxfold.integrations.openai_agents", raising=False)
    monkeypatch.setitem(sys.modules, "agents", ModuleType("agents"))
    with pytest.raises(InvalidInput, match=r"\.\[openai-agents\].*cannot import name"):
        import_module("ctxfold.integrations.openai_agents")


@each_framework
def test_a_bad_scope_is_refused_before_any_run(loop, o200k):
    with pytest.raises(InvalidInput, match="scope: expected printable text, not 42"):
        loop(Compactor(budget=BUDGET), Mind(o200k), "one", {}, scope=42)


@each_framework
def test_a_completed_focus_folds_under_the_trigger(loop, o200k, runner):
    compactor, requests = Compactor(budget=50_000), []
    calls = [("start_focus", {"topic": "jobs"}), ("check_job", {"job": 3}), ("check_job", {"job": 4})]
    calls += [("complete_focus", {"summary": "Both ran."}), ("search_history", {"query": "operator said"})]

    class Focused(Mind):
        def __call__(self, messages, tools):
            CHAT.check(messages)
            requests.append(messages)
            call = (f"call{len(requests)}", *calls[len(requests) - 1]) if len(requests) <= len(calls) else None
            return None if call else messages[-1]["content"], call, 0

    answer, length = runner.run(loop(compactor, Focused(o200k), "one", {}, focus=True)[1]())
    assert "marmalade" in text_of(requests[3]) and "marmalade" not in text_of(requests[4])
    assert requests[4][: len(requests[1])] == requests[1] and "Both ran." in text_of(requests[4])
    assert "marmalade" in answer and length == 2 * len(calls) + 2


def test_the_public_names_are_pinned():
    """So that no change to the adapters' names is an accident."""

    def surface(module):
        for name in module.__all__:
            adapter = getattr(module, name)
            with pytest.raises(InvalidInput, match="expected a Compactor"):
                adapter({"budget": 1000})
            for member, function in vars(adapter).items():
                if member == "__init__" or not (member[0] == "_" or hasattr(adapter.__base__, member)):
                    parameters = [
                        p.replace(annotation=p.empty) for p in inspect.signature(function).parameters.values()
                    ]
                    yield f"{name}.{member}{inspect.Signature(parameters[1:])}"

    assert [line for loop in LOOPS for line in surface(import_module(f"ctxfold.integrations.{loop.__name__}"))] == [
        "CtxfoldMiddleware.__init__(compactor, *, scope='', tools=False, focus=False, on_report=None)",
        "CtxfoldCapability.__init__(compactor, *, scope='', tools=False, focus=False, on_report=None)",
        "CtxfoldFilter.__init__(compactor, *, scope='', conversation=None, on_report=None)",
        "CtxfoldFilter.tools(*, focus=False)",
        "CtxfoldCallback.__init__(compactor, *, scope='', on_report=None)",
        "CtxfoldCallback.completion(**request)",
        "CtxfoldCallback.run_tool(request, name, arguments)",
    ]
