"""Matches a query to prompts, and shares a budget among the matches."""

import math
from collections.abc import Callable, Iterable
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.matches import widen, without_weak
from ctxsvc._core.tags import TagIndex, fill, rank
from ctxsvc.base import checks
from ctxsvc.base.inline import leave_loop, spend
from ctxsvc.base.limits import Limits
from ctxsvc.errors import NotFound, check_limit, invalid
from ctxsvc.prompts.excerpts import Chapters
from ctxsvc.prompts.fields import keyword_fields
from ctxsvc.prompts.globs import FilePath, GlobIndex
from ctxsvc.prompts.prompt import ALWAYS, Prompt
from ctxsvc.prompts.query import Indexes, Query, Ranked
from ctxsvc.prompts.result import Entries, MatchedPrompt, PromptMatch
from ctxsvc.prompts.tags import fold
from ctxsvc.search.tfidf import TfidfIndex
from ctxsvc.search.vectors import Floats
from ctxsvc.search.words import telling_words

__all__ = ["DEFAULT_BYTE_BUDGET", "Matcher", "Query", "checked_prompts"]

DEFAULT_BYTE_BUDGET = 8192
# Finding chapters means parsing Markdown, and the budget is long spent by then.
_MOST_EXCERPT_TRIES = 32
_MOST_HEADING_WORDS = 32
_COMPARED_PER_READ = 256  # prompts or triggers, for the cost of reading the request once
_NAME_COST = 16  # of looking one up, as bytes of text


def checked_prompts(prompts: Iterable[Prompt], limits: Limits) -> list[Prompt]:
    given = list(checks.listed("prompts", prompts))
    check_limit("prompts", len(given), limits.prompts, "prompts", "split the library")
    for row, prompt in enumerate(given):
        if not isinstance(prompt, Prompt):
            raise invalid("prompts", f"is {checks.kind_of(prompt)}; give a ctxsvc.Prompt", row=row)
    return given


