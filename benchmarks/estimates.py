"""Claude's estimate over ctok's count, on texts that it was not fitted to, and its speed."""

import random
from functools import partial

import numpy as np

from benchmarks.estimate_texts import Texts, ctok_counts, pieces
from benchmarks.report import Report
from benchmarks.timing import medians, one_core
from ctxsvc.adapters.models.tokenizers import FITTED, Estimate, Tokenizer, fitted_estimate

LANGUAGES = {
    "German, French, Polish, Turkish, Vietnamese": ["de", "fr", "pl", "tr", "vi"],
    "Russian, Ukrainian, Greek, Georgian": ["ru", "uk", "el", "ka"],
    "Arabic, Persian, Hebrew": ["ar", "fa", "he"],
    "Hindi, Bengali, Tamil, Thai": ["hi", "bn", "ta", "th"],
    "Chinese, Japanese, Korean": ["zh_CN", "zh_TW", "ja", "ko"],
}
LONG_TEXTS, SHORT_TEXTS = 40, 400


def run(report: Report) -> None:
    ctok_counts(["Skip at once if ctok is missing."], FITTED[0])
    texts, rng = Texts(held_out=True), random.Random(0)
    everyday, unusual = texts.everyday(), texts.unusual()
    for kind, codes in LANGUAGES.items():
        unusual[kind] = [text[:8000] for code in codes for text in texts.language(code)]
    kinds = {kind: _drawn(found, rng) for kind, found in (everyday | unusual).items() if found}
    for name in FITTED:
        with report.table(f"the estimate over ctok's count, for `{name}`"):
            for kind, (long, short) in kinds.items():
                _compare(report, name, kind, long, short, 1.12 if kind in everyday else 1.3)
    with report.table("counting, beside a multiple of two vocabularies' counts"), one_core():
        for place, size in enumerate(("Long", "Short")):
            for what, chosen in (("English, code and JSON", everyday), ("the rest", unusual)):
                found = [text for kind in kinds if kind in chosen for text in kinds[kind][place]]
                rivals = {"ours": fitted_estimate(FITTED[-1]), "two": Estimate(1.75)}
                took = medians({key: partial(_counts, way, found) for key, way in rivals.items()})
                work = f"{size} texts, {what}"
                report.faster(work, took["ours"], "o200k and cl100k", took["two"], 2)


def _drawn(texts: list[str], rng: random.Random) -> tuple[list[str], list[str]]:
    cut = {piece for text in texts for piece in pieces(text[:30_000], rng, 2000, 4000)}
    long = sorted(piece for piece in cut if len(piece) >= 500)
    long = rng.sample(long, min(len(long), LONG_TEXTS))
    short = [piece for text in long for piece in pieces(text, rng, 15, 150)]
    return long, rng.sample(short, min(len(short), SHORT_TEXTS))


def _counts(tokenizer: Tokenizer, texts: list[str]) -> list[int]:
    return list(map(tokenizer.count, texts))


def _compare(
    report: Report, name: str, kind: str, long: list[str], short: list[str], most: float
) -> None:
    ours = np.array(_counts(fitted_estimate(name), long + short))
    theirs = np.array(ctok_counts(long + short, name))
    each = (ours / theirs)[: len(long)]
    sums = [
        ours[part].sum() / theirs[part].sum() for part in (slice(len(long)), slice(len(long), None))
    ]
    report.add(
        kind,
        max(sums, key=lambda ratio: abs(ratio - (0.97 + most) / 2)),
        ours=f"long {sums[0]:.2f}, short {sums[1]:.2f}",
        peer=f"each long text: {each.min():.2f} to {each.max():.2f}",
        at_least=0.97,
        at_most=most,
    )
