"""Extracts the words that text is indexed and searched by.

The index is rebuilt from events, so a change here needs a migration.
"""

import re
import unicodedata
from collections.abc import Iterator
from functools import lru_cache

_COMMON = frozenset(
    """a about after all also an and any are as at be been before but by can could did do does each for from had has
    have if in into is it its may more must no not of on only or other our over should so some than that the their them
    then there these they this those to up was we were what when where which while who will with would you your
    """.split()  # noqa: SIM905
)
_UNSPACED = "\u0e00-\u0eff\u3040-\u30ff\u3400-\u9fff\uac00-\ud7af"
_WORD = rf"([{_UNSPACED}]+)|[^\W{_UNSPACED}]+"
"""Compiled on first use, since its ranges take milliseconds."""
_PART = re.compile(r"[A-Z]+(?![a-z])\d*|[A-Z]?[a-z]+\d*|\d+")
_ACCENT = re.compile("[\u0300-\u036f]")
_ENDING = re.compile(r"(?<=\w\w\w)(?:ing|ed|(?<![su])s)$")


def extract_terms(text: str) -> list[str]:
    """Return a text's stemmed words, each once, in order, without the common ones.

    An identifier gives its parts too, and a script without spaces gives pairs of characters.
    """
    plain = unicodedata.normalize("NFC", _ACCENT.sub("", unicodedata.normalize("NFKD", text)))
    return list(dict.fromkeys(stem(word)[:48] for word in _split_words(plain) if word not in _COMMON))


def normalise_wording(text: str) -> str:
    """Return a form that is equal for texts that differ only in case, spacing or a closing stop."""
    return " ".join(unicodedata.normalize("NFKC", text).casefold().split()).rstrip(".!\u3002 ")


def _split_words(text: str) -> Iterator[str]:
    for match in re.finditer(_WORD, text):
        if run := match[1]:
            yield from (*run, *(run[start : start + 2] for start in range(len(run) - 1)))
        else:
            yield match[0].casefold()
            is_plain = match[0].isalpha() and match[0][1:].islower()
            if not is_plain and match[0].isascii() and len(parts := _PART.findall(match[0])) > 1:
                yield from (part.casefold() for part in parts)


@lru_cache(maxsize=2**16)
def stem(word: str) -> str:
    """Strip a word's ending, enough for "caches", "cached" and "caching" to match."""
    root = _ENDING.sub("", re.sub(r"(?<=\w\w)ie[sd]$", "y", word))
    return re.sub(r"(?<=\w\w\w)e$", "", re.sub(r"(?<=\w\w)([bdgmnprt])\1$", r"\1", root))
