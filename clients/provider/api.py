"""What the stand-in needs of a provider's API, and the values that the APIs share."""

import hashlib
import json
from abc import ABC, abstractmethod
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache, cached_property
from itertools import accumulate
from typing import Any, ClassVar, Literal, NamedTuple

import toktok  # type: ignore[import-untyped]

Json = dict[str, Any]
Kind = Literal["setup", "input", "thinking", "prose", "call"]  # The model wrote the last three.

THOUGHT = "I will take the next step of the plan, and then look at what comes back. " * 4
_UNBILLED_KEYS = {"type", "id", "call_id", "tool_use_id", "signature", "thoughtSignature"}


class Call(NamedTuple):
    name: str
    arguments: Json | str  # Text is the input of a free-form tool.
    namespace: str | None = None


class Reply(NamedTuple):
    text: str = ""
    call: Call | None = None


class Usage(NamedTuple):
    tokens: int  # all of the input, with the parts below
    read: int
    written: int
    written_for_an_hour: int


class Block(NamedTuple):
    """The smallest part of a prompt that the cache tells apart."""

    kind: Kind
    text: str
    tokens: int

    @classmethod
    def of(cls, kind: Kind, value: Any, scale: float = 1) -> "Block":
        text = json.dumps(value, sort_keys=True)
        return cls(kind, text, round(_count(text) * scale))


@dataclass
class Prompt:
    model: str
    blocks: list[Block]
    has_tools: bool
    cache_writes: dict[int, int]  # seconds of life, by the block at which an entry ends
    cache_lookups: Sequence[int]  # the blocks at which an entry is sought

    @cached_property
    def sizes(self) -> list[int]:
        """The tokens up to the end of each block."""
        return list(accumulate(block.tokens for block in self.blocks))

    @cached_property
    def digests(self) -> list[bytes]:
        """What identifies the prompt up to the end of each block."""
        digest, digests = hashlib.sha256(self.model.encode()), []
        for block in self.blocks:
            digest.update(block.text.encode())
            digests.append(digest.digest())
        return digests

    def holds(self, text: str) -> bool:
        return any(text in block.text for block in self.blocks)


class Refused(Exception):
    """The provider would answer 400."""


class Api(ABC):
    format: ClassVar[str]  # as the validity checkers name it
    paths: ClassVar[tuple[str, ...]]  # how the paths that ask for a reply end
    smallest_cached: ClassVar[int] = 1024

    @abstractmethod
    def prompt(self, path: str, body: Json) -> Prompt: ...

    @abstractmethod
    def admit(self, body: Json) -> Json:
        """The request as the model will see it. Raises `Refused` if it is not valid."""

    @abstractmethod
    def events(self, body: Json, reply: Reply, usage: Usage, number: int) -> list[Json]:
        """The stream of the run's `number`th reply."""

    def whole(self, events: list[Json]) -> Json:
        """The same reply, for a request that asks for no stream."""
        raise Refused("The stand-in only streams this API")

    def error(self, message: str) -> Json:
        return {"error": {"type": "invalid_request_error", "message": message}}


def refuse_for(faults: list[str]) -> None:
    if faults:
        raise Refused(faults[0])


def output_tokens(reply: Reply) -> int:
    return Block.of("prose", reply).tokens


@cache
def _count(text: str) -> int:
    return 3 + int(toktok.batch_count([" ".join(_words(json.loads(text)))], "o200k_base", 1)[0])


def _words(value: Any) -> Iterator[str]:
    if isinstance(value, dict):
        for key, inner in value.items():
            if key not in _UNBILLED_KEYS:
                yield key
                yield from _words(inner)
    elif isinstance(value, list):
        for inner in value:
            yield from _words(inner)
    else:
        yield str(value)
