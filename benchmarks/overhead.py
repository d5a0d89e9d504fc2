"""What logging, tracing and a wrapped client add to an ordinary request, which is one that compacts nothing.

    python benchmarks/overhead.py

The cases take turns, and each figure is a median of processor time. The client's model is a function in this process,
so the ratio is to the SDK's own work, without any network or model.
"""

import logging
import os
import time
from collections.abc import Callable
from contextlib import nullcontext
from statistics import median
from unittest.mock import patch

import httpx2
import openai
from opentelemetry.sdk.trace import TracerProvider

from ctxfold import Compactor
from ctxfold._service import telemetry
from ctxfold.integrations.sdk import wrap

ROUNDS, REPEATS = 40, 10
MESSAGES = [
    {"role": ("user", "assistant")[at % 2], "content": f"Message {at} says that the queue is still draining. " * 20}
    for at in range(101)
]


def compare(cases: dict[str, Callable[[], float]]) -> None:
    """Print each case's time, and its ratio to the first."""
    rounds = [[case() for case in cases.values()] for _ in range(ROUNDS)]
    medians = [median(times) for times in zip(*rounds, strict=True)]
    for name, seconds in zip(cases, medians, strict=True):
        print(f"{name:42}{1000 * seconds:7.2f} ms {seconds / medians[0]:6.2f}x")


def timed(work: Callable[[], object], **replaced: object) -> float:
    """The time of one call, with these parts of the telemetry replaced."""
    with patch.multiple(telemetry, **replaced) if replaced else nullcontext():
        started = time.process_time()
        for _ in range(REPEATS):
            work()
        return (time.process_time() - started) / REPEATS


def main() -> None:
    compactor, tracer = Compactor(budget=100_000), TracerProvider().get_tracer("ctxfold")

    def prepare() -> None:
        compactor.prepare(MESSAGES)

    with open(os.devnull, "w") as nowhere:
        log = logging.Logger("ctxfold", logging.DEBUG)
        log.addHandler(logging.StreamHandler(nowhere))
        compare(
            {
                "prepare, with the telemetry taken out": lambda: timed(prepare, preparing=lambda: nullcontext(id)),
                "in a program without OpenTelemetry": lambda: timed(prepare, _span=lambda name: nullcontext()),
                "with OpenTelemetry loaded, and not set up": lambda: timed(prepare),
                "with spans recorded": lambda: timed(prepare, _tracer=lambda: tracer),
                "with the log at DEBUG": lambda: timed(prepare, _span=lambda name: nullcontext(), _logger=log),
            }
        )

    http = httpx2.Client(transport=httpx2.MockTransport(lambda request: httpx2.Response(200, json={"choices": []})))
    bare = openai.OpenAI(base_url="http://127.0.0.1/v1", api_key="dummy", http_client=http)
    wrapped, request = wrap(bare, compactor), {"model": "m", "messages": MESSAGES}
    compare(
        {
            "a bare client": lambda: timed(lambda: bare.chat.completions.create(**request)),
            "a wrapped client": lambda: timed(lambda: wrapped.chat.completions.create(**request)),
        }
    )


if __name__ == "__main__":
    main()
