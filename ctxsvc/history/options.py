"""The options of each strategy."""

import dataclasses
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

from ctxsvc.base import checks
from ctxsvc.errors import InvalidArgument, invalid

_MOST_TOOLS, _LONGEST_TOOL = 64, 128


class _Checked:
    """Checks each field against the type of its default."""

    def __post_init__(self) -> None:
        for field in dataclasses.fields(self):  # type: ignore[arg-type]
            name, value = field.name, getattr(self, field.name)
            if isinstance(field.default, bool):
                value = checks.flag(name, value)
            elif isinstance(field.default, int):
                value = checks.whole(name, value)
            elif isinstance(field.default, float):
                value = checks.real(name, value, least=0, most=field.metadata.get("most", 1e9))
            elif isinstance(field.default, tuple):
                value = _tool_names(name, value)
            else:
                value = _build(name, type(field.default), value)
            object.__setattr__(self, name, value)


def _tool_names(name: str, value: Any) -> tuple[str, ...]:
    names = tuple([checks.text(name, each) for each in checks.listed(name, value)])
    if len(names) > _MOST_TOOLS or any(len(each) > _LONGEST_TOOL for each in names):
        raise invalid(name, f"takes up to {_MOST_TOOLS} names, of {_LONGEST_TOOL} characters each")
    return names


def _share(default: float) -> float:
    return dataclasses.field(default=default, metadata={"most": 1.0})


@dataclass(frozen=True, kw_only=True)
class SlidingWindowOptions(_Checked):
    window_size: int = 10


@dataclass(frozen=True, kw_only=True)
class RelevanceOptions(_Checked):
    top_k: int = 10
    recency_weight: float = 0.3
    relevance_weight: float = 0.7


@dataclass(frozen=True, kw_only=True)
class SummaryOptions(_Checked):
    summary_threshold: int = 20
    keep_recent: int = 5


@dataclass(frozen=True, kw_only=True)
class StableOptions(_Checked):
    """A cut leaves `refill` of the free room in use, and old results at `old_result_tokens`."""

    refill: float = _share(0.6)
    old_result_tokens: int = 128
    summarize: bool = False


@dataclass(frozen=True, kw_only=True)
class RecallOptions(_Checked):
    """The newest `keep_recent` messages go in first, within a quarter of the free room."""

    keep_recent: int = 4


@dataclass(frozen=True, kw_only=True)
class AgentOptions(_Checked):
    """A cut leaves `refill` of the free room in use, with a note of `note_share` of the budget.

    With a query, `recall_share` of the budget goes to older messages that answer it. With none,
    `recall_by_default` searches for the newest request, as `fit` always does. The results of
    the tools named in `keep_tools` are instructions, which a cut keeps.
    """

    refill: float = _share(0.55)
    note_share: float = _share(0.04)
    recall_share: float = _share(0.25)
    recall_by_default: bool = False
    keep_tools: Sequence[str] = ()


@dataclass(frozen=True, kw_only=True)
class Options(_Checked):
    """A new summary takes at most `summary_share` of the free room, and `summary_max_tokens`."""

    sliding_window: SlidingWindowOptions = SlidingWindowOptions()
    relevance: RelevanceOptions = RelevanceOptions()
    summary: SummaryOptions = SummaryOptions()
    stable: StableOptions = StableOptions()
    recall: RecallOptions = RecallOptions()
    agent: AgentOptions = AgentOptions()
    adaptive_threshold_low: int = 20
    adaptive_threshold_high: int = 50
    preserve_system: bool = True
    summary_share: float = _share(0.25)
    summary_max_tokens: int = 1024

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.adaptive_threshold_low > self.adaptive_threshold_high:
            raise invalid(
                "adaptive_threshold_low",
                f"is {self.adaptive_threshold_low}, above adaptive_threshold_high "
                f"({self.adaptive_threshold_high}); lower it or raise the other",
            )


OptionsLike: TypeAlias = (
    Options
    | SlidingWindowOptions
    | RelevanceOptions
    | SummaryOptions
    | StableOptions
    | RecallOptions
    | AgentOptions
    | Mapping[str, Any]
    | None
)


def _build(name: str, kind: Any, value: object) -> Any:
    if isinstance(value, kind):
        return value
    if not isinstance(value, Mapping):
        raise invalid(name, f"is {checks.kind_of(value)}; give a mapping or a {kind.__name__}")
    known = [field.name for field in dataclasses.fields(kind)]
    for key in value:
        if key not in known:
            raise invalid(name, f"has the unknown key {key!r}; use {', '.join(known)}")
    try:
        return kind(**{key: item for key, item in value.items() if item is not None})
    except InvalidArgument as error:
        raise error.at(name) from None


DEFAULT_OPTIONS = Options()
SHARED_OPTIONS = "preserve_system", "summary_share", "summary_max_tokens"  # by every strategy
_GROUPS = {type(value): name for name, value in vars(DEFAULT_OPTIONS).items()}


def as_options(options: OptionsLike) -> Options:
    if options is None:
        return DEFAULT_OPTIONS
    if isinstance(options, _Checked) and not isinstance(options, Options):
        options = {_GROUPS[type(options)]: options}
    built: Options = _build("options", Options, options)
    return built
