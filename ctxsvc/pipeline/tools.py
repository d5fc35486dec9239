"""Holds a request's tools to `tool_tokens`."""

from ctxsvc.pipeline.job import ChosenTools, Job
from ctxsvc.tools import search_tool
from ctxsvc.tools.choosing import Chooser
from ctxsvc.tools.tool_list import ToolList

# Shares of `tool_tokens` that may go to listing the tools that are not sent whole.
_FOR_DESCRIPTIONS = 0.75  # which OpenAI shows of each deferred tool
_FOR_NAMES = 0.25
_OVER = (
    "the tools take {:,} tokens, which passes tool_tokens, since those that were called, found or "
    "forced, and those that cannot be left out, are always sent"
)


def choose_tools(job: Job) -> None:
    tools, budget, conversation = job.tools, job.request.tool_tokens, job.conversation
    is_lately_refused = job.learned and len(conversation) < job.learned.left_alone_until
    if tools is None or budget is None or job.body.continues or is_lately_refused:
        return
    if (whole := _tokens(job, job.request.tools)) <= budget or not tools.catalog.tools:
        return
    search = _search_description(job, tools, budget)
    if search is not None and not job.defaults.answers_searches:
        return
    if (least := _tokens(job, tools.written((), search))) >= whole:
        return
    chooser = Chooser(tools.catalog, max(0, budget - least), provider_searches=search is None)
    choice = chooser.choose(conversation, tools.forced)
    written = tools.written(choice.sent, search)
    job.chosen_tools = ChosenTools(written, _tokens(job, written), whole)
    job.request = job.request._replace(tools=written)
    if choice.changed_at:
        # Tools stand before every message, so a change voids all earlier thinking and cache.
        job.request = job.request._replace(
            stale_before=choice.changed_at, disturbed=(0, choice.changed_at)
        )


def account_for_tools(job: Job) -> None:
    if (chosen := job.chosen_tools) is None:
        return
    saved = chosen.given_tokens - chosen.tokens
    job.plan = job.plan._replace(given_tokens=job.plan.given_tokens + saved)
    if chosen.tokens > (job.request.tool_tokens or 0):
        job.plan.warnings.append(_OVER.format(chosen.tokens))


def _search_description(job: Job, tools: ToolList, budget: int) -> str | None:
    """Of our search tool, or None if the provider is to search."""
    if tools.can_defer and (
        not job.defaults.answers_searches or tools.listing_tokens <= _FOR_DESCRIPTIONS * budget
    ):
        return None
    naming = search_tool.description_naming(tools.catalog.tools)
    most = _FOR_NAMES * budget
    fits = len(tools.catalog.tools) <= most and job.conversation.format.count(naming) <= most
    return naming if fits else search_tool.DESCRIPTION


def _tokens(job: Job, tools: object) -> int:
    format = job.conversation.format
    return format.request_tokens(None, tools) - format.request_tokens(None, None)
