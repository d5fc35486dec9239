"""A prompt, as the matcher sees it."""

from collections.abc import Iterable, Sequence
from dataclasses import KW_ONLY, dataclass

from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.prompts.globs import checked_globs

ALWAYS = 10


@dataclass(frozen=True, slots=True)
class Prompt:
    """Instructions that go to the model when a tag, a request or a file calls for them.

    `priority` runs from 1 to 10, and 10 means always. `globs` are the files that it is for; an item
    may hold several, joined by commas. A `manual` prompt is given only when asked for by name.
    `triggers` are words or phrases that call for it when a request has one.
    """

    name: str
    content: str
    _: KW_ONLY
    summary: str = ""
    chapters: Sequence[str] = ()
    priority: int = 5
    globs: Sequence[str] = ()
    manual: bool = False
    triggers: Sequence[str] = ()

    def __post_init__(self) -> None:
        if not checks.text("name", self.name):
            raise invalid("name", "is empty; give the prompt a name")
        checks.text("content", self.content)
        checks.text("summary", self.summary)
        chapters = checked_texts("chapters", self.chapters)
        priority = checks.whole("priority", self.priority, least=1, most=ALWAYS)
        object.__setattr__(self, "chapters", chapters)
        object.__setattr__(self, "priority", priority)
        globs = [self.globs] if isinstance(self.globs, str) else self.globs
        object.__setattr__(self, "globs", checked_globs(checked_texts("globs", globs)))
        checks.flag("manual", self.manual)
        object.__setattr__(self, "triggers", checked_texts("triggers", self.triggers))


def texts_of(prompt: Prompt) -> tuple[str, ...]:
    listed = *prompt.chapters, *prompt.globs, *prompt.triggers
    return prompt.name, prompt.content, prompt.summary, *listed


def checked_texts(field: str, values: Iterable[str]) -> tuple[str, ...]:
    texts = tuple(checks.listed(field, values))
    for row, text in enumerate(texts):
        checked_text(field, text, row)
    return texts


def checked_text(field: str, value: object, row: int) -> str:
    try:
        return checks.text(field, value)
    except InvalidArgument as error:
        raise error.at(field, row) from None
