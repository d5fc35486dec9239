"""English words, reduced to their stems for search."""

import Stemmer

from ctxsvc.base.locks import fork_safe_lock

# Questions are full of these, and statements are not, so their rarity would mislead BM25.
_FUNCTION_WORDS = frozenset(
    """
    a about an and any are as at be been but by can could d did do does for from had has have he her
    him his how i if in into is it its ll m me my of on or our re s she should so t that the their
    them there these they this those to us ve was we were what when where which who whom whose why
    will with would you your
    """.split()  # noqa: SIM905
)

_stemmer = Stemmer.Stemmer("english", 0)
_stemmer_lock = fork_safe_lock()


def stem(word: str) -> str:
    """Of a word in lower case. Empty for one that is too common to index."""
    if word in _FUNCTION_WORDS:
        return ""
    with _stemmer_lock:
        return str(_stemmer.stemWord(word))
