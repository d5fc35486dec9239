"""Gets vectors from a model that refuses batches of some size, or some texts."""

from collections.abc import Callable, Generator, Iterator, Mapping
from itertools import product

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base.outside_models import ModelFailure, failure_text

Vectors = NDArray[np.float32]
# The places of some texts, and their vectors.
Batch = tuple[list[int], Vectors]
Ask = Callable[[list[str]], Vectors]

PROBE = "width"  # a text that any working model takes
_STATUS_NAMES = ("status", "status_code")  # on an HTTP library's error, or on its response
_ABOUT_THE_INPUT = (400, 413, 422)
_SHORTEST_TRIED = 200  # characters, which are too few to be refused for their length
_MOST_GIVEN_UP = 4  # in one call; more suggest that the fault is the model's
_BATCHES_TO_GROW = 100


def may_be_refusal(error: Exception) -> bool:
    """Whether less input might pass. A caller's own embedder may raise anything."""
    for holder, name in product((error, getattr(error, "response", None)), _STATUS_NAMES):
        if isinstance(status := getattr(holder, name, None), int):
            return status in _ABOUT_THE_INPUT
    kinds = " ".join(kind.__name__ for kind in type(error).__mro__)
    is_outage = any(word in kinds for word in ("Timeout", "Connect", "Transport"))
    return not (is_outage or isinstance(error, OSError | ModelFailure))


def is_given_up(vector: Vectors) -> bool:
    """Zeros in place of a refused text's vector are negative, which tells them from a model's."""
    return not vector.any() and bool(np.signbit(vector).all())


class BatchLimit:
    """How many texts one model takes, as far as is known. Threads may share it."""

    def __init__(self) -> None:
        self.most = 2**62
        self._full_batches = 0

    def lower(self, size: int) -> None:
        self.most, self._full_batches = min(self.most, size), 0

    def note_taken(self, size: int) -> None:
        """Now and then it tries more, since long texts or a passing fault may have lowered it."""
        self._full_batches += size >= self.most
        if self._full_batches >= _BATCHES_TO_GROW:
            self.most, self._full_batches = 2 * self.most, 0


class Splitter:
    """For one call. A refused batch is halved, and a refused text is cut short.

    A text that is refused at any length gets zeros, so it is found by keywords alone.
    """

    def __init__(self, ask: Ask, limit: BatchLimit) -> None:
        self._ask = ask
        self._limit = limit
        self._width = 0  # known once the model is seen to work
        self._given_up = 0

    def batches(self, texts: Mapping[int, str]) -> Iterator[Batch]:
        """`texts` are by their places."""
        yield from self._in_pieces(list(texts.items()), len(texts))

    def _in_pieces(self, texts: list[tuple[int, str]], size: int) -> Generator[Batch, None, bool]:
        """Returns whether every text was taken as it is."""
        start, is_whole = 0, True
        while piece := texts[start : start + min(size, self._limit.most)]:
            is_whole &= yield from self._piece(piece)
            start += len(piece)
        return is_whole

    def _piece(self, texts: list[tuple[int, str]]) -> Generator[Batch, None, bool]:
        places, sent = [place for place, _ in texts], [text for _, text in texts]
        if (vectors := self._answer(sent)) is not None:
            self._limit.note_taken(len(texts))
            yield places, vectors
            return True
        self._width = self._width or self._probe()
        if len(texts) == 1:
            yield places, self._alone(sent[0])
            return False
        half = (len(texts) + 1) // 2
        if is_whole := (yield from self._in_pieces(texts, half)):
            self._limit.lower(half)  # no text was to blame, so their number was
        return is_whole

    def _answer(self, texts: list[str]) -> Vectors | None:
        try:
            return self._ask(texts)
        except Exception as error:
            if may_be_refusal(error):
                return None
            raise

    def _probe(self) -> int:
        """A model that refuses everything, as for a wrong name, is asked no more."""
        try:
            return int(self._ask([PROBE]).shape[1])
        except Exception as error:
            # As a plain failure, which no caller further out will split for again.
            raise ModelFailure(failure_text(error)) from None

    def _alone(self, text: str) -> Vectors:
        # The last try may be of the same text, in case the fault has passed.
        while True:
            text = text[: max(len(text) // 2, _SHORTEST_TRIED)]
            if (vectors := self._answer([text])) is not None:
                return vectors
            if len(text) <= _SHORTEST_TRIED:
                break
        self._given_up += 1
        if self._given_up > _MOST_GIVEN_UP:
            raise ModelFailure("it refuses one text after another")
        return np.full((1, self._probe()), -0.0, np.float32)
