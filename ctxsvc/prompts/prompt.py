"""A prompt, as the matcher sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument, invalid

ALWAYS = 10


@dataclass(frozen=True, slots=True)
class Prompt:
    """Instructions that go to the model when a tag matches their summary or chapters.

    `priority` runs from 1 to 10, and 10 means always.
    """

    name: str
    content: str
    _: KW_ONLY
    summary: str = ""
    chapters: Sequence[str] = ()
    priority: int = 5

    def __post_init__(self) -> None:
        if not checks.text("name", self.name):
            raise invalid("name", "is empty; give the prompt a name")
        checks.text("content", self.content)
        checks.text("summary", self.summary)
        chapters = checked_texts("chapters", self.chapters)
        priority = checks.whole("priority", self.priority, least=1, most=ALWAYS)
        object.__setattr__(self, "chapters", chapters)
        object.__setattr__(self, "priority", priority)


def checked_texts(field: str, values: Iterable[str]) -> tuple[str, ...]:
    texts = tuple(checks.listed(field, values))
    for row, text in enumerate(texts):
        try:
            checks.text(field, text)
        except InvalidArgument as error:
            raise error.at(field, row) from None
    return texts
