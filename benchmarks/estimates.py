"""Claude's estimate over ctok's count, on texts that it was not fitted to."""

import random
from itertools import islice

from benchmarks.estimate_texts import Texts, ctok_counts, pieces
from benchmarks.report import Report
from ctxsvc.adapters.models.tokenizers import FITTED, fitted_estimate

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
    with report.table("estimate over ctok's count"):
        for work, group in ("English, code and JSON", everyday), ("The rest", unusual):
            chosen = [kinds[kind] for kind in group if kind in kinds]
            report.figures(work, {name: _spread(name, chosen) for name in FITTED})


def _drawn(texts: list[str], rng: random.Random) -> tuple[list[str], list[str]]:
    cut = {piece for text in texts for piece in pieces(text[:30_000], rng, 2000, 4000)}
    long = sorted(piece for piece in cut if len(piece) >= 500)
    long = rng.sample(long, min(len(long), LONG_TEXTS))
    short = [piece for text in long for piece in pieces(text, rng, 15, 150)]
    return long, rng.sample(short, min(len(short), SHORT_TEXTS))


def _spread(name: str, kinds: list[tuple[list[str], list[str]]]) -> str:
    """The least and greatest ratio of sums, over each kind's long texts and its short ones."""
    groups = [texts for kind in kinds for texts in kind]
    theirs = iter(ctok_counts([text for texts in groups for text in texts], name))
    count = fitted_estimate(name).count
    ratios = [sum(map(count, texts)) / sum(islice(theirs, len(texts))) for texts in groups]
    return f"{min(ratios):.2f} to {max(ratios):.2f}"
