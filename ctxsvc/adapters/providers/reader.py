"""Turns callers' messages into a conversation, without reading again what was read before.

Two caches serve this. One holds the entry of each message that is slow to read, by its fingerprint.
The other holds whole conversations, by the fingerprint of their messages, so a list that has only
grown since the last call keeps its groups, its cuts and its search index.
"""

from array import array
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from itertools import count
from typing import Any
from weakref import WeakKeyDictionary

from ctxsvc.adapters.models.table import LONGEST_NAME, ModelTable
from ctxsvc.adapters.providers import (
    FORMATS,
    check_format,
    format_of_messages,
    format_of_tools,
    format_of_typed,
    format_opening_each,
)
from ctxsvc.adapters.providers.foreign_messages import refuse_foreign_message
from ctxsvc.adapters.providers.format import BaseFormat
from ctxsvc.adapters.providers.reading import LONG_PART
from ctxsvc.adapters.providers.tool_lists import ProviderTools
from ctxsvc.adapters.providers.values import are_typed, as_object, checked_fingerprints, converted
from ctxsvc.base import jsontext, tallies
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.cancellation import checkpoint
from ctxsvc.base.limits import Limits
from ctxsvc.errors import InvalidArgument, check_limit
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import MODEL, Entry
from ctxsvc.history.format import Format
from ctxsvc.tools.catalog import ToolCatalog

_AT_ONCE = 64  # messages read between visits to the cache
_NEWEST_PREFIXES = 256  # how far back to look for the list that was sent before

# A table's own hash is its address, which a later table may take over with other counts.
_table_numbers: WeakKeyDictionary[ModelTable, int] = WeakKeyDictionary()
_numbers = count()


@dataclass(slots=True)
class Loan:
    """A conversation on loan from the cache."""

    conversation: Conversation
    shape: str | None
    key: int = 0


