"""The card and prompt rules in plain Python, and seeded inputs to try the kernels on."""

import math
import unicodedata

import numpy as np

from ctxsvc import Exposure
from ctxsvc.memory.columns import Columns

NOW = 1_800_000_000.0
DAY = 86400.0


def exposures(cards, exposure=None, now=NOW):
    exposure = exposure or Exposure()
    scores = []
    for count, last_accessed, dwell in zip(*(column.tolist() for column in cards), strict=True):
        recency = 0.0
        if not math.isnan(last_accessed):
            age = max(0.0, now - last_accessed)
            recency = math.exp2(-age / exposure.half_life)
            if exposure.frequency_half_life:
                count *= math.exp2(-age / exposure.frequency_half_life)
        scores.append(
            exposure.frequency_weight * math.log1p(count)
            + exposure.recency_weight * recency
            + exposure.dwell_weight * dwell
        )
    return np.array(scores)


def order_of(scores, limit=None, below=None, skip=None):
    order = np.argsort(scores, kind="stable")
    if below is not None:
        order = order[scores[order] < below]
    if skip is not None:
        order = order[skip[order] == 0]
    return order[:limit]


def random_cards(seed, size):
    """Ordinary cards, with the extremes of each column mixed in."""
    random = np.random.default_rng(seed)

    def mixed(*choices):
        return np.choose(random.integers(len(choices), size=size), choices)

    def spread(low, high):
        return 2.0 ** random.uniform(low, high, size)

    counts = mixed(0, random.integers(0, 50, size), spread(0, 62.9).astype(np.int64), 2**63 - 1)
    ages = mixed(math.nan, 0, -DAY, random.uniform(0, 60 * DAY, size), spread(-22, 34))
    dwell = mixed(0, random.uniform(0, 5, size), spread(-60, 20))
    return Columns(counts, NOW - ages, dwell)


def cards_scoring(scores):
    """Cards that score exactly this under a dwell weight of 1."""
    return Columns(np.zeros(len(scores), np.int64), np.full(len(scores), np.nan), scores)


def _outliers(random, size):
    scores = random.random(size)
    scores[random.integers(size, size=3)] = 1e300
    return scores


# Each gives `size` scores in a shape that is hard for a radix sort, a quickselect or a bar.
DISTRIBUTIONS = {
    "uniform": lambda random, size: random.random(size),
    "ascending": lambda random, size: np.sort(random.random(size)),
    "descending": lambda random, size: np.sort(random.random(size))[::-1].copy(),
    "organ pipe": lambda _, size: np.abs(np.arange(size) - size / 2),
    "sawtooth": lambda _, size: np.arange(size) % 1025 / 7,
    "all equal": lambda _, size: np.full(size, 0.7),
    "all zero": lambda _, size: np.zeros(size),
    "few values": lambda random, size: random.integers(3, size=size) / 2,
    "last bits": lambda random, size: 1 + random.integers(64, size=size) * 2.0**-52,
    "every exponent": lambda random, size: 2.0 ** random.uniform(-1074, 1023, size),
    "subnormal": lambda random, size: random.integers(1000, size=size) * 5e-324,
    "nested clusters": lambda random, size: 1 + 2.0 ** -random.integers(53, size=size),
    "outliers": _outliers,
}


def folded(text):
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold())


def _joins_a_word(character):
    unspaced = unicodedata.name(character, "").startswith(("CJK", "HIRAGANA", "KATAKANA", "THAI"))
    return unicodedata.category(character)[0] in "LMN" and not unspaced


def holds(text, tag, whole_words):
    padded = f" {text} "
    return any(
        not (whole_words and any(map(_joins_a_word, padded[at] + padded[at + len(tag) + 1])))
        for at in range(len(text))
        if text.startswith(tag, at)
    )


def matched(tags, prompts, byte_budget, whole_words=False, exclude=()):
    """(name, score, tags) for those that go in whole and as index entries, and the other names."""
    spellings = {}
    for tag in filter(None, map(str.strip, tags)):
        spellings.setdefault(folded(tag), tag)
    scored, remaining = [], []
    for prompt in (prompt for prompt in prompts if prompt.name not in exclude):
        text = folded(" ".join([prompt.summary, *prompt.chapters]))
        found = tuple(given for tag, given in spellings.items() if holds(text, tag, whole_words))
        if score := math.inf if prompt.priority == 10 else len(found) * prompt.priority:
            scored.append((prompt, score, found))
        else:
            remaining.append(prompt.name)
    whole, listed = [], []
    for prompt, score, found in sorted(scored, key=lambda entry: -entry[1]):
        size = len(prompt.content.encode())
        fits = score == math.inf or size <= byte_budget
        byte_budget -= size if fits else 0
        (whole if fits else listed).append((prompt.name, score, found))
    return whole, listed, remaining
