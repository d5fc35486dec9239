"""What the service asks of outside models. Adapters implement these."""

from collections.abc import Sequence
from typing import Protocol

from numpy.typing import ArrayLike


class Embedder(Protocol):
    def embed(self, texts: Sequence[str], /) -> ArrayLike:
        """One vector for each text, as rows of equal length.

        The last text is the query. Any exception makes the caller fall back to keywords.
        """
        ...


class Summarizer(Protocol):
    def summarize(self, passages: Sequence[str], max_tokens: int, /) -> str:
        """A summary of the passages, oldest first, in about `max_tokens` or fewer.

        Any exception makes the caller fall back to the extractive summary.
        """
        ...


class Chat(Protocol):
    def room_beside(self, instructions: str) -> int:
        """The most tokens of text that can go with those instructions."""
        ...

    def ask(self, instructions: str, text: str, max_tokens: int, /) -> str:
        """The model's whole answer, without its reasoning. Raises `ModelFailure`."""
        ...


class ModelFailure(Exception):
    """A model gave no usable answer. The text holds no secret, so warnings may quote it."""


class UnusableAnswer(ModelFailure):
    """The model was reached, and the fault may lie in the text that it was given."""


def failure_text(error: Exception) -> str:
    """What a warning may say of an error. Other errors' texts could hold keys or users' words."""
    return str(error) if isinstance(error, ModelFailure) else type(error).__name__
