"""What a caller asks of the matcher, and the ranking that it gets."""

import os
from array import array
from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from ctxsvc.base import checks
from ctxsvc.base.limits import Limits
from ctxsvc.errors import check_limit
from ctxsvc.prompts.prompt import checked_texts
from ctxsvc.prompts.tags import distinct_tags

MOST_PATHS = 1000
LONGEST_PATH = 4096
_REQUEST_ENDS = 1000  # characters

Indexes = NDArray[np.int64]
PathLike = str | os.PathLike[str]


@dataclass(slots=True)
class Ranked:
    """`order` holds the matched prompts, best first. The first `always` have priority 10."""

    order: Indexes
    always: int
    scores: NDArray[np.int32] | NDArray[np.float64]
    marks: NDArray[np.uint8]
    excluded: list[int]
    strength: "array[float] | None" = None
    """Of each match: up to 1 for the request, and 1 for a path. None for tags alone."""
    is_asked_for: NDArray[np.bool_] | None = None
    """By a tag or by name."""


@dataclass(frozen=True, kw_only=True, slots=True)
class Query:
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
    texts = checked_texts(
        "paths", [os.fspath(path) if isinstance(path, os.PathLike) else path for path in given]
    )
    check_limit("paths", max(map(len, texts), default=0), LONGEST_PATH, "characters", "shorten it")
    return texts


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
        tags=distinct_tags(tags, limits),
        whole_words=checks.flag("whole_words", whole_words),
        chapters=checks.flag("chapters", chapters),
        exclude=frozenset(checked_texts("exclude", exclude)),
        request=checks.optional_text("query", request) or "",
        paths=tuple(filter(str.strip, path_texts(paths))),
        names=checked_texts("names", names),
    )
