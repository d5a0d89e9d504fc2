"""llama.cpp's server with a tiny real model, both from `.ci/real-parts`. It is slow: keep contexts and replies short.

with llama_server(window=1024) as url:
    ...  # Chat Completions, Responses and Anthropic Messages are under f"{url}/v1".
"""

import http.client
import socket
import subprocess
import tempfile
import time
from collections.abc import Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from .agents import real_part

# The model's own template drops tools and calls.
_TEMPLATE = """
{%- if tools %}{{ '<|im_start|>system\nTools: ' + (tools | tojson) + '<|im_end|>\n' }}{% endif %}
{%- for message in messages %}
    {{- '<|im_start|>' + message.role + '\n' + (message.content or '') }}
    {%- for call in message.tool_calls or [] %}
        {{- '<tool_call>\n{"name": "' + call.function.name + '", "arguments": ' }}
        {{- (call.function.arguments | tojson) + '}\n</tool_call>' }}
    {%- endfor %}
    {{- '<|im_end|>\n' }}
{%- endfor %}
{%- if add_generation_prompt %}{{ '<|im_start|>assistant\n' }}{% endif %}"""


@contextmanager
def llama_server(window: int) -> Iterator[str]:
    """Run the server, and give its URL."""
    program, model = real_part("llama/bin/llama-server"), real_part("smol.gguf")
    with socket.create_server(("127.0.0.1", 0)) as free:
        port = free.getsockname()[1]
    with tempfile.TemporaryDirectory() as home, (log := Path(home, "log")).open("wb") as output:
        (template := Path(home, "chat.jinja")).write_text(_TEMPLATE, encoding="utf-8")
        options = f"--host 127.0.0.1 --port {port} -c {window} -np 1 -t 1 --temp 0 --offline --no-ui".split()
        command = [program, "-m", model, "--chat-template-file", template, *options]
        with subprocess.Popen(command, env={"HOME": home}, stdout=output, stderr=output) as server:
            try:
                deadline = time.monotonic() + 120
                while not _ready(port):
                    assert server.poll() is None and time.monotonic() < deadline, log.read_text(errors="replace")
                    time.sleep(0.1)
                yield f"http://127.0.0.1:{port}"
            finally:
                server.kill()


def _ready(port: int) -> bool:
    with closing(http.client.HTTPConnection("127.0.0.1", port, timeout=5)) as connection:
        try:
            connection.request("GET", "/health")
            return connection.getresponse().status == 200
        except OSError:
            return False
