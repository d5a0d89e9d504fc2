"""`ctxfold mcp`, through the MCP SDK's own client over standard input and output."""

import asyncio
import json
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters, stdio_client
from support.dialects import ANTHROPIC, png
from support.histories import Script, lines
from support.launch import Launch, post
from support.proxy import LocalProxy, Proxy
from support.upstream import Reply, Upstream

from ctxfold import Compactor, tool_definitions

pytestmark = pytest.mark.usefixtures("bare_environment")


@asynccontextmanager
async def server(*flags, mode="auto", **env):
    command = StdioServerParameters(
        command=sys.executable, args=["-m", "ctxfold", "mcp", "--store", "store", *flags], env=env
    )
    with open("stderr", "w") as log:
        async with Client(stdio_client(command, log), mode=mode, read_timeout_seconds=60) as client:
            yield client


async def call(client, name, **arguments):
    result = await client.call_tool(name, arguments)
    return result.content[0].text, result.is_error


def history(secret):
    output = f"{lines(60)}\nthe voucher is {secret}\n{lines(60, 'more')}"
    return Script().user("Audit the queue.").call("bash", {"command": "./dump"}, output).work(12, 60).messages


def test_an_agent_behind_the_proxy_recalls_its_own_data_and_no_other():
    async def agent(proxy, upstream):
        async with server("--key-env", "KEY", KEY="dummy-ada") as client:  # It starts first, as it does in an agent.
            text, failed = await call(client, "search_history", query="voucher")
            assert failed and "Nothing is stored" in text
            tools = [
                {"type": "function", "function": {"name": f"mcp__ctxfold__{t.name}", "parameters": t.input_schema}}
                for t in (await client.list_tools()).tools
            ]
            for who in ("ada", "bob"):
                body = {"model": "gpt-5", "messages": history(f"plum {who}"), "tools": tools}
                assert proxy.post("/v1/chat/completions", body, {"Authorization": f"Bearer dummy-{who}"}).status == 200
            own, other = (json.dumps(request.messages) for request in upstream.requests)
            assert "plum" not in own and "mcp__ctxfold__recall" in own
            own_refs, other_refs = (re.findall(r"ref=(\w+)", view) for view in (own, other))

            assert "the voucher is plum ada" in (await call(client, "recall", ref=own_refs[0], pattern="voucher"))[0]
            text, failed = await call(client, "search_history", query="voucher plum bob")
            assert not failed and "plum ada" in text and "bob" not in text
            scope = Compactor(store="store")._service.store.owners()
            for owner in scope:  # No argument widens its reach.
                text, _ = await call(client, "recall", ref=other_refs[0], **owner._asdict())
                assert text.startswith("Error: no original") and "Nothing is stored" not in text
            assert len(scope) == 2

    with Upstream(lambda _: Reply("Done.")) as upstream, Proxy(upstream.url, "--budget", 3000) as proxy:
        asyncio.run(agent(proxy, upstream))
    log = Path("stderr").read_text()
    assert "holds 0 conversations" in log and "check --store" in log and "dummy-ada" not in log


def test_a_run_reaches_its_own_sessions_as_they_come_and_no_other():
    def work(upstream, run):
        """The runs send no session id, and differ in only one result."""
        with LocalProxy(upstream.url, {"run": run}, "--budget", 3000) as proxy:
            proxy.post("/v1/chat/completions", {"model": "m", "messages": history(f"plum {run}")})
        return re.search(r"ref=(\w+)", json.dumps(upstream.requests[-1].messages))[1]

    async def agent(upstream):
        other_ref = work(upstream, "other")
        async with server(CTXFOLD_RUN="own") as client:
            text, failed = await call(client, "search_history", query="voucher")
            assert failed and "No request of this run" in text
            assert "plum own" in (await call(client, "recall", ref=work(upstream, "own"), pattern="voucher"))[0]
            text, _ = await call(client, "search_history", query="voucher")
            assert "plum own" in text and "plum other" not in text
            assert (await call(client, "recall", ref=other_ref))[0].startswith("Error: no original")

    with Upstream(lambda _: Reply("Done.")) as upstream:
        asyncio.run(agent(upstream))


