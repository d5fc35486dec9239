"""Lists, a page at a time."""

from collections.abc import Iterable
from typing import Generic, NamedTuple, TypeVar

from ctxsvc.base import checks
from ctxsvc.base.limits import REPLY_BYTES
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.service.call import Call
from ctxsvc.state.resident import Resident
from ctxsvc.state.store import Head

T = TypeVar("T")

_DEFAULT_SIZE, _LARGEST_SIZE = 1000, 10_000
_ITEM_OVERHEAD = 80  # more than the bytes of any item's numbers and framing


class PageAsked(NamedTuple):
    size: int = 0  # 0 is the default
    token: str = ""
    prefix: str = ""  # of the names in a list of resources

    @property
    def most_items(self) -> int:
        return checks.whole("page.size", self.size, most=_LARGEST_SIZE) or _DEFAULT_SIZE

    @property
    def first_position(self) -> int:
        """Pages of items go by position, which stays put when earlier items are removed."""
        token = self.token
        if token and not (token.isascii() and token.isdecimal() and len(token) < 19):
            raise _bad_token()
        return int(token or 0)


class Page(NamedTuple, Generic[T]):
    items: list[T]
    next_token: str  # empty on the last page
    revision: int = 0  # of the resource that holds the items


def _bad_token() -> InvalidArgument:
    return invalid("page.token", "is not from this list; give the last reply's next_page_token")


def page_of(asked: PageAsked, holder: Resident, rest: Iterable[tuple[int, int, T]]) -> Page[T]:
    """`rest` gives each item from the page's first on, after its position and its text's bytes."""
    most, room = asked.most_items, REPLY_BYTES
    items: list[T] = []
    for position, size, item in rest:
        room -= size + _ITEM_OVERHEAD
        if len(items) == most or (room < 0 and items):
            return Page(items, str(position), holder.head.revision)
        items.append(item)
    return Page(items, "", holder.head.revision)


async def heads(call: Call, kind: type[Resident], asked: PageAsked) -> Page[tuple[str, Head]]:
    """The resources of one kind, in order of name."""
    most, tenant = min(asked.most_items, REPLY_BYTES // 512), call.tenant
    try:
        after = asked.token and checks.name("page.token", bytes.fromhex(asked.token).decode())
    except ValueError:
        raise _bad_token() from None
    prefix = asked.prefix and checks.name("prefix", asked.prefix)
    found = await tenant.residents.store.heads(
        tenant.name, kind.kind, after, most + 1, tenant.clock(), prefix
    )
    return Page(found[:most], found[most - 1][0].encode().hex() if len(found) > most else "")
