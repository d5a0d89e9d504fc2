"""Real agents and a real model server on either side of the proxy. `.ci/real-parts` installs them and runs these."""

from contextlib import suppress
from itertools import pairwise

import pytest
from support.agents import AgentFailed, ClaudeCode, Codex, Mini, OpenCode, Pi, real_part
from support.dialects import ANTHROPIC, CHAT, RESPONSES, text_of
from support.llama import llama_server
from support.proxy import Proxy
from support.rounds import Model as InRounds
from support.upstream import Call, Failure, Reply, Upstream

pytestmark = pytest.mark.real_parts
TASK, CALLS, WINDOW = "Count the rows of each shard. Never edit orders.csv.", 60, 24_000
DIALECTS = {dialect.name: dialect for dialect in (CHAT, RESPONSES, ANTHROPIC)}
AGENTS = [*((Pi, name) for name in DIALECTS), (Codex, RESPONSES.name), (Mini, CHAT.name)]


class Model:
    """Asks for commands, one at a time. It refuses broken pairs, and input that with its output passes the window."""

    def __init__(self, count):
        self.count, self.agent = count, None
        self.accepted, self.too_long, self.invalid = [], [], []

    def __call__(self, request):
        body = request.body
        try:
            DIALECTS[request.format].check(request.messages)
        except AssertionError as error:
            self.invalid.append(error)
            return refusal(str(error))
        tokens = self.count(text_of(body))
        output = body.get("max_tokens") or body.get("max_completion_tokens") or body.get("max_output_tokens") or 0
        if tokens + output > WINDOW:
            self.too_long.append(len(self.accepted))
            return overflow(request.format, tokens, output)
        step = len(self.accepted)
        self.accepted.append(request)
        if step < CALLS:
            return Reply(thought(step), self.agent.shell(command(step)), tokens)
        return Reply("Done.", self.agent.shell(Mini.SUBMIT) if isinstance(self.agent, Mini) else None, tokens)


def thought(step):
    """Long enough that clearing results alone will not do."""
    return " ".join(f"Shard {step} may hold batch {batch} twice, so I will list its rows." for batch in range(16))


def command(step):
    listing = f"seq -f 'shard {step} row %g' 100"
    return f"{listing}; cat missing-{step}.csv" if step % 20 == 7 else listing


def refusal(message, code=None):
    return Failure(400, {"type": "error", "error": {"type": "invalid_request_error", "message": message, "code": code}})


def overflow(format, tokens, output):
    if format == ANTHROPIC.name:
        return refusal(f"input length and `max_tokens` exceed context limit: {tokens} + {output} > {WINDOW}")
    if format == RESPONSES.name:  # This one gives no figures.
        return refusal("Your input exceeds the context window of this model.", "context_length_exceeded")
    asked = f"you requested {tokens + output} tokens ({tokens} in the messages, {output} in the completion)"
    message = f"This model's maximum context length is {WINDOW} tokens. However, {asked}."
    return refusal(message, "context_length_exceeded")


def unmarked(value):
    """Clients move cache markers, and wrap a string in a block to mark it."""
    if isinstance(value, dict):
        return {key: unmarked(item) for key, item in value.items() if key != "cache_control"}
    if not isinstance(value, list):
        return value
    items = list(map(unmarked, value))
    lone = len(items) == 1 and isinstance(items[0], dict) and items[0].keys() == {"type", "text"}
    return items[0]["text"] if lone else items


def extends(before, after):
    same = all(before.body.get(key) == after.body.get(key) for key in ("system", "instructions", "tools"))
    return same and unmarked(before.messages) == unmarked(after.messages[: len(before.messages)])


@pytest.mark.parametrize(("kind", "format"), AGENTS)
def test_the_task_overflows_without_the_proxy(kind, format, o200k, tmp_path):
    model = Model(o200k)
    with Upstream(model) as upstream, suppress(AgentFailed):
        model.agent = kind(tmp_path, upstream.url, format)
        model.agent.run(TASK)
    assert model.too_long and 0 < model.too_long[0] < CALLS / 2 and not model.invalid


