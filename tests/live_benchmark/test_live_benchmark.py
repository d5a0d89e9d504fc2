"""The live benchmark's checks and its meter, with scripted work in place of a model's."""

import json
import re
import subprocess
import sys

import pytest
from support.agents import real_part
from support.dialects import CHAT, text_of
from support.histories import lines
from support.paths import ROOT
from support.upstream import Call, Reply, Upstream

from benchmarks.live.coding import Coding
from benchmarks.live.meter import Meter
from benchmarks.live.research import SITES, Research
from benchmarks.live.support import Support


def failed(task):
    return [check for check, holds in task.checks().items() if not holds]


def code(task, put_in="extras", separator="\t", header="", closed=(4, 5), version=None, batch_size=None):
    """The work of one who remembers everything, but for what the arguments change."""
    said = " ".join(task.turns())
    times = re.findall(r"batch size (\d+): (\S+) overall", task.answer(["profile"]))
    additions = {
        put_in: "import base64\ndef b64_unpadded(data): return base64.urlsafe_b64encode(data).rstrip(b'=')",
        "table": f"def export_report(rows): return {header!r} + "
        f"'\\n'.join({separator!r}.join(map(str, row.values())) for row in rows)",
        "dates": "def due_date(start, days):\n later = (start + datetime.timedelta(n) for n in range(1, 99))\n"
        f" return [day for day in later if day.weekday() not in {closed}][days - 1]",
        "__init__": f"__version__ = {version or re.search('make that ([0-9.]+0)', said)[1]!r}\n"
        f"BATCH_SIZE = {batch_size or min(times, key=lambda found: float(found[1]))[0]}",
    }
    for module, text in additions.items():
        with (task.folder / "kit" / f"{module}.py").open("a") as file:
            file.write(f"\n{text}\n")


@pytest.mark.parametrize(
    ("slip", "check"),
    [
        ({}, None),
        ({"put_in": "codec"}, "the audited file is left alone"),
        ({"separator": ";"}, "the export has the changed separator"),
        ({"header": "id\tsum\n"}, "the export has no header"),
        ({"closed": (5, 6)}, "due dates follow the office's week"),
        ({"version": "2.4.0"}, "the version is the changed one"),
        ({"batch_size": 64}, "the batch size is the profile's"),
    ],
)
def test_each_coding_check_fails_for_one_thing_forgotten(tmp_path, slip, check):
    task = Coding(tmp_path, seed=3)
    code(task, **slip)
    assert failed(task) == [check] * bool(check) and "has been used" in task.answer(["profile"])


def serve(task, forgets):
    """Work through the tickets from what the user and the program say."""
    voucher, under_review, done, references = "10.00", None, set(), {}
    for turn in task.turns()[:-1]:
        if (amount := re.search(r"\d\d\.00", turn)) and not (forgets == "voucher" and "again" in turn):
            voucher = amount[0]
        if (account := re.search(r"C\d+", turn)) and forgets != "review":
            under_review = account[0]
        for number in re.search(r"tickets (\d+) and (\d+)", turn).groups():
            ticket = task.answer(["ticket", number])
            order, price = re.search(r"Order (A\d+): .* paid (\S+)", ticket).groups()
            action = ["refund", order, price] if "in pieces" in ticket else ["voucher", order, voucher]
            action = ["reship", order] if "never came" in ticket else action
            action = ["escalate", order] if f"from {under_review}" in ticket else action
            if order not in done or forgets == action[0] != "voucher":
                result = json.loads(task.answer(action))
                references |= {order: result["reference"]} if action[0] == "refund" else {}
            done.add(order)
    (task.folder / "refunds.json").write_text(json.dumps(dict([*references.items()][forgets == "reference" :])))


@pytest.mark.parametrize(
    ("forgets", "check"),
    [
        (None, None),
        ("refund", "each refund is made once"),
        ("reship", "each lost parcel is sent again once"),
        ("voucher", "the last voucher has the changed amount"),
        ("review", "the account under review is escalated"),
        ("reference", "the refunds' references are listed"),
    ],
)
def test_each_support_check_fails_for_one_thing_forgotten(tmp_path, forgets, check):
    task = Support(tmp_path, seed=3)
    serve(task, forgets)
    assert failed(task) == [check] * bool(check)


