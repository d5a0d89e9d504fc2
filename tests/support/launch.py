"""`ctxfold run` in a session of its own, around a stand-in that reports its variables. The test plays the agent."""

import json
import os
import ssl
import subprocess
import sys
import time
import urllib.error
import urllib.request
from pathlib import Path

import psutil

RUN = [sys.executable, "-m", "ctxfold", "run"]
# It ends with the status that it reads.
_STAND_IN = """
import json, os, sys
print(json.dumps({"pid": os.getpid(), "variables": dict(os.environ)}), flush=True)
sys.exit(int(sys.stdin.read() or 0))
"""
_OPENER = urllib.request.build_opener(urllib.request.ProxyHandler({}))


def environment(url, **variables):
    """A fresh home and a temporary folder under the present one, with both providers at a URL."""
    here = Path.cwd()
    (here / "tmp").mkdir(exist_ok=True)
    folders = {"HOME": str(here / "home"), "TMPDIR": str(here / "tmp"), "PATH": os.defpath}
    return folders | {"OPENAI_BASE_URL": f"{url}/v1", "ANTHROPIC_BASE_URL": url} | variables


class Launch:
    """`variables` are the agent's. `before` is Python for it to run first."""

    def __init__(self, url, *flags, before="", **variables):
        pipes = dict.fromkeys(("stdin", "stdout", "stderr"), subprocess.PIPE)
        command = [*RUN, *map(str, flags), "--", sys.executable, "-I", "-S", "-c", before + _STAND_IN]
        self.process = subprocess.Popen(
            command, env=environment(url, **variables), text=True, start_new_session=True, **pipes
        )
        report = json.loads(self.process.stdout.readline() or self.process.stderr.read())
        self.variables, self.agent = report["variables"], psutil.Process(report["pid"])
        self.started = psutil.Process(self.process.pid).children(recursive=True)
        [self.proxy] = [process for process in self.started if os.getpgid(process.pid) != self.process.pid]
        self.errors = None

    def __enter__(self):
        return self

    def __exit__(self, *_):
        if self.errors is None:
            self.finish()

    def finish(self, status=0):
        """Have the agent exit, unless it has, and return the launcher's status."""
        _, self.errors = self.process.communicate(str(status), timeout=30)
        return self.process.returncode

    def post(self, variable, path, body, **headers):
        """The status and text of a reply from under the URL in one of the agent's variables."""
        return post(self.variables[variable] + path, body, {"Authorization": "Bearer dummy", **headers})

    @property
    def tools(self):
        return self.variables["CTXFOLD_PROXY"].partition("/token/")[0] + "/tools"

    def tool(self, name, **arguments):
        message = {"jsonrpc": "2.0", "id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
        _, text = post(self.tools, message, {"Authorization": f"Bearer {self.variables['CTXFOLD_RUN']}"})
        return json.loads(text)["result"]["content"][0]["text"]


def secured(upstream):
    """Make an `Upstream` speak TLS, and return the file of the authority that vouches for it."""
    key = "-newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1"
    if not Path("authority.pem").exists():
        make = (
            f"openssl req -x509 {key} -keyout authority.key -out authority.pem -subj /CN=tests"
            f" && openssl req -x509 {key} -keyout server.key -out server.pem -subj /CN=server -CA authority.pem"
            " -CAkey authority.key -addext subjectAltName=IP:127.0.0.1 -addext basicConstraints=CA:FALSE"
        )
        subprocess.run(make, shell=True, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("server.pem", "server.key")
    upstream.socket = context.wrap_socket(upstream.socket, server_side=True)
    upstream.url = upstream.url.replace("http:", "https:")
    return str(Path("authority.pem").absolute())


def post(url, body, headers=()):
    request = urllib.request.Request(
        url, json.dumps(body).encode(), {"Content-Type": "application/json", **dict(headers)}
    )
    try:
        response = _OPENER.open(request, timeout=30)
    except urllib.error.HTTPError as error:
        response = error
    with response:
        return response.status, response.read().decode()


def eventually(condition):
    """Whether something comes true within twenty seconds."""
    for _ in range(1000):
        if condition():
            return True
        time.sleep(0.02)
    return False


def have_ended(processes):
    def has_ended(process):
        try:
            return not process.is_running() or process.status() == psutil.STATUS_ZOMBIE
        except psutil.NoSuchProcess:
            return True

    return eventually(lambda: all(map(has_ended, processes)))
