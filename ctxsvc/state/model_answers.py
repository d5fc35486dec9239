"""Lets work that holds a stored resource use a model, without holding the resource while it waits.

Work that needs an answer which it does not have is unwound, and its locks go with it. The model is
asked, and the work begins again, on the resources as they are by then.
"""

from collections.abc import Sequence
from contextvars import ContextVar
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctxsvc.base.outside_models import Embedder, ModelFailure, Summarizer, failure_text

# How often a call goes back to each model, so that it ends however fast others write.
_EMBEDDER_ROUNDS = 4
_SUMMARIZER_ROUNDS = 8
_SUMMARIZER_FAILURES = 3
_OUTRUN = "the text kept changing while it was at work"


class ToEmbed(NamedTuple):
    embedder: Embedder
    texts: list[str]


class ToSummarize(NamedTuple):
    summarizer: Summarizer
    passages: tuple[str, ...]
    max_tokens: int


Question = ToEmbed | ToSummarize


class ModelNeeded(BaseException):
    """Unwinds the work. Not an `Exception`, so that no fallback mistakes it for a failure."""

    def __init__(self, questions: Sequence[Question]) -> None:
        self.questions = questions


class ModelAnswers:
    """What the models have told one call. A failure is an answer too."""

    def __init__(self) -> None:
        self._embedded: list[tuple[list[str], NDArray[np.float32]]] = []
        self._embedder_failure: str | None = None
        self._summaries: dict[ToSummarize, str] = {}
        self._summarizer_failures: dict[ToSummarize, str] = {}
        self._summarizer_rounds = 0

    def ask(self, questions: Sequence[Question]) -> None:
        """This is what waits."""
        self._summarizer_rounds += isinstance(questions[0], ToSummarize)
        for question in questions:
            try:
                if isinstance(question, ToEmbed):
                    vectors = np.asarray(question.embedder.embed(question.texts), np.float32)
                    self._embedded.append((question.texts, vectors))
                elif len(self._summarizer_failures) < _SUMMARIZER_FAILURES:
                    self._summaries[question] = question.summarizer.summarize(*question[1:])
            except Exception as error:
                if isinstance(question, ToEmbed):
                    self._embedder_failure = failure_text(error)
                else:
                    self._summarizer_failures[question] = failure_text(error)

    def vectors(self, question: ToEmbed) -> NDArray[np.float32]:
        for texts, vectors in self._embedded:
            if texts == question.texts:
                return vectors
        known = {text: row for each in self._embedded for text, row in zip(*each, strict=True)}
        if not known.keys() >= set(question.texts):
            if self._embedder_failure is not None:
                raise ModelFailure(self._embedder_failure)
            if len(self._embedded) < _EMBEDDER_ROUNDS:
                raise ModelNeeded([question])
        if (query := known.get(question.texts[-1])) is None:
            raise ModelFailure(_OUTRUN)
        # What was written during the last round is found by its keywords alone.
        unrelated = np.zeros_like(query)
        return np.array([known.get(text, unrelated) for text in question.texts])

    def summary(self, question: ToSummarize) -> str:
        if question in self._summaries:
            return self._summaries[question]
        failures = self._summarizer_failures
        if question in failures or len(failures) >= _SUMMARIZER_FAILURES:
            raise ModelFailure(failures.get(question) or next(iter(failures.values())))
        if self._summarizer_rounds == _SUMMARIZER_ROUNDS:
            raise ModelFailure(_OUTRUN)
        raise ModelNeeded([question])


# Set while a call may hold a stored resource. Without it, the models are asked directly.
answers: ContextVar[ModelAnswers | None] = ContextVar("answers", default=None)


class DeferredEmbedder:
    def __init__(self, inner: Embedder) -> None:
        self._inner = inner

    def embed(self, texts: Sequence[str], /) -> ArrayLike:
        if (known := answers.get()) is None:
            return self._inner.embed(texts)
        return known.vectors(ToEmbed(self._inner, list(texts)))


class DeferredSummarizer:
    def __init__(self, inner: Summarizer) -> None:
        self._inner = inner

    def summarize(self, passages: Sequence[str], max_tokens: int, /) -> str:
        if (known := answers.get()) is None:
            return self._inner.summarize(passages, max_tokens)
        return known.summary(ToSummarize(self._inner, tuple(passages), max_tokens))
