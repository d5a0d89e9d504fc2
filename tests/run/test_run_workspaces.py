"""A ChatGPT workspace's routing stays in force under `ctxfold run`."""

import base64
import json
import shutil
import subprocess
import sys
from datetime import UTC, datetime
from pathlib import Path

import pytest
from support.agents import Codex
from support.launch import RUN, environment, secured
from support.upstream import Raw, Upstream, events

pytestmark = pytest.mark.skipif(not shutil.which("openssl"), reason="no openssl, to make a certificate with")
FREE = "NO_CONSTRAINT"
# It sends two turns to the base URL that it is given, and prints their statuses.
STAND_IN = """
import http.client, sys, urllib.parse
url = urllib.parse.urlsplit(next(word for word in sys.argv if word.startswith("openai_base_url=")).split('"')[1])
for _ in range(2):
    connection = http.client.HTTPConnection(url.netloc)
    headers = {"Authorization": "Bearer " + sys.argv[-1], "ChatGPT-Account-ID": "acme"}
    connection.request("POST", url.path + "/responses", b'{"model": "gpt-5.5", "input": "Hello."}', headers)
    print(connection.getresponse().status)
"""


def token_of(plan):
    account = {"chatgpt_plan_type": plan, "chatgpt_account_id": "acme", "chatgpt_user_id": "ada"}
    claims = json.dumps({"email": "ada@example.test", "exp": 2**32, "https://api.openai.com/auth": account})
    return f"e30.{base64.urlsafe_b64encode(claims.encode()).decode().rstrip('=')}.dummy"


class LoggedInCodex(Codex):
    """It has a ChatGPT login of a plan, at a backend that is at `url`."""

    config = Codex.config.replace(
        'model_provider = "p"', 'chatgpt_base_url = "{url}/backend-api"\nopenai_base_url = "{url}/backend-api/codex"'
    )

    def log_in(self, plan, authority):
        token = token_of(plan)
        tokens = {"id_token": token, "access_token": token, "refresh_token": "dummy", "account_id": "acme"}
        login = {"auth_mode": "chatgpt", "tokens": tokens, "last_refresh": datetime.now(UTC).isoformat()}
        self._configure(".codex/auth.json", json.dumps(login))
        self.authority = authority

    def _start(self, *arguments, **variables):
        return super()._start(*arguments, CODEX_CA_CERTIFICATE=self.authority)


def chatgpt(account):
    """A backend that says this of the account, or fails to."""

    def answer(request):
        if request.path.endswith("/accounts/check"):
            return Raw(json.dumps({"accounts": [{"id": "acme", **account}]}).encode()) if account else Raw(status=500)
        if request.path.endswith("/responses") and request.method == "POST":
            return Raw(events({"type": "response.completed", "response": {"id": "r"}}))
        if request.path.endswith("/responses"):
            return Raw(status=426)
        return Raw(b"{}", status=200 if "/wham/" in request.path else 404)

    return Upstream(answer, answer)


def turns(server):
    posts = [request for request in server.others if request.method == "POST" and request.path.endswith("/responses")]
    return [(request.path, request.headers.get("x-openai-account-routing-override")) for request in posts]


@pytest.mark.real_parts
def test_a_workspaces_requests_go_where_codex_itself_sends_them(tmp_path):
    region = chatgpt({})
    authority = secured(region)
    backend = chatgpt({"workspace_backend_origin": region.url, "account_routing_override": "us_cr"})
    secured(backend)
    with region, backend:
        agent = LoggedInCodex(tmp_path, backend.url)
        agent.log_in("enterprise", authority)
        agent.run("Hello.")
        agent.launched = True
        agent.run("Hello.")
    assert turns(region) == [("/backend-api/codex/responses", "us_cr")] * 2 and not turns(backend)
    assert "ctxfold: 1 request" in agent.errors and agent.errors.count("goes without: WebSocket") == 1


@pytest.mark.parametrize(
    ("plan", "origin", "region", "status", "header"),
    [
        ("enterprise", FREE, "us", 200, "us"),
        ("enterprise", FREE, FREE, 200, None),
        ("enterprise", None, None, 503, None),
        ("enterprise", "http://127.0.0.1:1", "us", 503, None),
        ("plus", None, None, 200, None),
    ],
)
def test_only_a_personal_login_goes_on_without_a_usable_routing(plan, origin, region, status, header):
    program = Path("codex").absolute()
    program.write_text(f"#!{sys.executable}\n{STAND_IN}")
    program.chmod(0o700)
    backend = chatgpt(origin and {"workspace_backend_origin": origin, "account_routing_override": region})
    authority = secured(backend)
    with backend:
        command = [*RUN, program, "-c", f"chatgpt_base_url={backend.url}/backend-api", token_of(plan)]
        done = subprocess.run(command, env=environment(backend.url, SSL_CERT_FILE=authority), capture_output=True)
    assert done.stdout.split() == [b"%d" % status] * 2
    assert turns(backend) == [("/backend-api/codex/responses", header)] * (2 if status == 200 else 0)
    assert len(backend.others) == (3 if status == 200 else 2)  # An answer is kept, and a failure is not.
