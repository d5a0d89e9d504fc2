"""Each preset does what its page says, and keeps the first three promises."""

import json
import logging
import os
import re
from dataclasses import fields, replace
from pathlib import Path

import pytest
from support.dialects import CHAT, TEXTUAL, text_of
from support.histories import Script, conversation, lines
from support.paths import FIXTURES

from ctxfold import Compactor, Config, InvalidInput, count_tokens, validate
from ctxfold._settings.config import is_given
from ctxfold._settings.presets import PRESETS

GOLDEN = FIXTURES / "presets"
presets = pytest.mark.parametrize("preset", PRESETS)


def play(script, **settings):
    compactor = Compactor(**settings)
    return [compactor.prepare(script.messages[:length]) for length in script.requests]


def session(dialect=CHAT, rounds=12):
    script = Script(dialect)
    for n in range(rounds):
        script.user(f"Task {n}: tidy module {n}.")
        script.call("Read", {"file_path": f"src/m{n}.py"}, lines(30, f"m{n}"))
        script.call("Write", {"file_path": f"src/new{n}.py", "content": lines(12, f"new{n}")}, "Written.")
        script.call("Bash", {"command": f"make {n}"}, f"Error: no rule {n}\n" * (n == 1) + lines(12, f"make{n}"))
        script.call("lookup_order", {"id": n}, lines(10, f"order{n}")).say(f"Module {n} is tidy.")
    return script


@presets
@pytest.mark.parametrize("seed", [1, 3])
def test_it_fits_is_valid_and_loses_nothing(preset, dialect, seed, tmp_path):
    script = conversation(dialect, seed, broken=seed == 3 and dialect is not TEXTUAL)
    snips = "snip" in PRESETS[preset]["layers"]
    compactor = Compactor(preset=preset, budget=4000, history_turns=2 if seed == 1 and snips else None)
    for length in script.requests:
        request = dialect.body(script.messages[:length])
        view = compactor.prepare(request)
        assert count_tokens(view.request) <= 4000 and validate(view.request) == []
        dialect.check(view.messages)
        assert compactor.restore(json.loads(json.dumps(view.request))) == request


@presets
def test_golden_views(preset):
    """After a change that is meant, run this with UPDATE_GOLDEN=1 and read the difference."""
    views = play(session(rounds=20), preset=preset, budget=11_000)
    acted = [f"request {n}: {view.report}" for n, view in enumerate(views) if view.report.compacted]
    shown = [f"{m['role']}: {m.get('content') or ''}{m.get('tool_calls') or ''}" for m in views[-1].messages]
    text = re.sub(r"(?m)^(.*: the queue holds .*\n)(?:.*: the queue holds .*\n)+", r"\1...\n", "\n".join(acted + shown))
    text = re.sub(r"(?m)^(.{200}).+", r"\1...", text) + "\n"
    if os.environ.get("UPDATE_GOLDEN"):
        (GOLDEN / f"{preset}.txt").write_text(text, encoding="utf-8")
    assert text == (GOLDEN / f"{preset}.txt").read_text(encoding="utf-8")


def test_a_setting_wins_over_the_preset_even_at_its_usual_default():
    assert Config(preset="claude-code").headroom == 13_000
    assert Config(preset="claude-code", headroom=0).headroom == 0
    assert Compactor(Config(tail=0.2), preset="claw-code").config.tail == 0.2
    assert Compactor(Config(preset="claw-code"), preset="offload").config.min_messages == 0
    with pytest.raises(InvalidInput, match="did you mean 'openclaw'"):
        Config(preset="open-claw")


@pytest.mark.parametrize(
    ("preset", "window", "trigger"),
    [("claude-code", 200_000, 167_000), ("claude-code", 8000, 4801), ("openclaw", 200_000, 180_000)],
)
def test_the_published_triggers_scale_down(preset, window, trigger):
    assert Compactor(preset=preset, window=window).prepare(Script().user("Hi.").messages).report.trigger == trigger


