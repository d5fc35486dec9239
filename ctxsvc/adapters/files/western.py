"""Whether bytes that are not UTF-8 make sense as Windows-1252.

Any bytes decode as Windows-1252. But Western text has its accents one or two at a time among plain
letters, while other encodings come out as whole words of them, or as signs inside words.
"""

import re
from collections import Counter

_RUN = re.compile(rb"(?:(?<=([A-Za-z]))|)([\x80-\xff]+)(?=([A-Za-z]?))")
_BETWEEN_WORDS = re.compile("[\xa0\xad’–—…]")
_AROUND_WORDS = "‘“”„«»‹›¡¿•·®™©°€£"
_LETTER = re.compile("[À-ÖØ-öø-ÿŠŒŽšœžŸ]")
# Someone may list their language's letters, as in "äöüß".
_ALPHABETS = tuple(
    frozenset(letters)
    for letters in (
        "äöüß",
        "àâçéèêëîïôœùû",
        "áéíóúüñ",
        "áâãçéêíóôõú",
        "åäöæø",
        "õäöü",
        "áðéíóúýþæö",
    )
)
_MISPLACED = re.compile(
    "\ufffd"  # a byte that Windows-1252 lacks
    "|ƒ[^\\s(]|‚[Ÿ\\xa0-ñ]‚|[¤¦¨¬¯¸ˆ˜][A-Za-z]"  # Shift-JIS and Big5
    "|[a-z][¹³¿¥¼¾±][a-zÀ-ÿ]"  # Central European
    "|[a-z][ŠŽŸ‚]+[a-z]"  # Mac Roman and DOS
)


def is_western(data: bytes) -> bool:
    odd = usual = 0
    for (before, run, after), count in Counter(_RUN.findall(data)).items():
        whole = (before + run + after).decode("cp1252", "replace")
        words = _BETWEEN_WORDS.split(run.decode("cp1252", "replace"))
        if _MISPLACED.search(whole) or any(map(_is_odd, words)):
            odd += count
        elif before or after:
            usual += count
    return odd <= usual if odd < 3 else 5 * odd <= usual


def _is_odd(word: str) -> bool:
    core = word.strip(_AROUND_WORDS)
    letters = set(core.lower())
    if len(letters) < 3 or not _LETTER.search(core) or list(core) == sorted(set(core)):
        return False
    return not any(letters <= alphabet for alphabet in _ALPHABETS)
