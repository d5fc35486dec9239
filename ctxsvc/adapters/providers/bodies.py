"""A provider's whole request body: its parts, and what those beside the messages cost."""

from collections.abc import Callable, Collection, Iterable, Sequence
from copy import copy
from dataclasses import replace
from typing import Any, NamedTuple, Self

from ctxsvc.adapters.models.table import Model, published_for, window_of
from ctxsvc.adapters.providers.base import BaseMessages
from ctxsvc.adapters.providers.breakpoints import (
    Marking,
    described,
    moved_before,
    own_breakpoints,
    with_breakpoints,
)
from ctxsvc.adapters.providers.reading import Reading, json_text, objects
from ctxsvc.adapters.providers.tool_schemas import schema_tokens, tool_tokens
from ctxsvc.adapters.providers.values import converted
from ctxsvc.base import checks, jsontext
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.conversation.entry import SYSTEM
from ctxsvc.history.format import LOADED_TOOLS, Json, OwnBreakpoints, Shape, Window
from ctxsvc.history.prices import Prices

# Given a way to work out a number and what it depends on, gives the number.
Remember = Callable[[Callable[[], int], object], int]


class RequestParts(NamedTuple):
    """The values are the body's own, and not copies."""

    messages: list[Any]
    system: Any = None
    tools: Any = None
    extras: Json | None = None  # the other fields that change the bill
    model: str | None = None
    output_cap: int | None = None
    continues: bool = False  # the provider holds earlier messages, which the body does not show
    provider_may_drop: bool = False  # history, by itself


class Extras(NamedTuple):
    """What a request's `extras` ask for, in terms that all formats share."""

    output: Json | None = None  # a `schema` for the reply, with any `name` and `description`
    forces_tool: bool = False
    thinks: bool = False
    tools: Any = None  # more of them
    tokens: int = 0  # for anything else


