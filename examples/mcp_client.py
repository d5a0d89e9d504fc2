"""An MCP client gets removed text back from `ctxfold mcp`, as an agent would. It needs the mcp extra."""

import asyncio
import json
import re
import sys
from pathlib import Path
from tempfile import TemporaryDirectory

from mcp import Client, StdioServerParameters

from ctxfold import Compactor


async def main(store):
    messages = json.loads(Path(__file__).with_name("session.json").read_text(encoding="utf-8"))["messages"]
    Compactor(budget=5000, store=store).prepare(messages, scope="ada")

    # Behind the proxy, give --key-env OPENAI_API_KEY in place of --scope.
    command = ["-m", "ctxfold", "mcp", "--store", store, "--scope", "ada"]
    async with Client(StdioServerParameters(command=sys.executable, args=command)) as client:
        print("Tools:", *(tool.name for tool in (await client.list_tools()).tools))
        found = await client.call_tool("search_history", {"query": "ORD-0217 skipped"})
        ref, line = re.match(r"ref=(\w+) line (\d+)", found.content[0].text).groups()
        print((await client.call_tool("recall", {"ref": ref, "lines": line})).content[0].text)


with TemporaryDirectory() as folder:
    asyncio.run(main(folder))