class Reader:
    """A message is a dict, a `Message`, an SDK object or the bytes of a JSON object.

    `scope` keeps tenants that share the cache apart.
    """

    format_names = tuple(FORMATS)

    def __init__(
        self, models: ModelTable, cache: ByteCache[Any, Any], limits: Limits, scope: str = ""
    ) -> None:
        self.limits = limits
        self._models = models
        self._cache = cache
        self._seed = hash((scope, _table_numbers.setdefault(models, next(_numbers)))) % 2**64
        self._formats: ByteCache[tuple[str, str | None], BaseFormat] = ByteCache(256)

    def format(self, name: str, model: str | None) -> BaseFormat:
        model = model and model[: LONGEST_NAME + 1]  # it is kept, and any that long is unknown
        if found := self._formats.get((name, model)):
            return found
        facts = self._models.find(model) if model else None
        warnings: tuple[str, ...] = ()
        if model and facts is None:
            warnings = (f"model {model[:80]!r} is unknown, so tokens are a cautious estimate",)
        elif not model and FORMATS[name].is_openai:
            facts = self._models.openai_default

        def remember(work: Callable[[], int], inputs: object) -> int:
            depth = self.limits.json_depth + 1  # they come wrapped in a list
            key = name, model, checked_fingerprints([inputs], self._seed, "tools", depth)[0][0]
            if (tokens := self._cache.get(key)) is None:
                self._cache.put(key, tokens := work(), 400 + len(model or ""))
            return int(tokens)

        made = FORMATS[name](facts or self._models.cautious, model, warnings, remember)
        self._formats.put((name, model), made, 1)
        return made

    def tool_list(self, format: str, model: str | None, tools: Any, choice: Any) -> ProviderTools:
        def cached(make: Callable[[], ToolCatalog]) -> ToolCatalog:
            marks = checked_fingerprints([tools], self._seed, "tools", self.limits.json_depth)
            key = "tools", format, hash(model), marks[0][0]
            catalog: ToolCatalog | None = self._cache.get(key)
            if catalog is None:
                catalog = make()
                self._cache.put(key, catalog, catalog.nbytes)
            return catalog

        return ProviderTools(self.format(format, model), tools, choice, cached)

    def shape(self, messages: Sequence[Any], first_row: int = 0) -> str | None:
        """The format that the messages show, if they show one."""
        return format_of_messages(messages, first_row)

    def fallback(self, first: Any, model: str | None, tools: Any) -> str:
        """The format of a list of plain text turns that begins with `first`."""
        if name := format_of_tools(tools):
            return name
        if first is not None and not model and _is_priced(first):
            return "message"
        facts = self._models.find(model) if model else None
        if facts is None or facts.format is None:
            return "openai_chat"
        suits = first is None or FORMATS[facts.format].can_open_with(as_object(first, 0))
        return facts.format if suits else "openai_chat"

    def entries(self, format: Format, messages: list[Any], first_row: int = 0) -> list[Entry]:
        """Reads messages whose nesting has been checked, with no cache."""
        entries: list[Any] = []
        for start in range(0, len(messages), _AT_ONCE):
            checkpoint()
            some, others = format.plain.read_each(messages[start : start + _AT_ONCE], LONG_PART)
            for place in others:
                some[place] = _entry(format, messages[start + place], first_row + start + place)
            entries += some
        return entries

    def borrow(
        self, messages: list[Any], format: str | None, model: str | None, tools: Any
    ) -> Loan:
        """Give it back when done with it. Until then no other call can see it."""
        check_limit("messages", len(messages), self.limits.messages, "messages", "send fewer")
        check_format(format)
        if are_typed(messages):
            format = format_of_typed(format)
        first = messages[0] if messages else None
        seed = hash((self._seed, format, model)) % 2**64
        each, prefixes = checked_fingerprints(messages, seed, "messages", self.limits.json_depth)
        loan = self._cache.pop_first(prefixes[: -_NEWEST_PREFIXES - 1 : -1])
        known = len(loan.conversation) if loan else 0
        shape = format or (loan.shape if loan else None)
        if shape is None and known < len(messages):
            messages = messages.copy()
            shape = format_opening_each(messages, known)
        name = shape or self.fallback(first, model, tools)
        if loan is None or loan.conversation.format.name != name:
            loan, known = Loan(Conversation(self.format(name, model)), shape), 0
        loan.shape, loan.key = shape, prefixes[-1] if messages else 0
        tallies.hits["messages"] += known
        if known < len(messages):
            tallies.misses["messages"] += len(messages) - known
            entries: list[Entry] = []
            bound, salt = loan.conversation.format, hash(name)
            for start in range(known, len(messages), _AT_ONCE):
                entries += self._cached_entries(bound, messages, start, each, salt)
            loan.conversation.extend(entries)
        return loan

    def _cached_entries(
        self, format: Format, messages: list[Any], start: int, marks: "array[int]", salt: int
    ) -> list[Any]:
        """The entries of the next few messages from `start`. `marks` are their fingerprints."""
        checkpoint()
        entries, others = format.plain.read_each(
            messages[start : start + _AT_ONCE], format.uncached_length
        )
        for place in others:
            key = marks[start + place] ^ salt
            if (entry := self._cache.get(key)) is None:
                entry = _entry(format, messages[start + place], start + place)
                self._cache.put(key, entry, entry.nbytes)
            entries[place] = entry
        return entries

    def give_back(self, loan: Loan) -> None:
        if loan.key:
            self._cache.put(loan.key, loan, loan.conversation.nbytes)

    def plain(self, field: str, value: Any) -> Any:
        """A caller's `system` or `tools` in JSON's own types."""
        if value is None or type(value) is str:
            return value
        checked_fingerprints([value], 0, field, self.limits.json_depth)
        try:
            return converted(jsontext.plain, value)
        except InvalidArgument as error:
            raise error.at(field) from None


def _is_priced(message: Any) -> bool:
    if type(message) is bytes and message.find(b"token_count") < 0:  # quicker than `in`
        return False
    fields = message if type(message) is dict else as_object(message, 0)
    return type(fields.get("token_count")) is int


def _entry(format: Format, message: Any, row: int) -> Entry:
    value = as_object(message, row)
    try:
        if (entry := format.plain.read(value)) is None:
            refuse_foreign_message(format.name, value)
            entry = format.read(value)
        if len(entry.text) >= LONG_PART and (entry.role is MODEL or entry.is_from_user):
            entry.parts = format.parts(value, entry)
        if entry.images and entry.is_from_user:
            entry.images = format.images(value, entry)
        return entry
    except InvalidArgument as error:
        raise error.at("messages", row) from None
