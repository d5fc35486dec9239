"""What a caller of Assemble wants beside the history, and the finders that will get it."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctxsvc.base import checks
from ctxsvc.errors import check_limit, invalid
from ctxsvc.prompts.query import Query
from ctxsvc.service import cards
from ctxsvc.service.call import Call
from ctxsvc.service.finders.cards import CardFinder
from ctxsvc.service.finders.finder import Finder
from ctxsvc.service.finders.prompts import PromptFinder
from ctxsvc.sources.context import Shares
from ctxsvc.state.resident import Guard

_MOST_COLLECTIONS = 16


@dataclass(kw_only=True, slots=True)
class Additions:
    """An empty `library` asks for no prompts."""

    tags: Query
    library: str = ""
    collections: Sequence[str] = ()
    missing_ok: bool = False
    match_request: bool = False
    max_cards: int = 16
    shares: Shares = Shares()  # noqa: RUF009
    dwell: float = 0.1
    read_only: bool = False
    request_id: str = ""

    @property
    def names(self) -> str:
        """Of the resources. A held block is stored with them, and reused only for the same."""
        return self.library + "\0" + "\0".join(self.collections)


def finders_for(call: Call, wanted: Additions) -> list[Finder]:
    """One for each source that is asked for, in the block's order."""
    _check(call, wanted)
    finders: list[Finder] = []
    if wanted.library:
        finders.append(PromptFinder(call, wanted.library, wanted.tags, wanted.match_request))
    if names := wanted.collections:
        guard = Guard(wanted.request_id or None)
        finders.append(
            CardFinder(call, names, wanted.max_cards, wanted.missing_ok, wanted.dwell, guard)
        )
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