@pytest.mark.parametrize("flags", [("--window", WINDOW), ()], ids=["told", "untold"])
@pytest.mark.parametrize(("kind", "format"), AGENTS)
def test_an_agent_finishes_the_task_through_the_proxy(kind, format, flags, o200k, tmp_path):
    real_part(kind.path)  # Without the agent, skip before a proxy is started for it.
    model = Model(o200k)
    with Upstream(model) as upstream, Proxy(upstream.url, *flags) as proxy:
        model.agent = kind(tmp_path, proxy.url, format)
        assert "Done." in model.agent.run(TASK)
        entries = [entry for entry in proxy.entries(CALLS + 1) if entry["api"] == format]

    assert [entry["status"] for entry in entries] == [200] * (CALLS + 1) and not model.invalid
    assert not any("fault" in entry for entry in entries) and len({entry["conversation"] for entry in entries}) == 1
    assert not model.too_long if flags else 1 <= len(set(model.too_long)) <= 2
    for step, request in enumerate(model.accepted[1:]):
        sent = text_of(request.messages)
        assert TASK in sent and thought(step) in sent
        assert all(f"shard {step} row {row}" in sent for row in range(1, 101))
    last = text_of(model.accepted[-1].messages)
    assert last.count(" checkpoint ref=") == 1 and "cat missing-47.csv" in last

    breaks = [step for step, pair in enumerate(pairwise(model.accepted), 1) if not extends(*pair)]
    assert breaks == [step for step, entry in enumerate(entries) if entry["outcome"] == "compacted"]
    # A refusal without figures does not show that pi's own cap on output takes two thirds of the window.
    cramped = (kind, format, flags) == (Pi, RESPONSES.name, ())
    assert 2 <= len(breaks) <= CALLS / (2 if cramped else 4)


@pytest.mark.parametrize(("kind", "format"), [*AGENTS[:4], (ClaudeCode, ANTHROPIC.name), (OpenCode, CHAT.name)])
def test_hidden_rounds_are_found_again_in_what_an_agent_sends_back(kind, format, tmp_path):
    real_part(kind.path)
    look, steps = Call("search_history", {"query": "shard"}), []

    def answer(request):
        if len(request.body["tools"]) == 2 and kind is not Codex:  # A title is asked for with no tools of the agent's.
            return ["Shards"]
        steps.append(request)
        replies = [
            ["Let me look.", look],
            ["Now the rows.", agent.shell("seq 3")],
            [look, agent.shell("seq 4")],
            [look],
        ]
        return [*replies, ["Done."], ["Bye."]][len(steps) - 1]

    with Upstream(InRounds(answer)) as upstream, Proxy(upstream.url, "--tools", "--budget", "100k") as proxy:
        agent = kind(tmp_path, proxy.url, format)
        assert "Done." in agent.run(TASK)
        assert "Bye." in agent.run("Thanks.", resume=True)
    assert [text_of(request.messages).count("No match.") for request in steps] == [0, 1, 1, 2, 3, 3]
    assert all(extends(*pair) for pair in pairwise(steps[:5]))


@pytest.mark.xdist_group("llama")
def test_a_conversation_runs_to_three_times_a_real_servers_window():
    window, messages, replies = 1536, [{"role": "user", "content": TASK}], []
    with llama_server(window) as url, Proxy(url) as proxy:

        def ask():
            return proxy.post("/v1/chat/completions", {"model": "smol", "max_tokens": 8, "messages": messages})

        def size():  # By the server's own tokenizer. The proxy only forwards this route.
            return len(proxy.post("/tokenize", {"content": text_of([m["content"] for m in messages])}).body["tokens"])

        while True:
            answer, step = ask(), len(replies)
            assert answer.status == 200, answer.data
            replies.append(answer.body)
            if size() >= 3 * window:
                break
            said = answer.body["choices"][0]["message"]["content"]
            rows = "\n".join(f"shard {step} row {row}" for row in range(20))
            messages += CHAT.reply(said, [(f"call_{step}", "bash", {"command": f"cat shard-{step}.csv"})])
            messages += CHAT.results([(f"call_{step}", "bash", rows, None)])
        entries = [entry for entry in proxy.entries(2 * len(replies)) if entry["api"] == CHAT.name]
        with Proxy(url, "--shadow", "--store", "shadow") as proxy:
            assert ask().body["error"]["type"] == "exceed_context_size_error"

    # The window came from the server's list of models, so nothing was ever refused.
    assert not any("retries" in entry or "fault" in entry for entry in entries)
    assert 2 <= sum(entry["outcome"] == "compacted" for entry in entries) <= len(entries) / 2
    for entry, (before, after) in zip(entries[1:], pairwise(reply["usage"] for reply in replies), strict=True):
        if entry["outcome"] != "compacted":  # The server's own cache shows that the prefix held.
            assert after["prompt_tokens_details"]["cached_tokens"] >= before["prompt_tokens"]
