"""What all providers' messages have in common."""

from abc import ABC, abstractmethod
from collections.abc import Iterator, Mapping, Sequence
from itertools import count as counter
from typing import Any

from ctxsvc._core.plain_turns import PlainMessages
from ctxsvc.adapters.models.table import Model
from ctxsvc.adapters.models.tokenizers import ENCODINGS, TokenizerFile, openai_encoding
from ctxsvc.adapters.providers.inner_texts import has_inner_texts, with_texts
from ctxsvc.adapters.providers.reading import LONG_PART, Reading, json_text, string
from ctxsvc.base import checks, jsontext
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.history import joining
from ctxsvc.history.conversation.entry import MODEL, SYSTEM, Edit, Entry, Image, MessagePart, Role
from ctxsvc.history.conversation.repair import UNANSWERED
from ctxsvc.history.format import Json, Rules
from ctxsvc.history.shorten import MEDIA_MARKER

# The keys that lead to a value in a message, and the value.
Place = tuple[tuple[str | int, ...], Any]


_WRITTEN = ("text", "input_text", "output_text")


class BaseMessages(ABC):
    name: str
    rules: Rules = Rules()
    roles: Mapping[str, Role]
    content_key = "content"
    text_type = reply_text_type = "text"
    has_plain_turns = True  # a role and a string as `content` make a message

    def __init__(self, model: Model) -> None:
        self.model = model
        framing = model.framing
        self.adds_up = model.tokenizer in map(openai_encoding, ENCODINGS)
        overheads = {SYSTEM: framing.system, MODEL: framing.message + framing.reply}
        self._openings = {
            name: (role, overheads.get(role, framing.message)) for name, role in self.roles.items()
        }
        self.max_images = model.max_images
        self.count = model.tokenizer.count
        plain_roles = self._openings if self.has_plain_turns else {}
        self.plain = PlainMessages(model, plain_roles)
        self.uncached_length = 0 if isinstance(model.tokenizer, TokenizerFile) else LONG_PART

    @staticmethod
    def owns_message(message: Json) -> bool:
        """Whether it has something that only this format has."""
        return False

    @staticmethod
    def can_open_with(message: Json) -> bool:
        """Whether plain text turns that begin so can be sent to this format's own models."""
        return False

    @abstractmethod
    def read(self, message: Json) -> Entry: ...

    def edit(self, message: Json, edit: Edit) -> Json:
        if edit.is_placeholder:
            return self.placeholder(message)
        for part, text in edit.parts:
            value = jsontext.loads(text.encode(errors="surrogatepass")) if part.is_value else text
            message = _with_value(message, part.path, value)
        if edit.before or edit.after:
            message = self._joined(message, edit.before, edit.after)
        is_more = edit.bodies or edit.without_calls or edit.without_results or edit.without_thinking
        return self._edit(message, edit) if is_more else message

    def _joined(self, message: Json, before: Sequence[str], after: Sequence[str]) -> Json:
        """Text stays one string, since some chat templates take nothing else."""
        content = message.get(self.content_key) or []
        if isinstance(content, str):
            return {**message, self.content_key: joining.BREAK.join([*before, content, *after])}
        own = content if isinstance(content, list) else [content]
        blocks = [*map(self.text_block, before), *own, *map(self.text_block, after)]
        return {**message, self.content_key: blocks}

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
        """What a strategy may shorten beside results, in a message that has been read."""
        found = self.argument_places(message) if entry.calls else self.text_places(message)
        parts = [
            MessagePart(path, json_text(value), not isinstance(value, str)) for path, value in found
        ]
        return tuple([part for part in parts if len(part.text) >= LONG_PART])

    def images(self, message: Json, entry: Entry) -> tuple[Image, ...]:
        """Those of a user's message that has been read, with a way to replace each of its own."""
        marker, own = json_text(self.text_block(MEDIA_MARKER)), []
        for place, block in enumerate(message.get("content") or ()):
            if isinstance(block, dict) and "text" not in block and self.is_body(block):
                self.read_block(alone := Reading(self.model, entry.role, 0), block)
                if [image.tokens for image in alone.entry.images] == [alone.entry.tokens]:
                    part = MessagePart(("content", place), "", is_value=True)
                    own.append(Image(alone.entry.tokens, replacement=(part, marker)))
        in_results = [image for image in entry.images if image.body is not None]
        fixed = [image for image in entry.images if image.body is None][len(own) :]
        return (*in_results, *own, *fixed)

    def text_block(self, text: str) -> Json:
        return {"type": self.text_type, "text": text}

    def text_places(self, message: Json) -> Iterator[Place]:
        """Its own texts, each of which `read` charged by its count."""
        content = message.get("content")
        if isinstance(content, str):
            yield ("content",), content
        for place, block in enumerate(content) if isinstance(content, list) else ():
            if not isinstance(block, dict) or block.get("annotations") or block.get("citations"):
                continue  # those point into the text as it was written
            is_text = block.get("type") in (self.text_type, self.reply_text_type)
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

    def user_message(self, text: str) -> Json:
        return {"role": "user", "content": text}

    def placeholder(self, reply: Json) -> Json:
        role = next(name for name, role in self.roles.items() if role is MODEL)
        has_blocks = isinstance(reply.get(self.content_key), list) or not self.has_plain_turns
        content = [self.text_block(UNANSWERED)] if has_blocks else UNANSWERED
        return {"role": role, self.content_key: content}

    def message_tokens(self, text: str) -> int:
        if self.rules.alternates:
            text = joining.BREAK + joining.closed(text) + joining.BREAK
        return self.read(self.user_message(text)).tokens

    def wrong_format(self, field: str, other: str) -> InvalidArgument:
        problem = f"belongs to {other}, but this conversation is read as {self.name}"
        return invalid(field, f"{problem}; keep to one format, or name the right one")


def _with_value(holder: Any, path: tuple[str | int, ...], value: Any) -> Any:
    copy = holder.copy()
    copy[path[0]] = _with_value(holder[path[0]], path[1:], value) if path[1:] else value
    return copy
