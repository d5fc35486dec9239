"""The texts by which a request finds a prompt."""

from ctxsvc.prompts.prompt import Prompt
from ctxsvc.search.tfidf import Field
from ctxsvc.search.words import spaced

_NAME_WEIGHT = 2.0
_CHAPTER_WEIGHT = 0.25  # there are many, and most are like "Overview"
_EMBEDDED_LENGTH = 600


def keyword_fields(prompt: Prompt) -> list[Field]:
    chapters = " ".join(prompt.chapters)
    return [(prompt.name, _NAME_WEIGHT), (prompt.summary, 1), (chapters, _CHAPTER_WEIGHT)]


def text_to_embed(prompt: Prompt) -> str:
    name, chapters = spaced(prompt.name[:_EMBEDDED_LENGTH]), "; ".join(prompt.chapters)
    return f"{name}: {prompt.summary} {chapters}"[:_EMBEDDED_LENGTH].strip()
