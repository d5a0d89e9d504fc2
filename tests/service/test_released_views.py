"""A conversation that release 0.1.0 compacted goes on, at the price of one more compaction at most."""

import json
import re
import shutil

import pytest
from support.dialects import CHAT, DIALECTS, text_of
from support.histories import Script
from support.paths import FIXTURES

from ctxfold import Compactor, StoreError
from ctxfold._core.owner import Owner
from ctxfold._stores import open_store

RELEASE = FIXTURES / "release-1"
CASES = [json.loads(line) for line in (RELEASE / "cases.jsonl").read_text().splitlines()]
cases = pytest.mark.parametrize("case", CASES, ids=lambda case: case["name"])


@pytest.fixture
def store(tmp_path):
    return shutil.copytree(RELEASE / "store", tmp_path / "released")


def after(request, more):
    return {**request, "messages": request["messages"] + more}


def dialect_of(case):
    return DIALECTS[1] if "system" in case["view"] else CHAT


@cases
@pytest.mark.parametrize("other_policy", [{}, {"max_bytes": 20_000_000}], ids=["same policy", "other policy"])
def test_a_view_that_the_caller_holds_restores_and_goes_on(case, other_policy, store):
    compactor = Compactor(store=store, **case["settings"], **other_policy)
    assert compactor.restore(case["view"]) == case["request"] != case["view"]

    more = Script(dialect_of(case)).say("Done.").user("Thanks.").messages
    view = compactor.prepare(after(case["view"], more), conversation=case["name"])
    assert view.messages == case["view"]["messages"] + more
    assert compactor.restore(view.request) == after(case["request"], more)


@cases
def test_a_history_that_is_sent_whole_is_compacted_once_more_at_most(case, store):
    compactor = Compactor(store=store, **case["settings"], max_bytes=20_000_000)  # So that the policy is another.
    first = compactor.prepare(case["request"], conversation=case["name"])
    assert first.report.tokens_after <= first.report.budget and first.request != case["request"]

    more = Script(dialect_of(case)).say("Done.").user("Thanks.").messages
    view = compactor.prepare(after(case["request"], more), conversation=case["name"])
    assert view.messages == first.messages + more
    assert compactor.restore(view.request) == after(case["request"], more)
    assert compactor.restore(case["view"]) == case["request"]


def test_a_new_redact_function_applies_to_a_view_that_the_caller_holds(store):
    case = CASES[0]
    compactor = Compactor(store=store, **case["settings"], redact=lambda text: re.sub("worker_|job", "hidden_", text))
    view = compactor.prepare(case["view"], conversation=case["name"])
    held, anew = (text_of(messages[:1]) for messages in (case["view"]["messages"], view.messages))
    assert "items for worker_" in held and "job1" in held
    assert "./status hidden_1" in anew and "job" not in anew
    assert anew.count("worker_") == anew.count("Never restart worker_3.") == 1  # The user's words are not redacted.
    assert compactor.restore(view.request) == case["request"]


@cases
def test_the_next_compaction_works_from_the_released_originals(case, store):
    compactor = Compactor(store=store, **case["settings"])
    view = compactor.compact(case["view"], focus="worker_3", conversation=case["name"])
    assert compactor.restore(view.request) == case["request"]
    assert "Now check them." in text_of(view.messages)


@pytest.mark.parametrize("habit", ["request", "view"])
@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('"type":"fold"', '"type":"knot"', "an edit of an unknown kind, 'knot'; upgrade ctxfold"),
        ('"summarized":', '"rearranged":', "a fold edit with other fields than this release knows; upgrade ctxfold"),
    ],
)
def test_an_edit_from_a_later_release_is_a_clear_error(store, habit, old, new, message):
    for log in store.rglob("records.jsonl"):
        log.write_text(log.read_text().replace(old, new))
    later, owner = open_store(store), Owner("", CASES[0]["name"])
    later.put(owner, {}, later.find(owner, sorted(later.check(owner))))  # A later release's records have hashes.
    with pytest.raises(StoreError, match=message):
        Compactor(store=store, **CASES[0]["settings"]).prepare(CASES[0][habit], conversation=CASES[0]["name"])
