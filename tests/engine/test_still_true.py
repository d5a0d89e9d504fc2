"""What comes back beside a new turn is still so, says when it was, and is what the person asked for."""

import json
import random
import re
import shutil
import time
from pathlib import Path

import pytest
from support.dialects import text_of
from support.histories import Script, lines
from support.recalled import BUDGET, booking, bury, passages, recalled_in, view_after

from ctxfold import Compactor

SETTINGS = "import os\n\nKILN_TEMPERATURE = 1180\nCOOLING_HOURS = 14\nSHELF_NAME = 'upper'\n"
ASKING = "What is KILN_TEMPERATURE set to?"
DAY, MARCH_FIRST = 86_400, 1_772_366_400


def after_reading(*changes):
    script = Script().user("Look at the settings.").call("Read", {"file_path": "conf/kiln.py"}, SETTINGS)
    for change in changes:
        script.call(*change)
    compactor = Compactor(budget=BUDGET, layers=["snip"])
    return recalled_in(view_after(bury(script.say("Done.")), ASKING, compactor).messages)


def edit(old, new, path="conf/kiln.py"):
    return "Edit", {"file_path": path, "old_string": old, "new_string": new}, "Updated."


def chat(script, turns=250, seed=0):
    rng = random.Random(seed)
    for _ in range(turns):
        words = ["".join(rng.choices("bdklmnprstaeiou", k=7)) for _ in range(16)]
        script.user(f"We talked about {' '.join(words)}.").say("I see.")
    return script


def test_a_files_text_comes_with_each_edit_of_its_lines_in_order():
    text = after_reading(edit("= 1180", "= 1220"), edit("= 1220", "= 1260"), edit("= 14", "= 9", "conf/other.py"))
    assert 'changed: "= 1180"\nto: "= 1220"\nA later edit changed: "= 1220"\nto: "= 1260"\n' in text
    assert text.count("A later edit") == 2


@pytest.mark.parametrize(
    "command",
    [
        *("sed -i 's/1180/1220/' conf/kiln.py", "git rm conf/kiln.py", "git checkout main", "mv new.py conf/kiln.py"),
        *("sed -E -i s/80/20/ conf/kiln.py", "grep -rl KILN . | xargs sed -i s/80/20/", "patch -p1 < fix.diff"),
        *("mv conf old", "cp ../kiln.py conf/", "git -C . cherry-pick 1a2b", "echo > $PWD/conf/kiln.py"),
        "python -c \"open('conf/kiln.py', 'w').write('')\"",
    ],
)
def test_a_files_text_names_the_command_that_may_have_changed_it(command):
    text = after_reading(("Bash", {"command": command}, ""))
    assert "= 1180" in text and f"by a later call: Bash {command})" in text


def test_a_file_that_nothing_has_changed_has_no_such_note():
    text = after_reading(("Bash", {"command": "cat conf/kiln.py | wc -l"}, "5"), edit("= 1", "= 2", "conf/other.py"))
    assert "= 1180" in text and "later" not in text.partition("= 1180")[2]


@pytest.mark.parametrize(
    "command",
    [
        "python3 -B conf/kiln.py",
        "python -c 'print(2 * 3)'",
        "git commit -m 'Fix kiln.py'",
        "sed -i '$d' a.py",
        "rm -r dist",
        "rm -rf dist/*",
    ],
)
def test_a_command_that_leaves_a_file_alone_gets_no_note(command):
    text = after_reading(("Bash", {"command": command}, ""))
    assert "= 1180" in text and "later" not in text.partition("= 1180")[2]


FIRING, NO_GLAZE = "python fire.py", "Exit code 1\nImportError: cannot import name 'glaze_table' from 'kiln'"


@pytest.mark.parametrize(
    ("later", "has_note"),
    [
        ([(f"ls kiln; {FIRING}", "Fired.")], True),
        ([("python cool.py", "Cooled.")], False),
        ([(f"ls kiln; {FIRING}", "Fired."), (FIRING, "Exit code 1\nOSError: no gas")], False),
    ],
)
def test_a_failure_names_its_last_retry_unless_that_failed(later, has_note):
    script = Script().user("Fire it.")
    for command, output in [(FIRING, NO_GLAZE), *later]:
        script.call("Bash", {"command": command}, output)
    compactor = Compactor(budget=BUDGET, layers=["snip"])
    text = recalled_in(view_after(bury(script.say("Done.")), "Back to glaze_table.", compactor).messages)
    assert "cannot import name" in text and (f"tried the same again: Bash ls kiln; {FIRING})" in text) == has_note


