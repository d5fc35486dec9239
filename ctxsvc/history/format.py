"""What selection needs from a message format, bound to a model's way of counting."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from typing import Any, NamedTuple, Protocol

from ctxsvc._core.pairing import ResultPlace as ResultPlace
from ctxsvc._core.plain_turns import PlainMessages
from ctxsvc.history.conversation.entry import SYSTEM, Edit, Entry, Image, MessagePart, Role
from ctxsvc.history.prices import Prices

Json = dict[str, Any]

LOADED_TOOLS = "loaded_tools"  # in a request's extras: deferred tools that its messages load


@dataclass(frozen=True, kw_only=True, slots=True)
class Rules:
    answers: ResultPlace = ResultPlace.NEXT_MESSAGES
    merges_model_turns: bool = False  # model messages in a row are one turn
    opens_with_user: bool = False
    call_follows_user: bool = False
    system_needs_neighbours: bool = False
    results_need_reply: bool = False  # a user's message must not come to stand just after results
    read_before_compaction: tuple[Role, ...] = (SYSTEM,)  # the provider ignores the other roles
    # These two come from the model's row.
    alternates: bool = False  # no two roles may meet that did not in the input
    strips_thinking: bool = True  # thinking is void once anything before it has changed


class Window(NamedTuple):
    """A model's context window."""

    tokens: int
    input_tokens: int  # the most of it that the input may take


class OwnBreakpoints(NamedTuple):
    """Those that the caller put in a request."""

    messages: int  # how many they cover: 0 for only the system text or tools, and -1 for nothing
    is_long: bool  # any asks for more than the usual lifetime


class Outline(NamedTuple):
    """A message that is opened to be changed. Its long values may not be there to read."""

    message: Json
    closed: Callable[[Json], Any]


class Shape(NamedTuple):
    """How a caller holds messages: the way to a JSON object, and the way back."""

    opened: Callable[[Any], Json]
    closed: Callable[[Json], Any]
    outliner: Callable[[Any], Outline] | None = None  # where opening a long one is costly

    def outline(self, message: Any) -> Outline:
        if self.outliner is None:
            return Outline(self.opened(message), self.closed)
        return self.outliner(message)


class Format(Protocol):
    name: str
    rules: Rules
    system_is_message: bool
    adds_up: bool  # text costs the sum of its parts, if each ends in punctuation and a line break
    max_images: int  # in one request, or 0 for no limit
    warnings: tuple[str, ...]
    uncached_length: int  # a plain message with less text is read as quickly as it is looked up

    @property
    def count(self) -> Callable[[str], int]: ...

    @property
    def plain(self) -> PlainMessages:
        """Gives what `read` would for the commonest messages, and far more quickly."""
        ...

    def read(self, message: Json) -> Entry:
        """Raises InvalidArgument for a message that is not of this format."""
        ...

    def words(self, message: Json) -> Iterator[str]:
        """What its speaker wrote, with no calls, results, reasoning or attachments."""
        ...

    def parts(self, message: Json, entry: Entry) -> tuple[MessagePart, ...]:
        """The long arguments, or else the long texts, of a message that has been read."""
        ...

    def images(self, message: Json, entry: Entry) -> tuple[Image, ...]:
        """Those of a user's message that has been read, with a way to replace each of its own."""
        ...

    def edit(self, message: Json, edit: Edit) -> Json:
        """A changed copy. The message itself is left alone."""
        ...

    def window(self) -> Window | None:
        """The first call may take a fifth of a second."""
        ...

    def cache_seconds(self, is_long: bool) -> float:
        """After how long with no request the provider's cache has surely expired."""
        ...

    def prices(self) -> Prices | None:
        """Like `window`, it is slow at first."""
        ...

    def with_breakpoints(
        self, messages: list[Any], wanted: Sequence[int], beside: Any, shape: Shape
    ) -> list[Any]:
        """Marks some of the `wanted` positions for caching, if this format has a way to."""
        ...

    def with_breakpoints_before(self, messages: list[Any], end: int, shape: Shape) -> list[Any]:
        """Moves the caller's own from that position on to the message before it."""
        ...

    def own_breakpoints(
        self, messages: list[Any], beside: Any, shape: Shape
    ) -> OwnBreakpoints | None:
        """None if this format has no way to mark a request."""
        ...

    def has_breakpoint(self, messages: list[Any], shape: Shape) -> bool: ...

    def user_message(self, text: str) -> Json: ...

    def placeholder(self, reply: Json) -> Json:
        """What stands for a reply that had only calls, none of which was answered."""

    def message_tokens(self, text: str) -> int:
        """The cost of `user_message(text)`, or the most that it costs joined to a user's turn."""
        ...

    def stripping_thinking(self) -> "Format":
        """The same format, for a model that has turned out to check its thinking's signatures."""
        ...

    def with_system_text(self, system: Any, text: str) -> Any:
        """The request's system value, which may be None, with text added at its end."""
        ...

    def request_tokens(self, system: Any, tools: Any, extras: Json | None = None) -> int:
        """What a request costs beyond its messages. `extras` are its other fields that count."""
        ...

    def is_exact(self, system: Any, tools: Any, extras: Json | None = None) -> bool:
        """Whether such a request is billed just as counted, if none of its entries is estimated."""
        ...
