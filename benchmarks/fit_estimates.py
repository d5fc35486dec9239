"""Fits the weights of Claude's estimate to ctok's counts of short texts, by ridge regression.

    python -m benchmarks.fit_estimates VOCABULARY [FOLDER ...]

Each folder is one more kind of English or code to fit on. Only whole texts' counts are asked of
ctok, never its tokens. Run this again whenever ext/adapters/estimate.pyx changes a slot's meaning.
"""

import itertools
import random
import string
import sys
import unicodedata
from collections.abc import Iterator
from pathlib import Path

import numpy as np
from scipy import sparse
from scipy.sparse.linalg import lsmr

from benchmarks.estimate_texts import LOCALES, Texts, ctok_counts, pieces
from ctxsvc._core.estimate import SLOTS, UNIT, slots

MODELS = Path(__file__).parents[1] / "ctxsvc/adapters/models"
# The fit aims at the middle of what is allowed, since to count too few is the worse fault.
EVERYDAY_MARGIN, UNUSUAL_MARGIN = 1.045, 1.11
RIDGE = 0.25


def sample(texts: list[str], characters: int, rng: random.Random) -> list[str]:
    """Distinct short pieces, of about so many characters in all."""
    cut = sorted({piece for text in texts for piece in pieces(text[:30_000], rng, 1, 120)})
    return rng.sample(cut, min(len(cut), characters // 60))


def arbitrary(rng: random.Random) -> Iterator[str]:
    """What real text seldom shows: each block of Unicode, long runs, and classes in any order."""
    for start in [*range(0x80, 0x20000, 0x80), *range(0x20000, 0x110000, 0x4000)]:
        block = [chr(c) for c in range(start, start + 0x80) if not 0xD800 <= c <= 0xDFFF]
        block = [c for c in block if unicodedata.category(c) != "Cn"] or block
        for _ in range(6 if block else 0):
            yield " ".join("".join(rng.choices(block, k=rng.randint(1, 14))) for _ in range(3))
    for character in [*map(chr, range(128)), *"─━═█…—·•\xa0\u3000"]:
        for length in (3, 6, 12, 25, 50, 100, 400):
            yield f"a {character * length} b"
    classes = [string.ascii_lowercase, string.ascii_uppercase, string.digits, string.punctuation]
    classes += [" ", "\n", "éßжя中の", "ÉЖΩ", "—→“。✓"]
    for _ in range(6000):
        runs = (rng.choices(rng.choice(classes), k=int(2 ** rng.uniform(0, 4))) for _ in range(9))
        yield "".join(map("".join, runs)).strip() or "a"


def in_common_use(rng: random.Random) -> Iterator[str]:
    """Emoji, and the characters that national standards call common, many rare in software."""
    characters = {chr(code) for code in [*range(0x2190, 0x27C0), *range(0x1F1E6, 0x1FB00)]}
    standards = {"gb2312": (0xB0, 0xD8), "big5": (0xA4, 0xC7)}
    standards |= {"euc_jp": (0xB0, 0xD0), "euc_kr": (0xB0, 0xC9)}
    for codec, rows in standards.items():
        for row, cell in itertools.product(range(*rows), range(0x40, 0xFF)):
            characters.update(bytes([row, cell]).decode(codec, "ignore"))
    chosen = sorted(character for character in characters if not character.isascii())
    for _ in range(12):
        yield from pieces("".join(rng.sample(chosen, len(chosen))), rng, 2, 8)


def examples(folders: list[Path]) -> list[tuple[str, float]]:
    """Texts, each with its margin."""
    rng, texts = random.Random(0), Texts(held_out=False)
    everyday, unusual = [], list(arbitrary(rng))
    for kind, found in texts.everyday().items():
        everyday += sample(found, 60_000 if kind in ("Numbers", "UUIDs and hex") else 350_000, rng)
    for folder in folders:
        found = [file.read_text("utf-8") for file in sorted(folder.iterdir())]
        everyday += sample(found, 250_000, rng)
    for found in texts.unusual().values():
        unusual += sample(found, 120_000, rng)
    for folder in sorted(LOCALES.iterdir()):
        if not folder.name.startswith("en"):
            # Scripts with thousands of characters have the most weights to fit.
            size = 200_000 if folder.name[:2] in ("zh", "ja", "ko") else 25_000
            unusual += sample(texts.language(folder.name), size, rng)
    unusual += in_common_use(rng)
    return [(text, EVERYDAY_MARGIN) for text in everyday] + [(t, UNUSUAL_MARGIN) for t in unusual]


def fit(texts: list[str], targets: np.ndarray) -> np.ndarray:
    rows = [np.frombuffer(slots(text), np.uint32) for text in texts]
    rows = [row[row > 0] for row in rows]
    lengths = np.array([len(row) for row in rows])
    # A count's variance grows with its text's length.
    trust = 1 / np.sqrt([len(text) + 4 for text in texts])
    design = sparse.csr_array(
        (np.repeat(trust, lengths), np.concatenate(rows), np.r_[0, lengths.cumsum()]),
        shape=(len(texts), SLOTS),
    )
    design.sum_duplicates()
    # The penalty goes in as rows, so that scaling the columns speeds the solver and no more.
    design = sparse.vstack([design, RIDGE * sparse.eye_array(SLOTS)], format="csr")
    scale = 1 / np.sqrt(design.power(2).sum(axis=0))
    wanted = np.r_[targets * trust, np.zeros(SLOTS)]
    return scale * lsmr(design @ sparse.diags_array(scale), wanted, maxiter=200)[0]


def main(vocabulary: str, *folders: str) -> None:
    texts, margins = zip(*examples([Path(folder) for folder in folders]), strict=True)
    print(f"Fitting on {len(texts):,} texts of {sum(map(len, texts)):,} characters")
    weights = fit(list(texts), np.array(ctok_counts(list(texts), vocabulary)) * margins)
    np.savez_compressed(MODELS / f"{vocabulary}.npz", weights=np.rint(weights * UNIT).astype("<i2"))


if __name__ == "__main__":
    main(*sys.argv[1:])