@pytest.mark.parametrize(("preset", "steps"), [(None, 3), ("claude-code", 1), ("offload", 1)])
def test_only_the_default_widens_its_tail_in_a_small_window(preset, steps):
    script = Script().user("Go.").work(12, size=25)
    step = count_tokens(script.messages[-2:])
    view = Compactor(preset=preset, budget=20_000, layers=["fold"], tail=int(0.45 * step)).compact(script.messages)
    assert len(script.messages) - view.report.messages_folded == 2 * steps


def test_claude_code_clears_early_and_leaves_a_write_its_path(dialect):
    script = session(dialect, rounds=5)
    view = Compactor(preset="claude-code", budget=int(1.8 * count_tokens(script.messages))).prepare(script.messages)
    shown = text_of(view.messages)
    dialect.check(view.messages)
    assert view.report.compacted and not view.report.messages_folded
    assert "m0 9:" not in shown and "make0 9:" not in shown and "src/new0.py" in shown
    assert ("new0 9:" in shown) == (dialect.name == "gemini")  # Its calls are signed.
    assert "order0 9:" in shown and "make4 9:" in shown


def test_a_write_without_its_arguments_is_still_counted_as_a_call_and_short_ones_stay():
    short = {"file_path": "a.py", "old_string": lines(4, "old"), "new_string": lines(4, "new")}
    script = Script().user("Go.").call("Edit", short, "Edited.")
    for n in range(12):
        script.call("Write", {"file_path": f"new{n}.py", "content": lines(30)}, "Written.")
    view = Compactor(preset="claude-code", budget=10_000).prepare(script.messages)
    assert "Long arguments removed" in text_of(view.messages) and view.messages[:3] == script.messages[:3]
    assert count_tokens(view.messages) <= view.report.tokens_after


def test_claude_code_attaches_the_five_most_recent_files_within_their_caps():
    script = Script().user("Read them.")
    for n in range(8):
        script.call("Read", {"file_path": f"f{n}.py"}, lines(700 if n == 6 else 20, f"f{n}"))
    view = Compactor(preset="claude-code", window=200_000, tail=0, target=0.99).compact(script.work(40, 80).messages)
    files = re.findall(r"(?s)### (\S+) .*?\n```\n(.*?)\n```", view.messages[0]["content"])
    assert [path for path, _ in files] == [f"f{n}.py" for n in range(3, 8)]
    assert 4500 < count_tokens([CHAT.user(files[3][1])]) <= 5000


def test_files_come_back_fresh_through_a_reader():
    def read(path):
        return {"a.py": "def changed_on_disk(): ..."}.get(path) or Path(path).read_text()

    script = Script().user("Go.")
    for path in ("a.py", "gone.py"):
        script.call("Read", {"file_path": path}, f"def as_first_seen_in_{path[0]}(): ...")
    shown = text_of(Compactor(budget=9000, read_file=read).compact(script.work(12).messages).messages)
    assert "### a.py (whole; read again just now)" in shown and "def changed_on_disk" in shown
    assert "def as_first_seen_in_a" not in shown and "def as_first_seen_in_g" in shown


def test_a_limit_on_messages_advances_in_batches_and_keeps_a_user_message_first():
    views = play(Script().user("Go.").work(40, 8), preset="claude-code", window=200_000, history_messages=20)
    assert [n for n, view in enumerate(views) if view.report.compacted] == [15, 21, 27, 33, 39]
    assert all(len(view.messages) <= 31 and view.messages[0]["role"] == "user" for view in views)
    assert " snipped ref=" in text_of(views[-1].messages[0])


def test_snipping_does_not_throw_a_checkpoint_away():
    script = Script().user("Never touch the lock file.").work(8).say("Done.")
    compactor = Compactor(preset="openclaw", budget=50_000, history_turns=2, tail_turns=0)
    assert compactor.compact(script.messages).report.messages_folded
    for _ in range(3):
        for n in range(4):
            script.user(f"Next {n}.").work(3).say("Done.")
        view = compactor.prepare(script.messages)
        assert view.report.compacted and "Never touch the lock file." in text_of(view.messages[0])


