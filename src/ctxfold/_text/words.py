"""The one way to split text into words to match on, in scripts with spaces and without, and in identifiers.

English words are stemmed by Porter's algorithm. The stores' indexes use it too, and it no longer changes, so a newer
stemmer cannot change a view.
"""

import re
from itertools import chain

import snowballstemmer

from .._core.cache import caching_text, caching_words

_UNSPACED = "\u0e00-\u0e7f\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af\U00020000-\U0003ffff"
_WORD = re.compile(rf"([{_UNSPACED}]+)|[^\W{_UNSPACED}]+")
_PIECE = re.compile(r"[A-Z]+(?![a-z])|[A-Z]?[a-z]+|\d+")
# A table for `bytes.translate`, which turns ASCII's punctuation into spaces. `str.translate` is slow beyond ASCII.
_PUNCTUATION = re.sub(rb"[^\w\x80-\xff]", b" ", bytes(range(256)))
_LONGEST_WORD = 80
_FOREIGN_STEM = 6  # Characters. Most languages inflect at the end of a word.
# Rarity would show these common words to be worthless too, but only in a long conversation.
_COMMON = frozenset(
    re.findall(
        r"\w+",
        """an and are as at be been but by can could did do does for from had has have he her him his how if in into is
        it its just let ll me my not now of on or our re she so some than that the their them then there these they this
        those to too us ve very was we were what when where which who why will with would you your am about also""",
    )
)


def words(text: str) -> list[str]:
    """Lower-case words. An identifier also gives its pieces, and unspaced text gives each pair of characters.

    The stores index these, so a change here is a change of their format.
    """
    found = []
    for match in _WORD.finditer(text):
        word = match[0]
        if match[1]:
            found += [word[at : at + 2] for at in range(len(word))]
            continue
        found.append(word.lower())
        if word.isascii() and len(pieces := _PIECE.findall(word)) > 1:
            found += [piece.lower() for piece in pieces if len(piece) > 1]
    return found


@caching_text(64)
def keywords(query: str) -> tuple[str, ...]:
    """The distinct words of a query that say something."""
    every = tuple(dict.fromkeys(words(query)))
    return tuple(word for word in every if len(word) > 1 and word not in _COMMON) or every


def keyword_share(query: str, text: str) -> float:
    """The share of a query's keywords that occur in a text."""
    wanted, lowered = keywords(query), text.lower()
    return sum(word in lowered for word in wanted) / max(1, len(wanted))


def stems(text: str) -> list[str]:
    """A text's words in order, cut so that the forms of one word are alike, and without the commonest English ones."""
    if text.isascii():
        return list(filter(None, map(_stem, text.lower().encode().translate(_PUNCTUATION).decode().split())))
    found = []
    for match in _WORD.finditer(text.lower()):
        if match[1]:
            found += [match[0][at : at + 2] for at in range(max(1, len(match[0]) - 1))]
        elif stem := _stem(match[0]):
            found.append(stem)
    return found


def terms(text: str) -> set[str]:
    """A text's distinct stems, with those of the pieces of its identifiers, so that "retry limit" finds retryLimit."""
    return set(chain.from_iterable(map(_terms_of, text.encode(errors="replace").translate(_PUNCTUATION).split())))


def terms_of_word(word: str) -> tuple[str, ...]:
    """The same for a text without spaces or punctuation."""
    return _terms_of(word.encode(errors="replace"))


def opening(stem: str) -> str:
    """What every form of a stem has in lower case. Looking for it is much faster than splitting a text into words."""
    if len(stem) > 2 and stem.isascii() and stem.isalpha() and stem[-1] in "eil":  # As in making, retry, possibility.
        return stem[:-1]
    return stem


@caching_words(1 << 16)
def _terms_of(encoded: bytes) -> tuple[str, ...]:
    word = encoded.decode()
    if encoded.isdigit() or (encoded.isalpha() and encoded[1:].islower()):  # Most words have no pieces.
        return tuple(stems(word))
    found = [word]
    if word.isascii() and len(word) <= _LONGEST_WORD:
        for part in word.split("_"):
            pieces = _PIECE.findall(part)
            found.append(part)
            if not any(map(str.isdigit, pieces[:-1])):  # A hash has no pieces.
                found += pieces
    return tuple(stems(" ".join(dict.fromkeys(found))))


@caching_words(1 << 15)
def _stem(word: str) -> str:
    if word in _COMMON or len(word) > _LONGEST_WORD or (len(word) == 1 and not word.isdigit()):
        return ""
    if not word.isalpha() or len(word) <= 2:
        return word
    if not word.isascii():
        return word[:_FOREIGN_STEM]
    # A stemmer of its own for each word, since threads cannot share one, and a kept one would remember the words.
    return str(snowballstemmer.stemmer("porter").stemWord(word))
