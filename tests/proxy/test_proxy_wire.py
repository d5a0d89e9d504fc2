"""The proxy as an HTTP intermediary: what passes through it unchanged, and what it refuses."""

import gzip
import http.client
import json
import re
import socket
import subprocess
import sys
import threading
import zlib
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import pytest
from support.dialects import ANTHROPIC, CHAT, GEMINI, label
from support.histories import Script
from support.provider import PATHS, body_of
from support.proxy import Proxy
from support.upstream import Failure, Raw, Reply, Upstream

from ctxfold._proxy.bodies import zstd

pytestmark = pytest.mark.xdist_group("proxy-wire")
COMPLETIONS, SSE = PATHS[CHAT], [("Content-Type", "text/event-stream")]
HELLO = body_of(CHAT, [CHAT.user("Hello")])
LONG = body_of(CHAT, Script().user("Drain the queue.").work(20).messages)
CODINGS = {"gzip": gzip.compress, "deflate": zlib.compress, "zstd": zstd.compress}
MOST, PATIENCE = 200_000, 20


@pytest.fixture(scope="module")
def shared(tmp_path_factory):
    flags = ["--budget", 3000, "--max-body", MOST, "--store", tmp_path_factory.mktemp("store")]
    flags += ["--allow-host", "Proxy.test", "--allow-origin", "http://app.test"]
    with Upstream(None, keep_alive=True) as upstream, Proxy(f"{upstream.url}/v1", *flags) as proxy:
        yield upstream, proxy


@pytest.fixture
def upstream(shared):
    upstream = shared[0]
    upstream.script, upstream.other = lambda _: Reply("Done."), lambda _: Raw(b"other")
    upstream.requests, upstream.others = [], []
    return upstream


@pytest.fixture
def proxy(shared, upstream):
    return shared[1]


def hung_up(request):
    """Wait for the proxy to close its connection to the upstream."""
    request.connection.settimeout(PATIENCE)
    return request.connection.recv(1) == b""


# Requests and replies.


@pytest.mark.parametrize("dialect", [CHAT, ANTHROPIC], ids=label)
def test_a_request_that_needs_no_change_goes_up_byte_for_byte(proxy, upstream, dialect):
    script = Script(dialect).user("Grüße \ud83d").work(2, size=2)
    headers = {"anthropic-beta": "a,b", "X-Long": "x" * 20_000, "User-Agent": "agent/1", "Cookie": "a=b"}
    headers |= {"Accept-Encoding": "gzip, deflate", "Authorization": "Bearer k", "Content-Type": "application/json"}
    for length in script.requests:
        data = json.dumps(body_of(dialect, script.messages[:length]), indent=3).encode()[:-1] + b', "n": 1.0E0}\n'
        assert proxy.post(path := PATHS[dialect] + "?beta=true&x=%2f+%7E", data, headers).status == 200
        got = upstream.requests[-1]
        own = {"host": upstream.url.removeprefix("http://"), "content-length": str(len(data))}
        assert (got.data, got.path) == (data, path)
        assert got.headers == {name.lower(): value for name, value in headers.items()} | own


def test_headers_of_the_connection_stay_behind_and_repeated_ones_go_on(proxy, upstream):
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=PATIENCE)
    connection.putrequest("POST", COMPLETIONS, skip_accept_encoding=True)
    for header in ("Connection: x-hop", "X-Hop: 1", "Transfer-Encoding: chunked", "X-Beta: a", "X-Beta: b"):
        connection.putheader(*header.split(": "))
    connection.endheaders([json.dumps(HELLO).encode()], encode_chunked=True)
    assert connection.getresponse().status == 200
    connection.close()
    [got] = upstream.requests
    assert got.body == HELLO and got.headers["x-beta"] == "a, b"
    assert got.headers.keys() == {"host", "content-length", "x-beta"}


