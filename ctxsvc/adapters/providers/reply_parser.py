"""Parses a reply from its bytes as they pass, in bounded memory."""

import logging

from ctxsvc._core.json_pick import Picker
from ctxsvc.adapters.providers.replies import BaseReply, ParsedReply
from ctxsvc.base.codings import StreamDecoder
from ctxsvc.base.event_stream import EventStream
from ctxsvc.errors import InvalidArgument

log = logging.getLogger("ctxsvc")

_LONGEST_VALUE = 64 * 1024  # of a usage or an error
_LEADING = b"\xef\xbb\xbf \t\r\n"  # a byte order mark, and white space


class ReplyParser:
    """For one JSON object, an array of them, or server-sent events. Its methods do not raise.

    A reply that cannot be read gives nothing, since the unread part could change what it means.
    """

    def __init__(self, reply: BaseReply, coding: str) -> None:
        self._reply = reply
        self._decoder = StreamDecoder(coding)
        self._picker = Picker(reply.path_tree(), _LONGEST_VALUE)
        self._events: EventStream | None = None
        self._has_begun = self._has_failed = False

    def feed(self, chunk: bytes) -> None:
        if self._has_failed:
            return
        try:
            for text in self._decoder.feed(chunk):
                self._read(text)
        except Exception as error:
            self._fail(error)

    def result(self) -> ParsedReply:
        """Of what has come so far. Many clients hang up at the last event."""
        try:
            return ParsedReply() if self._has_failed else self._reply.result()
        except Exception as error:
            self._fail(error)
            return ParsedReply()

    def _read(self, text: bytes) -> None:
        # Some servers give a stream the wrong Content-Type, so its first byte decides.
        if not self._has_begun and (text := text.lstrip(_LEADING)):
            self._has_begun = True
            self._events = None if text.startswith((b"{", b"[")) else EventStream()
        for data in self._events.feed(text) if self._events else (text,):
            if data is None:
                self._picker.reset()
            else:
                for path, value in self._picker.feed(data):
                    self._reply.take(path, value)

    def _fail(self, error: Exception) -> None:
        self._has_failed = True
        if not isinstance(error, InvalidArgument | ValueError):
            log.error("internal error", exc_info=error)
