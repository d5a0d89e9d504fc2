"""Where a launch's requests go, what it does to them by default, and what its tools reach."""

import asyncio
import json
import re
import select
import shutil
import socket
import socketserver
import ssl
import subprocess
import threading
from contextlib import contextmanager
from pathlib import Path

import pytest
from mcp import ClientSession
from mcp.client.streamable_http import streamable_http_client
from mcp.shared._httpx_utils import create_mcp_http_client
from support.dialects import CHAT, text_of
from support.histories import lines
from support.launch import Launch, post
from support.upstream import Reply, Upstream

HELLO = {"model": "gpt-4o", "max_tokens": 10, "messages": [{"role": "user", "content": "Hello."}]}
CHAT_PATH = ("OPENAI_BASE_URL", "/chat/completions")


def hello(request):
    return Reply("Hello.")


def history(value, steps=30):
    """About 1,400 tokens a step, with a value in the middle of the first result."""
    messages = [CHAT.user("Count the rows.")]
    for step in range(steps):
        rows = [f"shard {step} row {row}" for row in range(200)]
        if step == 0:
            rows[100] = f"the voucher is {value}"
        messages += CHAT.reply("", [(f"call_{value}_{step}", "bash", {"command": f"cat shard-{step}.csv"})])
        messages += CHAT.results([(f"call_{value}_{step}", "bash", "\n".join(rows), None)])
    return {"model": "gpt-5.4", "messages": messages}


def test_each_provider_has_its_own_upstream_and_a_request_cannot_name_another():
    with (
        Upstream(hello) as openai,
        Upstream(hello) as anthropic,
        Upstream(hello, hello) as other,
        Launch(openai.url, ANTHROPIC_BASE_URL=anthropic.url) as launch,
    ):
        assert launch.post(*CHAT_PATH, HELLO)[0] == 200
        assert launch.post("ANTHROPIC_BASE_URL", "/v1/messages?beta=true", HELLO)[0] == 200
        host = other.url.removeprefix("http://")
        for path in (f"/{host}", f"/{other.url}", f"/{host.replace(':', '-')}", "/../bin/ctxfold", ""):
            assert launch.post("CTXFOLD_PROXY", f"{path}/v1/chat/completions", HELLO)[0] in (400, 404)
        assert launch.post("ANTHROPIC_BASE_URL", f"@{host}/v1/messages", HELLO)[0] == 404
        without_token = re.sub(r"/token/\w+", "", launch.variables["OPENAI_BASE_URL"])
        assert post(f"{without_token}/chat/completions", HELLO)[0] == 401

    assert [request.path for request in openai.requests] == ["/v1/chat/completions"]
    assert [request.path for request in anthropic.requests] == ["/v1/messages?beta=true"]
    assert openai.requests[0].headers["authorization"] == "Bearer dummy"
    assert not other.requests and not other.others


def test_an_unreachable_upstream_gets_one_line():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with Launch(url) as launch:
            status, text = launch.post(*CHAT_PATH, HELLO)
    line = f"ctxfold: cannot reach {url}/v1: connection refused"
    assert (status, json.loads(text)["error"]["message"]) == (502, line) and launch.errors == line + "\n"


def test_an_unreachable_upstream_does_not_hide_what_another_was_sent():
    with socket.socket() as closed, Upstream(hello) as upstream:
        closed.bind(("127.0.0.1", 0))
        url = f"http://127.0.0.1:{closed.getsockname()[1]}"
        with Launch(upstream.url, ANTHROPIC_BASE_URL=url) as launch:
            assert launch.post(*CHAT_PATH, HELLO)[0] == 200
            assert launch.post("ANTHROPIC_BASE_URL", "/v1/messages", HELLO)[0] == 502
    first, *_, last = launch.errors.splitlines()
    assert (first, last) == ("ctxfold: 1 request, 0 compactions", f"ctxfold: cannot reach {url}: connection refused")


def test_by_default_timing_is_by_cost_and_the_budget_is_under_the_agents_own_limit():
    with Upstream(hello) as upstream, Launch(upstream.url) as launch:
        launch.post(*CHAT_PATH, history("A", 100))  # An eighth of the model's window.
        launch.post(*CHAT_PATH, history("B", 20))
        launch.post(*CHAT_PATH, history("C", 20), **{"x-ctxfold-compacts-at": "20000"})
        # No view could be this small, and that is no reason to refuse the request.
        assert launch.post(*CHAT_PATH, history("D", 2), **{"x-ctxfold-compacts-at": "5"})[0] == 200
    by_cost, whole, limited, small = upstream.requests
    assert "voucher is A" not in text_of(by_cost.messages) and "ctxfold recall REF" in text_of(by_cost.messages)
    assert whole.body == history("B", 20) and small.body == history("D", 2)
    assert len(limited.data) < len(whole.data) / 2 and "x-ctxfold-compacts-at" not in limited.headers