@pytest.mark.parametrize(("offered", "asked"), [("br, gzip;q=0.5, zstd", "gzip;q=0.5, zstd"), ("br", "identity")])
def test_only_encodings_in_which_usage_can_be_read_are_asked_for(proxy, upstream, offered, asked):
    proxy.post(COMPLETIONS, HELLO, {"Accept-Encoding": offered})
    assert upstream.requests[0].headers["accept-encoding"] == asked


@pytest.mark.parametrize("status", [200, 400, 401, 429, 529])
@pytest.mark.parametrize("path", [COMPLETIONS, "/v1/embeddings"])
def test_a_reply_comes_back_as_it_was(proxy, upstream, path, status):
    data = gzip.compress(b'{ "error" : {"message": "Rate limit reached"} }')
    headers = [("Date", "Mon, 01 Jan 2024 00:00:00 GMT"), ("Content-Encoding", "gzip"), ("Retry-After", "7")]
    headers += [("Set-Cookie", "a=1"), ("Set-Cookie", "b=2"), ("X-Long", "x" * 20_000)]
    upstream.script = upstream.other = lambda _: Raw(data, status, headers)
    for _ in range(2):
        answer = proxy.post(path, HELLO)
        assert (answer.status, answer.data) == (status, data)
        got = [(name.lower(), value) for name, value in answer.headers.items()]
        if path == COMPLETIONS:
            assert got.pop()[0] == "x-ctxfold-outcome"
        assert got == [*((name.lower(), value) for name, value in headers), ("content-length", str(len(data)))]
    assert ["cookie" in request.headers for request in upstream.requests + upstream.others] == [False, False]


def test_a_long_error_comes_back_whole(proxy, upstream):
    upstream.script = lambda _: Raw(b"oops " * 500_000, 500)
    assert proxy.post(COMPLETIONS, HELLO)[::2] == (500, b"oops " * 500_000)


@pytest.mark.parametrize(
    ("method", "path"),
    [
        ("GET", "/v1/models?limit=2"),
        ("GET", "/v1/chat/completions"),
        ("DELETE", "/v1/responses/resp_1"),
        ("PUT", "/v1/files/a%2Fb"),
        ("POST", "/v1/responses/compact"),
        ("POST", "/v1/messages/batches"),
        ("POST", "/v1/threads/thread_1/messages"),
        ("OPTIONS", "/v1/messages"),
    ],
)
def test_every_other_route_is_forwarded(proxy, upstream, method, path):
    data = b"" if method == "GET" else json.dumps(LONG).encode()
    assert proxy.request(method, path, data or None).data == b"other"
    assert [(got.method, got.path, got.data) for got in upstream.others] == [(method, path, data)]


def test_a_base_url_may_or_may_not_repeat_the_upstreams_version(proxy, upstream):
    for path in ("/chat/completions", "/v1/chat/completions"):
        proxy.post(path, HELLO)
    assert [request.path for request in upstream.requests] == [COMPLETIONS] * 2


def test_replies_without_a_body_leave_the_connection_usable(proxy, upstream):
    upstream.other = lambda request: Raw(b"body" * (request.path == "/v1/200"), int(request.path[-3:]), [("ETag", "e")])
    connection = http.client.HTTPConnection("127.0.0.1", proxy.port, timeout=PATIENCE)
    for method, status, length in [("HEAD", 200, "4"), ("DELETE", 204, None), ("GET", 304, None), ("GET", 200, "4")]:
        connection.request(method, f"/{status}")
        response = connection.getresponse()
        assert (response.status, response.headers["ETag"], response.headers["Content-Length"]) == (status, "e", length)
        assert response.read() == b"body" * ((method, status) == ("GET", 200))
    connection.close()


@pytest.mark.parametrize("coding", CODINGS)
def test_compressed_requests(proxy, upstream, coding):
    upstream.script = lambda _: Raw(b"taken")
    sent = [CODINGS[coding](json.dumps(body).encode()) for body in (HELLO, LONG)]
    for data in sent:
        assert proxy.post(COMPLETIONS, data, {"Content-Encoding": coding}).data == b"taken"
    short, long = upstream.requests
    assert (short.data, short.headers["content-encoding"]) == (sent[0], coding)
    assert "content-encoding" not in long.headers and len(long.data) < len(json.dumps(LONG)) / 2


