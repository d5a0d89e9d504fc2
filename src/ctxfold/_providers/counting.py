"""Measuring text and messages, by the estimate or by an exact counter."""

import os
import re
from collections.abc import Callable, Sequence
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from typing import Any

from .._core.errors import InvalidInput, missing_extra
from .._core.history import Kind, Part, Size
from .estimate import estimate

Count = Callable[[str], int]

MESSAGE_TOKENS = 4
CALL_TOKENS = 6
_SURROGATE = re.compile("[\ud800-\udfff]")


def measure(part: Part, count: Count) -> Size:
    """The size of one part."""
    tokens = (count(part.text) if part.text else 0) + part.extra_tokens
    if part.kind is Kind.CALL:
        tokens += count(part.name) + CALL_TOKENS
    if part.for_program:
        tokens = 0
    return Size(tokens, _bytes(part.text) + part.extra_bytes, part.images)


def remembering(count: Count, most: int = 50_000) -> Count:
    """A counter for texts that come up on every request. It keeps their hashes, not the texts."""
    known: dict[int, int] = {}

    def remembered(text: str) -> int:
        key = hash(text) << 32 | len(text)
        if (tokens := known.get(key)) is None:
            if len(known) >= most:
                known.clear()
            tokens = known[key] = count(text)
        return tokens

    return remembered


_bytes = remembering(lambda text: len(encode_basestring_ascii(text)))


def counter(setting: object) -> Count:
    """The counting function for the `counter` setting."""
    if setting is None:
        return estimate
    encode = _encoder(_load(setting) if isinstance(setting, str) else setting)

    def count(text: str) -> int:
        tokens = encode(text if text.isascii() else _SURROGATE.sub("\ufffd", text))  # Tokenizers refuse those.
        if isinstance(tokens, str) or not (isinstance(tokens, int) or hasattr(tokens, "__len__")):
            raise InvalidInput(f"counter must return a number of tokens or a list of them, not {tokens!r:.40}")
        return tokens if isinstance(tokens, int) else len(tokens)

    return count


def _encoder(tokenizer: Any) -> Callable[[str], int | Sequence[int]]:
    if hasattr(tokenizer, "encode_ordinary"):  # tiktoken, whose `encode` refuses text that spells a special token.
        return lambda text: tokenizer.encode_ordinary(text)
    if hasattr(tokenizer, "to_str"):  # tokenizers. Its files often ask for truncation, which would undercount.
        tokenizer = type(tokenizer).from_str(tokenizer.to_str())
        tokenizer.truncation = tokenizer.padding = None
        tokenizer = tokenizer.compile()
    if hasattr(tokenizer, "encode"):
        return lambda text: tokenizer.encode(text, add_special_tokens=False)
    if callable(tokenizer):
        return lambda text: tokenizer(text)
    raise InvalidInput(f"counter must be a function, a tokenizer or a tokenizer's name, not {tokenizer!r:.40}")


@lru_cache(maxsize=4)
def _load(setting: str) -> object:
    library, _, name = setting.partition(":")
    if library not in ("tiktoken", "hf") or not name:
        raise InvalidInput(f"counter must be tiktoken:ENCODING, hf:MODEL or hf:FILE, not {setting!r}")
    try:
        if library == "tiktoken":
            import tiktoken

            return tiktoken.get_encoding(name)
        from tokenizers import Tokenizer

        is_file = name.endswith(".json") or os.path.isfile(name)
        return Tokenizer.from_file(name) if is_file else Tokenizer.from_pretrained(name)
    except ImportError:
        raise missing_extra(library) from None
    except Exception as error:  # Both libraries raise bare exceptions for a bad name or a failed download.
        raise InvalidInput(f"counter {setting!r} cannot be loaded: {str(error).splitlines()[0]}") from error