def test_a_small_window_leaves_room_for_a_step_as_large_as_the_last_ones():
    def sent(sizes):
        messages = [CHAT.user(f"Read {len(sizes)} parts.")]
        for step, size in enumerate(sizes):
            messages += CHAT.reply("", [(f"call_{step}", "read", {"path": f"part{step}.py"})])
            messages += CHAT.results([(f"call_{step}", "read", lines(size, f"part{step}"), None)])
        launch.post(*CHAT_PATH, {"model": "gpt-5.4", "messages": messages}, **{"x-ctxfold-compacts-at": "30000"})
        return upstream.requests[-1].messages == messages

    # Both histories have about 21,000 tokens. Only the second would pass 30,000 with one more step.
    with Upstream(hello) as upstream, Launch(upstream.url) as launch:
        assert sent([104] * 10) and not sent([520] * 2)


def test_two_runs_at_once_in_two_folders_reach_only_their_own(tmp_path, monkeypatch):
    (tmp_path / "other").mkdir()
    with Upstream(hello) as upstream, Launch(upstream.url, "--budget", "8k") as one:
        monkeypatch.chdir("other")
        with Launch(upstream.url, "--budget", "8k", "--store", one.variables["CTXFOLD_STORE"]) as two:
            one.post(*CHAT_PATH, history("ALPHA-1"))
            two.post(*CHAT_PATH, history("BETA-2"))
            found = one.tool("search_history", query="voucher")
            assert "ALPHA-1" in found and "BETA-2" not in found
            ref = re.search(r"[0-9a-f]{8,}", found)[0]
            assert "ALPHA-1" in one.tool("recall", ref=ref) and two.tool("recall", ref=ref).startswith("Error: ")
            assert post(one.tools, {}, {"Authorization": f"Bearer {two.variables['CTXFOLD_RUN']}"})[0] == 403

            shell = subprocess.run("cd / && ctxfold search voucher", shell=True, env=two.variables, capture_output=True)
            assert b"BETA-2" in shell.stdout and b"ALPHA-1" not in shell.stdout
        assert two.errors.startswith("ctxfold: 1 request, 1 compaction")
        assert one.post(*CHAT_PATH, history("ALPHA-1", 31))[0] == 200

        async def through_the_sdk():
            async with (
                create_mcp_http_client({"Authorization": f"Bearer {one.variables['CTXFOLD_RUN']}"}) as client,
                streamable_http_client(one.tools, http_client=client) as streams,
                ClientSession(*streams[:2]) as session,
            ):
                await session.initialize()
                return await session.list_tools(), await session.call_tool("recall", {"ref": ref, "pattern": "voucher"})

        listed, result = asyncio.run(through_the_sdk())
        assert [tool.name for tool in listed.tools] == ["recall", "search_history"]
        assert "ALPHA-1" in result.content[0].text
    assert one.errors.startswith("ctxfold: 2 requests")


@contextmanager
def web_proxy(port):
    """It tunnels to one loopback port, whatever host is asked for. It yields its address and the requests' heads."""
    heads = []

    class Tunnel(socketserver.BaseRequestHandler):
        def handle(self):
            heads.append(self.request.recv(65536).decode())
            with socket.create_connection(("127.0.0.1", port)) as server:
                self.request.sendall(b"HTTP/1.1 200 OK\r\n\r\n")
                other_end = {server: self.request, self.request: server}
                while data := (source := select.select(list(other_end), [], [])[0][0]).recv(65536):
                    other_end[source].sendall(data)

    with socketserver.ThreadingTCPServer(("127.0.0.1", 0), Tunnel) as server:
        server.handle_error = lambda *_: None  # A client that refuses the certificate hangs up.
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        yield f"127.0.0.1:{server.server_address[1]}", heads
        server.shutdown()


@pytest.mark.skipif(not shutil.which("openssl"), reason="no openssl, to make a certificate with")
@pytest.mark.parametrize("variable", ["SSL_CERT_DIR", "NODE_EXTRA_CA_CERTS", "NONE"])
def test_a_web_proxy_and_certificates_are_honoured(variable):
    make = (
        "mkdir certificates && openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -nodes -days 1 -keyout key"
        " -out certificates/own.pem -subj /CN=model.test -addext subjectAltName=DNS:model.test"
        " && openssl rehash certificates"
    )
    subprocess.run(make, shell=True, check=True, capture_output=True)
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    context.load_cert_chain("certificates/own.pem", "key")
    upstream = Upstream(hello)
    upstream.socket = context.wrap_socket(upstream.socket, server_side=True)
    # OpenSSL takes SSL_CERT_DIR in place of the system's own folder.
    trusted = Path("certificates" if variable == "SSL_CERT_DIR" else "certificates/own.pem").absolute()

    with upstream, web_proxy(upstream.server_port) as (address, heads):
        variables = {"HTTPS_PROXY": f"http://ada:secret@{address}", "NO_PROXY": "intranet", variable: str(trusted)}
        with Launch("https://model.test", **variables) as launch:
            status, text = launch.post(*CHAT_PATH, HELLO)

    assert heads[0].startswith("CONNECT model.test:443 ") and "YWRhOnNlY3JldA==" in heads[0]
    assert launch.variables["NO_PROXY"] == "intranet,127.0.0.1"
    if variable == "NONE":
        assert status == 502 and "its certificate is not trusted" in text and not upstream.requests
    else:
        assert status == 200 and "proxy-authorization" not in upstream.requests[0].headers