@pytest.mark.parametrize(
    ("data", "coding"),
    [(b"{", ""), (b"[]", ""), (b'{"messages": [7]}', ""), (b"[" * 9999, ""), (b"?", "br"), (b"damaged", "gzip")],
    ids=range(6),
)
def test_the_upstream_is_the_judge_of_a_request_that_cannot_be_read(proxy, upstream, data, coding):
    upstream.script = lambda _: Failure(422, {"error": "unreadable"})
    answer = proxy.post(COMPLETIONS, data, {"Content-Encoding": coding} if coding else {})
    assert (answer.status, answer.body, upstream.requests[0].data) == (422, {"error": "unreadable"}, data)


def test_a_websocket_upgrade_gets_426(proxy, upstream):
    assert proxy.request("GET", "/v1/responses", None, {"Connection": "Upgrade", "Upgrade": "websocket"}).status == 426
    assert not upstream.others


# Streams, and connections that end.


@pytest.mark.parametrize("path", [PATHS[ANTHROPIC], "/v1/audio/speech"])
def test_each_piece_of_a_stream_arrives_before_the_next_is_sent(proxy, upstream, path):
    pieces = [
        b'event: ping\ndata: {"type": "ping"}\n\n',
        b": comment\r\n\r\n",
        b'data: {"content_block":{"type":"server_tool_use","input":{}}}\n\ndata: {"partial_json": "\xc3',
        b'\xa9"}\n\n',
        b'event: error\ndata: {"type": "error", "error": {"type": "overloaded_error"}}\n\n',
    ]
    turn = threading.Semaphore(0)
    upstream.script = upstream.other = lambda _: Raw((p for p in pieces if turn.acquire(timeout=60)), headers=SSE)
    connection = proxy.open("POST", path, body_of(ANTHROPIC, [ANTHROPIC.user("Search.")], stream=True))
    response = connection.getresponse()
    for piece in pieces:
        turn.release()
        assert response.read(len(piece)) == piece
    assert response.read() == b""
    connection.close()


@pytest.mark.parametrize("begun", [False, True], ids=["before the reply", "in the stream"])
def test_a_client_that_disconnects_cancels_the_upstream_call(proxy, upstream, begun):
    asked, cancelled = threading.Event(), threading.Event()

    def wait(request):
        yield b"data: 1\n\n"
        asked.set()
        if hung_up(request):
            cancelled.set()
        raise ConnectionError

    upstream.script = lambda request: Raw(wait(request) if begun else b"".join(wait(request)), headers=SSE)
    connection = proxy.open("POST", COMPLETIONS, HELLO)
    assert asked.wait(PATIENCE)
    assert not begun or connection.getresponse().read(4) == b"data"
    connection.close()
    assert cancelled.wait(PATIENCE) and len(upstream.requests) == 1


def test_a_stream_that_breaks_off_does_not_look_whole(proxy, upstream):
    def dying():
        yield b"data: 1\n\n"
        raise ConnectionError

    upstream.script = lambda _: Raw(dying(), headers=SSE)
    with pytest.raises(http.client.IncompleteRead) as caught:
        proxy.post(COMPLETIONS, HELLO)
    assert caught.value.partial == b"data: 1\n\n" and len(upstream.requests) == 1


def test_connections_that_have_gone_stale_cost_no_request(proxy, upstream):
    together = threading.Barrier(3)
    upstream.script = lambda _: Reply(f"Number {together.wait(PATIENCE)}.")
    with ThreadPoolExecutor(3) as pool:
        assert [answer.status for answer in pool.map(proxy.post, [COMPLETIONS] * 3, [HELLO] * 3)] == [200] * 3
    upstream.requests, fresh = [], Reply("Done.")

    def closing(request):
        if request.reused:
            raise ConnectionError
        return fresh

    upstream.script = closing
    assert proxy.post(COMPLETIONS, HELLO).status == 200
    assert [request.reused for request in upstream.requests] == [True, False]


