"""Matches a query to prompts, and shares a budget among the matches."""

import math
from array import array
from collections.abc import Callable, Iterable
from functools import partial
from itertools import compress

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.matches import widen
from ctxsvc._core.sharing import fill, total_size, without, without_weak
from ctxsvc._core.tags import TagIndex, rank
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
_MOST_HEADING_WORDS = 32
_COMPARED_PER_READ = 256  # prompts or triggers, for the cost of reading the request once
_NAME_COST = 16  # of looking one up, as bytes of text

SizeOf = Callable[[int, str], int]  # of an excerpt, given its prompt's index
Shared = tuple[Indexes, dict[int, str], int]  # those taken, the excerpts among them, the room left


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
        self._priorities = bytes([0 if prompt.manual else prompt.priority for prompt in prompts])
        self._always = array("q", [i for i, each in enumerate(self._priorities) if each == ALWAYS])
        self._manual = array("q", [index for index, prompt in enumerate(prompts) if prompt.manual])
        self.optional = without(array("q", range(len(prompts))), self._always)
        self._automatic = without(array("q", range(len(prompts))), self._manual)
        self._sizes = array("q", [_utf8_size(prompt.content) for prompt in prompts])
        self._none = bytes(len(prompts))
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
        self.always_bytes = total_size(self._always, self._sizes)
        self._nbytes = 2 * self._texts.nbytes + 256 * len(prompts)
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
        marks = self._texts.search(list(query.tags), query.whole_words)
        always, excluded = self._always, array("q")
        for name in query.exclude:
            excluded.extend(self._by_name.get(name, ()))
        if excluded:
            always = without(always, excluded)
        if query.is_tags_alone:
            order, counts = rank(marks, self._priorities, ALWAYS)
            del order[: len(self._always)]
            order = without(order, excluded) if excluded else order
            return Ranked(always, order, counts, marks, excluded)
        spend(len(self.prompts) + _NAME_COST * len(query.names))
        named, request = self._named(query.names) if query.names else [], query.gist
        relevant = self._relevance(request, meaning)
        for index in self._triggered(request):
            relevant[index] = 1
        picked, caught = self._by_paths(query.paths)
        order, scores, strength, is_asked_for = widen(
            marks, relevant, picked, caught, self._priorities, ALWAYS, named, excluded
        )
        return Ranked(always, order[len(always) :], scores, marks, excluded, strength, is_asked_for)

    def ranked(self, query: Query) -> Ranked:
        """As a catalog has readied it, or else by keywords."""
        return query.ranked or self.rank(query)

    def _named(self, names: tuple[str, ...]) -> list[int]:
        rows = {name: row for row, name in enumerate(names)}
        return [at for name, row in rows.items() for at in self.places_of(name, "names", row)]

    def _relevance(self, request: str, meaning: Floats | None) -> "array[float]":
        if not request:
            return array("d", [0]) * len(self.prompts)
        spend(len(request) * (1 + len(self.prompts) // _COMPARED_PER_READ))
        if self._keywords is None:
            leave_loop()
            self._keywords = TfidfIndex(map(keyword_fields, self.prompts))
        # Excluded prompts compete too, or a poor match would be the best once the caller has those.
        return self._keywords.relevance(request, meaning, self._priorities)

    def _triggered(self, request: str) -> list[int]:
        """The prompts with a trigger that stands in the request as whole words."""
        if not self._by_trigger:
            return []
        spend(len(self._by_trigger) * (1 + len(request) // _COMPARED_PER_READ))
        text = fold(" ".join(request.split()))
        if not (inside := [trigger for trigger in self._by_trigger if trigger in text]):
            return []
        whole = compress(inside, TagIndex([text]).search(inside, True)[:, 0])
        return [i for each in whole for i in self._by_trigger[each] if self._priorities[i]]

    def _by_paths(self, paths: tuple[str, ...]) -> tuple[NDArray[np.bool_] | bytes, ...]:
        if not paths:
            return self._none, self._none
        leave_loop()
        if self._globs is None:
            self._globs = GlobIndex([prompt.globs for prompt in self.prompts])
        return self._globs.search(list(map(FilePath.of, paths)))

    def share(
        self, query: Query, ranked: Ranked, sizes: Indexes, room: int, size_of: SizeOf
    ) -> Shared:
        """Gives the room to the matches, best first."""
        order = ranked.order
        if ranked.strength is not None and ranked.is_asked_for is not None:
            order = without_weak(order, sizes, room, ranked.strength, ranked.is_asked_for)
        return self.share_in_order(query, order, sizes, room, size_of)

    def share_in_order(
        self, query: Query, order: Indexes, sizes: Indexes, room: int, size_of: SizeOf
    ) -> Shared:
        """As `share`, but a weak match may take the room that a good one leaves."""
        excerpt_of = partial(self._excerpt, query, size_of) if query.chapters else None
        return fill(order, sizes, room, excerpt_of)

    def _excerpt(self, query: Query, size_of: SizeOf, index: int, room: int) -> tuple[str, int]:
        if index not in self._chapters:
            self._chapters[index] = chapters = Chapters(self.prompts[index].content)
            self._nbytes += chapters.nbytes
        text = self._chapters[index].excerpt(
            _sought_in_headings(query), query.whole_words, room, partial(size_of, index)
        )
        return text, size_of(index, text) if text else 0

    def match(self, query: Query, byte_budget: int, max_names: int | None) -> PromptMatch:
        ranked, prompts = self.ranked(query), self.prompts
        room = byte_budget - total_size(ranked.always, self._sizes)
        taken, excerpts, left = self.share(query, ranked, self._sizes, room, _excerpt_bytes)
        cut = array("q", excerpts)
        full, listed = ranked.always + without(taken, cut), without(ranked.order, taken)
        remaining = without(self._automatic, ranked.always + ranked.excluded + ranked.order)
        names = len(listed) + len(remaining)
        shown = names if max_names is None else min(names, max_names)
        del remaining[max(0, shown - len(listed)) :], listed[shown:]

        def entry(index: int, content: str = "") -> MatchedPrompt:
            return MatchedPrompt(
                name=prompts[index].name,
                score=math.inf
                if self._priorities[index] == ALWAYS
                else float(ranked.scores[index]),
                matched_tags=tuple(compress(query.tags.values(), ranked.marks[:, index].tolist())),
                summary=prompts[index].summary,
                content=content,
            )

        return PromptMatch(
            full_content=Entries(full, lambda index: entry(index, prompts[index].content)),
            excerpts=Entries(cut, lambda index: entry(index, excerpts[index])),
            index_only=Entries(listed, entry),
            remaining=Entries(remaining, lambda index: MatchedPrompt(name=prompts[index].name)),
            omitted=names - shown,
            bytes_used=byte_budget - left,
            over_budget=room < 0,
            warnings=query.warnings,
        )


def _sought_in_headings(query: Query) -> list[bytes]:
    # A shorter word would be found inside many others.
    long = [word for word in map(fold, telling_words(query.gist)) if len(word) > 2]
    return list(dict.fromkeys([*query.tags, *long[:_MOST_HEADING_WORDS]]))


def _excerpt_bytes(_: int, text: str) -> int:
    return _utf8_size(text)


def _utf8_size(text: str) -> int:
    return len(text) if text.isascii() else len(text.encode())
