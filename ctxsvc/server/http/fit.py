"""`POST /v1/fit`: a provider's request body as it is, with the settings in the query."""

import re
from collections.abc import Iterable
from functools import partial
from typing import Any

from ctxsvc.adapters.providers.body_text import read_body, write_body
from ctxsvc.base import jsontext
from ctxsvc.errors import invalid
from ctxsvc.history.settings import (
    Ask,
    checked_cold_at,
    checked_pins,
    checked_settings,
    checked_tool_tokens,
)
from ctxsvc.service import fitting
from ctxsvc.service.call import Call

PATH = "/v1/fit"


def _whole(name: str, text: str) -> int:
    if not re.fullmatch(r"[0-9]{1,18}", text):
        raise invalid(name, "is not a whole number; give one, in digits alone")
    return int(text)


def _flag(name: str, text: str) -> bool:
    if text not in ("true", "false"):
        raise invalid(name, "is neither true nor false; give one of them")
    return text == "true"


def _text(name: str, text: str) -> str:
    return text


_PARAMETERS = {
    "max_tokens": _whole,
    "reserve_tokens": _whole,
    "tool_tokens": _whole,
    "strategy": _text,
    "model": _text,
    "cache_breakpoints": _flag,
    "format": _text,
    "query": _text,
    "save": _text,
    "pin": _whole,
    "cold_at": _whole,
}
_REPEATABLE = "pin", "cold_at"


def _parameters(pairs: Iterable[tuple[str, str]]) -> dict[str, Any]:
    given: dict[str, Any] = {}
    for name, text in pairs:
        if name not in _PARAMETERS:
            raise invalid(name[:80], f"is not a parameter; use {', '.join(_PARAMETERS)}")
        if name in _REPEATABLE:
            given.setdefault(name, []).append(_PARAMETERS[name](name, text))
        elif name in given:
            raise invalid(name, "is given twice; give it once")
        else:
            given[name] = _PARAMETERS[name](name, text)
    return given


async def answer(call: Call, pairs: Iterable[tuple[str, str]], data: bytes) -> bytes:
    given = _parameters(pairs)
    pins, cold_at = checked_pins(given.pop("pin", ())), checked_cold_at(given.pop("cold_at", ()))
    format, query = given.pop("format", None), given.pop("query", "")
    tool_tokens = checked_tool_tokens(given.pop("tool_tokens", None))
    ask = Ask(checked_settings(**given), query, False, cold_at, tool_tokens)
    body = await call.convert(partial(read_body, data, format, call.tenant.limits))
    del data
    done = await fitting.fit(call, body, format, ask, pins)
    fields = done.plan.selection_fields()
    del fields["decisions"], fields["summary"]
    rest = jsontext.dumps(fields).removeprefix(b"{")
    return await call.convert(lambda: b'{"body":%b,%b' % (write_body(done.body), rest))
