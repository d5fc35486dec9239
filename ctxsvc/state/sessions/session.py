"""A session in memory: its messages as they were sent, and the conversation read from them."""

import struct
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from itertools import count
from typing import NamedTuple

import numpy as np

from ctxsvc.base import jsontext
from ctxsvc.base.inline import INLINE_BYTES, spend, spend_copying
from ctxsvc.base.moments import UNKNOWN, Moment
from ctxsvc.base.records import check_known
from ctxsvc.base.sizes import parsed_footprint
from ctxsvc.errors import InvalidArgument
from ctxsvc.history import handles
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import MODEL, Entry
from ctxsvc.history.format import Format
from ctxsvc.history.json_messages import JSON_TEXT
from ctxsvc.history.pauses import cold_lengths
from ctxsvc.history.request import Request
from ctxsvc.history.saving.levels import BARS
from ctxsvc.history.settings import Ask, Settings
from ctxsvc.history.strategies import chosen
from ctxsvc.pipeline import steps
from ctxsvc.pipeline.held import Held, system_checksum
from ctxsvc.pipeline.job import Job
from ctxsvc.search.matrix import Rows
from ctxsvc.state.scope import Scope
from ctxsvc.state.sessions.notes import NOTES_KEY, Notes
from ctxsvc.state.store import Item
from ctxsvc.state.vectors import Embedded, VectorsOf

# A stored message starts with one of these, by whether it has a time and whether it is pinned.
_MARKS = {(False, False): b"-", (False, True): b"P", (True, False): b"t", (True, True): b"T"}
_PINNED, _TIMED = b"PT", b"tT"
_STAMP = struct.Struct("<di")  # a `Moment`, which comes next. Formats 1 and 2 have none.
_OTHER_MODELS = 2
_INLINE_MESSAGES = 256
_INLINE_SECONDS = 0.003
_LATER_SUMMARY = (
    "the session's summary was made after that message, so it was left out; if there was an "
    "earlier one, the model was sent that, but it is not kept"
)


class Record(NamedTuple):
    id: str
    pinned: bool
    message: bytes
    typed: bool
    time: Moment


def message_item(key: str, position: int, pinned: bool, time: Moment, message: bytes) -> Item:
    stamp = _STAMP.pack(*time) if time.is_known else b""
    return Item(key, position, _MARKS[bool(stamp), pinned] + stamp + message)


def _message_start(body: bytes) -> int:
    return 1 + _STAMP.size * (body[0] in _TIMED)