class BaseBody(BaseMessages):
    """It builds on the messages, since system text is read as their content is."""

    system_is_message = False
    has_request_overhead = True
    can_be_exact = False  # whether recorded bills show that its plain text is billed as counted
    list_key = "messages"  # where a request holds them
    # The other fields of a request's body.
    own_keys: tuple[str, ...] = ()  # no other format with this `list_key` has them
    system_keys: tuple[str, ...] = ()
    billed_keys: tuple[str, ...] = ()
    output_cap_keys: tuple[str, ...] = ()
    is_openai = False  # with no model named, it is counted as OpenAI's models count

    def __init__(
        self, model: Model, model_name: str | None, warnings: tuple[str, ...], remember: Remember
    ) -> None:
        super().__init__(model)
        self._model_name = model_name
        if model_name:
            self.rules = replace(
                self.rules, alternates=model.strict_order, strips_thinking=model.strips_thinking
            )
            self.adds_up &= not model.strict_order  # a closing line follows the last part
        self.warnings = warnings
        self.exact = self.can_be_exact and model.framing.exact and model.tokenizer.exact
        self.request_overhead = model.framing.request if self.has_request_overhead else 0
        self._remember = remember
        self._found_window: tuple[Window | None, ...] = ()  # once it has been looked up
        self._found_prices: tuple[Prices | None, ...] = ()

    @staticmethod
    def owns_path(path: list[str]) -> bool:
        """Whether a POST to a URL with these segments asks a model for a reply, in this format."""
        return False

    @staticmethod
    def model_in_path(path: list[str]) -> str | None:
        return None

    @staticmethod
    def owns_tool(tool: Json) -> bool:
        return False

    @staticmethod
    def owns_system(system: Any) -> bool:
        return False

    @staticmethod
    def tool(name: str, description: str, parameters: Json) -> Json:
        """An item of a request's tools, from a JSON Schema of its arguments."""
        function = {"name": name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    @staticmethod
    def tool_items(tools: Any) -> list[Json]:
        """A request's tools, with one in each item."""
        return objects("tools", tools or None)

    @staticmethod
    def tools_of(items: list[Json], like: Any) -> Any:
        """The way back from `tool_items`, to the shape that those tools have."""
        return items

    @staticmethod
    def plain_tool(item: Json) -> Json:
        """In a shape that `tool_schemas` reads."""
        return item

    @classmethod
    def with_tools(cls, body: Json, tools: Any) -> Json:
        return {**body, "tools": tools}

    @classmethod
    def tool_choice(cls, body: Json) -> Any:
        """Whatever in the body names tools that the model must or may call."""
        return body.get("tool_choice")

    def provider_search(self, items: list[Json]) -> list[Json] | None:
        """What to add to these tools for the provider to search deferred ones, if it can."""
        return None

    @property
    def _defers_tools(self) -> bool:
        """A gateway or a cloud, which puts the maker before the name, may not pass that on."""
        name = self._model_name or ""
        return self.model.defers_tools and "/" not in name and "anthropic." not in name

    @classmethod
    def split(cls, body: Json) -> RequestParts:
        return RequestParts(
            cls.messages_of(body),
            first_given(body, cls.system_keys),
            body.get("tools"),
            given(body, cls.billed_keys) or None,
            model_of(body),
            output_cap_of(body, cls.output_cap_keys),
            cls.continues(body),
            provider_may_drop=cls.provider_may_drop(body),
        )

    @classmethod
    def join(cls, body: Json, messages: list[Any], tools: Any = None) -> Json:
        """A shallow copy with these messages. A shorthand stays, if it stands for just these."""
        body = body if tools is None else cls.with_tools(body, tools)
        before = cls.messages_of(body)
        is_shorthand = before is not body.get(cls.list_key)
        return {**body} if is_shorthand and before == messages else {**body, cls.list_key: messages}

    @classmethod
    def messages_of(cls, body: Json) -> list[Any]:
        messages = body.get(cls.list_key)
        if not isinstance(messages, list | tuple):
            raise invalid(cls.list_key, f"is {checks.kind_of(messages)}; give a list of messages")
        return messages if isinstance(messages, list) else list(messages)

    @staticmethod
    def continues(body: Json) -> bool:
        return False

    @staticmethod
    def provider_may_drop(body: Json) -> bool:
        return False

    def window(self) -> Window | None:
        if not self._found_window:
            self._found_window = (window_of(self._model_name, self.model),)
        return self._found_window[0]

    def cache_seconds(self, is_long: bool) -> float:
        return self.model.cache_seconds[is_long]

    def prices(self) -> Prices | None:
        if not self._found_prices:
            self._found_prices = (published_for(self._model_name).prices,)
        return self._found_prices[0]

    def marking(self) -> Marking | None:
        """How a cache breakpoint is written, if the provider needs them."""
        return None

    def with_breakpoints(
        self, messages: list[Any], wanted: Sequence[int], beside: Any, shape: Shape
    ) -> list[Any]:
        marking = self.marking()
        return with_breakpoints(marking, messages, wanted, beside, shape) if marking else messages

    def with_breakpoints_before(self, messages: list[Any], end: int, shape: Shape) -> list[Any]:
        marking = self.marking()
        return moved_before(marking, messages, end, shape) if marking else messages

    def stripping_thinking(self) -> Self:
        other = copy(self)
        other.rules = replace(self.rules, strips_thinking=True)
        return other

    def own_breakpoints(
        self, messages: list[Any], beside: Any, shape: Shape
    ) -> OwnBreakpoints | None:
        marking = self.marking()
        return described(marking, messages, beside, shape) if marking else None

    def has_breakpoint(self, messages: list[Any], shape: Shape) -> bool:
        marking = self.marking()
        return marking is not None and bool(own_breakpoints(marking, messages, shape))

    def with_system_text(self, system: Any, text: str) -> Any:
        if isinstance(system, list):
            return [*system, self.text_block(text)]
        return f"{system}\n\n{text}" if system else text

    def request_tokens(self, system: Any, tools: Any, extras: Json | None = None) -> int:
        if not (system or tools or extras):
            return self.request_overhead
        return self.request_overhead + self._remember(
            lambda: (
                _priced("system", system, self._system_tokens) + self._asked_tokens(tools, extras)
            ),
            [system, tools, extras],
        )

    def is_exact(self, system: Any, tools: Any, extras: Json | None = None) -> bool:
        return self.exact and not (tools or extras) and (not system or isinstance(system, str))

    def read_extras(self, extras: Json) -> Extras:
        """With no rule of a format's own, they are charged by their size."""
        return Extras(tokens=self.count(json_text(extras)))

    def _asked_tokens(self, tools: Any, extras: Json | None) -> int:
        extras = dict(extras or {})
        loaded = frozenset(extras.pop(LOADED_TOOLS, ()))
        asked, framing = self.read_extras(extras) if extras else Extras(), self.model.framing
        tokens = asked.tokens + (framing.thinking if asked.thinks else 0)
        if asked.output:
            tokens += schema_tokens(self.model, asked.output)
        if tools or asked.tools:
            both = [*objects("tools", tools or None), *objects("tools", asked.tools)]
            tokens += _priced("tools", both, lambda listed: self.tool_tokens(listed, loaded))
            tokens += framing.forced_tools if asked.forces_tool else 0
        return tokens

    def tool_tokens(self, tools: list[Json], loaded: Collection[str]) -> int:
        return tool_tokens(self.model, tools, loaded)

    def _system_tokens(self, system: Any) -> int:
        reading = Reading(self.model, SYSTEM, self.model.framing.system)
        self.read_system(reading, system)
        return reading.entry.tokens

    def read_system(self, reading: Reading, system: Any) -> None:
        self.read_content(reading, system, "system")


def given(holder: Json, keys: Iterable[str]) -> Json:
    """Those of the fields that are set."""
    return {key: holder[key] for key in keys if holder.get(key) is not None}


def first_given(holder: Json, keys: Iterable[str]) -> Any:
    return next(iter(given(holder, keys).values()), None)


def model_of(holder: Json, key: str = "model") -> str | None:
    return None if holder.get(key) is None else checks.text(key, holder[key])


def output_cap_of(holder: Json, keys: Iterable[str]) -> int | None:
    return next((checks.whole(key, cap) for key, cap in given(holder, keys).items()), None)


def asks_for_long_cache(body: Json) -> bool | None:
    """By OpenAI's fields. With neither it depends on the account, which a request does not show."""
    options, retention = body.get("prompt_cache_options"), body.get("prompt_cache_retention")
    asked = [retention, options.get("ttl") if isinstance(options, dict) else None]
    if not any(asked):
        return None
    return any(each not in (None, "in_memory", "in-memory", "30m") for each in asked)


def object_at(holder: Json, key: str) -> Json:
    """A field that holds an object, which may be an SDK's. It is empty if the field is not set."""
    value = holder.get(key)
    if value is None:
        return {}
    try:
        fields = value if isinstance(value, dict) else converted(jsontext.plain, value)
    except InvalidArgument as error:
        raise error.at(key) from None
    if not isinstance(fields, dict):
        raise invalid(key, f"is {checks.kind_of(value)}; give an object")
    return fields


def _priced(field: str, value: Any, price: Callable[[Any], int]) -> int:
    try:
        return price(value) if value else 0
    except InvalidArgument as error:
        raise error if error.field == field else error.at(field) from None


def google_method(path: list[str]) -> tuple[str, str]:
    """Google's paths end in MODEL:METHOD. Both are empty for any other."""
    model, colon, method = path[-1].rpartition(":")
    return (model, method) if colon else ("", "")