def test_an_upstream_that_does_not_answer_is_a_502_in_the_apis_shape(proxy, upstream):
    def hang_up(request):
        raise ConnectionError

    upstream.script = hang_up
    answer = proxy.post(PATHS[ANTHROPIC] + "?key=hush", body_of(ANTHROPIC, [ANTHROPIC.user("Hello")]))
    assert (answer.status, answer.body["error"]["type"]) == (502, "api_error") and b"hush" not in answer.data
    assert [request.reused for request in upstream.requests].count(False) == 1


# Safety.


@pytest.mark.parametrize(
    ("headers", "status"),
    [
        ({"Host": "localhost:1"}, 200),
        ({"Host": "[::1]:1"}, 200),
        ({"Host": "proxy.TEST"}, 200),
        ({"Host": "other.test"}, 403),
        ({"Host": "localhost.other.test"}, 403),
        ({"Origin": "http://app.test"}, 200),
        ({"Origin": "http://other.test"}, 403),
        ({"Origin": "null"}, 403),
    ],
    ids=str,
)
def test_host_and_origin_are_checked(proxy, upstream, headers, status):
    assert proxy.post(COMPLETIONS, HELLO, headers).status == proxy.request("GET", "/metrics", None, headers).status
    assert proxy.request("GET", "/v1/models", None, headers).status == status
    assert len(upstream.requests) == len(upstream.others) == (status == 200)


def test_a_request_cannot_choose_the_upstream_and_redirects_are_not_followed(proxy, upstream):
    with Upstream(lambda _: Reply("Wrong."), lambda _: Raw(b"wrong")) as second:
        address = second.url.removeprefix("http://")
        upstream.other = upstream.script = lambda _: Raw(status=307, headers=[("Location", second.url + COMPLETIONS)])
        for path in (COMPLETIONS, second.url + COMPLETIONS, f"//{address}/x", f"/@{address}/x"):
            answer = proxy.post(path, HELLO, {"Host": address, "X-Forwarded-Host": address})
            assert (answer.status, answer.headers["Location"]) == (307, second.url + COMPLETIONS)
        assert not second.requests and not second.others
    assert [proxy.request("GET", path).status for path in ("/../admin", "/a/%2e%2E/%2e%2e/admin")] == [400, 400]


def test_a_body_past_the_limit_is_refused_before_it_is_sent(proxy, upstream):
    connection = proxy.open("POST", PATHS[ANTHROPIC], None, {"Content-Length": str(MOST + 1)})
    response = connection.getresponse()
    error = json.load(response)["error"]
    connection.close()
    assert (response.status, error["type"]) == (413, "request_too_large") and "200,000 bytes" in error["message"]
    assert not upstream.requests


@pytest.mark.parametrize("coding", [*CODINGS, "chunked"])
def test_the_limit_holds_however_a_body_comes(proxy, upstream, coding):
    upstream.script = lambda _: Raw(b"taken")
    for size, status in ((MOST, 200), (MOST + 1, 413)):
        data = json.dumps(HELLO).encode().ljust(size)
        if coding == "chunked":
            data, header = b"%x\r\n%s\r\n0\r\n\r\n" % (size, data), "Transfer-Encoding"
        else:
            data, header = CODINGS[coding](data), "Content-Encoding"
        assert proxy.post(COMPLETIONS, data, {header: coding}).status == status
    assert len(upstream.requests) == 1


def test_it_listens_on_loopback_and_anywhere_else_needs_a_token(proxy, run):
    assert proxy.url.startswith("http://127.0.0.1:")
    status, _, err = run("serve", "--upstream", proxy.url, "--host", "0.0.0.0")
    assert status == 2 and "CTXFOLD_ACCESS_TOKEN" in err


