"""Strategies and selection settings on the wire."""

from functools import lru_cache
from typing import Any

from ctxsvc.errors import invalid
from ctxsvc.history.options import DEFAULT_OPTIONS, Options, Strategy, as_options, as_strategy
from ctxsvc.history.settings import UNSET, Settings, checked_settings
from ctxsvc.limits import Limits
from ctxsvc.v1 import selection_pb2, strategy_pb2
from ctxsvc.wire import messages
from ctxsvc.wire.rpcs import set_fields

_MODES: dict[int, Strategy] = {0: "adaptive", 1: "adaptive", 2: "combined"}
_SHARED = "preserve_system", "summary_share", "summary_max_tokens"
_HYBRID_PARTS = "sliding_window", "relevance", "summary"
_THRESHOLDS = "adaptive_threshold_low", "adaptive_threshold_high"


def read_strategy(strategy: strategy_pb2.Strategy) -> tuple[Strategy, Options]:
    fields = set_fields(strategy)
    name = strategy.WhichOneof("kind") or "auto"
    if name in ("auto", "hybrid"):
        fields |= set_fields(fields.pop(name, strategy.auto))
    if name == "hybrid":
        if (mode := fields.pop("mode", 0)) not in _MODES:
            raise invalid("mode", f"{mode} is unknown; use the adaptive or the combined mode")
        name = _MODES[mode]
    mapping = {k: set_fields(v) if hasattr(v, "ListFields") else v for k, v in fields.items()}
    return as_strategy(name), as_options(mapping)


@lru_cache(maxsize=256)
def strategy_message(name: Strategy, options: Options) -> strategy_pb2.Strategy:
    """The result is shared, so copy it before changing it."""

    def group(part: str) -> dict[str, Any]:
        return dict(vars(getattr(options, part)))

    fields: dict[str, Any] = {key: getattr(options, key) for key in _SHARED}
    if name in ("adaptive", "combined"):
        fields["hybrid"] = {
            "mode": f"HYBRID_MODE_{name.upper()}",
            **{part: group(part) for part in _HYBRID_PARTS},
            **{key: getattr(options, key) for key in _THRESHOLDS},
        }
    elif name == "auto":
        fields["auto"] = {part: group(part) for part in ("stable", "recall")}
    else:
        fields[name] = group(name)
    return strategy_pb2.Strategy(**fields)


def write_settings(into: selection_pb2.SelectionSettings, settings: Settings) -> None:
    if settings.max_tokens is not None:
        into.max_tokens = settings.max_tokens
    if settings.reserve_tokens is not None:
        into.reserve_tokens = settings.reserve_tokens
    if settings.strategy is not None:
        into.strategy.CopyFrom(
            strategy_message(settings.strategy, settings.options or DEFAULT_OPTIONS)
        )
    if settings.model is not None:
        into.model = settings.model
    if settings.system is not None:
        messages.write_system(into.system, settings.system)
    if settings.tools is not None:
        into.tools_json = messages.json_text("tools", settings.tools)


def read_settings(settings: selection_pb2.SelectionSettings, limits: Limits) -> Settings:
    fields = set_fields(settings)
    if not fields:
        return UNSET
    if "strategy" in fields:
        fields["strategy"], fields["options"] = read_strategy(settings.strategy)
    if "system" in fields:
        fields["system"] = messages.read_system(settings.system, limits)
    if "tools_json" in fields:
        fields["tools"] = messages.read_tools(fields.pop("tools_json"), limits)
    return checked_settings(**fields)
