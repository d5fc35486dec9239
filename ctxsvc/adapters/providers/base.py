"""What the provider formats have in common."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from itertools import count as counter
from typing import Any

from ctxsvc._core.messages import PlainMessages
from ctxsvc.adapters.models.table import Model, window_of
from ctxsvc.adapters.models.tokenizers import ENCODINGS, TokenizerFile, openai_encoding
from ctxsvc.adapters.providers import bodies
from ctxsvc.adapters.providers.bodies import Extras, RequestParts
from ctxsvc.adapters.providers.breakpoints import Marking, own_breakpoints, with_breakpoints
from ctxsvc.adapters.providers.inner_texts import has_inner_texts, with_texts
from ctxsvc.adapters.providers.reading import LONG_PART, Reading, json_text, objects, string
from ctxsvc.adapters.providers.tool_schemas import schema_tokens, tool_tokens
from ctxsvc.base import checks, jsontext
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, Edit, Entry, MessagePart, Role
from ctxsvc.history.format import LOADED_TOOLS, Json, Rules, Shape, Window

# The keys that lead to a value in a message, and the value.
Place = tuple[tuple[str | int, ...], Any]

# Given a way to work out a number and what it depends on, gives the number.
Remember = Callable[[Callable[[], int], object], int]

_WRITTEN = ("text", "input_text", "output_text")


class BaseFormat(ABC):
    name: str
    rules: Rules = Rules()
    system_is_message = False
    roles: Mapping[str, Role]
    text_type = "text"
    has_request_overhead = True
    has_plain_turns = True  # a role and a string as `content` make a message
    has_chat_tools = False  # calls and results are written as in OpenAI chat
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
        self._model_name = model_name
        self.model = model
        self.warnings = warnings
        framing = model.framing
        self.exact = self.can_be_exact and framing.exact and model.tokenizer.exact
        self.request_overhead = framing.request if self.has_request_overhead else 0
        self.adds_up = model.tokenizer in map(openai_encoding, ENCODINGS)
        self._remember = remember
        self._found_window: tuple[Window | None, ...] = ()  # once it has been looked up
        overheads = {SYSTEM: framing.system, MODEL: framing.message + framing.reply}
        self._openings = {
            name: (role, overheads.get(role, framing.message)) for name, role in self.roles.items()
        }
        self.count = model.tokenizer.count
        plain_roles = self._openings if self.has_plain_turns else {}
        self.plain = PlainMessages(model, plain_roles, self.has_chat_tools)
        self.uncached_length = 0 if isinstance(model.tokenizer, TokenizerFile) else LONG_PART

    @staticmethod
    def owns_message(message: Json) -> bool:
        """Whether it has something that only this format has."""
        return False

    @staticmethod
    def owns_tool(tool: Json) -> bool:
        return False

    @staticmethod
    def owns_system(system: Any) -> bool:
        return False

    @staticmethod
    def can_open_with(message: Json) -> bool:
        """Whether plain text turns that begin so can be sent to this format's own models."""
        return False

    @staticmethod
    def tool(name: str, description: str, parameters: Json) -> Json:
        """An item of a request's tools, from a JSON Schema of its arguments."""
        function = {"name": name, "description": description, "parameters": parameters}
        return {"type": "function", "function": function}

    @classmethod
    def split(cls, body: Json) -> RequestParts:
        return RequestParts(
            cls.messages_of(body),
            bodies.first_given(body, cls.system_keys),
            body.get("tools"),
            bodies.given(body, cls.billed_keys) or None,
            bodies.model_of(body),
            bodies.output_cap_of(body, cls.output_cap_keys),
            cls.continues(body),
        )

    @classmethod
    def join(cls, body: Json, messages: list[Any]) -> Json:
        """A shallow copy with these messages. A shorthand stays, if it stands for just these."""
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

    @abstractmethod
    def read(self, message: Json) -> Entry: ...

    def edit(self, message: Json, edit: Edit) -> Json:
        for part, text in edit.parts:
            value = jsontext.loads(text.encode(errors="surrogatepass")) if part.is_value else text
            message = _with_value(message, part.path, value)
        is_more = edit.bodies or edit.without_calls or edit.without_results or edit.without_thinking
        return self._edit(message, edit) if is_more else message

    @abstractmethod
    def _edit(self, message: Json, edit: Edit) -> Json:
        """Cuts results, and takes out calls, results and thinking."""

    def words(self, message: Json) -> Iterator[str]:
        content = message.get("content")
        for block in content if isinstance(content, list) else [content]:
            if isinstance(block, str):
                yield block
            elif isinstance(block, dict) and block.get("type") in _WRITTEN:
                yield string(block, "text")

    def parts(self, message: Json, entry: Entry) -> tuple[MessagePart, ...]:
        """What the agent strategy may shorten beside results, in a message that has been read."""
        found = self.argument_places(message) if entry.calls else self.text_places(message)
        parts = [
            MessagePart(path, json_text(value), not isinstance(value, str)) for path, value in found
        ]
        return tuple([part for part in parts if len(part.text) >= LONG_PART])

    def text_places(self, message: Json) -> Iterator[Place]:
        """The user's own texts, each of which `read` charged by its count."""
        content = message.get("content")
        if isinstance(content, str):
            yield ("content",), content
        for place, block in enumerate(content) if isinstance(content, list) else ():
            is_text = isinstance(block, dict) and block.get("type") == self.text_type
            if is_text and isinstance(block.get("text"), str):
                yield ("content", place, "text"), block["text"]

    @abstractmethod
    def argument_places(self, message: Json) -> Iterator[Place]:
        """Likewise the arguments of its calls, unless a signature covers them."""

    @abstractmethod
    def read_block(self, reading: Reading, block: Json) -> None: ...

    @abstractmethod
    def is_body(self, block: Json) -> bool:
        """Whether `read_block` takes this block as text or media."""

    def begin(self, role: Any) -> Reading:
        if type(role) is not str or role not in self._openings:
            found = repr(role[:40]) if isinstance(role, str) else checks.kind_of(role)
            raise invalid("role", f"is {found}; in {self.name} give {', '.join(self.roles)}")
        return Reading(self.model, *self._openings[role])

    def read_content(self, reading: Reading, content: Any, field: str = "content") -> None:
        if isinstance(content, str):
            reading.text(content)
        elif isinstance(content, list):
            reading.entry.estimated |= len(content) != 1  # how blocks are joined is not known
            for block in content:
                if isinstance(block, dict):
                    self.read_block(reading, block)
                else:
                    reading.text(json_text(block))
        elif content is not None:
            raise invalid(field, f"is {checks.kind_of(content)}; give text or a list of blocks")

    def read_output(self, reading: Reading, output: Any) -> None:
        """A tool's output, which some callers leave as a bare JSON value."""
        is_content = output is None or isinstance(output, list)
        self.read_content(reading, output if is_content else json_text(output))

    def cut_output(self, output: Any, texts: Mapping[int, str], positions: Iterator[int]) -> Any:
        """Replaces bodies, visiting them in the order in which `read_output` did."""
        if not isinstance(output, list):
            return output if output is None else texts.get(next(positions), output)
        blocks = []
        for block in output:
            if not isinstance(block, dict):
                block = texts.get(next(positions), block)
            elif has_inner_texts(block):
                block = with_texts(block, texts, positions)
            elif self.is_body(block) and (text := texts.get(next(positions))) is not None:
                kept = block if block["type"].endswith("text") else {"type": self.text_type}
                block = {**kept, "text": text}
            blocks.append(block)
        return blocks

    def with_cut_output(self, message: Json, key: str, edit: Edit) -> Json:
        return {**message, key: self.cut_output(message[key], dict(edit.bodies), counter())}

    def window(self) -> Window | None:
        if not self._found_window:
            self._found_window = (window_of(self._model_name, self.model),)
        return self._found_window[0]

    def marking(self) -> Marking | None:
        """How a cache breakpoint is written, if the provider needs them."""
        return None

    def with_breakpoints(
        self, messages: list[Any], wanted: Sequence[int], beside: Any, shape: Shape
    ) -> list[Any]:
        marking = self.marking()
        return with_breakpoints(marking, messages, wanted, beside, shape) if marking else messages

    def has_breakpoint(self, messages: list[Any], shape: Shape) -> bool:
        marking = self.marking()
        return marking is not None and bool(own_breakpoints(marking, messages, shape))

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def message_tokens(self, text: str) -> int:
        return self.read(self.user_message(text)).tokens

    def with_system_text(self, system: Any, text: str) -> Any:
        if isinstance(system, list):
            return [*system, {"type": self.text_type, "text": text}]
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

    def wrong_format(self, field: str, other: str) -> InvalidArgument:
        problem = f"belongs to {other}, but this conversation is read as {self.name}"
        return invalid(field, f"{problem}; keep to one format, or name the right one")


def _with_value(holder: Any, path: tuple[str | int, ...], value: Any) -> Any:
    copy = holder.copy()
    copy[path[0]] = _with_value(holder[path[0]], path[1:], value) if path[1:] else value
    return copy


def _priced(field: str, value: Any, price: Callable[[Any], int]) -> int:
    try:
        return price(value) if value else 0
    except InvalidArgument as error:
        raise error if error.field == field else error.at(field) from None