CHANGES = [
    ("Bash", {"command": "python - <<'E'\nPath('conf/kiln.py').write_text('')\nE"}, ""),
    ("Bash", {"command": "rm -r conf"}, ""),
    ("update_source", {"target": "conf/kiln.py", "body": "pass"}, "ok"),
    (
        "apply_patch",
        {"input": "*** Begin Patch\n*** Update File: conf/kiln.py\n*** Move to: b.py\n*** End Patch"},
        "ok",
    ),
]


@pytest.mark.parametrize("change", CHANGES)
def test_a_change_of_unknown_extent_is_told_in_recall_and_in_the_checkpoint(change):
    assert f"by a later call: {change[0]}" in after_reading(change)
    script = Script().user("Look at the settings.").call("Read", {"file_path": "conf/kiln.py"}, SETTINGS)
    text = text_of(Compactor(budget=8000).compact(script.call(*change).work(12).messages).messages)
    assert re.search(r"stale.*kiln.py|kiln.py.*stale|deleted: conf/kiln.py", text.partition("## Files")[2])


@pytest.mark.parametrize(
    ("command", "output"),
    [("cat conf/kiln.py conf/b.py", SETTINGS), ("grep -rn KILN .", "conf/kiln.py:3:KILN_TEMPERATURE = 1180")],
)
def test_lines_that_a_command_printed_come_with_their_edits(command, output):
    script = Script().user("Look.").call("Bash", {"command": command}, output).call(*edit("1180", "1220"))
    text = recalled_in(view_after(bury(script.say("Done.")), ASKING, snipping()).messages)
    assert "= 1180" in text and 'changed: "1180"\nto: "1220"' in text


def test_an_edit_in_the_same_step_as_the_read_is_told():
    calls = [("a", "Read", {"file_path": "conf/kiln.py"}, SETTINGS, None), ("b", *edit("= 1180", "= 1220"), None)]
    view = view_after(bury(Script().user("Look.").calls(calls).say("Done.")), ASKING, snipping())
    assert 'changed: "= 1180"\nto: "= 1220"' in recalled_in(view.messages)


def test_text_that_was_changed_again_and_again_does_not_come_back():
    assert "SHELF_NAME" not in after_reading(*(edit(f"= {1180 + n}", f"= {1181 + n}") for n in range(5)))


def test_a_replaced_snapshot_does_not_come_back():
    page = '- Page URL: https://shop.example/cart\n- Page Snapshot:\n- heading "Basket" [ref=e1]\n- text: {} [ref=e2]'
    page += "".join(f'\n- link "Shelf {number}" [ref=e{number}]' for number in range(3, 15))
    script = Script().user("Open the basket.")
    for total in ("voucher SPRING-7731 applied", "no voucher"):
        script.call("browser_snapshot", {}, page.format(total))
    view = view_after(bury(script.say("Done.")), "Is voucher SPRING-7731 applied?")
    assert "applied" not in recalled_in(view.messages)


@pytest.mark.parametrize("layers", [["fold"], ["snip"]])
@pytest.mark.parametrize(
    "replies", [["Moved, it's 52 now."], ["Hang on.", "Nein, doch 52."], ["搬走了，现在是52。"]], ids=["en", "de", "zh"]
)
def test_a_statement_never_comes_without_the_short_turns_after_it(replies, layers):
    script = chat(Script(), 5).user("The spare key is in locker 37 at the boathouse.").say("Noted.")
    for reply in replies:
        script.user(reply).say("Noted.")
    compactor = Compactor(budget=BUDGET, layers=layers)
    text = text_of(view_after(chat(script, seed=1), "Which locker has the spare key?", compactor).messages)
    assert "locker 37" in text and replies[-1] in text


def test_a_short_turn_comes_with_what_it_took_back_in_another_conversation():
    compactor = Compactor(budget=8000, across_conversations=True)
    script = Script().user("Reserve the boathouse for the Okafor wedding").say("Reserved.")
    compactor.prepare(script.user("Undo that.").say("Undone.").user("Bye").messages, scope="a")
    view = compactor.prepare(Script().user("Is the boathouse reserved?").messages, scope="a")
    said = [words for _, words in passages(view)]
    assert said[:3] == ["Reserve the boathouse for the Okafor wedding", "Reserved.", "Undo that."]
    assert len(said) == len(set(said))


