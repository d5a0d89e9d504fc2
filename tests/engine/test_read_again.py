"""What can be read again: the text of files, and names."""

import re
from itertools import pairwise

import pytest
from support.checkpoints import begin, entries, fold, section
from support.histories import Script, lines

from ctxfold import Compactor
from ctxfold._text.names import names_in


def function(name):
    return (
        f"def {name}(bed):\n    level = read_{name}_probe(bed)\n    log_{name}(level)\n    return level * {len(name)}"
    )


def module(name, functions=8):
    return "\n\n\n".join(function(f"{name}_{number}") for number in range(functions))


def shown(text):
    """The working set, by title."""
    return {label.removeprefix("### "): words for label, words, _ in entries(section(text, "Working set"))}


def test_a_long_function_that_is_being_edited_comes_whole():
    body = "\n".join(f"    reading_{number} = probe(bed, depth={number})" for number in range(35))
    source = f"{module('pump', 150)}\n\n\ndef calibrate(bed):\n{body}\n\n\n{module('valve', 20)}"
    script = begin().call("read_file", {"path": "pump.py"}, source)
    script.call("edit", {"path": "pump.py", "old_string": "depth=17)", "new_string": "depth=71)"}, "Edited.")
    text = shown(fold(script, budget=8000))
    assert f"def calibrate(bed):\n{body.replace('depth=17)', 'depth=71)')}" in text["pump.py (excerpts)"]


def test_part_of_a_file_comes_in_whole_functions():
    script = begin().call("read_file", {"path": "pump.py"}, module("pump", 150))
    excerpts = shown(fold(script, budget=6000))["pump.py (excerpts)"]
    kept = [number for number in range(150) if f"pump_{number}(" in excerpts or f"pump_{number}_" in excerpts]
    assert 3 < len(kept) < 150 and "⋮" in excerpts
    assert [number for number in kept if function(f"pump_{number}") not in excerpts] == []


@pytest.mark.parametrize(
    ("path", "item"),
    [
        ("src/lüfter.py", "Drehzahl in src/lüfter.py begrenzen"),
        ("/srv/glass/src/fan.py", "把fan.py里的转速限制一下"),
        ("src/換気.py", "src/換気.py を直す"),
    ],
)
@pytest.mark.parametrize("is_own_plan", [False, True])
def test_a_file_that_the_plan_names_comes_whole_before_newer_ones(path, item, is_own_plan):
    script = begin().call("read", {"path": path}, module("fan", 12))
    for name in ("pump", "lamp", "vent", "door", "tank", "mist"):
        script.call("read", {"path": f"src/{name}.py"}, module(name, 30))
    if is_own_plan:
        script.call("update_plan", {"plan": [{"step": item, "status": "pending"}]}, "Plan updated")
    files = shown(fold(script, plan=None if is_own_plan else [item], budget=8000))
    assert files.get(f"{path} (whole)") == module("fan", 12)
    assert sum(title.endswith(".py (whole)") for title in files) < 7


NOTICES = [
    "File unchanged since last read. The content from the earlier Read tool_result is still current.",
    "<system-reminder>This file has not been modified since you read it.</system-reminder>",
    "文件自上次读取后未发生变化。",
    "Datei seit dem letzten Lesen unverändert.",
]


@pytest.mark.parametrize("notice", NOTICES)
def test_a_notice_that_a_file_is_unchanged_is_not_the_file(notice):
    script = begin().call("Read", {"file_path": "pump.py"}, module("pump", 2))
    text = fold(script.call("Read", {"file_path": "pump.py"}, notice))
    assert shown(text)["pump.py (whole)"] == module("pump", 2) and notice not in text


@pytest.mark.parametrize("notice", NOTICES[:2])
def test_nor_is_it_when_the_first_read_is_gone(notice):
    text = fold(begin().call("Read", {"file_path": "pump.py"}, notice))
    assert "pump.py" in section(text, "Files") and "### pump.py" not in text


def names_after(output):
    """The names that are listed when the working set is only for files."""
    script = begin().call("mcp__wiki__lookup", {"what": "all"}, f"{output} " + "and so it goes on and on " * 9)
    return set(section(fold(script, recent_files=1), "Names").split())


def test_names_are_kept_whole_in_any_script():
    names = [
        "daten/größen.csv",
        "отчёты/полив.xlsx",
        "资料/温室/浇水记录.md",
        "max_höhe",
        "données/été.json",
        "INV-20417",
    ]
    assert set(names) <= names_after("See " + " and ".join(names))


def test_phrases_and_table_cells_are_not_names():
    table = " ".join(f"| {row * 1.37:.3f} | {row * 10_007} | 2031-03-{row:02} |" for row in range(1, 9))
    found = names_after(
        f"Use pump_relay and/or read/write, e.g. he/she, ein/aus, öffnen/schließen, 开/关, km/h. {table}"
    )
    assert "pump_relay" in found
    assert [name for name in found if "/" in name or re.fullmatch(r"\d[\d.-]+", name)] == []


@pytest.mark.parametrize("folder", ["/home/ida/projekte/gewächshaus/", "C:\\Users\\ida\\projects\\greenhouse\\"])
def test_a_folder_that_the_files_share_is_said_once(folder):
    script = begin()
    for name in ("pump", "lamp", "vent", "door"):
        script.call("read", {"path": f"{folder}{name}.py"}, module(name, 1))
    files = section(fold(script.call("read", {"path": "/etc/hosts"}, "localhost")), "Files")
    assert files.count(folder) == 1 and "/etc/hosts" in files
    assert all(f"…/{name}.py" in files for name in ("pump", "lamp", "vent", "door"))


