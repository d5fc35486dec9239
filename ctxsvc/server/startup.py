"""Builds the service that a server's settings describe."""

from collections.abc import Callable
from typing import Any

from pydantic import SecretStr

from ctxsvc.adapters.models.chat import EndpointChat
from ctxsvc.adapters.models.endpoint_embedder import EndpointEmbedder
from ctxsvc.adapters.models.onnx_embedder import OnnxEmbedder
from ctxsvc.adapters.models.summarizers import EndpointSummarizer
from ctxsvc.adapters.models.table import builtin_models, load_models
from ctxsvc.adapters.models.tokenizers import openai_encoding
from ctxsvc.base.outside_models import Chat, Embedder, Summarizer
from ctxsvc.server.config import Config
from ctxsvc.service.tenants import Service
from ctxsvc.state.store import Store

_WORKER_THREADS = 32


def build_service(config: Config, store: Store, clock: Callable[[], float]) -> Service:
    models = (
        load_models(config.models, encoding=config.encoding) if config.models else builtin_models()
    )
    # Loading a vocabulary holds the GIL throughout, so even on a thread it would stop every call.
    # cl100k is left until a call needs it, since few do and it would add a third to an idle server.
    openai_encoding("o200k_base").count("Loads it.")
    # Any call may wait on an endpoint, and those that do must not take every thread.
    waiting = config.max_calls if config.embedder_url or config.summarizer_url else 0
    return Service(
        store,
        clock=clock,
        limits=config.limits,
        models=models,
        embedder=_embedder(config),
        embedder_name=config.embedder_model or "",
        summarizer=_summarizer(config),
        chat=_chat(config),
        threads=_WORKER_THREADS + waiting,
        cache_bytes=config.cache_bytes,
        resident_bytes=config.resident_bytes,
    )


def _revealed(secret: SecretStr | None) -> str | None:
    return secret.get_secret_value() if secret else None


def _embedder(config: Config) -> Embedder | None:
    url, model = _revealed(config.embedder_url), config.embedder_model
    if url and model:
        key = _revealed(config.embedder_key)
        return EndpointEmbedder(url, model, api_key=key, timeout=config.embedder_timeout)
    return OnnxEmbedder(model) if model else None


def _chat_endpoint(config: Config) -> dict[str, Any]:
    return {
        "url": _revealed(config.summarizer_url),
        "model": config.summarizer_model,
        "api_key": _revealed(config.summarizer_key),
        "timeout": config.summarizer_timeout,
        "max_input_tokens": config.summarizer_input_tokens,
    }


def _summarizer(config: Config) -> Summarizer | None:
    custom: dict[str, Any] = (
        {"prompt": config.summarizer_prompt} if config.summarizer_prompt else {}
    )
    return EndpointSummarizer(**_chat_endpoint(config) | custom) if config.summarizer_url else None


def _chat(config: Config) -> Chat | None:
    return EndpointChat(**_chat_endpoint(config)) if config.summarizer_url else None
