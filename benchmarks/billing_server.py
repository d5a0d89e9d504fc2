"""A provider's prompt cache and bill, by its documented rules. It shares no code with ctxfold.

Anthropic: a prompt is its tools, system blocks and message blocks, in that order. A request writes an entry at each
`cache_control` marker, and reads the longest entry that ends at most 20 blocks before one. An entry lasts five minutes
or an hour from its last use. OpenAI: the longest prefix that an earlier request had is read, in units of 128 tokens.
Neither caches under 1,024 tokens. Tokens are o200k's, with a factor that stands for Claude's tokenizer.
"""

import hashlib
import json
from functools import cache
from itertools import accumulate

from rs_bpe.bpe import openai

LEAST, LOOK_BACK, UNIT, CLAUDES_FACTOR = 1024, 20, 128, 1.2
SECONDS = {"5m": 300, "1h": 3600, "openai": 1800}
# Dollars for a million tokens.
PRICES = {
    "claude-sonnet-4-6": {"plain": 3, "read": 0.3, "5m": 3.75, "1h": 6, "output": 15},
    "gpt-5.4": {"plain": 2.5, "read": 0.25, "output": 15},
}
_O200K = openai.o200k_base()


@cache
def _count(text: str) -> int:
    return _O200K.count(text)


def tokens_in(value: object) -> int:
    """The tokens of all the texts in some data."""
    if isinstance(value, dict):
        return len(value) + tokens_in(list(value.values()))
    return sum(map(tokens_in, value)) if isinstance(value, list) else _count(str(value))


def _blocks(content: str | list[dict]) -> list[dict]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _prefixes(blocks: list[dict]) -> tuple[list[bytes], list[int]]:
    """The hash and the size of the first n blocks, for each n."""
    bare = [{key: value for key, value in block.items() if key != "cache_control"} for block in blocks]
    texts = (json.dumps(block, sort_keys=True).encode() for block in bare)
    hashes = accumulate(texts, lambda before, text: hashlib.sha1(before + text).digest(), initial=b"")
    return list(hashes), list(accumulate(map(tokens_in, bare), initial=0))


class Account:
    """One customer's cache and bill. Time passes only when `now` is moved."""

    def __init__(self) -> None:
        self.now, self.dollars = 0, 0.0
        self.lifetimes: set[str] = set()
        """Those that requests have asked for."""
        self._entries: dict[bytes, tuple[int, str]] = {}

    def usage(self, body: dict, output: int) -> dict:
        """Bill a request, and return the usage object for its reply."""
        is_claude = "messages" in body
        billed = {**(self._anthropic(body) if is_claude else self._openai(body)), "output": output}
        self.dollars += sum(PRICES[body["model"]][kind] * tokens for kind, tokens in billed.items()) / 1e6
        if is_claude:
            return {
                "input_tokens": billed["plain"],
                "cache_read_input_tokens": billed["read"],
                "cache_creation_input_tokens": billed["5m"] + billed["1h"],
                "cache_creation": {f"ephemeral_{ttl}_input_tokens": billed[ttl] for ttl in ("5m", "1h")},
                "output_tokens": output,
            }
        size = billed["plain"] + billed["read"]
        details = {"input_tokens_details": {"cached_tokens": billed["read"]}}
        return {"input_tokens": size, "output_tokens": output, "total_tokens": size + output, **details}

    def _holds(self, prefix: bytes) -> bool:
        used, lifetime = self._entries.get(prefix, (None, ""))
        return used is not None and self.now - used <= SECONDS[lifetime]

    def _anthropic(self, body: dict) -> dict[str, int]:
        # The API takes Claude Code's first system block for a header, and leaves it out of the prompt.
        system = [one for one in _blocks(body.get("system", [])) if not one["text"].startswith("x-anthropic-billing")]
        spoken = [{**one, "role": each["role"]} for each in body["messages"] for one in _blocks(each["content"])]
        blocks = [*body.get("tools", []), *system, *spoken]
        hashes, sizes = _prefixes(blocks)
        sizes = [round(CLAUDES_FACTOR * size) for size in sizes]
        marked = {end: block["cache_control"] for end, block in enumerate(blocks, 1) if block.get("cache_control")}
        if "cache_control" in body:
            marked[len(blocks)] = body["cache_control"]
        assert len(marked) <= 4, "the API refuses more than four markers"
        markers = {end: marker.get("ttl", "5m") for end, marker in marked.items() if sizes[end] >= LEAST}

        near = (at for end in markers for at in range(max(1, end - LOOK_BACK + 1), end + 1))
        paid_to = max((at for at in near if self._holds(hashes[at])), default=0)
        billed = {"read": sizes[paid_to], "5m": 0, "1h": 0}
        if paid_to:
            self._entries[hashes[paid_to]] = self.now, self._entries[hashes[paid_to]][1]
        for end, lifetime in markers.items():
            self._entries[hashes[end]] = self.now, lifetime
            if end > paid_to:
                billed[lifetime], paid_to = billed[lifetime] + sizes[end] - sizes[paid_to], end
        self.lifetimes.update(markers.values())
        return {**billed, "plain": sizes[-1] - sizes[paid_to]}

    def _openai(self, body: dict) -> dict[str, int]:
        items = [{key: value for key, value in item.items() if key != "id"} for item in body["input"]]
        hashes, sizes = _prefixes([{"text": body.get("instructions", "")}, *body.get("tools", []), *items])
        held = max((size for prefix, size in zip(hashes, sizes, strict=True) if self._holds(prefix)), default=0)
        self._entries.update(dict.fromkeys(hashes, (self.now, "openai")))
        read = held - held % UNIT if held >= LEAST else 0
        return {"read": read, "plain": sizes[-1] - read}
