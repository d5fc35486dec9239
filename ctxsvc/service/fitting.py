"""Fits a provider's whole request body."""

from functools import partial
from typing import Any, NamedTuple

from ctxsvc.adapters.providers import FORMATS, check_format, format_of_body
from ctxsvc.adapters.providers.bodies import RequestParts
from ctxsvc.adapters.providers.typed import Typed
from ctxsvc.adapters.providers.values import shape_of
from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history import planner
from ctxsvc.history.format import Format, Json
from ctxsvc.history.outside_models import Embedder, Summarizer
from ctxsvc.history.plan import Plan
from ctxsvc.history.request import Request
from ctxsvc.history.settings import Ask, Settings
from ctxsvc.history.strategies import may_call_model
from ctxsvc.service.call import Call
from ctxsvc.service.selector import Selector

_DEFAULTS = Settings(strategy="agent", cache_breakpoints=True)
_MARGIN = 0.02  # of the window, for counts that are estimates
_UNCAPPED_REPLY = 4096  # tokens left for a reply that the body does not cap
_NO_WINDOW = (
    "the context window of {} is not known, so the request was not fitted; give max_tokens, "
    "or a context_window in a table of models"
)
_NO_ROOM = (
    "the body's cap of {:,} output tokens leaves no room in the model's window of {:,}, so the "
    "request was not fitted; lower the cap, or give max_tokens"
)
CONTINUES = "the body continues messages that the provider holds, so it was left as it is"


class Fitting(NamedTuple):
    """A body taken apart, and what to ask of its messages."""

    body: Json
    format: str
    parts: RequestParts
    request: Request


class Fit(NamedTuple):
    plan: Plan
    body: Json
    given: list[Any]
    messages: list[Any]


def prepared(
    selector: Selector,
    body: Any,
    format: str | None,
    ask: Ask,
    pins: tuple[int, ...],
    embedder: Embedder | None,
    summarizer: Summarizer | None,
) -> Fitting:
    if ask.settings.system is not None or ask.settings.tools is not None:
        raise invalid("settings", "has system or tools, which fit takes from the body; unset them")
    check_format(format)
    if format == Typed.name:
        raise invalid("format", "is message, which no provider takes; use select for those")
    if format is None or not isinstance(body, dict):
        format = format_of_body(body, selector.models)
    parts, plain = FORMATS[format].split(body), selector.reader.plain
    parts = parts._replace(model=ask.settings.model or parts.model)
    own = _DEFAULTS._replace(
        system=plain("system", parts.system), tools=plain("tools", parts.tools)
    )
    request = ask.over(own).request(pins, None, embedder, summarizer)
    return Fitting(body, format, parts, request._replace(extras=plain("body", parts.extras)))


def fitted(selector: Selector, fitting: Fitting) -> Fit:
    body, format, parts, request = fitting
    loan = selector.borrow(parts.messages, request, format, parts.model)
    if parts.continues:
        plan = planner.left_alone(loan.conversation, request, CONTINUES)
    elif request.max_tokens is not None:
        plan = planner.plan(loan.conversation, request)
    else:
        budget, warnings = window_budget(loan.conversation.format, parts)
        plan = planner.plan(loan.conversation, request._replace(max_tokens=budget))
        plan.warnings.extend(warnings)
    selector.reader.give_back(loan)
    messages = plan.render(parts.messages, shape_of(parts.messages))
    return Fit(plan, FORMATS[format].join(body, messages), parts.messages, messages)


def window_budget(format: Format, parts: RequestParts) -> tuple[int, list[str]]:
    """The model's window, less the reply and a margin."""
    if (window := format.window()) is None:
        model = repr(parts.model[:80]) if parts.model else "a model that is not named"
        return checks.LARGEST_COUNT, [_NO_WINDOW.format(model)]
    reply = (
        min(_UNCAPPED_REPLY, window.tokens // 4) if parts.output_cap is None else parts.output_cap
    )
    budget = min(window.tokens - reply, window.input_tokens) - int(window.tokens * _MARGIN)
    if budget <= 0:
        return checks.LARGEST_COUNT, [_NO_ROOM.format(reply, window.tokens)]
    return budget, []


async def fit(call: Call, body: Any, format: str | None, ask: Ask, pins: tuple[int, ...]) -> Fit:
    selector, scope = call.tenant.selector, call.tenant.scope
    fitting = await call.convert(
        partial(prepared, selector, body, format, ask, pins, scope.embedder, scope.summarizer)
    )
    may_wait = may_call_model(fitting.request, len(fitting.parts.messages))
    done = await call.run(call.is_large or may_wait, partial(fitted, selector, fitting))
    call.planned(done.plan)
    return done
