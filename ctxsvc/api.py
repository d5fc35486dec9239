"""The plain functions, which run in process with no server."""

import time
from collections.abc import Iterable
from datetime import datetime
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from ctxsvc.adapters.models.table import ModelTable, builtin_models
from ctxsvc.adapters.providers.values import as_messages
from ctxsvc.base import checks
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.base.outside_models import Embedder, Summarizer
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.options import OptionsLike
from ctxsvc.history.selection import Fitted, Selection, Summary, TokenCount
from ctxsvc.history.settings import (
    Ask,
    Settings,
    checked_cold_at,
    checked_pins,
    checked_settings,
    checked_tool_tokens,
)
from ctxsvc.history.strategies import as_strategy
from ctxsvc.memory import ranking
from ctxsvc.memory.columns import as_columns
from ctxsvc.memory.exposure import Exposure, scorer
from ctxsvc.memory.ranking import Ranking
from ctxsvc.pipeline.defaults import FIT, SELECT
from ctxsvc.prompts.matcher import DEFAULT_BYTE_BUDGET
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.prompts.query import PathLike
from ctxsvc.prompts.result import PromptMatch
from ctxsvc.service import fitting
from ctxsvc.service.selector import Selector, fetch_tool_for
from ctxsvc.sources.prompt_index import PromptIndex

_cache: ByteCache[Any, Any] = ByteCache(256 * 2**20)


@lru_cache(maxsize=8)
def _selector(models: ModelTable | None) -> Selector:
    return Selector(models or builtin_models(), _cache, DEFAULT_LIMITS)


def _checked_selector(models: ModelTable | None) -> Selector:
    return _selector(None if models is None else checks.instance("models", models, ModelTable))


def _ask(settings: Settings, query: str | None, explain: bool, cold_at: Iterable[int]) -> Ask:
    query = checks.optional_text("query", query)
    return Ask(settings, query, bool(explain), checked_cold_at(cold_at))


def select(
    messages: Iterable[Any],
    *,
    max_tokens: int | None = None,
    query: str | None = None,
    strategy: str = SELECT.strategy,
    options: OptionsLike = None,
    format: str | None = None,
    model: str | None = None,
    system: Any = None,
    tools: Any = None,
    reserve_tokens: int = 0,
    pin: Iterable[int] = (),
    summary: Summary | None = None,
    explain: bool = False,
    embedder: Embedder | None = None,
    summarizer: Summarizer | None = None,
    models: ModelTable | None = None,
    cache_breakpoints: bool = SELECT.cache_breakpoints,
    calibration: Calibration | None = None,
    save: str = SELECT.save,
    cold_at: Iterable[int] = (),
) -> Selection:
    """Chooses the messages to send. The result fits `max_tokens` and is valid for its format.

    Args:
        messages: Provider dicts, SDK objects or `Message`s, oldest first.
        max_tokens: For the whole request. None means no limit.
        query: Steers what is relevant. It is neither charged nor returned.
        strategy: auto, stable, recall, agent, or one of the hybrid's: sliding_window, relevance,
            summary, adaptive and combined.
        options: `Options`, one strategy's options, or a mapping of the same keys.
        format: openai_chat, openai_responses, anthropic, gemini, bedrock, ai_sdk or message.
            Detected if None.
        model: Decides how tokens are counted.
        system: System text that is sent beside the messages. It is charged, not returned.
        tools: Tool schemas, likewise.
        reserve_tokens: Comes off `max_tokens`, for the reply.
        pin: Indexes of messages that must be kept.
        summary: An earlier selection's summary, to reuse or roll forward.
        explain: Gives score parts for the messages that were dropped too.
        embedder: Adds meaning to keywords, under relevance and recall.
        summarizer: Writes summaries, in place of the extractive default.
        models: The result of `load_models`, for models that are not built in.
        cache_breakpoints: For Anthropic and Bedrock, marks where to cache, on copies of messages.
        calibration: Corrects the count by what the provider has billed.
        save: Lowers the bill, with or without a budget. lossless writes tool results in fewer
            tokens, and careful and bold also cut old ones.
        cold_at: For careful and bold, the lengths of the history at which a request found the
            provider's cache expired. Keep the earlier ones, since changing them moves the cuts.

    Raises:
        BudgetTooSmall: What is required does not fit.
        InvalidArgument: An argument is wrong.
    """
    selector, given = _checked_selector(models), as_messages(messages)
    system, tools = selector.reader.plain("system", system), selector.reader.plain("tools", tools)
    settings = checked_settings(
        max_tokens,
        reserve_tokens,
        as_strategy(strategy),
        options,
        model,
        system,
        tools,
        cache_breakpoints,
        calibration,
        save,
    )
    request = _ask(settings, query, explain, cold_at).request(
        checked_pins(pin),
        None if summary is None else checks.instance("summary", summary, Summary),
        selector.cached_embedder(embedder),
        selector.cached_summarizer(summarizer),
    )
    job = selector.run(given, request, format, settings.model)
    return Selection(messages=job.output, **job.plan.selection_fields())


