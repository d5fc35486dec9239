"""Strategies and selection settings on the wire."""

from functools import lru_cache
from typing import Any

from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import Limits
from ctxsvc.errors import invalid
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.options import SHARED_OPTIONS, Options, as_options
from ctxsvc.history.settings import UNSET, Settings, checked_settings
from ctxsvc.history.strategies import TABLE, as_strategy
from ctxsvc.v1 import selection_pb2, strategy_pb2
from ctxsvc.wire import messages
from ctxsvc.wire.rpcs import set_fields

_MODES: dict[int, str] = {0: "adaptive", 1: "adaptive", 2: "combined"}
_THRESHOLDS = "adaptive_threshold_low", "adaptive_threshold_high"
_FIXED_KINDS = frozenset([type(None), bool, int, str])

_written: ByteCache[Any, bytes] = ByteCache(2**20)


def read_strategy(strategy: strategy_pb2.Strategy) -> tuple[str | None, Options | None]:
    """Each is None if the message leaves it unset."""
    fields = set_fields(strategy)
    name = strategy.WhichOneof("kind")
    if name in ("auto", "hybrid"):
        fields |= set_fields(fields.pop(name))
    if name == "hybrid":
        if (mode := fields.pop("mode", 0)) not in _MODES:
            raise invalid("mode", f"{mode} is unknown; use the adaptive or the combined mode")
        name = _MODES[mode]
    mapping = {k: set_fields(v) if hasattr(v, "ListFields") else v for k, v in fields.items()}
    has_options = any(value != {} for value in mapping.values())
    return as_strategy(name) if name else None, as_options(mapping) if has_options else None


@lru_cache(maxsize=256)
def strategy_message(name: str | None, options: Options | None) -> strategy_pb2.Strategy:
    """The result is shared, so copy it before changing it."""

    def group(part: str) -> dict[str, Any]:
        return dict(vars(getattr(options, part))) if options else {}

    def values(keys: tuple[str, ...]) -> dict[str, Any]:
        return {key: getattr(options, key) for key in keys} if options else {}

    fields = values(SHARED_OPTIONS)
    if name:
        groups = {part: group(part) for part in TABLE[name].option_groups}
        if name in _MODES.values():
            fields["hybrid"] = {
                "mode": f"HYBRID_MODE_{name.upper()}",
                **groups,
                **values(_THRESHOLDS),
            }
        else:
            fields[name] = groups.get(name, groups)
    return strategy_pb2.Strategy(**fields)


def write_settings(into: selection_pb2.SelectionSettings, settings: Settings) -> None:
    if settings.max_tokens is not None:
        into.max_tokens = settings.max_tokens
    if settings.reserve_tokens is not None:
        into.reserve_tokens = settings.reserve_tokens
    if settings.strategy or settings.options:
        into.strategy.CopyFrom(strategy_message(settings.strategy, settings.options))
    if settings.model is not None:
        into.model = settings.model
    if settings.system is not None:
        messages.write_system(into.system, settings.system)
    if settings.tools is not None:
        into.tools_json = messages.json_text("tools", settings.tools)
    if settings.cache_breakpoints is not None:
        into.cache_breakpoints = settings.cache_breakpoints
    if settings.save is not None:
        into.save = settings.save
    if settings.calibration is not None:
        into.calibration.SetInParent()
        for after, ratio in settings.calibration.steps:
            into.calibration.steps.add(after_messages=after, thousandths=ratio)


def settings_bytes(*given: Any) -> bytes:
    """A SelectionSettings, from the arguments of `checked_settings`.

    Callers give the same ones again and again, so those that cannot change are written once.
    """
    kinds = tuple(map(type, given))  # or True would pass for 1
    is_fixed = _FIXED_KINDS.issuperset(kinds)
    if is_fixed and (known := _written.get((given, kinds))) is not None:
        return known
    message = selection_pb2.SelectionSettings()
    write_settings(message, checked_settings(*given))
    data: bytes = message.SerializeToString()
    if is_fixed:
        _written.put((given, kinds), data, 600 + 5 * len(data))
    return data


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
    if "calibration" in fields:
        steps = settings.calibration.steps
        fields["calibration"] = Calibration([(s.after_messages, s.thousandths) for s in steps])
    return checked_settings(**fields)
