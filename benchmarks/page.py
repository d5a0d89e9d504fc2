"""How the page's size and its time to open grow with a conversation, for `replay --html` and for `ctxfold ui`.

    python benchmarks/page.py [--requests 5000] [--budget 100k] [--browser chromium]

It needs playwright and a Chromium. The conversation is generated, with about 2 kB in each step, and is measured at a
tenth of its length too. Times are by the clock, from asking for an address until the browser has drawn the view. `ui`
is started anew for each, so it has read nothing of the conversation yet. Making the inputs takes a few minutes.
"""

import json
import random
import shutil
import subprocess
import sys
import time
from argparse import ArgumentParser
from pathlib import Path
from tempfile import TemporaryDirectory
from urllib.parse import urlencode

from playwright.sync_api import Browser, sync_playwright

from ctxfold import Config
from ctxfold._formats.request import open_request
from ctxfold._proxy.options import LOCAL_SCOPE
from ctxfold._service import Ask, RequestOrigin, Service

_WORDS = ("ledger", "queue", "retry", "parse", "socket", "buffer", "index", "value", "order", "cache", "route", "token")
_COMMAND = (sys.executable, "-m", "ctxfold")
_DRAWN = "() => new Promise((done) => requestAnimationFrame(() => setTimeout(done)))"


def conversation(requests: int) -> list[dict]:
    """A task, and a step for each request."""
    rng, messages = random.Random(0), [{"role": "user", "content": "Check each job, and never restart one."}]
    for step in range(requests):
        function = {"name": "bash", "arguments": json.dumps({"command": f"./status job_{step}"})}
        call = {"id": f"call{step}", "type": "function", "function": function}
        output = "\n".join(" ".join(rng.choices(_WORDS, k=10)) for _ in range(30))
        messages.append({"role": "assistant", "content": f"Checking job {step}.", "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": call["id"], "content": output})
    return messages


def store_requests(messages: list[dict], store: Path, budget: str) -> str:
    """Store each request as a local proxy does. Returns the conversation's id."""
    service = Service(Config(budget=budget, store=store))
    for length in range(1, len(messages), 2):
        request = open_request(messages[:length], "openai-chat")
        place = service.place(
            service.read(request, LOCAL_SCOPE), LOCAL_SCOPE, RequestOrigin(agent="generated", session="one")
        )
        service.record(place, service.prepare(request, place.owner, Ask()), "edited", True)
    return place.owner.conversation


def seconds_to_open(browser: Browser, url: str) -> float:
    page = browser.new_page()
    started = time.perf_counter()
    page.goto(url)
    page.wait_for_selector(".plot svg", timeout=120_000)
    page.evaluate(_DRAWN)
    seconds = time.perf_counter() - started
    page.close()
    return seconds


def seconds_to_serve(browser: Browser, store: Path, place: dict) -> float:
    command = [*_COMMAND, "ui", "--store", store]
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=subprocess.DEVNULL, text=True) as server:
        try:
            return seconds_to_open(browser, f"{server.stdout.readline().strip()}#{urlencode(place)}")
        finally:
            server.terminate()


def measure(browser: Browser, requests: int, budget: str) -> dict[str, float]:
    messages = conversation(requests)
    with TemporaryDirectory() as name:
        transcript, page, store = (Path(name, file) for file in ("transcript.json", "page.html", "store"))
        transcript.write_text(json.dumps(messages))
        flags = ["--budget", budget, "--strategy", "default,none,masking", "--html", page]
        subprocess.run([*_COMMAND, "replay", transcript, *flags], check=True, capture_output=True)
        stored = {"scope": LOCAL_SCOPE, "conversation": store_requests(messages, store, budget)}
        url = page.as_uri()
        return {
            "The transcript, MB": transcript.stat().st_size / 1e6,
            "The page with three strategies, MB": page.stat().st_size / 1e6,
            "File: the comparison, s": seconds_to_open(browser, url),
            "File: the conversation, s": seconds_to_open(browser, f"{url}#conversation=1"),
            "File: the last request, never compacted, s": seconds_to_open(
                browser, f"{url}#conversation=1&strategy=none&request={requests}"
            ),
            "ui: the conversation, s": seconds_to_serve(browser, store, stored),
            "ui: the last request, s": seconds_to_serve(browser, store, stored | {"request": requests}),
        }


def main() -> None:
    parser = ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("--requests", type=int, default=5000)
    parser.add_argument("--budget", default="100k")
    parser.add_argument("--browser", default="chromium")
    arguments = parser.parse_args()
    if not (path := shutil.which(arguments.browser)):
        parser.error(f"no browser named {arguments.browser}")
    lengths = (arguments.requests // 10, arguments.requests)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(executable_path=path)
        short, long = (measure(browser, requests, arguments.budget) for requests in lengths)
    print(f"{'Requests':44}{lengths[0]:>8,}{lengths[1]:>8,}{'Ratio':>8}")
    for title in short:
        print(f"{title:44}{short[title]:8.2f}{long[title]:8.2f}{long[title] / short[title]:8.1f}")


if __name__ == "__main__":
    main()
