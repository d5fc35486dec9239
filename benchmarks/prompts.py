"""Matching 8 tags to 10,000 indexed prompts, beside Python's `in` on text that is already lower."""

from collections import Counter
from functools import partial

import numpy as np

import ctxsvc
from benchmarks.report import Report
from benchmarks.timing import medians, one_core
from ctxsvc.prompts.result import MatchedPrompt

PROMPTS = 10_000
TEXT_BYTES = 300
TAGS = 8
BUDGET = 8192

# By Heaps' law, half a million words of English hold some 30,000 distinct ones.
_VOCABULARY = 50_000
_LETTERS = list("etaoinshrdlcumwfgypbvkjxqz")
_LETTER_SHARES = np.array(
    [
        127,
        91,
        82,
        75,
        70,
        67,
        63,
        61,
        60,
        43,
        40,
        28,
        28,
        24,
        24,
        22,
        20,
        20,
        19,
        15,
        10,
        8,
        2,
        2,
        1,
        1,
    ]
)


def run(report: Report) -> None:
    random = np.random.default_rng(0)
    with report.table("8 tags, 10,000 prompts"), one_core():
        texts = _zipf_texts(random)
        library = _Library(texts, random)
        words = [word for word in _by_frequency(texts) if len(word) >= 4]
        library.compare(report, "Common tags", words[:TAGS])
        library.compare(report, "Selective tags", words[2000 : 2000 + TAGS])
        texts = _distinct_texts(random)
        library = _Library(texts, random)
        library.compare(report, "Worst case, no word repeated", [text[:3] for text in texts[:TAGS]])


def _words(random: np.random.Generator, lengths: np.ndarray) -> list[str]:
    shares = _LETTER_SHARES / _LETTER_SHARES.sum()
    letters = "".join(random.choice(_LETTERS, lengths.sum(), p=shares).tolist())
    ends = lengths.cumsum()
    return [letters[start:end] for start, end in zip(ends - lengths, ends, strict=True)]


def _zipf_texts(random: np.random.Generator) -> list[str]:
    """Frequent words are short, and punctuation and capitals make more forms of each."""
    ranks = np.arange(1, _VOCABULARY + 1)
    vocabulary = np.array(_words(random, 2 + random.poisson(0.55 * np.log(ranks))))
    shares = 1 / (ranks + 2.7)
    drawn = random.choice(vocabulary, (PROMPTS, 90), p=shares / shares.sum())
    marks = random.choice(["", ",", ".", ":"], drawn.shape, p=[0.87, 0.06, 0.06, 0.01])
    return [_cut(row).capitalize() for row in np.char.add(drawn, marks).tolist()]


def _distinct_texts(random: np.random.Generator) -> list[str]:
    size = PROMPTS * 35
    words = list(dict.fromkeys(_words(random, np.full(size + size // 10, 8))))
    return [_cut(words[start : start + 35]) for start in range(0, size, 35)]


def _cut(words: list[str]) -> str:
    return " ".join(words)[: TEXT_BYTES + 4].rpartition(" ")[0]


def _by_frequency(texts: list[str]) -> list[str]:
    counts = Counter(word.strip(",.:") for text in texts for word in text.lower().split())
    return [word for word, _ in counts.most_common()]


class _Library:
    def __init__(self, texts: list[str], random: np.random.Generator) -> None:
        self.sizes = random.lognormal(7, 1, len(texts)).astype(int).tolist()
        self.priorities = random.integers(1, 10, len(texts)).tolist()
        self.lowered = [text.lower() for text in texts]
        self.prompts = [
            ctxsvc.Prompt(str(row), "x" * size, summary=text, priority=self.priorities[row])
            for row, (text, size) in enumerate(zip(texts, self.sizes, strict=True))
        ]
        self.index = ctxsvc.PromptIndex(self.prompts)

    def with_in(self, tags: list[str]) -> tuple[list[int], list[int], list[int]]:
        """The three lists as bare row numbers, which spares the peer from building entries."""
        hits = [0] * len(self.lowered)
        for tag in tags:
            for row in [row for row, text in enumerate(self.lowered) if tag in text]:
                hits[row] += 1
        scores = [-count * priority for count, priority in zip(hits, self.priorities, strict=True)]
        matched = [row for row, count in enumerate(hits) if count]
        whole, listed, room = [], [], BUDGET
        for row in sorted(matched, key=scores.__getitem__):
            if self.sizes[row] <= room:
                room -= self.sizes[row]
                whole.append(row)
            else:
                listed.append(row)
        return whole, listed, [row for row, count in enumerate(hits) if not count]

    def with_index(self, tags: list[str]) -> tuple[list[MatchedPrompt], ctxsvc.PromptMatch]:
        """Entries are built as they are read, so this reads the ones that go to the model."""
        match = self.index.match(tags, byte_budget=BUDGET)
        return list(match.full_content), match

    def compare(self, report: Report, work: str, tags: list[str]) -> None:
        _, match = self.with_index(tags)
        lists = match.full_content, match.index_only, match.remaining
        assert tuple([int(entry.name) for entry in part] for part in lists) == self.with_in(tags)
        took = medians({"ours": partial(self.with_index, tags), "in": partial(self.with_in, tags)})
        report.faster(work, took["ours"], "Python's `in`", took["in"])