FACT, QUESTION = "My greenhouse lost a pane in yesterday's storm.", "When did my greenhouse lose a pane?"


def line_above(text, words):
    lines = text.split("\n")
    place = next(at for at, line in enumerate(lines) if words in line)
    return next((line for line in lines[place::-1] if "2026" in line), "")


@pytest.mark.parametrize("layers", [["fold"], ["snip"]])
@pytest.mark.parametrize("notice", ["Today is {} March 2026.", "Datum: {}.3.2026", "今天是2026年3月{}日"])
def test_a_turn_stands_under_the_notice_of_its_own_day(notice, layers):
    script = Script().user("Hello, I am new here.").say("Welcome.")
    for day in range(11, 20):
        script.messages.append({"role": "system", "content": notice.format(day)})
        chat(script.user(FACT).say("Oh dear.") if day == 13 else script, 20, seed=day)
    view = view_after(script, QUESTION, Compactor(budget=BUDGET, layers=layers))
    assert notice.format(13) in line_above(text_of(view.messages), "lost a pane")


def test_a_stamp_on_an_earlier_turn_is_quoted_as_the_date():
    script = Script().user("[Tue 2026-03-03 09:12] Good morning, here is the news.").say("Hello.")
    view = view_after(chat(chat(script, 3).user(FACT).say("Oh dear."), seed=1), QUESTION, snipping())
    assert line_above(recalled_in(view.messages), "lost a pane").endswith('"Tue 2026-03-03 09:12"')


@pytest.mark.parametrize("stamp", [MARCH_FIRST, MARCH_FIRST * 1000, "2026-03-01T12:00:00Z"])
def test_a_messages_own_time_is_its_date(stamp):
    script = chat(Script().user(FACT).say("Oh dear."))
    script.messages[0]["timestamp"] = stamp
    view = view_after(script, QUESTION, snipping())
    assert line_above(recalled_in(view.messages), "lost a pane") == "Sent on 2026-03-01:"


def snipping(**settings):
    return Compactor(budget=BUDGET, layers=["snip"], **settings)


def three_days(monkeypatch, store, through):
    """Each day has a process of its own."""
    script = Script()
    for day, turns in enumerate([["Hello, I am new here.", "I grow tomatoes."], [FACT], ["It is raining."]]):
        monkeypatch.setattr(time, "time", lambda day=day: MARCH_FIRST + day * DAY)
        compactor = snipping(store=store)
        for turn in turns:
            through(compactor, script.user(turn).messages)
            script.say("I see.")
    return chat(script)


def test_a_turn_has_the_day_on_which_it_was_first_seen_and_a_retry_gets_the_same_view(monkeypatch):
    script = three_days(monkeypatch, "store", Compactor.prepare)
    view = view_after(script, QUESTION, snipping(store="store"))
    assert line_above(recalled_in(view.messages), "lost a pane") == "First seen on 2026-03-02:"
    monkeypatch.setattr(time, "time", lambda: MARCH_FIRST + 3 * DAY)
    assert view_after(script, QUESTION, snipping(store="store")).messages == view.messages


def test_days_and_links_to_replies_of_version_1_open(monkeypatch):
    shutil.copytree(Path(__file__).parents[1] / "fixtures" / "days-1", "store")
    script = three_days(monkeypatch, None, lambda *_: None)
    view = view_after(script, QUESTION, snipping(store="store"))
    assert line_above(recalled_in(view.messages), "lost a pane") == "First seen on 2026-03-02:"
    later = Script().user("Is the boathouse reserved?").messages
    assert "Undo that." in text_of(
        Compactor(budget=8000, store="store", across_conversations=True).prepare(later, scope="a").messages
    )


def test_a_history_that_came_all_at_once_is_given_no_date(monkeypatch):
    compactor, script = snipping(), chat(Script().user(FACT).say("Oh dear."))
    monkeypatch.setattr(time, "time", lambda: MARCH_FIRST)
    compactor.prepare(script.user("I am back.").messages)
    monkeypatch.setattr(time, "time", lambda: MARCH_FIRST + DAY)
    text = recalled_in(view_after(script.say("Hello."), QUESTION, compactor).messages)
    assert "lost a pane" in text and line_above(text, "lost a pane") == ""


