"""Counting the tokens of text and messages, by an exact counter or by an estimate that needs no vocabulary.

The estimate errs high. A tokenizer starts a new token where one kind of character meets another, and more often among
letters that seldom stand together. So each byte falls into one of 16 classes, and each pair of neighbours has a price.
Characters beyond ASCII are priced by script. `benchmarks/fit_estimate.py` fits the prices to o200k.
"""

import os
import re
import unicodedata
from binascii import unhexlify
from collections.abc import Callable, Sequence
from functools import lru_cache
from json.encoder import encode_basestring_ascii
from typing import Any
from zlib import adler32

from .._core.errors import InvalidInput, call_setting, due_to, missing_extra
from .._core.history import Part, Size
from .estimate_table import PAIRS, RUNS, UNIT

Count = Callable[[str], int]

MESSAGE_TOKENS = 4
CALL_TOKENS = 6
_MOST_REMEMBERED = 50_000
_SURROGATE = re.compile("[\ud800-\udfff]")


def measure(part: Part, count: Count) -> Size:
    """The size of one part."""
    tokens = (count(part.text) if part.text else 0) + part.extra_tokens
    if part.kind == "call":
        tokens += count(part.name) + CALL_TOKENS
    if part.for_program:
        tokens = 0
    return Size(tokens, _bytes(part.text) + part.extra_bytes, part.images)


def measure_text(text: str, count: Count) -> Size:
    """The size of a part that is only this text."""
    return Size(count(text) if text else 0, _bytes(text))


def remembering(count: Count) -> Count:
    """A counter for texts that come up on every request. Only their hashes are kept."""
    known: dict[int, int] = {}

    def remembered(text: str) -> int:
        key = hash(text) << 32 | len(text)
        if (tokens := known.get(key)) is None:
            if len(known) >= _MOST_REMEMBERED:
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
        text = text if text.isascii() else _SURROGATE.sub("\ufffd", text)  # Tokenizers refuse surrogates.
        tokens = call_setting("counter", encode, text)
        if isinstance(tokens, str) or not (isinstance(tokens, int) or hasattr(tokens, "__len__")):
            message = f"counter must return a number of tokens or a list of them, not {tokens!r:.40}"
            raise due_to("counter", InvalidInput(message))
        return tokens if isinstance(tokens, int) else len(tokens)

    return count


def _encoder(tokenizer: Any) -> Callable[[str], int | Sequence[int]]:
    if hasattr(tokenizer, "encode_ordinary"):  # tiktoken, whose `encode` refuses text that spells a special token.
        return lambda text: tokenizer.encode_ordinary(text)
    if hasattr(tokenizer, "to_str"):  # The tokenizers library, whose files often ask for truncation.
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


# The estimate.

_CLASSES = (
    b"aei",
    b"ou",
    b"lnrst",
    b"cdhmp",
    b"bfgkvwy",
    b"jqxz",
    b"ACDEILNOPRST",
    b"BFGHJKMQUVWXYZ",
    b"0123456789",
    b" \t",
    b"\r\n",
    b"._/-=*",
    b'",:(){}',
    b"!#$%&'+;<>?@[\\]^`|~",
    bytes([*range(9), 11, 12, *range(14, 32), 127]),
    bytes(range(128, 256)),
)
_HEX_DIGIT = bytes(next(b"0123456789abcdef"[i] for i, c in enumerate(_CLASSES) if byte in c) for byte in range(256))
_SHAPE = bytes.maketrans(b"0123456789abcdef", b"vvccccUU9 npppxx")
_ASCII = bytes(range(128))
_BLOCK = 1 << 18  # Bounds the memory that one long text needs.

# Tokens a character, for scripts that o200k knows well. Any other character may take a token for each byte.
_SCRIPTS = {
    "LATIN": 1.1,
    "CYRILLIC": 0.52,
    "GREEK": 0.56,
    "ARMENIAN": 0.56,
    "GEORGIAN": 0.56,
    "HEBREW": 0.65,
    "ARABIC": 0.65,
    "DEVANAGARI": 0.62,
    "BENGALI": 0.62,
    "TAMIL": 0.62,
    "TELUGU": 0.7,
    "KANNADA": 0.7,
    "MALAYALAM": 0.62,
    "THAI": 0.62,
    "GUJARATI": 0.7,
    "GURMUKHI": 0.9,
    "SINHALA": 0.9,
    "KHMER": 0.9,
    "MYANMAR": 0.9,
    "HIRAGANA": 0.9,
    "KATAKANA": 0.95,
    "KATAKANA-HIRAGANA": 0.9,
}
_ONE_TOKEN = "→←–—‘’“”…•·×°§«»\u00a0、。「」『』【】《》，：；！？（）・～│─━═█✓"
# The first tier of each national character set is a ready list of the characters in everyday use.
_EVERYDAY = (
    ("gb2312", 0xB0, 0xD7, 1.05),
    ("euc_kr", 0xB0, 0xC8, 1.05),
    ("euc_jp", 0xB0, 0xCF, 1.5),
    ("big5", 0xA4, 0xC6, 1.8),
)


def estimate(text: str) -> int:
    """Return about as many tokens as o200k needs for `text`, or somewhat more."""
    total = 0.0
    for at in range(0, len(text), _BLOCK):
        pairs, shape, beyond = features(text[at : at + _BLOCK])
        priced = _sum(pairs.translate(PAIRS))
        for run, price in RUNS:
            priced += price * shape.count(run)
        total += priced / UNIT + beyond
    return int(total) + 1 if text else 0


def features(text: str) -> tuple[bytes, bytes, float]:
    """Return a byte for each pair of neighbours, a letter for each byte's shape, and the tokens beyond ASCII."""
    data = ("\n" + text).encode(errors="surrogatepass")
    digits = data.translate(_HEX_DIGIT)
    size = len(digits)
    # Read as hexadecimal, two classes pack into one byte: first the even pairs, then the odd ones.
    pairs = unhexlify(digits[: size - size % 2]) + unhexlify(digits[1 : size - (size - 1) % 2])
    beyond = "" if text.isascii() else data.translate(None, _ASCII).decode(errors="surrogatepass")
    return pairs, digits.translate(_SHAPE), sum(map(_price, beyond))


def _sum(prices: bytes) -> int:
    # The low half of this checksum is the sum of the bytes, and 500 prices cannot overflow it.
    total = 0
    for at in range(0, len(prices), 500):
        total += adler32(prices[at : at + 500], 0) & 0xFFFF
    return total


@lru_cache(maxsize=16384)
def _price(character: str) -> float:
    if character in _ONE_TOKEN:
        return 1.0
    size = len(character.encode(errors="surrogatepass"))
    name = unicodedata.name(character, "?").split()
    if name[0] in ("CJK", "HANGUL"):
        for codec, first, last, price in _EVERYDAY:
            code = character.encode(codec, "ignore")
            if code and first <= code[0] <= last:
                return price
    if 0x1F300 <= ord(character) <= 0x1FAFF:  # Emoji share their first two bytes.
        return 3.0
    return _SCRIPTS.get(name[0], 1.03 * size) * (1.5 if character.isupper() else 1)