def fit(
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
    embedder: Embedder | None = None,
    summarizer: Summarizer | None = None,
    models: ModelTable | None = None,
    save: str = FIT.save,
    cold_at: Iterable[int] = (),
    tool_tokens: int | None = None,
) -> Fitted:
    """A provider's whole request with its messages fitted, and every other field untouched.

    The system text, tools and output schema are charged. The body itself is never changed. The
    arguments that `select` also takes mean the same here.

    Args:
        body: What you would pass to the provider, as a dict.
        max_tokens: For the input. None means the model's window, less the body's cap on output
            and a margin.
        format: Told from the body if None.
        model: For a body that names none, such as Gemini's, or one that ctxsvc does not know.
        tool_tokens: Sends whole only the tools that matter and fit in this many. The rest are
            deferred, or stand behind a tool named "search_more_tools". See `search_tools`.

    Raises:
        BudgetTooSmall: What is required does not fit.
        InvalidArgument: An argument is wrong, or the body is in no known format.
    """
    selector = _checked_selector(models)
    settings = checked_settings(
        max_tokens,
        strategy=as_strategy(strategy),
        options=options,
        model=model,
        cache_breakpoints=cache_breakpoints,
        calibration=calibration,
        save=save,
    )
    ask = _ask(settings, query, explain, cold_at)
    ask = ask._replace(tool_tokens=checked_tool_tokens(tool_tokens))
    outside = selector.cached_embedder(embedder), selector.cached_summarizer(summarizer)
    prepared = fitting.prepared(selector, body, format, ask, checked_pins(pin), *outside)
    done = fitting.fitted(selector, prepared)
    return Fitted(body=done.body, messages=done.messages, **done.plan.selection_fields())


def search_tools(body: dict[str, Any], query: str, *, format: str | None = None) -> str:
    """The result for a call to "search_more_tools", which `fit` adds under `tool_tokens`.

    Once the call is in the history, `fit` sends the tools that this names.

    Args:
        body: As `fit` was given it, with all of its tools.
        query: The call's one argument.
        format: Told from the body if None.
    """
    return fitting.found_tools(_selector(None), body, format, checks.text("query", query))


def fetch(
    messages: Iterable[Any], handle: str, page: int | None = None, *, format: str | None = None
) -> str:
    """The original text behind a handle, such as "cut:3fa9c1d2e4", that the agent strategy left.

    Args:
        messages: The whole history, as `select` was given it. It may have grown since.
        handle: From a marker or the note.
        page: From 1. A page has 6,000 characters, and says how many there are. None gives it all.
        format: As for `select`.

    Raises:
        NotFound: No text in the messages has that handle, as when it was edited or removed.
    """
    return _selector(None).fetch(as_messages(messages), format, handle, page)


def fetch_tool(format: str = "openai_chat") -> dict[str, Any]:
    """A tool for the request's `tools`, by which the model can ask for what was cut.

    Answer a call to it, which is named "fetch_cut_text", with `fetch(messages, **arguments)`.
    """
    return fetch_tool_for(checks.text("format", format))


def count_tokens(
    messages: Iterable[Any],
    *,
    format: str | None = None,
    model: str | None = None,
    system: Any = None,
    tools: Any = None,
    models: ModelTable | None = None,
) -> TokenCount:
    """Counts a request as `select` does, with nothing repaired or left out."""
    selector = _checked_selector(models)
    return selector.count(
        as_messages(messages),
        format,
        checks.optional_text("model", model),
        selector.reader.plain("system", system),
        selector.reader.plain("tools", tools),
    )


def score_cards(
    access_count: ArrayLike,
    last_accessed: ArrayLike,
    dwell: ArrayLike,
    *,
    now: float | datetime | np.datetime64 | None = None,
    exposure: Exposure | None = None,
) -> NDArray[np.float64]:
    """Each card's exposure. Times are Unix seconds or `datetime64`, with NaN or NaT for never."""
    columns = as_columns(access_count, last_accessed, dwell)
    return ranking.score(columns, scorer(exposure, _moment(now)))


def rank_cards(
    access_count: ArrayLike,
    last_accessed: ArrayLike,
    dwell: ArrayLike,
    *,
    now: float | datetime | np.datetime64 | None = None,
    limit: int | None = None,
    below: float | None = None,
    exposure: Exposure | None = None,
) -> Ranking:
    """Cards from the least exposed up: at most `limit`, and only those that score under `below`."""
    columns = as_columns(access_count, last_accessed, dwell)
    return ranking.rank(columns, scorer(exposure, _moment(now)), limit, below)


def _moment(now: float | datetime | np.datetime64 | None) -> float:
    return time.time() if now is None else checks.unix_time("now", now)


def match_prompts(
    tags: Iterable[str],
    prompts: Iterable[Prompt],
    query: str | None = None,
    paths: Iterable[PathLike] = (),
    *,
    names: Iterable[str] = (),
    byte_budget: int = DEFAULT_BYTE_BUDGET,
    whole_words: bool = False,
    chapters: bool = False,
    exclude: Iterable[str] = (),
    max_names: int | None = None,
    embedder: Embedder | None = None,
) -> PromptMatch:
    """Sorts prompts into those that go in whole, as an index entry, or as a name.

    Args:
        tags: A tag matches a prompt when it is part of its summary or chapters, ignoring case.
        prompts: To match the same ones often, use a `PromptIndex`.
        query: The user's request. It matches the prompts that it is about, if there are any.
        paths: The files in play, which are matched against each prompt's `globs`.
        names: Prompts to put first, whatever else matches. The only way to a `manual` one.
        byte_budget: For the UTF-8 bytes of the content that goes in.
        whole_words: A tag must not touch another letter or digit.
        chapters: A prompt that does not fit whole gives the chapters whose headings match.
        exclude: Names of prompts that the caller already has.
        max_names: The most entries in `index_only` and `remaining` together.
        embedder: Adds meaning to the keywords of `query`.

    Raises:
        NotFound: One of `names` is no prompt's.
    """
    return PromptIndex(prompts).match(
        tags,
        query,
        paths,
        names=names,
        byte_budget=byte_budget,
        whole_words=whole_words,
        chapters=chapters,
        exclude=exclude,
        max_names=max_names,
        embedder=_selector(None).cached_embedder(embedder),
    )
