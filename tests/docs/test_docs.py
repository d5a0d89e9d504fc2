"""The examples in the README and the docs work, their links lead somewhere, and their generated parts are current."""

import json
import re
import runpy
import shlex
import shutil
from dataclasses import fields
from pathlib import Path

import pytest
from support.dialects import CHAT
from support.pages import PAGES, QUICK_STARTS, blocks, broken_links, links, name_of
from support.paths import ROOT

from ctxfold import Config, __version__, count_tokens
from ctxfold._cli.arguments import parser

GENERATOR = runpy.run_path(str(ROOT / "docs" / "generate.py"))


def pages_with(language):
    pages = [page for page in PAGES if blocks(page, language) and page not in QUICK_STARTS]
    return pytest.mark.parametrize("page", pages, ids=name_of)


@pytest.fixture(autouse=True)
def examples():
    shutil.copytree(ROOT / "examples", "examples")


@pages_with("python")
def test_python_examples(page):
    exec("\n".join(blocks(page, "python")), {})


@pages_with("sh")
def test_commands(page, run):
    commands = re.findall(r"(?m)(?:^|/)ctxfold (.*)", "".join(blocks(page, "sh")))
    assert commands
    for command in commands:
        assert run(*shlex.split(command))[0] == 0


@pages_with("toml")
def test_config_files(page):
    for text in blocks(page, "toml"):
        Path("ctxfold.toml").write_text(text)
        assert Config.load() != Config(store=Config.load().store)


def test_the_example_uses_guard_and_fold(run):
    _, out, err = run("compact", "examples/session.json", "--budget", "5000")
    assert re.findall(r"(?m)^  (\w+)", err) == ["guard", "fold"]
    CHAT.check(json.loads(out)["messages"])
    assert count_tokens(json.loads(out)) <= 5000 and "Never edit orders.csv." in out


@pytest.mark.parametrize("part", GENERATOR["PARTS"])
def test_generated_parts_are_current(part):
    page, expected = GENERATOR["current"](part)
    assert page.read_text(encoding="utf-8") == expected, "run python docs/generate.py"


def test_every_setting_is_documented_with_its_default():
    rows = dict(re.findall(r"(?m)^\| `(\w+)` \|(.*?)\|", GENERATOR["settings"]()))
    assert rows.keys() == {setting.name for setting in fields(Config)}
    for name, default in rows.items():
        if default.strip():
            assert Config(**{name: default.strip()}) == Config()


def test_every_command_is_documented():
    commands = re.findall(r"(?m)^    (\w+) ", parser().format_help())
    page = (ROOT / "docs/reference/command.md").read_text(encoding="utf-8")
    assert sorted(re.findall(r"(?m)^\| `(\w+)", page)) == sorted(commands)


def test_the_docs_name_this_version():
    assert re.search(r"(?m)^## (.*)", (ROOT / "CHANGELOG.md").read_text(encoding="utf-8"))[1] == __version__
    assert f"ctxfold-{__version__}-py3" in (ROOT / "docs/install.md").read_text(encoding="utf-8")


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_links(page):
    assert broken_links(page) == []


def test_broken_links_are_found(tmp_path):
    page = tmp_path / "page.md"
    page.write_text(
        "# The `run` command, again\n```sh\n# Comment\n```\n"
        "[a](#the-run-command-again) [b](page.md) [c](#comment) [d](page.md#other) [e](gone.md)"
    )
    assert broken_links(page) == ["#comment", "page.md#other", "gone.md"]


def test_the_index_lists_every_page():
    index = ROOT / "docs" / "README.md"
    listed = {(index.parent / link).resolve() for link in links(index)}
    assert set((ROOT / "docs").rglob("*.md")) - listed == {index}
