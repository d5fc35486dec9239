"""What a caller of Assemble wants beside the history, and the finders that will get it."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, field

from ctxsvc.base import checks
from ctxsvc.base.inline import spend_copying
from ctxsvc.errors import check_limit, invalid
from ctxsvc.memory.metadata import Filter
from ctxsvc.prompts.query import Query
from ctxsvc.service import cards
from ctxsvc.service.call import Call
from ctxsvc.service.finders.cards import CardFinder
from ctxsvc.service.finders.finder import Finder
from ctxsvc.service.finders.passages import PassageFinder
from ctxsvc.service.finders.past import PastFinder
from ctxsvc.service.finders.prompts import PromptFinder
from ctxsvc.sources.context import Shares
from ctxsvc.sources.passages import Passage
from ctxsvc.state.resident import Guard

_MOST_COLLECTIONS = 16
MOST_PASSAGES = 1000
_LONGEST_ID = 2048  # of a passage, which may be a URL


@dataclass(kw_only=True, slots=True)
class Additions:
    """An empty `library` asks for no prompts. Empty `passages` still have room kept for them."""

    tags: Query
    library: str = ""
    collections: Sequence[str] = ()
    where: Filter = field(default_factory=dict)
    past: str = ""
    passages: Sequence[Passage] | None = None
    missing_ok: bool = False
    match_request: bool = False
    max_cards: int = 16
    shares: Shares = Shares()  # noqa: RUF009
    dwell: float = 0.1
    read_only: bool = False
    request_id: str = ""

    def names(self) -> str:
        """Of the resources. A held block is stored with them, and reused only for the same."""
        names = self.library + "\0" + "\0".join(self.collections)
        if not (self.where or self.past or self.passages is not None):
            return names
        spend_copying(4 * sum([len(passage.text) for passage in self.passages or ()]))
        where = sorted([(key, sorted(terms)) for key, terms in self.where.items()])
        digest = hashlib.sha256(ascii((where, self.past, self.passages is None)).encode())
        for passage in self.passages or ():
            digest.update(repr(passage).encode())
        return f"{names}\0{digest.hexdigest()}"


def finders_for(call: Call, wanted: Additions, session: str) -> list[Finder]:
    """One for each source that is asked for, in the block's order. `session` may be empty."""
    _check(call, wanted)
    finders: list[Finder] = []
    if wanted.library:
        finders.append(PromptFinder(call, wanted.library, wanted.tags, wanted.match_request))
    if names := wanted.collections:
        guard = Guard(wanted.request_id or None)
        finders.append(
            CardFinder(
                call, names, wanted.where, wanted.max_cards, wanted.missing_ok, wanted.dwell, guard
            )
        )
    if wanted.past:
        finders.append(PastFinder(call, wanted.past, session))
    if wanted.passages is not None:
        finders.append(PassageFinder(wanted.passages))
    return finders


def _check(call: Call, wanted: Additions) -> None:
    if not wanted.read_only:
        call.require_write()
    if wanted.request_id:
        checks.name("request_id", wanted.request_id)
    checks.real("dwell", wanted.dwell, least=0)
    if wanted.tags.tags and not wanted.library:
        raise invalid("tags", "have no library to match; name one")
    if (wanted.match_request or not wanted.tags.is_tags_alone) and not wanted.library:
        raise invalid("library", "is missing, so there are no prompts to match; name one")
    check_limit("collections", len(wanted.collections), _MOST_COLLECTIONS, "names", "give fewer")
    if len(wanted.collections) > 1:
        checks.distinct_names("collections", wanted.collections)
    if wanted.collections:
        checks.whole("max_cards", wanted.max_cards, most=cards.MOST_HITS)
    elif wanted.where:
        raise invalid("where", "has no cards to filter; name a collection")
    if wanted.passages:
        _check_passages(wanted.passages)


def _check_passages(passages: Sequence[Passage]) -> None:
    """Ids may repeat, since a retriever often names each chunk after its document."""
    for row, passage in enumerate(passages):
        if not 0 < len(passage.id) <= _LONGEST_ID:
            problem = f"has an id of {len(passage.id):,} characters; give 1 to {_LONGEST_ID:,}"
            raise invalid("passages", problem, row=row)
        if (passage.score is None) != (passages[0].score is None):
            raise invalid("passages", "have a score only in part; give one to all or none", row=row)
