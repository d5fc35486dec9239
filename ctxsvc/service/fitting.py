"""Fits a provider's whole request body."""

from functools import partial
from typing import Any, NamedTuple

from ctxsvc.adapters.providers import FORMATS, check_format, format_of_body
from ctxsvc.adapters.providers.bodies import RequestParts, asks_for_long_cache
from ctxsvc.adapters.providers.typed import Typed
from ctxsvc.base.outside_models import Embedder, Summarizer
from ctxsvc.errors import invalid
from ctxsvc.history.format import Json
from ctxsvc.history.plan import Plan
from ctxsvc.history.request import Request
from ctxsvc.history.settings import Ask, Settings
from ctxsvc.pipeline import compaction, steps
from ctxsvc.pipeline.defaults import FIT, Defaults
from ctxsvc.pipeline.job import BodyFacts, Job, LearnedLimits, UpstreamFacts
from ctxsvc.service.call import Call
from ctxsvc.service.selector import Selector
from ctxsvc.tools import search_tool
from ctxsvc.tools.tool_list import ToolList

_DEFAULTS = Settings(strategy=FIT.strategy, cache_breakpoints=FIT.cache_breakpoints)


class Fitting(NamedTuple):
    """A body taken apart, and what to ask of its messages."""

    body: Json
    format: str
    parts: RequestParts
    request: Request
    compacts: bool


class Fit(NamedTuple):
    plan: Plan
    body: Json
    given: list[Any]
    messages: list[Any]
    tools: Any  # in place of the body's, or None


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
    request = request._replace(extras=plain("body", parts.extras))
    compacts = any(body.get(field) is not None for field in compaction.BODY_FIELDS)
    return Fitting(body, format, parts, request, compacts)


def _tool_list(selector: Selector, fitting: Fitting) -> ToolList:
    choice = selector.reader.plain("body", FORMATS[fitting.format].tool_choice(fitting.body))
    tools = fitting.request.tools
    return selector.reader.tool_list(fitting.format, fitting.parts.model, tools, choice)


def run(
    selector: Selector,
    fitting: Fitting,
    messages: list[Any],
    *,
    to_write: list[Any] | None = None,
    defaults: Defaults = FIT,
    learned: LearnedLimits | None = None,
    upstream: UpstreamFacts = UpstreamFacts(),  # noqa: B008
) -> Job:
    """`to_write` are the same messages as the caller sent them, if `messages` leave out marks."""
    parts = fitting.parts
    with selector.job(messages, fitting.request, fitting.format, parts.model) as job:
        job.messages, job.defaults, job.learned = to_write or messages, defaults, learned
        job.body = BodyFacts(
            parts.model,
            parts.output_cap,
            parts.continues,
            fitting.compacts,
            provider_may_drop=parts.provider_may_drop,
        )
        job.upstream = upstream
        # It reads every message, so it is left to those who save or who report the cost.
        if fitting.request.saving.level != "off" or learned is not None:
            job.body = _with_cache_facts(job, fitting.body)
        if fitting.request.tool_tokens is not None:
            job.tools = _tool_list(selector, fitting)
        return steps.run(job)


def _with_cache_facts(job: Job, body: Json) -> BodyFacts:
    request = job.request
    beside = request.system, request.tools, request.extras
    own = job.conversation.format.own_breakpoints(job.messages, beside, job.shape)
    if own is None:
        return job.body._replace(has_long_cache=asks_for_long_cache(body))
    is_marked = own.messages >= 0 or request.cache_breakpoints  # ours are short
    return job.body._replace(
        has_long_cache=own.is_long if is_marked else None, marked_messages=own.messages
    )


def fitted(selector: Selector, fitting: Fitting) -> Fit:
    job = run(selector, fitting, fitting.parts.messages)
    tools = job.chosen_tools and job.chosen_tools.tools
    body = FORMATS[fitting.format].join(fitting.body, job.output, tools)
    return Fit(job.plan, body, job.messages, job.output, tools)


def found_tools(selector: Selector, body: Any, format: str | None, query: str) -> str:
    fitting = prepared(selector, body, format, Ask(), (), None, None)
    return search_tool.answer(_tool_list(selector, fitting).catalog, query)


async def search_tools(call: Call, body: Any, format: str | None, query: str) -> str:
    return await call.convert(partial(found_tools, call.tenant.selector, body, format, query))


async def fit(call: Call, body: Any, format: str | None, ask: Ask, pins: tuple[int, ...]) -> Fit:
    def work() -> Fit:
        outside = scope.embedder, scope.summarizer
        return fitted(selector, prepared(selector, body, format, ask, pins, *outside))

    selector, scope = call.tenant.selector, call.tenant.scope
    done = await call.convert(work)
    call.planned(done.plan)
    return done