@pytest.mark.parametrize("flags", [["--upstream", "localhost"], ["--expire", "0"], ["--max-body", "x"], []], ids=str)
def test_bad_flags_and_a_port_in_use_are_one_line(proxy, upstream, flags):
    command = [sys.executable, "-m", "ctxfold", "serve", "--upstream", upstream.url, "--port", str(proxy.port)]
    ended = subprocess.run([*command, "--store", "store", *flags], env={}, capture_output=True, text=True, timeout=60)
    assert ended.returncode == 2 and re.fullmatch(r"ctxfold: (--|cannot listen).*\n", ended.stderr)


def test_the_access_token_and_all_credentials_stay_private(run):
    key, token = "hush-key", {"x-ctxfold-token": "hush-token"}
    script = Script(GEMINI).user("Whisper to the queue.").work(20)
    flags = ["--access-token", "hush-token", "--budget", 3000]
    with Upstream(lambda _: Reply("Whisper back.")) as upstream, Proxy(upstream.url, *flags) as proxy:
        body, path = body_of(GEMINI, script.messages), f"{PATHS[GEMINI]}?key={key}"
        headers = {"Authorization": f"Bearer {key}", "x-goog-api-key": key, "Cookie": f"id={key}"}
        assert proxy.post(path, body, headers).body["error"]["status"] == "UNAUTHENTICATED"
        assert proxy.post("/token/hush-wrong" + path, body, headers).status == 401
        assert [proxy.request("GET", own).status for own in ("/healthz", "/metrics")] == [200, 401]
        assert {proxy.request(method, "/healthz").status for method in ("POST", "PUT", "DELETE", "OPTIONS")} == {401}
        assert proxy.post(path, body, headers | token).status == 200
        assert proxy.post("/token/hush-token" + path, body, headers).status == 200
        assert proxy.post(COMPLETIONS, {"messages": ["Whisper"]}, headers | token).status == 200
        with socket.create_connection(("127.0.0.1", proxy.port)) as malformed:
            malformed.sendall(f"GET / HTTP/1.1\r\nAuthorization Bearer {key}\r\n\r\n".encode())
            assert b" 400 " in malformed.recv(100)
        metrics = proxy.request("GET", "/metrics", None, token).data.decode()
    assert [request.path for request in upstream.requests] == [path, path, COMPLETIONS]
    assert "hush-token" not in repr(upstream.requests)
    outcomes = [entry["outcome"] for entry in proxy.entries(10)]
    assert outcomes == [*["refused"] * 7, "compacted", "edited", "fault"]

    files = [file for file in Path("store").rglob("*") if file.is_file()]
    shown = [*proxy.log, metrics, run("status")[1], run("status", "--json")[1], *map(str, files)]
    assert "1 conversation, 2 requests, 1 compaction" in run("status")[1]
    assert not re.search("(?i)hush|whisper|queue", "".join(shown))
    assert files and not any(b"hush" in file.read_bytes() for file in files)


# Its own routes.


def test_its_own_routes_are_pinned(proxy, upstream):
    assert proxy.request("GET", "/healthz").body == {"status": "ok"}
    assert proxy.request("HEAD", "/healthz").status == 200
    proxy.post(COMPLETIONS, HELLO)
    answer = proxy.request("GET", "/metrics")
    assert answer.headers["Content-Type"].startswith("text/plain") and not upstream.others
    assert set(re.findall(r"# TYPE (ctxfold_\w+(?<!_created)) ", answer.data.decode())) == {
        "ctxfold_requests_total",
        "ctxfold_tokens_total",
        "ctxfold_compactions_total",
        "ctxfold_retries_total",
        "ctxfold_faults_total",
        "ctxfold_forwarded_total",
        "ctxfold_recalls_total",
        "ctxfold_lookups_total",
        "ctxfold_hidden_rounds_total",
        "ctxfold_turns_left_out_total",
        "ctxfold_open_requests",
        "ctxfold_prepare_seconds",
    }
    assert b'ctxfold_requests_total{api="openai-chat",outcome="unchanged",status="200"}' in answer.data
