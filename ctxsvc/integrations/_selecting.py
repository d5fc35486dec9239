"""What the hooks of frameworks share: settings, where selection runs, and fetching."""

import asyncio
import logging
from collections.abc import Iterable
from dataclasses import replace
from typing import Any

from ctxsvc import api
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.base import checks
from ctxsvc.client.async_client import AsyncClient
from ctxsvc.client.blocking_client import Client
from ctxsvc.errors import NotFound, invalid
from ctxsvc.history.format import Json
from ctxsvc.history.joining import users_words
from ctxsvc.history.options import DEFAULT_OPTIONS, OptionsLike
from ctxsvc.history.selection import Selection
from ctxsvc.history.settings import checked_settings
from ctxsvc.pipeline.defaults import INTEGRATIONS

_log = logging.getLogger("ctxsvc")


class Selecting:
    """It holds no conversation, so one serves any number of runs at once."""

    def __init__(
        self,
        *,
        max_tokens: int | None = None,
        save: str | None = None,
        model: str | None = None,
        reserve_tokens: int = 0,
        strategy: str = INTEGRATIONS.strategy,
        options: OptionsLike = None,
        client: Client | AsyncClient | None = None,
    ) -> None:
        self._settings = hook_settings(max_tokens, save, reserve_tokens, strategy, options)
        if not isinstance(client, AsyncClient | None):
            checks.instance("client", client, Client)
        self._client, self._model = client, checks.optional_text("model", model)

    async def _select(self, messages: list[Any], model: str | None, **request: Any) -> Selection:
        """`model` is the framework's, which counts unless the user named one."""
        settings = {**self._settings, **request, "model": self._model or model}
        if isinstance(self._client, AsyncClient):
            selection = await self._client.select(messages, **settings)
        else:
            select: Any = api.select if self._client is None else self._client.select
            # A long history takes long enough to hold up other tasks.
            selection = await asyncio.to_thread(select, messages, **settings)
        for warning in selection.warnings:
            _log.warning("%s", warning)
        return selection


def hook_settings(
    max_tokens: int | None,
    save: str | None,
    reserve_tokens: int,
    strategy: str,
    options: OptionsLike,
) -> Json:
    """As arguments of `select`. They are checked now, and not in the middle of a run."""
    if max_tokens is None and save is None:
        raise invalid("max_tokens", "and save are both missing; give either, or both")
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
    return settings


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


def _is_ours(block: Json) -> bool:
    return block.get("type") == "text" and not users_words(block["text"])


def page_for_model(messages: Iterable[Any], format: str, handle: str, page: int) -> str:
    """Its errors tell a model what to change."""
    try:
        return api.fetch(messages, handle, page, format=format)
    except NotFound:
        problem = f"Nothing has the handle {handle[:40]!r}. Copy it exactly from a marker."
        raise NotFound(problem) from None
