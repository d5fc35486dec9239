"""Nothing that reads users' text takes longer for each character as the text gets longer.

Two sizes are compared by this thread's CPU time, and a suspect is measured again.
"""

import importlib
import inspect
import itertools
import pkgutil
import re
import time
import tracemalloc

import pytest

import ctxsvc
from ctxsvc import Prompt
from ctxsvc.prompts.markdown import sections
from ctxsvc.search.dates import named_periods
from ctxsvc.sources.markup import element


def seconds(work, text):
    started = time.thread_time()
    work(text)
    return time.thread_time() - started


def is_superlinear(work, make, size, quick):
    """`make(size)` gives the text. Work that takes under `quick` seconds on it passes."""
    if any(seconds(work, make(size)) < quick for _ in range(2)):
        return False
    short, long = (min(seconds(work, make(n)) for _ in range(3)) for n in (size // 8, size))
    return long > 24 * short


def patterns():
    """Each module's patterns, with each method that its source calls on them."""
    for found in pkgutil.walk_packages(ctxsvc.__path__, "ctxsvc."):
        if not re.search(r"\.(v1|_core|__main__|integrations|batch)\b", found.name):
            module = importlib.import_module(found.name)
            for name, value in vars(module).items():
                if isinstance(value, re.Pattern):
                    used = re.findall(rf"\b{name}\.(\w+)", inspect.getsource(module))
                    for method in sorted(set(used)) or ["search"]:
                        yield pytest.param(value, method, id=f"{found.name}.{name}.{method}")


def through(pattern, method):
    def work(text):
        text = text if isinstance(pattern.pattern, str) else text.encode()
        if method in ("match", "fullmatch", "search"):
            return getattr(pattern, method)(text)
        return pattern.sub(text[:0], text)

    return work


def superlinear_runs(pattern, method):
    """Tries runs of the pattern's own marks and words, alone, after another, and in pairs."""
    source = pattern.pattern if isinstance(pattern.pattern, str) else pattern.pattern.decode()
    marks = {mark for mark in source if not mark.isalnum()} - set("()?*^$")
    pieces = sorted(marks | {*" \n1a(", *re.findall(r"[A-Za-z]{3,}", source)[:2]})
    for first, second in itertools.product(pieces, repeat=2):
        for opening, unit in (first, second), ("", first + second):

            def make(size, opening=opening, unit=unit):
                return opening + unit * (size // len(unit)) + "\0"

            if is_superlinear(through(pattern, method), make, 1600, 0.0005):
                yield opening, unit


@pytest.mark.parametrize(("pattern", "method"), list(patterns()))
@pytest.mark.timed
def test_every_pattern(pattern, method):
    assert next(superlinear_runs(pattern, method), None) is None


@pytest.mark.timed
def test_a_quadratic_pattern_is_found():
    assert next(superlinear_runs(re.compile(r"<(?=\s*/?\s*card)"), "sub"))


def chapters(content):
    prompt = Prompt("guide", content, summary="refund")
    budget = len(content) * 3 // 4
    return ctxsvc.match_prompts(["refund"], [prompt], byte_budget=budget, chapters=True)


@pytest.mark.parametrize(
    ("work", "opening", "unit"),
    [
        (lambda text: element("card", text, id="a"), "<", " "),
        (lambda text: named_periods(text, 0, 1e9), "", "may "),
        (lambda text: named_periods(text, 0, 1e9), "", "feb 31 "),
        (chapters, "", "# refund\n"),
        (sections, "", "> # a\nb\n"),
        (sections, "", "- > # a\n"),
    ],
)
@pytest.mark.timed
def test_text_that_is_gone_over_again_and_again(work, opening, unit):
    assert not is_superlinear(work, lambda size: opening + unit * (size // len(unit)), 12_000, 0.01)


def test_a_wide_table_of_short_rows_is_not_filled_in():
    table = "a|" * 256 + "\n" + "-|" * 256 + "\n" + "b\n" * 2500
    tracemalloc.start()
    try:
        found = chapters(f"# Other\n\n{table}\n# Refund\n\nAsk.\n")
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert [entry.content for entry in found.excerpts] == ["# Refund\n\nAsk."]
    assert peak < 2**21