def test_the_tools_are_those_of_the_library():
    Compactor(budget=3000, store="store").prepare(history("plum \ud83d"))

    async def agent():
        async with server("--budget", "1000") as client:
            tools = (await client.list_tools()).tools
            listed = [{"name": t.name, "description": t.description, "input_schema": t.input_schema} for t in tools]
            assert listed == tool_definitions("anthropic", focus=True)
            assert await call(client, "start_focus", topic="the queue") == ("Focus started.", False)
            assert await call(client, "complete_focus") == ("Error: summary is required.", True)
            assert await call(client, "search_history", query="zeppelin") == ("No match.", False)
            ref = re.match(r"ref=(\w+)", (await call(client, "search_history", query="voucher"))[0])[1]
            assert "plum \\ud83d" in (await call(client, "recall", ref=ref, pattern="voucher"))[0]
            text, _ = await call(client, "recall", ref=ref)
            assert "Cut for size" in text and len(text) < 1000

    asyncio.run(agent())
    assert Path("stderr").read_text().endswith("holds 1 conversation\n")


def test_one_conversation_without_focus_for_an_older_client():
    for name in ("first", "second"):
        Compactor(budget=3000, store="store").prepare(history(f"plum {name}"), scope="ada", conversation=name)

    async def agent():
        async with server("--scope", "ada", "--conversation", "first", "--no-focus", mode="legacy") as client:
            assert [tool.name for tool in (await client.list_tools()).tools] == ["recall", "search_history"]
            text, _ = await call(client, "search_history", query="voucher")
            assert "plum first" in text and "plum second" not in text
            text, failed = await call(client, "start_focus", topic="the queue")
            assert failed and "unknown tool" in text

    asyncio.run(agent())


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--key-env", "dummy-key"], "unset or empty"),
        (["--key-env", "KEY", "--scope", "ada"], "not allowed with"),
        (["--run", "r", "--scope", "ada"], "not allowed with"),
        (["--run", ""], "--run: expected"),
        (["--conversation", ""], "conversation: expected"),
        (["--model", "no-such-model"], "no-such-model"),
    ],
)
def test_bad_flags(run, flags, cause):
    status, out, err = run("mcp", *flags)
    assert (status, out) == (2, "") and cause in err and "dummy-key" not in err


def test_a_missing_extra_is_named(run, monkeypatch):
    monkeypatch.setitem(sys.modules, "mcp", None)
    status, _, err = run("mcp")
    assert status == 2 and "[mcp]" in err


def test_a_table_is_queried_and_an_image_comes_as_an_image():
    table = "\n".join(["id,grams", *(f"{n},{n * 3}" for n in range(500))])
    script = Script(ANTHROPIC).user("Go.").call("fetch", {}, table).call("screenshot", {}, "Taken.", image=png())
    view = Compactor(budget=9000, layers=["clear"], store="store").compact(script.work(20).messages)
    of_table, of_image = re.findall(r"cleared ref=(\w+)", json.dumps(view.messages))[:2]

    async def agent():
        async with server() as client:
            assert await call(client, "recall", ref=of_table, sql="select max(grams) g from result") == (
                "g\n1497",
                False,
            )
            text, image = (await client.call_tool("recall", {"ref": of_image})).content
            assert text.text.startswith("Taken.") and (image.type, image.mime_type, image.data) == (
                "image",
                "image/png",
                png(),
            )

    asyncio.run(agent())


def test_both_servers_give_the_same_results_and_flag_only_failures():
    async def agent(launch):
        run = launch.variables["CTXFOLD_RUN"]
        async with server("--no-focus", "--budget", "8k", CTXFOLD_RUN=run) as client:

            async def both(name, **arguments):
                message = {"id": 1, "method": "tools/call", "params": {"name": name, "arguments": arguments}}
                result = json.loads(post(launch.tools, message, {"Authorization": f"Bearer {run}"})[1])["result"]
                answer = await call(client, name, **arguments)
                assert (result["content"][0]["text"], result["isError"]) == answer
                return answer

            text, failed = await both("search_history", query="voucher")
            assert failed and "No request of this run" in text
            script = Script().user("Go.").call("bash", {"command": "./dump"}, f"Error: no voucher\n{lines(200)}")
            launch.post(
                "OPENAI_BASE_URL", "/chat/completions", {"model": "m", "messages": script.work(30, 60).messages}
            )
            assert await both("search_history", query="zeppelin") == ("No match.", False)
            found, failed = await both("search_history", query="voucher")
            assert not failed
            ref = re.match(r"ref=(\w+)", found)[1]
            whole, _ = await both("recall", ref=ref)
            text, failed = await both("recall", ref=ref, offset=str(whole.index("Error: ")))
            assert text.startswith("Error: no voucher") and not failed
            assert (await both("recall", ref=ref, offset="soon"))[1]
            assert (await both("recall", ref="0" * 12))[1]
            assert (await both("search_history"))[1]
            assert (await both("start_focus", topic="the queue"))[1]

    flags = ("--budget", "8k", "--store", Path("store").absolute())
    with Upstream(lambda _: Reply("Done.")) as upstream, Launch(upstream.url, *flags) as launch:
        asyncio.run(agent(launch))
