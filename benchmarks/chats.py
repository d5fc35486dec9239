"""Made-up chat with a natural spread of words, for benchmarks that need no samples."""

import random
import string
from itertools import accumulate

from benchmarks.samples import Json

_chance = random.Random(0)
_SYLLABLES = [c + v for c in "bcdfghlmnprstw" for v in "aeiou"]
_WORDS = [
    "".join(_chance.choices(_SYLLABLES, k=1 + (rank > 60) + (rank > 2000)))
    + _chance.choice(string.ascii_lowercase[10:20])
    for rank in range(20_000)
]
_WEIGHTS = list(accumulate(1 / rank for rank in range(1, len(_WORDS) + 1)))


def sentence(words: int = 20) -> str:
    return " ".join(_chance.choices(_WORDS, cum_weights=_WEIGHTS, k=words)) + "."


def chat(size: int) -> list[Json]:
    """It ends on a user message."""
    roles = "user", "assistant"
    return [
        {"role": roles[(size - 1 - row) % 2], "content": sentence(_chance.randrange(8, 32))}
        for row in range(size)
    ]
