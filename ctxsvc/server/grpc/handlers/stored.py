"""What the handlers of sessions, collections and libraries have in common."""

import zlib
from collections.abc import Callable, Iterable
from typing import Any, TypeVar

from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.server.app import Call
from ctxsvc.state.resident import NO_GUARD, Done, Draft, Guard, Resident
from ctxsvc.state.store import Head
from ctxsvc.v1 import stored_pb2
from ctxsvc.wire.rpcs import REPLY_BYTES, given

R = TypeVar("R", bound=Resident)

_DEFAULT_PAGE, _LARGEST_PAGE = 1000, 10_000


def guard_of(request: Any) -> Guard:
    """Takes the guard out of the request, which leaves what identifies the write."""
    if not request.HasField("guard"):
        return NO_GUARD
    request_id, expected = request.guard.request_id, given(request.guard, "expected_revision")
    request.ClearField("guard")
    if not request_id:
        return Guard(None, expected)
    digest = zlib.crc32(request.SerializeToString(), zlib.crc32(type(request).__name__.encode()))
    return Guard(checks.name("request_id", request_id), expected, digest)


async def write(
    call: Call,
    kind: type[R],
    request: Any,
    draft: Callable[[R], Draft | Done],
    *,
    creates: bool = False,
    is_large: bool = False,
) -> Done:
    """The request's field that names the thing is called after its kind."""
    name, is_large = getattr(request, kind.kind), is_large or call.is_large
    return await call.app.residents.write(
        call.scope, kind, name, guard_of(request), draft, creates=creates, is_large=is_large
    )


async def delete(call: Call, kind: type[R], request: Any) -> int:
    name = getattr(request, kind.kind)
    return (await call.app.residents.delete(call.scope, kind, name, guard_of(request))).revision


def head_fields(name: str, head: Head) -> dict[str, Any]:
    times = {"created_at": head.created_at, "updated_at": head.updated_at}
    return {"name": name, "revision": head.revision, **times}


def page_size(page: stored_pb2.Page) -> int:
    return checks.whole("page.size", page.size, most=_LARGEST_PAGE) or _DEFAULT_PAGE


def _bad_token() -> Exception:
    return invalid("page.token", "is not from this list; give the last reply's next_page_token")


async def page_of_heads(
    call: Call, kind: type[R], page: stored_pb2.Page
) -> tuple[list[tuple[str, Head]], str]:
    size = min(page_size(page), REPLY_BYTES // 512)
    try:
        after = page.token and checks.name("page.token", bytes.fromhex(page.token).decode())
    except ValueError:
        raise _bad_token() from None
    store, now = call.app.residents.store, call.app.clock()
    heads = await store.heads(call.scope.tenant, kind.kind, after, size + 1, now)
    return heads[:size], heads[size - 1][0].encode().hex() if len(heads) > size else ""


def first_position(page: stored_pb2.Page) -> int:
    """Pages go by position, which stays put when earlier items are removed."""
    if page.token and not (
        page.token.isascii() and page.token.isdecimal() and len(page.token) < 19
    ):
        raise _bad_token()
    return int(page.token or 0)


def fill_page(into: Any, page: stored_pb2.Page, items: Iterable[tuple[int, dict[str, Any]]]) -> str:
    """Adds items, given as position and fields, to a repeated field. Returns the next token."""
    size, room = page_size(page), REPLY_BYTES
    for position, fields in items:
        if len(into) == size:
            return str(position)
        room -= into.add(**fields).ByteSize() + 4
        if room < 0 and len(into) > 1:
            del into[-1]
            return str(position)
    return ""
