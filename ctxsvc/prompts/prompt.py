"""A prompt, as the matcher sees it."""

from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass

from ctxsvc import checks
from ctxsvc.errors import invalid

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
        chapters = checks.listed("chapters", self.chapters)
        priority = checks.whole("priority", self.priority, least=1, most=ALWAYS)
        object.__setattr__(self, "chapters", tuple(checks.text("chapters", c) for c in chapters))
        object.__setattr__(self, "priority", priority)
