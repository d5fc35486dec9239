"""The tools that may be left out of a request, indexed by their words."""

from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ctxsvc.base.cancellation import checkpoint
from ctxsvc.search.bm25 import TextIndex, query_terms
from ctxsvc.search.scores import best_first
from ctxsvc.search.words import telling_words

_SHOWN_WORDS = ("description", "title", "enum", "const")  # the keywords of a schema that hold them
_ENDS = 2000  # characters read at each end of a request, between which lies pasted material


class Tool(NamedTuple):
    row: int
    name: str
    description: str
    tokens: int


class ToolCatalog:
    """It never changes, so threads can share it."""

    def __init__(self, tools: Sequence[Tool], schemas: Sequence[Any]) -> None:
        self.tools = tools
        self.by_name = {tool.name: tool for tool in tools}
        self._index = TextIndex()
        self._texts = []
        for tool, schema in zip(tools, schemas, strict=True):
            checkpoint()
            self._texts.append(" ".join([tool.name, tool.description, *schema_words(schema)]))
            self._index.write(tool.row, self._texts[-1])

    @property
    def nbytes(self) -> int:
        return self._index.nbytes + sum([400 + 8 * len(text) for text in self._texts])

    def ranked(self, request: str, floor: float = 0, limit: int | None = None) -> list[Tool]:
        """Best first, down to that share of the best score. Equals are in the caller's order."""
        scores = self._index.by_words(query_terms(_ends(request)))
        rows = best_first(scores)[:limit]
        if floor:
            rows = rows[scores[rows] >= floor]
        return [self.tools[row] for row in rows.tolist()]

    def called_for(self, request: str, tools: list[Tool]) -> list[Tool]:
        """Those that share two telling words with a request, or one that is in their name.

        Some tool scores best even for "yes, the second one".
        """
        asked = set(query_terms(" ".join(telling_words(_ends(request)))).words)
        return [
            tool
            for tool in tools
            if len(asked.intersection(query_terms(self._texts[tool.row]).words)) > 1
            or not asked.isdisjoint(query_terms(tool.name).words)
        ]


def _ends(text: str) -> str:
    return text if len(text) <= 2 * _ENDS else f"{text[:_ENDS]} {text[-_ENDS:]}"


def schema_words(schema: Any, is_shown: bool = False) -> Iterator[str]:
    """The names of its parameters, their descriptions and the values that they can take."""
    if isinstance(schema, str) and is_shown:
        yield schema
    elif isinstance(schema, list):
        for item in schema:
            yield from schema_words(item, is_shown)
    elif isinstance(schema, dict):
        for key, value in schema.items():
            if key == "properties" and isinstance(value, dict):
                yield from map(str, value)
            yield from schema_words(value, key in _SHOWN_WORDS)