def test_ordinary_code_is_not_redacted():
    code = "token = lexer.next_token()\npassword = form.cleaned_data['password']\napi_key: str = os.environ['API_KEY']"
    assert shown(fold(begin().call("read", {"path": "login.py"}, code)))["login.py (whole)"] == code


def test_the_record_of_effects_comes_before_a_file_that_can_be_read_again():
    script = begin()
    for number in range(100):
        script.call("send_reminder", {"to": f"grower{number}@example.org"}, "Sent")
    text = fold(script.call("read", {"path": "pump.py"}, module("pump", 200)), budget=14_000)
    assert [number for number in range(100) if f"grower{number}@" not in section(text, "Calls with effects")] == []
    assert "### pump.py (excerpts)" in text


def test_a_file_that_a_command_cut_down_is_not_shown_as_it_was():
    script = begin().call("read", {"path": "beds.txt"}, "\n".join(f"bed {n} grows tomatoes" for n in range(6)))
    script.call("bash", {"command": "./reset"}, "").call("read", {"path": "beds.txt"}, "no beds are planted")
    assert shown(fold(script))["beds.txt (whole)"] == "no beds are planted"


def test_the_letters_of_an_escape_join_no_name():
    found = names_in(r'"body": "Done.\nThanks for%20pump_speed \u003cfan_limit" C:\tools\new_pump.py sed 10,1015p')
    assert set(found) == {"pump_speed", "fan_limit", "new_pump.py"}


def test_code_that_the_request_names_comes_before_the_rest_of_its_file():
    source = module("pump", 300) + "\n\ndef prime_the_pump(level):\n    return level * 17\n\n" + module("valve", 300)
    script = Script().user("Read the pump.").call("read", {"path": "pump.py"}, source).say("Read.")
    text = fold(script.user("Why does prime_the_pump overflow?").work(3), budget=30_000, target=2500)
    assert "def prime_the_pump(level):\n    return level * 17" in section(text, "Working set")


def test_output_that_cannot_be_had_again_comes_before_output_that_can():
    script = begin().call("close_the_books", {"month": 3}, lines(25, "ledger"))
    script.call("get_weather", {"day": 3}, lines(25, "forecast"))
    shown = section(fold(script, target=1200), "Working set")
    assert shown.count("ledger") > shown.count("forecast")


def test_in_mid_turn_a_small_window_keeps_room_for_the_next_reads():
    script, compactor, compacted = begin(), Compactor(budget=12_000), []
    for number in range(30):
        script.call("read", {"path": f"bed{number}.py"}, lines(190, f"bed{number}"))
        compacted.append(compactor.prepare(script.messages).report.compacted)
    assert sum(compacted) > 3 and not any(one and following for one, following in pairwise(compacted))


EXCERPT = [
    "    depth = probe(bed, tries=3)",
    "    log_depth(depth, bed)",
    "    n = 1",
    "    return open_valve(bed, 30,",
]


@pytest.mark.parametrize(
    ("old", "new", "changed"),
    [
        ("open_valve(bed, 30,\n        slowly)", "open_valve(bed, 45,\n        fast)", [3]),
        ("30,\n        slowly)", "45,\n        fast)", [3]),
        ("30,\n        slowly)", "15,\n30,\n        slowly)", [3]),
        ("1\n    return open_valve(bed, 30,\n        slowly)", "2\n    return shut()", [2, 3]),
        ("    n = 1\n    return open_valve(bed, 30,\n        slowly)", "    return shut()", [2, 3]),
        ("def water(bed):\n    depth = probe(bed", "def water(row):\n    depth = probe(row", [0]),
        ("(bed):\n    depth", "(row):\n    level", [0]),
        ("(bed):\n" + "\n".join(EXCERPT) + "\n        slowly)", f"(bed):\n{EXCERPT[1]}\n    return 0", [0, 2, 3]),
        ("30,\n        slowly)", "30,\n        fast)", []),
        ("(bed):\n    depth", "(bed, hour):\n    depth", []),
        ("tries=3)\n    sleep(1)", "tries=4)\n    sleep(2)", []),
    ],
)
@pytest.mark.parametrize("ending", ["", "\n"])
def test_an_edit_that_reaches_beyond_an_excerpt_takes_out_just_the_lines_that_it_changed(old, new, changed, ending):
    script = begin().call("read", {"path": "pump.py", "offset": 40, "limit": 4}, "\n".join(EXCERPT) + ending)
    script.call("edit", {"path": "pump.py", "old_string": old, "new_string": new}, "Edited.")
    text = shown(fold(script))["pump.py (excerpts)"]
    assert [at for at, line in enumerate(EXCERPT) if line not in text.split("\n")] == changed
    assert new.strip() in text


@pytest.mark.parametrize(
    "old", ["x = wait(bed, seconds=45, tries=3)", "seconds=45, tries=3)\n    done()", "wait(bed, seconds=45"]
)
def test_what_an_edit_wrote_goes_when_a_later_one_changes_it_among_other_text(old):
    script = begin()
    for before, after in [("bed, seconds=30, tries", "bed, seconds=45, tries"), (old, old.replace("45", "60"))]:
        script.call("edit", {"path": "pump.py", "old_string": before, "new_string": after}, "Edited.")
    text = shown(fold(script))["pump.py (excerpts)"]
    assert "seconds=60" in text and "seconds=45" not in text


def test_a_bracket_at_the_edge_of_an_excerpt_is_no_sign_of_an_edit():
    excerpt = "} else {\n    close_valve(bed);\n}"
    script = begin().call("read", {"path": "pump.js", "offset": 40, "limit": 3}, excerpt)
    script.call("edit", {"path": "pump.js", "old_string": "}\nif (dry) {\n}", "new_string": "water();"}, "Edited.")
    assert excerpt in shown(fold(script))["pump.js (excerpts)"]