class Session(Embedded):
    """`meta` holds `format` once it is known, `typed` once there is a message, and `ttl`."""

    kind = "session"

    def __init__(self, scope: Scope, name: str) -> None:
        super().__init__(scope, name)
        self.ids: list[str] = []
        self.positions: list[int] = []
        self.messages: list[bytes] = []
        self._stamps: list[bytes] = []
        self.index_of: dict[str, int] = {}
        self.pinned: set[str] = set()
        self.notes = Notes()
        self.read_ahead: tuple[Format, list[bytes], list[Entry]] | None = None
        self._drafted_notes: tuple[bytes, Notes] | None = None
        self._conversations: dict[tuple[str, str | None], Conversation] = {}
        self._pins: tuple[int, ...] | None = ()
        self._message_bytes = self.notes_bytes = 0
        self._id_bytes = self._notes_footprint = 0
        self._shown_format: str | None = None

    def apply(self, puts: Sequence[Item], removes: Sequence[str]) -> None:
        check_known([self.meta.get("format")], self.scope.reader.format_names)
        added, gone = [], self.index_of.keys() & removes if removes else set()
        rewritten: dict[str, bytes] = {}
        for item in puts:
            key, position, body = item
            if key == NOTES_KEY:
                self.notes = self._as_drafted(item) or Notes.read(body)
                self.notes_bytes, self._notes_footprint = len(body), parsed_footprint(body)
                continue
            if (body[0] in _PINNED) != (key in self.pinned):
                self.pinned ^= {key}
                self._pins = None
            index = self.index_of.get(key)
            if index is None or self.positions[index] != position:
                added.append(item)
                if index is not None:
                    gone.add(key)
                continue
            start = _message_start(body)
            self._stamps[index] = body[1:start]
            if self.messages[index] != body[start:]:
                rewritten[key] = body[start:]
        self._drafted_notes = None
        if gone or rewritten:
            self.pinned.difference_update(removes)
            self._rebuild(gone, rewritten)
        self._append(added)
        try:
            if self.messages:
                self.conversation(self.notes.settings)
        except InvalidArgument:
            # A selection will say so, and the session must stay open to the write that mends it.
            # Until a message shows the format, the model and tools choose one, which may not suit.
            # And an earlier release stored messages that it misread, some in a format now known.
            for message in self.messages:
                jsontext.loads(message)  # but it must be JSON, or the store is damaged
            self._shown_format = self.scope.reader.shape(self.messages)

    def holding(self, held: Held | None, stale_before: int) -> Item | None:
        """The notes with that block, or None if they have it. They need not be read back."""
        notes = replace(self.notes, held=held, stale_before=stale_before)
        if notes == self.notes:
            return None
        item = notes.item()
        self._drafted_notes = item.body, notes
        return item

    def _as_drafted(self, item: Item) -> Notes | None:
        drafted = self._drafted_notes
        return drafted[1] if drafted and drafted[0] is item.body else None

    def _append(self, items: list[Item]) -> None:
        keys, messages = [item.key for item in items], []
        for _, _, body in items:
            start = _message_start(body)
            self._stamps.append(body[1:start])
            messages.append(body[start:])
        if self.read_ahead and self.read_ahead[1] == messages:
            messages = self.read_ahead[1]  # which the writer still holds
        self.index_of.update(zip(keys, count(len(self.ids))))
        self.ids += keys
        self._id_bytes += sum(map(str.__sizeof__, keys))
        self.positions += [item.position for item in items]
        self.messages += messages
        self._message_bytes += sum(map(len, messages))

    @property
    def format(self) -> str | None:
        """None until it is named, or a message shows it."""
        return self._shown_format or self.meta.get("format")

    def is_slow_to_apply(self, puts: Sequence[Item], removes: Sequence[str]) -> bool:
        model = self.notes.settings.model
        if self.messages and all(model != read_for for _, read_for in self._conversations):
            return True  # they will all be read again, and one may inflate
        is_append = not removes and all(
            item.key not in self.index_of if item.key else self._as_drafted(item) for item in puts
        )
        usual = self.format, model
        is_settled = usual in self._conversations or self._was_read_as_before()
        # An append links the last group again, and parallel calls can make that very long.
        is_short = all(
            each.unsettled_work <= _INLINE_MESSAGES for each in self._conversations.values()
        )
        return (self.is_large and not (is_append and is_settled)) or not is_short

    @property
    def is_large(self) -> bool:
        """Whether a pass over all of its messages would hold up the event loop."""
        return len(self.ids) > _INLINE_MESSAGES or self._message_bytes > INLINE_BYTES

    def _was_read_as_before(self) -> bool:
        known = (conversation.format for conversation in self._conversations.values())
        return self.read_ahead is not None and self.read_ahead[0] in known

    def _rebuild(self, gone: set[str], rewritten: dict[str, bytes]) -> None:
        """Nothing that was worked out from the old text survives this."""
        stay = [index for index, key in enumerate(self.ids) if key not in gone]
        self.ids = [self.ids[index] for index in stay]
        self.positions = [self.positions[index] for index in stay]
        self._stamps = [self._stamps[index] for index in stay]
        self.messages = [
            rewritten.get(key) or self.messages[index]
            for key, index in zip(self.ids, stay, strict=True)
        ]
        self.index_of = {key: index for index, key in enumerate(self.ids)}
        if self.vectors is not None:
            self.vectors.keep(np.array(stay, np.int64))
            for key in rewritten:
                self.vectors.forget(self.index_of[key])
        self._message_bytes = sum(map(len, self.messages))
        self._id_bytes = sum(map(str.__sizeof__, self.ids))
        self._pins = None
        earlier, self._conversations, read = self._conversations, {}, self.scope.reader.entries
        for name, old in earlier.items():
            entries = [old.entries[index] for index in stay if index < len(old)]
            with suppress(InvalidArgument):  # the new text may rule out a format that was a guess
                for key, message in rewritten.items():
                    if self.index_of[key] < len(entries):
                        [entries[self.index_of[key]]] = read(old.format, [message])
                self._conversations[name] = Conversation(old.format)
                self._conversations[name].extend(entries)
                if old.is_indexed:
                    self._conversations[name].index(len(entries))

    def format_name(self, settings: Settings, first: bytes | None = None) -> str:
        if name := self.format:
            return name
        first = self.messages[0] if self.messages else first
        spend_copying(len(first or b""))
        return self.scope.reader.fallback(first, settings.model, settings.tools)

    def read(self, format: Format, messages: list[bytes]) -> list[Entry]:
        spend(sum(map(len, messages)))
        return self.scope.reader.entries(format, messages)

    def conversation(self, settings: Settings) -> Conversation:
        """Each model counts differently, so each has its own."""
        key = self.format_name(settings), settings.model
        conversation = self._conversations.pop(key, None)
        if conversation is None:
            conversation = Conversation(self.scope.reader.format(*key))
            if len(self._conversations) > _OTHER_MODELS:
                del self._conversations[next(iter(self._conversations))]
        self._conversations[key] = conversation
        if unread := self.messages[len(conversation) :]:
            ahead, self.read_ahead = self.read_ahead, None
            if ahead and ahead[2] and ahead[0] is conversation.format and ahead[1] == unread:
                conversation.extend(ahead[2])
            else:
                conversation.extend(self.read(conversation.format, unread))
            if conversation.is_indexed:
                conversation.index(len(conversation))
        return conversation

    def job(self, ask: Ask, until: str = "") -> Job:
        """The first selection that may search builds the index, which then keeps up.

        That one runs on a thread. A later one, at which the history first overflows, may not.
        """
        spend_copying(self.notes_bytes)
        conversation = self.conversation(ask.settings)
        if until:
            conversation = self._up_to(until, conversation)
        if ask.settings.save in BARS:
            ask = ask._replace(cold_at=self._cold_at(conversation))
        request = self.request(ask)
        if len(conversation) < len(self.ids):
            request = self._as_it_was(request, len(conversation))
        if not conversation.is_indexed and chosen(request, len(conversation)).searches(request):
            conversation.index(len(conversation))
        return Job(conversation, request, self.messages, JSON_TEXT)

    def _up_to(self, key: str, conversation: Conversation) -> Conversation:
        """A copy, so that the resident one keeps its cuts and its index."""
        if key not in self.index_of:
            raise self.missing("until", "message", key)
        size = self.index_of[key] + 1
        spend(64 * size)
        earlier = Conversation(conversation.format)
        earlier.extend(conversation.entries[:size])
        return earlier

    def _as_it_was(self, request: Request, size: int) -> Request:
        """Without what came after the first `size` messages."""
        summary, known, embedder = request.summary, request.calibration, self.scope.embedder
        return request._replace(
            pins=tuple([index for index in request.pins if index < size]),
            summary=summary if summary and max(summary.covers, summary.made_at) <= size else None,
            calibration=known and Calibration([step for step in known.steps if step[0] < size]),
            embedder=embedder and VectorsOf(self, embedder, size),
            stale_before=min(request.stale_before, size),
            disturbed=request.disturbed if max(request.disturbed, default=0) <= size else (),
        )

    def _cold_at(self, conversation: Conversation) -> tuple[int, ...]:
        """It cannot see which cache the caller asks for, so it goes by the longer."""
        spend(16 * len(conversation))
        return cold_lengths(
            [entry.role is MODEL for entry in conversation.entries],
            lambda index: self.time(index).seconds,
            conversation.format.cache_seconds(True),
        )

    def request(self, ask: Ask) -> Request:
        """`ask` already has the session's defaults under it, here and below."""
        if self._pins is None:
            self._pins = tuple(sorted(self.index_of[key] for key in self.pinned))
        notes, scope = self.notes, self.scope
        embedder = scope.embedder and VectorsOf(self, scope.embedder)
        request = ask.request(
            self._pins, notes.summary, embedder, scope.summarizer, notes.stale_before
        )
        return request._replace(disturbed=tuple(notes.disturbed)) if notes.disturbed else request

    def select(self, ask: Ask, until: str = "") -> Job:
        job = self.job(ask, until)
        if job.conversation.with_thinking and self._was_sent_with_more(job.request):
            job.request = job.request._replace(stale_before=len(job.conversation))
        steps.run(job)
        if until and self.notes.summary and not job.request.summary:
            job.plan.warnings.append(_LATER_SUMMARY)
        return job

    def _was_sent_with_more(self, request: Request) -> bool:
        """Whether Assemble showed earlier replies something else than a plain selection does."""
        held = self.notes.held
        return bool(
            held and (held.block.text or held.cut_for or held.system != system_checksum(request))
        )

    def fetch(self, handle: str, page: int | None) -> str:
        """It may hash every message."""
        return handles.fetch(self.conversation(self.notes.settings).entries, handle, page)

    @property
    def row_count(self) -> int:
        return len(self.ids)

    def row_of(self, key: str) -> int:
        return self.index_of.get(key, -1)

    def keys_of(self, rows: Rows) -> list[str]:
        return [self.ids[row] for row in rows.tolist()]

    def texts_to_embed(self, rows: Sequence[int]) -> list[str]:
        return [self.conversation(self.notes.settings).entries[row].text for row in rows]

    def record(self, index: int) -> Record:
        key = self.ids[index]
        return Record(
            key, key in self.pinned, self.messages[index], self.is_typed, self.time(index)
        )

    def time(self, index: int) -> Moment:
        stamp = self._stamps[index]
        return Moment(*_STAMP.unpack(stamp)) if stamp else UNKNOWN

    @property
    def undated_at(self) -> float:
        """The time that counts for a message which has none: the earliest that it can be."""
        return self.head.created_at if self.notes.undated_at is None else self.notes.undated_at

    def users_among(self, indexes: Sequence[int]) -> list[int]:
        """The user's own messages. Any may be, in a session that cannot be read."""
        spend_copying(64 * len(indexes))
        try:
            entries = self.conversation(self.notes.settings).entries if indexes else []
        except InvalidArgument:
            return list(indexes)
        return [index for index in indexes if entries[index].is_from_user]

    def find(self, field: str, ids: Sequence[str]) -> list[int]:
        for row, key in enumerate(ids):
            if key not in self.index_of:
                raise self.missing(field, "message", key, row)
        return sorted({self.index_of[key] for key in ids})

    @property
    def is_typed(self) -> bool:
        return bool(self.meta.get("typed", self.meta.get("format") == "message"))

    @property
    def nbytes(self) -> int:
        size = 2048 + self._message_bytes + self._id_bytes + 260 * len(self.ids)
        size += self._notes_footprint
        if self._drafted_notes:  # left by a write that was not applied
            size += 2 * parsed_footprint(self._drafted_notes[0])
        if self.vectors is not None:
            size += self.vectors.nbytes
        if self.read_ahead:  # left by a write that was not applied
            size += sum(map(len, self.read_ahead[1])) + sum(e.nbytes for e in self.read_ahead[2])
        for (_, model), conversation in self._conversations.items():
            size += conversation.nbytes + model.__sizeof__()
        return size