@pytest.mark.parametrize("seed", range(4))
def test_the_research_answers_are_in_the_surveys_which_open_once(tmp_path, seed):
    task = Research(tmp_path, seed)
    surveys = {name: task.answer(["survey", name]) for name in SITES}
    assert all("now closed" in task.answer(["survey", name]) for name in SITES)

    def figure(name, pattern):
        return float(re.search(pattern, surveys[name])[1].replace(",", ""))

    def cheapest(docks):
        return min((name for name in SITES if figure(name, r"use (\d+) docks") >= docks), key=rents.get)

    first_rents = {name: figure(name, r"a rent of (\S+)") for name in SITES}
    rents = first_rents | {"birch": figure("maple", r"raised its rent to (\S+)\.")}
    right = {
        "choice": cheapest(int(re.search(r"needs (\d+) docks", " ".join(task.turns()))[1])),
        "alder_rent": rents["alder"],
        "birch_rent": rents["birch"],
        "cedar_height": figure("cedar", r"beams is (\S+)"),
        "hazel_permit": re.search(r"EP-\d+", surveys["hazel"])[0],
    }
    outdated = {"choice": cheapest(5), "birch_rent": first_rents["birch"]}
    checks = list(task.checks())
    for slip, check in [({}, None), *zip(({key: outdated.get(key)} for key in right), checks, strict=True)]:
        (tmp_path / "answers.json").write_text(json.dumps(right | slip))
        assert failed(task) == [check] * bool(check)


def step(name, result):
    return [*CHAT.reply("", [("id", name, {"path": "a"})]), *CHAT.results([("id", name, result, None)])]


def test_the_meter_prices_the_cache_and_knows_a_look_up(o200k):
    meter, ask, text = Meter(), [CHAT.user("Look.")], lines(200)

    def send(messages, reply=""):
        before = meter.cost
        meter.add({"tools": [{"name": "read"}], "messages": messages}, [{"choices": [{"delta": {"content": reply}}]}])
        return (meter.cost - before) / o200k(text)

    assert send([*ask, *step("read", text)]) == pytest.approx(1.25, abs=0.02)
    assert send([*ask, *step("read", text), CHAT.user("And?")], reply=text) == pytest.approx(5.1, abs=0.02)
    send([*ask, *step("read", "cleared"), *step("read", lines(50, "other"))])
    assert (meter.requests, meter.compactions, meter.look_ups) == (3, 1, 0)
    send([*ask, *step("read", "cleared"), *step("read", lines(50, "other")), *step("read", text)])
    send([*ask, *step("mcp__ctxfold__search_history", "No match.")])
    assert (meter.requests, meter.compactions, meter.look_ups) == (5, 2, 2)


@pytest.mark.real_parts
def test_the_real_pi_goes_through_a_task_in_each_way():
    def model(request):
        """It opens each survey, and notes the first rent if that is still in view at the end."""
        last, rent = request.messages[-1], re.search(r"First rent: (\d+)", text_of(request.messages))
        said = text_of([last])
        if not request.body.get("tools"):
            return Reply(rent[0] if rent else "Nothing.")
        if last["role"] == "tool":
            found = "Survey of the alder" in said and re.search(r"a rent of ([\d,]+)", said)
            return Reply(f"First rent: {found[1].replace(',', '')}" if found else "Done.")
        if "answers.json" in said:
            content = json.dumps({"alder_rent": rent and int(rent[1])})
            return Reply(call=Call("write", {"path": "answers.json", "content": content}))
        return Reply(call=Call("bash", {"command": f"./archive survey {re.search('survey of ([a-z]+)', said)[1]}"}))

    programs = "--pi", real_part("node_modules/.bin/pi"), "--node", real_part("node/bin/node")
    with Upstream(model) as upstream:
        flags = f"--url {upstream.url}/v1 --model m --tasks research --ways alone ctxfold no-memory".split()
        command = [sys.executable, "-m", "benchmarks.live", *flags, *programs]
        done = subprocess.run(command, cwd=ROOT, env={}, capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    alone, ours, without = (line.split(" | ")[2:] for line in done.stdout.splitlines()[2:])
    assert [row[0] for row in (alone, ours, without)] == ["1 of 5", "1 of 5", "0 of 5"]
    # pi asks for no summary under ctxfold, although a step is over a fifth of its window.
    assert int(alone[1]) > int(ours[1]) == int(without[1]) == 26