def test_openclaw_cuts_a_result_at_a_line_end_and_keeps_its_head():
    view = Compactor(preset="openclaw", budget=8000).prepare(Script().user("Go.").call("bash", {}, lines(900)).messages)
    marker, *kept, ending = view.messages[-1]["content"].split("\n")
    assert " clipped ref=" in marker and ending == "[… the rest left out …]"
    assert "\n".join(kept) == lines(len(kept)) and 1700 < view.report.tokens_after < 2100


def test_openclaw_replaces_results_from_the_oldest_on_and_keeps_three_turns():
    views = play(session(rounds=14), preset="openclaw", budget=14_000)
    first = next(view for view in views if view.report.compacted)
    stubs = [
        " cleared ref=" in m["content"] for m in first.messages if m["role"] == "tool" and m["content"] != "Written."
    ]
    assert stubs == sorted(stubs, reverse=True) and any(stubs) and first.report.tokens_before > 0.75 * 14_000
    forced = Compactor(preset="openclaw", budget=50_000).compact(session().messages)
    assert forced.messages[0]["content"].endswith("\nTask 9: tidy module 9.")
    assert forced.messages[1:] == session().messages[-29:]


def test_openclaw_prunes_once_the_cache_has_expired(monkeypatch):
    script, compactor = session(), Compactor(preset="openclaw", budget=24_000, clear_target=0.3)
    for now, compacted in ((0.0, False), (200.0, False), (600.0, True)):
        monkeypatch.setattr("time.time", lambda now=now: now)
        assert compactor.prepare(script.user(f"At {now}.").messages).report.compacted == compacted


def test_claw_code_keeps_four_messages_past_ten_thousand_tokens_and_its_checkpoint_does_not_grow():
    views = play(Script().user("Go.").work(120), preset="claw-code", window=200_000)
    made = [view for view in views if view.report.compacted]
    assert max(view.report.tokens_after for view in views) <= 10_000 and len(made) > 3
    assert all(len(view.messages) == 5 and view.report.tokens_after < 5000 for view in made)
    short = Script().user("Go.").work(1, 900).messages
    assert Compactor(preset="claw-code", window=200_000).prepare(short).messages == short


def test_offload_gives_paths_that_hold_the_full_text_and_keeps_failures(tmp_path):
    script = session(rounds=5).call("bash", {"command": "cat big"}, lines(400, "big"))
    shown = text_of(Compactor(preset="offload", budget=12_000, store=tmp_path).prepare(script.messages).messages)
    held = [Path(path).read_text() for path in re.findall(r"Full text: (\S+)", shown)]
    assert lines(30, "m0") in held and lines(400, "big") in held
    assert "big 1:" in shown and "big 200:" not in shown and "m0 9:" not in shown
    assert f"Error: no rule 1\n{lines(12, 'make1')}" in shown


def test_notify_announces_a_compaction(caplog):
    with caplog.at_level(logging.WARNING, "ctxfold"):
        Compactor(budget=5000).prepare(session().messages)
        assert not caplog.records
        Compactor(budget=5000, notify=True).prepare(session().messages)
    assert "compacted the conversation from" in caplog.text


def test_a_copy_with_other_settings_still_leaves_the_rest_unset():
    config = Config(preset="offload", cache_write=1.25, budget="8k")
    copy = replace(replace(config, budget="9k"), timing="cost")
    assert copy == Config(preset="offload", cache_write=1.25, budget="9k", timing="cost")
    assert {one.name for one in fields(copy) if is_given(copy, one.name)} == {
        "preset",
        "cache_write",
        "budget",
        "timing",
    }
    for preset in (None, *PRESETS):
        assert replace(config, preset=preset) == Config(preset=preset, cache_write=1.25, budget="8k")
