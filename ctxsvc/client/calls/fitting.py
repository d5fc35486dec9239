"""Fitting a provider's whole request body."""

from collections.abc import Iterable
from typing import Any

from ctxsvc.adapters.providers import FORMATS
from ctxsvc.base import checks, jsontext
from ctxsvc.client.calls.history import selected_messages
from ctxsvc.client.exchange import Exchange, Handle, unary
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.options import OptionsLike
from ctxsvc.history.selection import Fitted
from ctxsvc.history.settings import (
    checked_cold_at,
    checked_pins,
    checked_settings,
    checked_tool_tokens,
)
from ctxsvc.history.strategies import as_strategy
from ctxsvc.pipeline.defaults import FIT
from ctxsvc.v1 import history_pb2 as pb
from ctxsvc.wire import messages as wire
from ctxsvc.wire import selection
from ctxsvc.wire.settings import write_settings


def fit(
    self: Handle,
    body: dict[str, Any],
    max_tokens: int | None = None,
    format: str | None = None,
    model: str | None = None,
    strategy: str = FIT.strategy,
    *,
    options: OptionsLike = None,
    query: str | None = None,
    pin: Iterable[int] = (),
    cache_breakpoints: bool = FIT.cache_breakpoints,
    calibration: Calibration | None = None,
    explain: bool = False,
    save: str = FIT.save,
    cold_at: Iterable[int] = (),
    tool_tokens: int | None = None,
) -> Exchange[Fitted]:
    """As `ctxsvc.fit`, with the server's own embedder, summarizer and table of models."""
    request = pb.FitRequest(
        body_json=wire.json_text("body", body),
        format=wire.format_number(format),
        query=checks.optional_text("query", query),
        pin=checked_pins(pin),
        cold_at=checked_cold_at(cold_at),
        explain=bool(explain),
        changes_only=True,
        tool_tokens=checked_tool_tokens(tool_tokens),
    )
    settings = checked_settings(
        max_tokens,
        strategy=as_strategy(strategy),
        options=options,
        model=model,
        cache_breakpoints=cache_breakpoints,
        calibration=calibration,
        save=save,
    )
    write_settings(request.settings, settings)
    reply = yield from unary("Fit", request)
    fields = selection.read_fields(reply.selection)
    kind = FORMATS[fields["format"]]
    messages = selected_messages(reply.selection, kind.split(body).messages)
    tools = jsontext.loads(reply.tools_json.encode()) if reply.tools_json else None
    return Fitted(body=kind.join(body, messages, tools), messages=messages, **fields)


def search_tools(
    self: Handle, body: dict[str, Any], query: str, *, format: str | None = None
) -> Exchange[str]:
    """As `ctxsvc.search_tools`."""
    request = pb.SearchToolsRequest(
        body_json=wire.json_text("body", body),
        format=wire.format_number(format),
        query=checks.text("query", query),
    )
    return str((yield from unary("SearchTools", request)).text)
