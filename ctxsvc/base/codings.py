"""Inflates a compressed HTTP body, whole or as it arrives, up to a limit."""

import sys
import zlib
from collections.abc import Iterator
from typing import Protocol

import brotli

from ctxsvc.errors import check_limit, invalid

if sys.version_info >= (3, 14):
    from compression import zstd
else:
    from backports import zstd

_FAULTY = "is not in its Content-Encoding; correct one of them"
_GZIP_OR_ZLIB = zlib.MAX_WBITS | 32
_FAULTS = zlib.error, brotli.error, zstd.ZstdError
_PLAIN = "", "identity"
_PIECE = 64 * 1024
# A stream may grow by this many bytes and this many times, and past that is taken for a bomb.
_FREE_BYTES, _MOST_GROWTH = 16 * 2**20, 200


def decoded(data: bytes, coding: str, most: int, *, must_be_whole: bool = False) -> bytes:
    """`coding` is the Content-Encoding. Of data that breaks off, it may give what there is."""
    text, is_whole = data, True
    if (coding := coding.strip().lower()) not in _PLAIN:
        frame = _frame(coding)
        text = _inflated(frame, data, most + 1)
        is_whole = frame.eof and not frame.unused_data
    check_limit("body", len(text), most, "or more bytes", "send less")
    if must_be_whole and not is_whole:
        raise invalid("body", _FAULTY)
    return text


class StreamDecoder:
    """Inflates a body a chunk at a time, into pieces of bounded size."""

    def __init__(self, coding: str) -> None:
        self._coding = coding.strip().lower()
        self._frame: _Frame | None = None
        self._size, self._most = 0, _FREE_BYTES

    def feed(self, chunk: bytes) -> Iterator[bytes]:
        for start in range(0, len(chunk), _PIECE):
            data = chunk[start : start + _PIECE]
            if self._coding in _PLAIN:
                yield data
            else:
                yield from self._pieces(data)

    def _pieces(self, data: bytes) -> Iterator[bytes]:
        self._most += _MOST_GROWTH * len(data)
        while True:
            frame = self._frame = self._frame or _frame(self._coding)
            piece, data = _inflated(frame, data, _PIECE), b""
            self._size += len(piece)
            check_limit("body", self._size, self._most, "or more bytes", "send less")
            yield piece
            if frame.eof:  # some servers begin a new frame at each flush
                self._frame, data = None, frame.unused_data
            if not data and (frame.eof or not piece):
                return


class _Frame(Protocol):
    """Zstandard's decompressor, to which the others are adapted. Each keeps unread input."""

    @property
    def eof(self) -> bool: ...

    @property
    def unused_data(self) -> bytes: ...

    def decompress(self, data: bytes, max_length: int) -> bytes: ...


class _Zlib:
    eof, unused_data = False, b""

    def __init__(self) -> None:
        self._stream = zlib.decompressobj(_GZIP_OR_ZLIB)

    def decompress(self, data: bytes, max_length: int) -> bytes:
        text = self._stream.decompress(self._stream.unconsumed_tail + data, max_length)
        self.eof, self.unused_data = self._stream.eof, self._stream.unused_data
        return text


class _Brotli:
    eof, unused_data = False, b""

    def __init__(self) -> None:
        self._stream = brotli.Decompressor()

    def decompress(self, data: bytes, max_length: int) -> bytes:
        text: bytes = self._stream.process(data, output_buffer_limit=max_length)
        self.eof = self._stream.is_finished()
        return text


def _frame(coding: str) -> _Frame:
    match coding:
        case "gzip" | "x-gzip" | "deflate":
            return _Zlib()
        case "br":
            return _Brotli()
        case "zstd":
            return zstd.ZstdDecompressor()
    raise invalid("body", "has an unknown Content-Encoding; use gzip, br or zstd")


def _inflated(frame: _Frame, data: bytes, enough: int) -> bytes:
    try:
        return frame.decompress(data, enough)
    except _FAULTS:
        raise invalid("body", _FAULTY) from None