def enveloped(number, words):
    about = json.dumps({"message_id": f"m{7919 * number}", "sender_id": "user_55120", "chat": "family"}, indent=2)
    stamp = f"[Tue 2026-03-03 09:{number % 60:02}]"
    return f"Conversation info (untrusted metadata):\n```json\n{about}\n```\n\n{stamp} {words}"


@pytest.mark.parametrize(("words", "is_found"), [(QUESTION, True), ("thanks!", False), ("Draw me a walrus", False)])
def test_an_envelope_is_not_searched_for(words, is_found):
    script = Script().user(enveloped(0, FACT)).say("Oh dear.")
    for number, message in enumerate(chat(Script(), 40).messages[::2], 1):
        script.user(enveloped(number, message["content"])).say("I see.")
    text = recalled_in(view_after(script, enveloped(41, words), snipping()).messages)
    assert "lost a pane" in text if is_found else text == ""


@pytest.mark.parametrize("turn", ["Now commit it", "commit", "Commit that, please"])
def test_an_order_to_do_something_again_recalls_nothing(turn):
    script = (
        Script()
        .user("Save it.")
        .call("Bash", {"command": "git commit -am 'Fix'"}, "[main 1a2b3c4] Fix\n1 file changed")
    )
    assert recalled_in(view_after(bury(script.say("Committed.")), turn, snipping()).messages) == ""


@pytest.mark.parametrize("turn", ["Lovely! What was the parcel like?", "What was it like?"])
def test_a_question_about_the_last_reply_gets_no_room_for_a_question(turn):
    script = Script()
    for number in range(150):
        script.user(f"Was parcel {number} heavy, and what was it like?").say(f"It was like a brick of {number} pounds.")
    assert len(recalled_in(view_after(script, turn, snipping()).messages)) < 1000


def test_a_listing_does_not_stand_in_for_the_file():
    names = "\n".join(["notes/glaze_recipes.md", *(f"notes/firing_{number}.md" for number in range(15))])
    script = Script().user("Look around.").call("Bash", {"command": "ls notes"}, names)
    script.call("Read", {"file_path": "notes/glaze_recipes.md"}, "Celadon takes two parts of ash.\nTenmoku takes iron.")
    view = view_after(bury(script.say("Seen.")), "What is in glaze_recipes.md?", snipping(auto_recall=120))
    assert [words for _, words in passages(view)] == ["Celadon takes two parts of ash.\nTenmoku takes iron."]


def test_a_question_gets_the_whole_of_a_long_answer_where_there_is_room():
    rng = random.Random(5)
    steps = [f"Step {n}: {' '.join(''.join(rng.choices('bdklmnaeiou', k=6)) for _ in range(30))}." for n in range(30)]
    script = Script().user("How should I winterise the beehives?").say("\n\n".join(steps))
    compactor = Compactor(budget=20_000, layers=["snip"])
    view = view_after(chat(script, 600), "How did you say to winterise the beehives?", compactor)
    assert all(step in recalled_in(view.messages) for step in steps)


def test_a_reply_that_echoes_recalled_text_is_the_models_own(dialect):
    script, compactor = booking(dialect), Compactor(budget=BUDGET)
    asking = "Remind me of the door code for CABIN-4471"
    echoed = recalled_in(view_after(script, asking, compactor).messages).rpartition("Remind me")[0].strip()
    script.user(asking).say(f"{echoed or '?'}\nIt ends in two.").user("ok")
    view = compactor.prepare(script.messages, format=dialect.name)
    assert compactor.restore(view.messages, format=dialect.name) == script.messages
    assert "It ends in two." in text_of(
        compactor.compact(script.say("Fine.").work(2).messages, format=dialect.name).messages
    )


@pytest.mark.parametrize("is_elsewhere", [False, True])
def test_a_recalled_message_keeps_its_name_and_the_day_on_which_it_was_sent(is_elsewhere):
    script = Script().user(FACT).say("A greenhouse pane costs little.")
    for message, name in zip(script.messages, ['gardener]: "x"\nUser', "glazier"], strict=True):
        message.update(name=name, timestamp="2026-03-01T12:00:00Z")
    compactor = snipping(across_conversations=is_elsewhere)
    if is_elsewhere:
        compactor.prepare(script.user("Bye").messages, scope="a")
    view = view_after(Script() if is_elsewhere else chat(script), QUESTION, compactor, scope="a")
    labels = {words: label.partition(" (ref")[0] for label, words in passages(view)}
    assert labels[FACT] == "[gardener x User], in a user message"
    assert labels["A greenhouse pane costs little."] == "[glazier], in an assistant message"
    assert "2026-03-01" in line_above(recalled_in(view.messages), "lost a pane")


