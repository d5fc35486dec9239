"""Matches tags to prompts, and shares a budget among the matches."""

import math
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.tags import TagIndex, fill, rank
from ctxsvc.base import checks
from ctxsvc.base.limits import DEFAULT_LIMITS, Limits
from ctxsvc.errors import check_limit, invalid
from ctxsvc.prompts.excerpts import Chapters
from ctxsvc.prompts.prompt import ALWAYS, Prompt, checked_texts
from ctxsvc.prompts.result import Entries, MatchedPrompt, PromptMatch
from ctxsvc.prompts.tags import distinct_tags, fold

DEFAULT_BYTE_BUDGET = 8192
# Finding chapters means parsing Markdown, and the budget is long spent by then.
_MOST_EXCERPT_TRIES = 32

Indexes = NDArray[np.int64]


@dataclass(frozen=True, kw_only=True, slots=True)
class Query:
    tags: dict[bytes, str]
    whole_words: bool = False
    chapters: bool = False
    exclude: frozenset[str] = frozenset()


def checked_query(
    tags: Iterable[str], whole_words: bool, chapters: bool, exclude: Iterable[str], limits: Limits
) -> Query:
    return Query(
        tags=distinct_tags(tags, limits),
        whole_words=checks.flag("whole_words", whole_words),
        chapters=checks.flag("chapters", chapters),
        exclude=frozenset(checked_texts("exclude", exclude)),
    )


def checked_prompts(prompts: Iterable[Prompt], limits: Limits) -> list[Prompt]:
    given = list(checks.listed("prompts", prompts))
    check_limit("prompts", len(given), limits.prompts, "prompts", "split the library")
    for row, prompt in enumerate(given):
        if not isinstance(prompt, Prompt):
            raise invalid("prompts", f"is {checks.kind_of(prompt)}; give a ctxsvc.Prompt", row=row)
    return given


@dataclass(slots=True)
class Ranked:
    """`order` holds the matched prompts, best first. The first `always` have priority 10."""

    order: Indexes
    always: int
    scores: NDArray[np.int32]
    marks: NDArray[np.uint8]
    excluded: list[int]


class Matcher:
    """Only gains chapters once built, so threads may share it."""

    def __init__(self, prompts: list[Prompt]) -> None:
        self.prompts = prompts
        labels = [fold(" ".join((p.summary, *p.chapters))) for p in prompts]
        self._texts = TagIndex(labels)
        self._priorities = np.array([prompt.priority for prompt in prompts], np.uint8)
        self._always = np.flatnonzero(self._priorities == ALWAYS)
        self._sizes = np.array([_utf8_size(prompt.content) for prompt in prompts], np.int64)
        self._chapters: dict[int, Chapters] = {}
        self._by_name: dict[str, list[int]] = {}
        for index, prompt in enumerate(prompts):
            self._by_name.setdefault(prompt.name, []).append(index)
        self.label_bytes = sum(map(len, labels)) + sum(map(len, self._by_name))
        self.always_bytes = int(self._sizes[self._always].sum())
        self.nbytes = 2 * self._texts.nbytes + 200 * len(prompts)  # beside the prompts themselves

    def rank(self, query: Query) -> Ranked:
        marks = self._texts.search(list(query.tags), query.whole_words)
        priorities, always = self._priorities, len(self._always)
        excluded = [index for name in query.exclude for index in self._by_name.get(name, ())]
        if excluded:
            priorities = priorities.copy()
            priorities[excluded] = 0
            always = int(np.count_nonzero(priorities[self._always]))
        order, scores = rank(marks, priorities, ALWAYS)
        return Ranked(order, always, scores, marks, excluded)

    def share(
        self,
        query: Query,
        order: Indexes,
        sizes: Indexes,
        room: int,
        size_of: Callable[[int, str], int],
    ) -> tuple[NDArray[np.uint8], dict[int, str], int]:
        """Which of `order` go in whole, the excerpts by place in `order`, and the room left."""
        whole = np.zeros(len(order), np.uint8)
        excerpts: dict[int, str] = {}
        place = 0
        for _ in range(_MOST_EXCERPT_TRIES if query.chapters else 0):
            room, passed = fill(order[place:], sizes, room, whole[place:], True)
            place += passed
            if place == len(order) or room <= 0:
                break
            index = int(order[place])
            if text := self._excerpt(index, query, room, size_of):
                excerpts[place] = text
                room -= size_of(index, text)
            place += 1
        room, _ = fill(order[place:], sizes, room, whole[place:], False)
        return whole, excerpts, room

    def _excerpt(
        self, index: int, query: Query, room: int, size_of: Callable[[int, str], int]
    ) -> str:
        if index not in self._chapters:
            self._chapters[index] = chapters = Chapters(self.prompts[index].content)
            self.nbytes += chapters.nbytes
        return self._chapters[index].excerpt(
            list(query.tags), query.whole_words, room, lambda text: size_of(index, text)
        )

    def match(self, query: Query, byte_budget: int, max_names: int | None) -> PromptMatch:
        ranked = self.rank(query)
        always, others = ranked.order[: ranked.always], ranked.order[ranked.always :]
        room = byte_budget - (int(self._sizes[always].sum()) if ranked.always else 0)
        whole, excerpts, left = self.share(
            query, others, self._sizes, room, lambda _, text: _utf8_size(text)
        )
        full = np.concatenate([always, others[whole.view(bool)]])
        if excerpts:
            whole[list(excerpts)] = 1
        listed = others[whole == 0]
        unmatched = ranked.scores == 0
        if ranked.excluded:
            unmatched[ranked.excluded] = False
        remaining = unmatched.nonzero()[0]
        names = len(listed) + len(remaining)
        shown = names if max_names is None else min(names, max_names)
        cut = [(others[place], text) for place, text in excerpts.items()]

        def entry(index: int, content: str) -> MatchedPrompt:
            prompt = self.prompts[index]
            return MatchedPrompt(
                name=prompt.name,
                score=math.inf if prompt.priority == ALWAYS else float(ranked.scores[index]),
                matched_tags=tuple(compress(query.tags.values(), ranked.marks[:, index].tolist())),
                summary=prompt.summary,
                content=content,
            )

        return PromptMatch(
            full_content=Entries(
                len(full), lambda i: entry(full[i], self.prompts[full[i]].content)
            ),
            excerpts=Entries(len(cut), lambda i: entry(*cut[i])),
            index_only=Entries(min(shown, len(listed)), lambda i: entry(listed[i], "")),
            remaining=Entries(
                max(0, shown - len(listed)),
                lambda i: MatchedPrompt(name=self.prompts[remaining[i]].name),
            ),
            omitted=names - shown,
            bytes_used=byte_budget - left,
            over_budget=room < 0,
        )


def _utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())


class PromptIndex:
    """Prompts indexed once, to be matched often."""

    def __init__(self, prompts: Iterable[Prompt]) -> None:
        self._matcher = Matcher(checked_prompts(prompts, DEFAULT_LIMITS))

    def __len__(self) -> int:
        return len(self._matcher.prompts)

    def match(
        self,
        tags: Iterable[str],
        *,
        byte_budget: int = DEFAULT_BYTE_BUDGET,
        whole_words: bool = False,
        chapters: bool = False,
        exclude: Iterable[str] = (),
        max_names: int | None = None,
    ) -> PromptMatch:
        """See `ctxsvc.match_prompts`."""
        return self._matcher.match(
            checked_query(tags, whole_words, chapters, exclude, DEFAULT_LIMITS),
            checks.whole("byte_budget", byte_budget),
            None if max_names is None else checks.whole("max_names", max_names),
        )
