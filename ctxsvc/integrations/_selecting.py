"""What the hooks of frameworks share: settings, where selection runs, and fetching."""

import asyncio
import logging
from collections.abc import Callable, Iterable
from dataclasses import replace
from functools import partial
from typing import Any

from ctxsvc import api
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.base import checks
from ctxsvc.client.async_client import AsyncClient
from ctxsvc.client.blocking_client import Client
from ctxsvc.errors import NotFound, invalid
from ctxsvc.history.conversation.repair import UNANSWERED
from ctxsvc.history.format import Json
from ctxsvc.history.joining import users_words
from ctxsvc.history.options import DEFAULT_OPTIONS, OptionsLike
from ctxsvc.history.selection import Selection
from ctxsvc.history.settings import checked_settings, checked_tool_tokens
from ctxsvc.pipeline.defaults import INTEGRATIONS

_log = logging.getLogger("ctxsvc")


class Selecting:
    """It holds no conversation, so one serves any number of runs at once."""

    def __init__(
        self,
        *,
        max_tokens: int | None = None,
        save: str | None = None,
        tool_tokens: int | None = None,
        model: str | None = None,
        reserve_tokens: int = 0,
        strategy: str = INTEGRATIONS.strategy,
        options: OptionsLike = None,
        client: Client | AsyncClient | None = None,
    ) -> None:
        self._settings = hook_settings(
            max_tokens, save, tool_tokens, reserve_tokens, strategy, options
        )
        if not isinstance(client, AsyncClient | None):
            checks.instance("client", client, Client)
        self._client, self._model = client, checks.optional_text("model", model)

    async def _select(self, messages: list[Any], model: str | None, **request: Any) -> Selection:
        """`model` is the framework's, which counts unless the user named one."""
        settings = {**self._settings, **request, "model": self._model or model}
        call = selecting_call(self._client, messages, **settings)
        # A long history takes long enough to hold up other tasks.
        is_async = isinstance(self._client, AsyncClient)
        selection: Selection = await (call() if is_async else asyncio.to_thread(call))
        for warning in selection.warnings:
            _log.warning("%s", warning)
        return selection


def hook_settings(
    max_tokens: int | None,
    save: str | None,
    tool_tokens: int | None,
    reserve_tokens: int,
    strategy: str,
    options: OptionsLike,
) -> Json:
    """For `selecting_call`. They are checked now, and not in the middle of a run."""
    if max_tokens is None and save is None and tool_tokens is None:
        raise invalid("max_tokens", "is missing, and so are save and tool_tokens; give one or more")
    settings: Json = {
        "max_tokens": max_tokens,
        "save": INTEGRATIONS.save if save is None else save,
        "reserve_tokens": reserve_tokens,
        "strategy": strategy,
        "options": options,
    }
    given = checked_settings(**settings).options or DEFAULT_OPTIONS
    if strategy == "agent":
        agent = replace(given.agent, recall_by_default=INTEGRATIONS.recalls)
        settings["options"] = replace(given, agent=agent)
    return settings | {"tool_tokens": checked_tool_tokens(tool_tokens)}


def selecting_call(
    client: Client | AsyncClient | None,
    messages: list[Any],
    *,
    tool_tokens: int | None = None,
    forced: Any = None,
    **settings: Any,
) -> Callable[[], Any]:
    """Of `select`, or of `fit` if there are tools to choose among. `forced` holds their names."""
    owner: Any = api if client is None else client
    if tool_tokens is None:
        return partial(owner.select, messages, **settings)
    kind = FORMATS[settings["format"]]
    body = {
        kind.list_key: messages,
        kind.system_keys[0]: settings.pop("system"),
        "tools": settings.pop("tools"),
        "tool_choice": forced and {"type": "auto", "names": forced},
    }
    most, reserve = settings.pop("max_tokens"), settings.pop("reserve_tokens")
    budget = checks.LARGEST_COUNT if most is None else max(0, most - reserve)
    settings["cache_breakpoints"] = INTEGRATIONS.cache_breakpoints
    return partial(owner.fit, body, budget, tool_tokens=tool_tokens, **settings)


def overrides(truncation: Any, context_management: Any) -> Json:
    """Turns `save` off if the provider is asked to drop history, which a pointer might name."""
    body = {"truncation": truncation, "context_management": context_management}
    format = "anthropic" if isinstance(context_management, dict) else "openai_responses"
    return {"save": "off"} if FORMATS[format].provider_may_drop(body) else {}


def joined_texts(given: list[Json], blocks: list[Json]) -> tuple[list[str], list[Json], list[str]]:
    """The texts that joined a stand-in before its own blocks, those blocks, and the texts after."""
    spare = len(blocks) - len(given)
    start = 0
    while start < spare and _is_ours(blocks[start]) and blocks[start] not in given[:1]:
        start += 1
    end = len(blocks) - max(0, spare - start)
    before, after = ([block["text"] for block in side] for side in (blocks[:start], blocks[end:]))
    return before, blocks[start:end], after


def is_placeholder(given: list[Json], blocks: list[Json]) -> bool:
    """Whether repair left nothing of a reply's stand-in but its turn."""
    return blocks != given and [block.get("text") for block in blocks] == [UNANSWERED]


def _is_ours(block: Json) -> bool:
    return block.get("type") == "text" and not users_words(block["text"])


def page_for_model(messages: Iterable[Any], format: str, handle: str, page: int) -> str:
    """Its errors tell a model what to change."""
    try:
        return api.fetch(messages, handle, page, format=format)
    except NotFound:
        problem = f"Nothing has the handle {handle[:40]!r}. Copy it exactly from a marker."
        raise NotFound(problem) from None
