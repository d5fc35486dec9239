"""Fills a token budget with matched prompts."""

import sys
from array import array
from collections.abc import Mapping, Sequence
from functools import partial
from typing import Any, NamedTuple

from ctxsvc._core.sharing import total_size, without
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.inline import leave_loop, spend_copying
from ctxsvc.base.outside_models import Embedder
from ctxsvc.history.format import Format
from ctxsvc.prompts.fields import text_to_embed
from ctxsvc.prompts.matcher import Matcher
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.prompts.query import Indexes, Query, Ranked, gist_of
from ctxsvc.search.nearness import NearnessIndex
from ctxsvc.search.packing import first_fit
from ctxsvc.search.vectors import Floats
from ctxsvc.sources.markup import Element, element, escaped
from ctxsvc.sources.source import Piece

_MOST_INDEX_ENTRIES = 16
# The block is paid for in full on every request, so what earlier ones matched has a bound.
_MOST_CARRIED_TOKENS = 2048
_WHOLE, _EXCERPT, _ENTRY = "prompt", "prompt-excerpt", "prompt-summary"
_NONE = array("q")


class EarlierRequest(NamedTuple):
    message: int  # its index in the history
    gist: str
    order: Indexes  # the prompts that its text matches, best first


class PromptCatalog:
    """A matcher, its prompts' vectors, and what they cost for each model. Threads may share it."""

    def __init__(self, matcher: Matcher) -> None:
        self.matcher = matcher
        self._vectors = NearnessIndex(
            len(matcher.prompts), lambda: map(text_to_embed, matcher.prompts)
        )
        # Each prompt's tokens, by format.
        self.sizes: ByteCache[Any, Indexes] = ByteCache(8)
        self._pieces: ByteCache[tuple[Format, str, int, str], Piece] = ByteCache(2**20)
        # By the hash of the request, so that no user's words stay with a library.
        self._orders: ByteCache[int, Indexes] = ByteCache(2**19)

    @property
    def nbytes(self) -> int:
        sizes = len(self.sizes) * (2048 + 8 * len(self.matcher.prompts))
        remembered = sizes + self._pieces.size + self._orders.size
        return self.matcher.nbytes + remembered + self._vectors.nbytes

    def ready(self, query: Query, embedder: Embedder | None) -> Query:
        """The query with its slow work done, so that ranking it on this catalog is quick."""
        if query.is_tags_alone:
            return query
        warnings: list[str] = []
        meaning = None
        if embedder is not None and (gist := query.gist):
            [meaning] = self._meanings([gist], embedder, warnings)
        return query._replace(ranked=self.matcher.rank(query, meaning), warnings=tuple(warnings))

    def ready_earlier(
        self, query: Query, requests: Mapping[int, str], embedder: Embedder | None
    ) -> list[EarlierRequest]:
        """What each of those messages matches. Each turn asks again, so the answers are kept."""
        gists = {at: gist for at, text in requests.items() if (gist := gist_of(text))}
        orders = {at: self._orders.get(hash(gist)) for at, gist in gists.items()}
        new, failures = [at for at in gists if orders[at] is None], list(query.warnings)
        # An embedder that has just failed the newest request is not waited for again.
        meanings = self._meanings(
            [gists[at] for at in new], None if failures else embedder, failures
        )
        for at, meaning in zip(new, meanings, strict=True):
            checkpoint()
            orders[at] = order = self.matcher.rank(Query({}, request=requests[at]), meaning).order
            if not failures:
                self._orders.put(hash(gists[at]), order, 400)
        excluded = self.matcher.ranked(query).excluded if gists else _NONE
        return [
            EarlierRequest(at, gist, without(orders[at] or _NONE, excluded))
            for at, gist in gists.items()
        ]

    def _meanings(
        self, requests: list[str], embedder: Embedder | None, warnings: list[str]
    ) -> Sequence[Floats | None]:
        found = None
        if embedder is not None and requests and self.matcher.prompts:
            leave_loop()
            found = self._vectors.nearness(embedder, requests, warnings)
        return found or [None] * len(requests)

    def tokens(self, format: Format, places: Indexes) -> int:
        return total_size(places, self._sizes(format))

    def total_tokens(self, format: Format) -> int:
        """Of every prompt that could go into a block."""
        return self.tokens(format, self.matcher.optional)

    def _sizes(self, format: Format) -> Indexes:
        if (sizes := self.sizes.get(format)) is None:
            sizes = array("q", [0]) * len(self.matcher.prompts)
            for index, prompt in enumerate(self.matcher.prompts):
                checkpoint()
                sizes[index] = format.count(element(_WHOLE, prompt.content, name=prompt.name))
            self.sizes.put(format, sizes, 1)
        return sizes

    def _piece(self, format: Format, tag: str, index: int, text: str) -> Piece:
        if (piece := self._pieces.get((format, tag, index, text))) is None:
            name = self.matcher.prompts[index].name
            written = element(tag, text, name=name)
            piece = Piece("" if tag == _ENTRY else name, written, format.count(written), row=index)
            self._pieces.put((format, tag, index, text), piece, 400 + 2 * sys.getsizeof(written))
        return piece

    def fill(self, format: Format, query: Query, ranked: Ranked, room: int) -> list[Piece]:
        """Whole prompts and excerpts in rank order, then summaries of the best that did not fit."""
        size_of = partial(self._excerpt_tokens, format)
        taken, excerpts, room = self.matcher.share(
            query, ranked, self._sizes(format), room, size_of
        )
        entries = [
            self._piece(format, _ENTRY, index, self.matcher.prompts[index].summary)
            for index in without(ranked.order, taken)[:_MOST_INDEX_ENTRIES]
        ]
        return self._shown(format, taken, excerpts) + first_fit(entries, room)

    def carry(
        self,
        format: Format,
        query: Query,
        earlier: Sequence[EarlierRequest],
        shown: list[Piece],
        room: int,
    ) -> list[Piece]:
        """What earlier requests matched and is not `shown`, from the newest request back."""
        pieces: list[Piece] = []
        places, most = array("q", [piece.row for piece in shown]), _MOST_CARRIED_TOKENS
        sizes, size_of = self._sizes(format), partial(self._excerpt_tokens, format)
        if latest := next((each for each in earlier if each.order), None):
            # The latest match stays however long it is, since the talk may still be about it.
            most = max(most, total_size(without(latest.order[:1], places), sizes))
        room = min(room, most)
        for _, gist, matched in earlier:
            if room > 0 and (order := without(matched, places)):
                # Its own words choose among a prompt's chapters.
                asked = query._replace(request=gist) if query.chapters else query
                taken, excerpts, room = self.matcher.share_in_order(
                    asked, order, sizes, room, size_of
                )
                pieces += self._shown(format, taken, excerpts)
                places += taken
        return pieces

    def _excerpt_tokens(self, format: Format, index: int, text: str) -> int:
        return self._piece(format, _EXCERPT, index, text).tokens

    def _shown(self, format: Format, taken: Indexes, excerpts: dict[int, str]) -> list[Piece]:
        return [
            self._piece(format, _EXCERPT, index, excerpts[index])
            if index in excerpts
            else self._piece(format, _WHOLE, index, self.matcher.prompts[index].content)
            for index in taken
        ]


def still_says(prompt: Prompt, shown: Element) -> bool:
    """Whether a block's element is true to the prompt as it is now."""
    spend_copying(len(prompt.content))
    text = escaped(prompt.summary if shown.tag == _ENTRY else prompt.content)
    if shown.tag == _EXCERPT:
        return _lines(shown.body) <= _lines(text)
    return shown.body == text


def _lines(text: str) -> set[str]:
    return set(filter(None, map(str.strip, text.splitlines())))