class Matcher:
    """Only gains indexes and chapters once built, so threads may share it."""

    def __init__(self, prompts: list[Prompt]) -> None:
        self.prompts = prompts
        labels = [fold(" ".join((p.summary, *p.chapters, *p.triggers))) for p in prompts]
        self._texts = TagIndex(labels)
        self._manual = [index for index, prompt in enumerate(prompts) if prompt.manual]
        self._priorities = np.array([prompt.priority for prompt in prompts], np.uint8)
        self._priorities[self._manual] = 0
        self.always = np.flatnonzero(self._priorities == ALWAYS)
        self._sizes = np.array([_utf8_size(prompt.content) for prompt in prompts], np.int64)
        self._none = np.zeros(len(prompts), bool)
        self._chapters: dict[int, Chapters] = {}
        self._keywords: TfidfIndex | None = None
        self._globs: GlobIndex | None = None
        self._by_trigger: dict[bytes, list[int]] = {}
        self._by_name: dict[str, list[int]] = {}
        for index, prompt in enumerate(prompts):
            self._by_name.setdefault(prompt.name, []).append(index)
            for trigger in filter(None, map(str.strip, prompt.triggers)):
                self._by_trigger.setdefault(fold(trigger), []).append(index)
        self.label_bytes = sum(map(len, labels)) + sum(map(len, self._by_name))
        self.always_bytes = int(self._sizes[self.always].sum())
        self._nbytes = 2 * self._texts.nbytes + 240 * len(prompts)
        self._nbytes += sum([200 + len(trigger) for trigger in self._by_trigger])

    @property
    def nbytes(self) -> int:
        """Beside the prompts themselves."""
        return self._nbytes + sum(index.nbytes for index in (self._keywords, self._globs) if index)

    def places_of(self, name: str, field: str, row: int | None = None) -> list[int]:
        if name not in self._by_name:
            text = f"{field}: no prompt is named {name[: checks.LONGEST_NAME]!r}; check the name"
            raise NotFound(text, field=field, row=row)
        return self._by_name[name]

    def rank(self, query: Query, meaning: Floats | None = None) -> Ranked:
        """`meaning` is each prompt's nearness to the request, by an embedder."""
        if query.ranked is not None:
            return query.ranked
        marks = self._texts.search(list(query.tags), query.whole_words)
        priorities, always = self._priorities, len(self.always)
        excluded = [index for name in query.exclude for index in self._by_name.get(name, ())]
        if excluded:
            priorities = priorities.copy()
            priorities[excluded] = 0
            always = int(np.count_nonzero(priorities[self.always]))
        order, scores = rank(marks, priorities, ALWAYS)
        ranked = Ranked(order, always, scores, marks, excluded)
        if not query.is_tags_alone:
            self._widen(ranked, scores, query, meaning)
        return ranked

    def _widen(
        self, ranked: Ranked, by_tags: NDArray[np.int32], query: Query, meaning: Floats | None
    ) -> None:
        """Adds what the request, the paths and the names say."""
        spend(len(self.prompts) + _NAME_COST * len(query.names))
        named = [
            index
            for name, row in {name: row for row, name in enumerate(query.names)}.items()
            for index in self.places_of(name, "names", row)
        ]
        relevant = self._relevance(query.gist, meaning)
        for index in self._triggered(query.gist):
            relevant[index] = 1
        picked, caught = self._by_paths(query.paths)
        order, scores, ranked.strength, is_asked_for = widen(
            by_tags, relevant, picked, caught, self._priorities, ALWAYS, named, ranked.excluded
        )
        ranked.order, ranked.scores = np.frombuffer(order, np.int64), np.frombuffer(scores)
        ranked.is_asked_for = np.frombuffer(is_asked_for, bool)

    def _relevance(self, request: str, meaning: Floats | None) -> Floats:
        if not request:
            return np.zeros(len(self.prompts))
        spend(len(request) * (1 + len(self.prompts) // _COMPARED_PER_READ))
        if self._keywords is None:
            leave_loop()
            self._keywords = TfidfIndex(map(keyword_fields, self.prompts))
        # Excluded prompts compete too, or a poor match would be the best once the caller has those.
        return self._keywords.relevance(request, meaning, self._priorities)

    def _triggered(self, request: str) -> list[int]:
        """The prompts with a trigger that stands in the request as whole words."""
        spend(len(self._by_trigger) * (1 + len(request) // _COMPARED_PER_READ))
        text = fold(" ".join(request.split())) if self._by_trigger else b""
        if not (inside := [trigger for trigger in self._by_trigger if trigger in text]):
            return []
        whole = compress(inside, TagIndex([text]).search(inside, True)[:, 0])
        return [i for each in whole for i in self._by_trigger[each] if self._priorities[i]]

    def _by_paths(self, paths: tuple[str, ...]) -> tuple[NDArray[np.bool_], NDArray[np.bool_]]:
        if not paths:
            return self._none, self._none
        leave_loop()
        if self._globs is None:
            self._globs = GlobIndex([prompt.globs for prompt in self.prompts])
        return self._globs.search(list(map(FilePath.of, paths)))

    def _without_weak(self, ranked: Ranked, order: Indexes, sizes: Indexes, room: int) -> Indexes:
        assert ranked.strength is not None and ranked.is_asked_for is not None
        fits = np.zeros(len(order), np.uint8)
        fill(order, sizes, room, fits, False)
        places = without_weak(order, fits, ranked.strength, ranked.is_asked_for)
        return np.frombuffer(places, np.int64)

    def share(
        self,
        query: Query,
        order: Indexes,
        sizes: Indexes,
        room: int,
        size_of: Callable[[int, str], int],
    ) -> tuple[NDArray[np.uint8], dict[int, str], int]:
        """Which of `order` go in whole, the excerpts by place in `order`, and the room left."""
        if query.is_tags_alone:
            return self.share_in_order(query, order, sizes, room, size_of)
        places = self._without_weak(self.rank(query), order, sizes, room)
        taken, excerpts, room = self.share_in_order(query, order[places], sizes, room, size_of)
        whole = np.zeros(len(order), np.uint8)
        whole[places] = taken
        return whole, {places.item(place): text for place, text in excerpts.items()}, room

    def share_in_order(
        self,
        query: Query,
        order: Indexes,
        sizes: Indexes,
        room: int,
        size_of: Callable[[int, str], int],
    ) -> tuple[NDArray[np.uint8], dict[int, str], int]:
        """As `share`, but a weak match may take the room that a good one leaves."""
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
            self._nbytes += chapters.nbytes
        return self._chapters[index].excerpt(
            _sought_in_headings(query), query.whole_words, room, lambda text: size_of(index, text)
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
        if hidden := ranked.excluded + self._manual:
            unmatched[hidden] = False
        remaining = unmatched.nonzero()[0]
        names = len(listed) + len(remaining)
        shown = names if max_names is None else min(names, max_names)
        cut = [(others[place], text) for place, text in excerpts.items()]

        def entry(index: int, content: str) -> MatchedPrompt:
            prompt, is_always = self.prompts[index], self._priorities[index] == ALWAYS
            return MatchedPrompt(
                name=prompt.name,
                score=math.inf if is_always else float(ranked.scores[index]),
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
            warnings=query.warnings,
        )


def _sought_in_headings(query: Query) -> list[bytes]:
    # A shorter word would be found inside many others.
    long = [word for word in map(fold, telling_words(query.gist)) if len(word) > 2]
    return list(dict.fromkeys([*query.tags, *long[:_MOST_HEADING_WORDS]]))


def _utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
