"""What a caller asks of the matcher, and the ranking that it gets."""

import os
from array import array
from collections.abc import Iterable
from dataclasses import dataclass
from typing import NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base import checks
from ctxsvc.base.limits import Limits
from ctxsvc.errors import check_limit
from ctxsvc.prompts.prompt import checked_text, checked_texts
from ctxsvc.prompts.tags import distinct_tags

MOST_PATHS = 1000
LONGEST_PATH = 4096
_REQUEST_ENDS = 1000  # characters

Indexes: TypeAlias = "array[int]"  # of type q
PathLike = str | os.PathLike[str]


@dataclass(slots=True)
class Ranked:
    always: Indexes
    """The prompts of priority 10."""
    order: Indexes
    """The others that match, best first."""
    scores: "array[int] | array[float]"
    marks: NDArray[np.uint8]
    excluded: Indexes
    strength: "array[float] | None" = None
    """Of each match: up to 1 for the request, and 1 for a path. None for tags alone."""
    is_asked_for: "array[int] | None" = None
    """By a tag or by name."""


class Query(NamedTuple):
    tags: dict[bytes, str]
    whole_words: bool = False
    chapters: bool = False
    exclude: frozenset[str] = frozenset()
    request: str = ""
    paths: tuple[str, ...] = ()
    names: tuple[str, ...] = ()
    ranked: Ranked | None = None
    """Set once a catalog has readied the query, which is then good for that catalog alone."""
    warnings: tuple[str, ...] = ()

    @property
    def is_tags_alone(self) -> bool:
        return not (self.request or self.paths or self.names)

    @property
    def gist(self) -> str:
        return gist_of(self.request)


def gist_of(request: str) -> str:
    """The request, less the middle of a long one, which is most often pasted text."""
    if len(request) > 2 * _REQUEST_ENDS:
        request = f"{request[:_REQUEST_ENDS]}\n{request[-_REQUEST_ENDS:]}"
    return request.strip()


def path_texts(paths: Iterable[PathLike]) -> tuple[str, ...]:
    given = checks.listed("paths", paths)
    check_limit("paths", len(given), MOST_PATHS, "paths", "send fewer")
    texts = []
    for row, path in enumerate(given):
        texts.append(
            checked_text("paths", os.fspath(path) if isinstance(path, os.PathLike) else path, row)
        )
        check_limit("paths", len(texts[-1]), LONGEST_PATH, "characters", "shorten it")
    return tuple(texts)


def checked_query(
    tags: Iterable[str],
    whole_words: bool,
    chapters: bool,
    exclude: Iterable[str],
    limits: Limits,
    *,
    request: str | None = None,
    paths: Iterable[PathLike] = (),
    names: Iterable[str] = (),
) -> Query:
    return Query(
        distinct_tags(tags, limits),
        checks.flag("whole_words", whole_words),
        checks.flag("chapters", chapters),
        frozenset(checked_texts("exclude", exclude)),
        checks.optional_text("query", request) or "",
        tuple(filter(str.strip, path_texts(paths))),
        checked_texts("names", names),
    )
