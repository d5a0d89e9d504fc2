"""Output in a harness's envelope is read as it would be without, and the envelope stays around what is left of it."""

import json
import re

import pytest
from support.checkpoints import begin, fold, section
from support.histories import Script, lines

from ctxfold import Compactor
from ctxfold._meaning.calls import unwrapped

ORDERS = [{"id": number, "town": "Graz"} for number in range(6000)]
TABLES = [json.dumps(ORDERS), json.dumps(ORDERS, indent=1), "id,town\n" + "\n".join(f"{n},Graz" for n in range(6000))]

# As Gemini CLI and mini-swe-agent write them.
SHELL = "<untrusted_context>\nOutput: ", "\nProcess Group PGID: 4411\n</untrusted_context>"
TOOL = '<untrusted_context source="shop">\n', "\n</untrusted_context>"
MINI = "<returncode>0</returncode>\n<output>\n", "\n</output>"
each_envelope = pytest.mark.parametrize("envelope", [SHELL, TOOL, MINI])


def clipped(result):
    """What the model sees of a large result, and a way to recall from it."""
    compactor = Compactor(budget=8000)
    view = compactor.prepare(Script().user("Look.").call("get_orders", {}, result).messages)
    shown = view.messages[-1]["content"]
    ref = re.search(r"ref=(\w+)", shown)[1]
    return shown, lambda **arguments: compactor.run_tool(view, "recall", {"ref": ref, **arguments})


@each_envelope
def test_an_effect_has_the_outcome_that_it_would_have_without(envelope):
    def effects(opening, closing):
        script = begin().call("bash", {"command": "git commit -am Mend"}, f"{opening}[main 1a2b3c4] Mend{closing}")
        return section(fold(script), "Calls with effects")

    assert effects(*envelope) == effects("", "") and "1a2b3c4" in effects("", "")


@pytest.mark.parametrize("error", ['{"error": "no such order"}', "Error: no such order"])
def test_a_failure_is_not_taken_for_an_effect(error):
    text = fold(begin().call("mcp_shop_refund", {"id": 3}, error.join(TOOL)))
    assert "no such order" in section(text, "Failures") and "refund" not in section(text, "Calls with effects")
    assert "untrusted_context" not in text


@each_envelope
@pytest.mark.parametrize("table", TABLES, ids=["json", "indented", "csv"])
def test_a_table_is_shown_inside_its_envelope_and_can_be_queried(envelope, table):
    shown, recall = clipped(table.join(envelope))
    inside = shown.partition("\n")[2]
    assert inside.startswith(envelope[0] + "[6,000 rows") and inside.endswith(envelope[1])
    assert recall(sql="select count(*) n, sum(id) total from result").split() == ["n,total", "6000,17997000"]


@each_envelope
def test_the_lines_that_are_said_to_be_left_out_are_the_originals(envelope):
    result = lines(3000).join(envelope)
    shown, _ = clipped(result)
    original, seen = result.split("\n"), set(shown.split("\n"))
    first, last = map(int, re.search(r"lines (\d+)-(\d+) left out", shown).groups())
    assert seen.isdisjoint(original[first - 1 : last]) and original[last] in seen
    assert f"({len(original):,} lines)" in shown


def test_a_table_in_two_envelopes_is_not_counted_as_its_first_half():
    _, recall = clipped("\n".join(json.dumps(half).join(TOOL) for half in (ORDERS[:3000], ORDERS[3000:])))
    answer = recall(sql="select count(*) from result")
    assert answer.startswith("Error") or "6000" in answer


@each_envelope
@pytest.mark.parametrize("output", ["Dry.", "<output>1</output>\n<output>2</output>"])
def test_an_envelope_is_set_aside_when_a_harness_adds_a_block_after_it(envelope, output):
    assert unwrapped(output.join(envelope) + "\n<system-reminder>Mind the frost.</system-reminder>") == output


@pytest.mark.parametrize(
    "after",
    [
        "\n<shellId: 0 completed with exit code 0>",
        "\nOnly the first page is shown",
        "\n\n<system-reminder>\nOnly 6000,of many\n</system-reminder>",
    ],
)
@pytest.mark.parametrize("table", TABLES, ids=["json", "indented", "csv"])
def test_a_table_with_text_after_it_is_shown_and_queried_and_that_text_is_quoted(table, after):
    shown, recall = clipped(table + after)
    answer, line = recall(sql="select count(*) n, sum(id) total from result"), max(after.split("\n"), key=len)
    assert "6,000 rows" in shown and after.strip() in shown
    assert answer.split()[:2] == ["n,total", "6000,17997000"] and line in answer


@pytest.mark.parametrize("indent", [None, 1])
def test_json_that_more_records_follow_is_not_counted_without_them(indent):
    first, second = (json.dumps(half, indent=indent) for half in (ORDERS[:-2], ORDERS[-2:]))
    _, recall = clipped(f"{first}\nPage two:\n{second}")
    assert recall(sql="select count(*) from result").startswith("Error")
