"""A folder in `_agents` is all that a new agent needs."""

import json
import shutil
import subprocess
import sys
from pathlib import Path

import ctxfold

AGENT = """
[tools]
run = ["wren_do"]

[headers]
session = ["x-wren-chat"]
"""
LOG = """
from ..log import Header, LogFolder, ReadOnlyLog, folder_from


class WrenLog(ReadOnlyLog):
    name, wire_format = "wren", "openai-chat"

    @classmethod
    def claims(cls, source):
        return "chirps" in source.only_object

    @property
    def header(self):
        return Header("w1")

    def messages(self, whole):
        return [{"role": "user", "content": text} for text in self.source.only_object["chirps"]]


READER = WrenLog


def log_folders():
    return [LogFolder("wren", folder_from("WREN_HOME", "~/.wren"), ("*.json",))]
"""
PROBE = """
import io, json
from ctxfold._agents.readers import open_log
from ctxfold._agents.sessions import found, opened
from ctxfold._meaning.tools import kind_of
from ctxfold._proxy.agent_headers import origin_of
from ctxfold._proxy.options import Local
from ctxfold._run.agent import agent_for

print(json.dumps([
    kind_of("wren_do", {}),
    origin_of(Local(), lambda name: {"x-wren-chat": "c7"}.get(name, "")).session,
    agent_for("wren").install,
    open_log(io.BytesIO(b'{"chirps": ["Hello"]}')).name,
    [(file.agent, opened(file).header.id) for file in found()],
]))
"""


def test_a_new_folder_gives_tools_headers_a_launch_and_logs(tmp_path):
    package = shutil.copytree(Path(ctxfold.__file__).parent, tmp_path / "ctxfold")
    folder = package / "_agents" / "wren"
    folder.mkdir()
    files = {"__init__.py": "", "agent.toml": AGENT, "launch.toml": 'install = "pip install wren"', "log.py": LOG}
    for name, text in files.items():
        (folder / name).write_text(text)
    (tmp_path / ".wren").mkdir()
    (tmp_path / ".wren" / "w1.json").write_text('{"chirps": ["Hello"]}')

    printed = subprocess.check_output([sys.executable, "-c", PROBE], cwd=tmp_path, env={"HOME": str(tmp_path)})
    assert json.loads(printed) == ["run", "c7", "pip install wren", "wren", [["wren", "w1"]]]
