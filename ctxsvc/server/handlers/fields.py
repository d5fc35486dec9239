"""Fields that the requests and replies of several RPCs have in common."""

import zlib
from collections.abc import Awaitable
from functools import partial
from typing import Any

from ctxsvc.base import checks
from ctxsvc.base.inline import is_bulky
from ctxsvc.base.sizes import parsed_footprint
from ctxsvc.history.settings import UNSET, Ask, Settings, checked_cold_at, checked_pins
from ctxsvc.service.call import Call
from ctxsvc.service.history import History
from ctxsvc.service.pages import PageAsked
from ctxsvc.state.resident import NO_GUARD, Guard
from ctxsvc.state.store import Head
from ctxsvc.wire import messages, selection
from ctxsvc.wire.rpcs import given
from ctxsvc.wire.settings import read_settings


def guard_of(request: Any) -> Guard:
    """Takes the guard out of the request, which leaves what identifies the write."""
    if not request.HasField("guard"):
        return NO_GUARD
    request_id, expected = request.guard.request_id, given(request.guard, "expected_revision")
    age = request.guard.age and checks.real("age", request.guard.age, least=0, most=1e9)
    request.ClearField("guard")
    if not request_id:
        return Guard(None, expected, age=age)
    digest = zlib.crc32(request.SerializeToString(), zlib.crc32(type(request).__name__.encode()))
    return Guard(checks.name("request_id", request_id), expected, digest, age)


def bulk_guard_of(call: Call, request: Any) -> Awaitable[Guard]:
    """For a request that may be large, since its digest is of all of it."""
    return call.run(is_bulky(0, call.size), partial(guard_of, request))


def page_of(request: Any) -> PageAsked:
    return PageAsked(request.page.size, request.page.token, getattr(request, "prefix", ""))


def head_fields(name: str, head: Head) -> dict[str, Any]:
    times = {"created_at": head.created_at, "updated_at": head.updated_at}
    return {"name": name, "revision": head.revision, **times}


def settings_of(call: Call, request: Any) -> Settings:
    """Callers send the same settings again and again, so each is read once."""
    data = request.settings.SerializeToString()
    if not data:
        return UNSET
    tenant = call.tenant
    settings: Settings | None = tenant.cache.get((tenant, data))
    if settings is None:
        settings = read_settings(request.settings, tenant.limits)
        tenant.cache.put((tenant, data), settings, 2048 + len(data) + parsed_footprint(data))
    return settings


def ask_of(call: Call, request: Any) -> Ask:
    cold_at = getattr(request, "cold_at", None)  # a session works out its own
    lengths = checked_cold_at(cold_at) if cold_at else ()
    return Ask(settings_of(call, request), request.query, request.explain, lengths)


def transcript_of(call: Call, request: Any) -> tuple[list[bytes], bool, str | None]:
    """The messages, whether they are typed, and their format if it is known."""
    sent, typed = messages.read_transcript(request.messages, call.tenant.limits)
    return sent, typed, messages.format_for(request.format, typed and bool(sent))


def history_of(call: Call, request: Any) -> History:
    pins = checked_pins(request.pin) if request.pin else ()
    return History(*transcript_of(call, request), pins, selection.read_summary(request))
