"""Realistic cards, and the exposure formula as well as NumPy and numba can do it."""

import math
from collections.abc import Callable

import numba
import numpy as np

from ctxsvc.memory.columns import Columns, Floats, Integers

NOW = 1_800_000_000.0
HALF_LIFE = 7 * 86400.0

_CHUNK = 16_384
_LOG_TABLE = 0.4 * np.log1p(np.arange(4096))


def sample_cards(size: int) -> Columns:
    """Long-tailed use over a year. Cards that were never read, about one in ten, all score 0."""
    random = np.random.default_rng(0)
    counts = np.minimum(random.lognormal(1.5, 1.2, size), 4000).astype(np.int64)
    never = counts == 0
    ages = np.minimum(random.exponential(45, size), 365) * 86400
    dwell = np.where(never, 0, random.gamma(2, 0.5, size))
    return Columns(counts, np.where(never, np.nan, NOW - ages), dwell)


def plain_scores(cards: Columns) -> Floats:
    counts, last_accessed, dwell = cards
    recency = np.exp2(-np.maximum(0, NOW - last_accessed) / HALF_LIFE)
    recency = np.where(np.isnan(last_accessed), 0, recency)
    return np.asarray(0.4 * np.log1p(counts) + 0.4 * recency + 0.2 * dwell)


def tuned_scorers(cards: Columns) -> dict[str, Callable[[], Floats]]:
    """Which is best depends on the processor. A table serves only counts that it covers."""
    scorers = {"NumPy, chunked": lambda: _chunked_scores(cards, False)}
    if cards.access_count.max() < len(_LOG_TABLE):
        scorers["NumPy, chunked with a log table"] = lambda: _chunked_scores(cards, True)
    return scorers


def _chunked_scores(cards: Columns, table: bool) -> Floats:
    """In cache and in place. Unlike ours it checks nothing, and takes 2^-1000 for 0."""
    scores, spare = np.empty(cards.size), np.empty(_CHUNK)
    floor, zero = np.full(_CHUNK, -1000.0), np.zeros(_CHUNK)
    for start in range(0, cards.size, _CHUNK):
        counts, last_accessed, dwell = cards.rows(start, start + _CHUNK)
        size = len(counts)
        out, term = scores[start : start + size], spare[:size]
        np.subtract(last_accessed, NOW, out=out)
        out *= 1 / HALF_LIFE
        # This also replaces NaN, on which exp2 is slow. Arrays as bounds are faster than scalars.
        np.fmax(out, floor[:size], out=out)
        np.minimum(out, zero[:size], out=out)
        np.exp2(out, out=out)
        out *= 0.4
        if table:
            _LOG_TABLE.take(counts, out=term, mode="wrap")
        else:
            np.add(counts, 1.0, out=term)
            np.log(term, out=term)
            term *= 0.4
        out += term
        out += np.multiply(dwell, 0.2, out=term)
    return scores


def partitioned(scores: Floats, limit: int) -> Integers:
    """The lowest `limit`, in order. Which cards it takes from a tie is left to chance."""
    lowest = np.argpartition(scores, limit)[:limit]
    return lowest[np.argsort(scores[lowest], kind="stable")]


def sieved(scores: Floats, limit: int) -> Integers:
    """The same, after a sample has set a bar that few cards pass."""
    bar = np.partition(scores[:: max(1, len(scores) // (16 * limit))], limit)[limit]
    passed = np.flatnonzero(scores < bar)
    if len(passed) > limit:
        return passed[partitioned(scores[passed], limit)]
    ties = np.flatnonzero(scores == bar)[: limit - len(passed)]
    return np.concatenate([passed[np.argsort(scores[passed], kind="stable")], ties])


def numba_scores(cards: Columns) -> Floats:
    scores = np.empty(cards.size)
    _numba_loop(*cards, _LOG_TABLE, scores)
    return scores


def bare_pass(cards: Columns) -> Integers:
    """Reads the three columns and writes one, which no scorer can beat."""
    sums = np.empty(cards.size, np.int64)
    columns = [column.view(np.int64) for column in cards]
    _add_columns(*columns, sums)  # type: ignore[type-var, call-arg]
    return sums


# Every fast-math flag but the two that would drop the test for NaN.
@numba.njit(fastmath={"nsz", "arcp", "contract", "afn", "reassoc"})
def _numba_loop(
    counts: Integers, last_accessed: Floats, dwell: Floats, table: Floats, out: Floats
) -> None:
    for row in range(len(out)):
        count, age = counts[row], NOW - last_accessed[row]
        frequency = table[count] if count < len(table) else 0.4 * math.log(count + 1.0)
        recency = 0.0 if math.isnan(age) else np.exp2(-max(age, 0.0) / HALF_LIFE)
        out[row] = frequency + 0.4 * recency + 0.2 * dwell[row]


@numba.njit
def _add_columns(first: Integers, second: Integers, third: Integers, out: Integers) -> None:
    for row in range(len(out)):
        out[row] = first[row] + second[row] + third[row]