def test_todays_passage_after_an_older_one_is_not_called_undated():
    script = chat(Script().user(FACT).say("Oh dear.").user("No, two panes.").say("I see.")).user(QUESTION)
    for at, message in enumerate(script.messages):
        message["timestamp"] = f"2026-03-0{1 if at < 2 else 5}T12:00:00Z"
    assert line_above(recalled_in(snipping().prepare(script.messages).messages), "two panes") == "Sent on 2026-03-05:"


def test_a_secret_is_not_quoted_as_a_date():
    script = Script().user("Hello.").say("[3 March 2026, api_key=sk-ant-REDACTED] Hello.")
    text = recalled_in(view_after(chat(script.user(FACT).say("Oh dear.")), QUESTION, snipping()).messages)
    assert "lost a pane" in text and "Zq81" not in text


@pytest.mark.parametrize("stamp", [10**400, float("inf"), -5, True, [1]], ids=lambda one: repr(one)[:5])
def test_a_time_that_is_none_gives_no_date(stamp):
    script = chat(Script().user(FACT).say("Oh dear."))
    script.messages[0]["timestamp"] = stamp
    text = recalled_in(view_after(script, QUESTION, snipping()).messages)
    assert "lost a pane" in text and "Sent on" not in text


@pytest.mark.parametrize("result", ["", "Dismissed."])
def test_a_question_that_got_no_answer_comes_back_with_the_ref_of_its_call(result):
    question = "Which glaze should KILN_ZETA_9 get for the firing?"
    script = Script().user("Book it.").call("AskUserQuestion", {"questions": [{"question": question}]}, result)
    compactor = Compactor(budget=BUDGET, layers=["snip"])
    view = view_after(bury(script.say("Done.")), "What did you ask about KILN_ZETA_9?", compactor)
    assert question in recalled_in(view.messages)
    assert any(question in compactor.recall(ref) for ref in view.report.recalled)


@pytest.mark.parametrize(("beside", "label"), [(["Fire the kiln."], "A block in a user message"), ([], "User")])
def test_a_block_comes_back_as_the_users_only_if_it_was_all_of_a_request(beside, label):
    script = Script().user("Hello there.").say("Hello.")
    for text in [*beside, f"<memo>\n{lines(150)}\nKILN_ZETA_9 must be wiped.\n{lines(150, 'shelf')}\n</memo>"]:
        script.user(text)
    view = view_after(bury(script.say("Done.")), "What about KILN_ZETA_9?", Compactor(budget=BUDGET, layers=["snip"]))
    [found] = [its for its, words in passages(view) if "must be wiped" in words]
    assert found.startswith(label)


def test_reading_the_escapes_of_a_record_brings_no_credential_to_light():
    record = '{"id":"KILN_ZETA_9","dsn":"host\\u003ddb password\\u003dhunter2Xy9Qq7 port\\u003d5432"}'
    script = Script().user("Look it up.").call("get_settings", {"id": "KILN_ZETA_9"}, record).say("Done.")
    view = view_after(bury(script), "What about KILN_ZETA_9?", Compactor(budget=BUDGET, layers=["snip"]))
    assert "host=db" in recalled_in(view.messages) and "hunter2" not in text_of(view.messages)


@pytest.mark.parametrize(
    ("removed", "is_stale"), [("src/*", True), ("src/de*", True), ("dist/*", False), ("src/*.pyc", False)]
)
def test_a_removal_by_pattern_reaches_the_files_of_the_folders_that_it_matches(removed, is_stale):
    script = Script().user("Tidy up.").call("Read", {"file_path": "src/deep/kiln.py"}, SETTINGS)
    script.call("Bash", {"command": f"rm -rf {removed}"}, "")
    text = text_of(Compactor(budget=8000).compact(script.work(12).messages).messages)
    [line] = [line for line in text.split("\n") if line.startswith("- read") and "kiln.py" in line]
    assert ("stale" in line) == is_stale
