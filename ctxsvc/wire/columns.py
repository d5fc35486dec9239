"""Reads and writes packed 8-byte columns in place, many times faster than protobuf objects do.

Only the usual encoding is read this way. Any other legal one goes to protobuf's own parser.
"""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ctxsvc._core.fields import span_of
from ctxsvc.memory.columns import Columns
from ctxsvc.wire.rpcs import parse

_CARD_TYPES = ("access_count", "<i8"), ("last_accessed", "<f8"), ("dwell", "<f8")
_RANKING_TYPES = ("scores", "<f8"), ("indexes", "<i8")


def _header(number: int, length: int) -> bytes:
    header = [number << 3 | 2]  # a field with a length
    while length > 127:
        header.append(length & 127 | 128)
        length >>= 7
    return bytes([*header, length])


def _views(
    data: bytes, at: int, end: int, types: Sequence[tuple[str, str]]
) -> list[NDArray[Any]] | None:
    """Fields 1, 2, … if they are in order, each at most once, with nothing else."""
    views = []
    for number, (_, kind) in enumerate(types, 1):
        start, at = span_of(data, number, at, end) or (at, at)
        if (at - start) % 8:
            return None
        views.append(np.frombuffer(data, kind, (at - start) // 8, start))
    return views if at == end else None


def _copies(message: Any, types: Sequence[tuple[str, str]]) -> list[NDArray[Any]]:
    return [np.array(getattr(message, name)[:], kind) for name, kind in types]


def _packed(columns: Sequence[NDArray[Any]]) -> list[Any]:
    parts: list[Any] = []
    for number, column in enumerate(columns, 1):
        if len(column):
            parts += _header(number, column.nbytes), column.data
    return parts


def read_request(data: bytes, kind: Any) -> tuple[Any, Columns]:
    """A request whose field 1 is `cards`. Raises protobuf's DecodeError."""
    span = span_of(data, 1, 0, len(data))
    if span and (views := _views(data, *span, _CARD_TYPES)):
        request = parse(data[span[1] :], kind)
        if not request.HasField("cards"):
            return request, Columns(*views)
    request = parse(data, kind)
    return request, Columns(*_copies(request.cards, _CARD_TYPES))


def write_request(columns: Columns, rest: bytes) -> bytes:
    """`rest` is the request's other fields, serialized."""
    parts = _packed(columns)
    length = sum([memoryview(part).nbytes for part in parts])
    return b"".join([_header(1, length), *parts, rest])


def write_reply(*columns: NDArray[Any]) -> bytes:
    """Scores, and then indexes if there are any."""
    return b"".join(_packed(columns))


def read_reply(data: bytes, kind: Any) -> list[NDArray[Any]]:
    """The columns of `write_reply`. They may be read-only views of the data."""
    types = _RANKING_TYPES[: len(kind.DESCRIPTOR.fields)]
    return _views(data, 0, len(data), types) or _copies(kind.FromString(data), types)


def read_replies(replies: Sequence[bytes], kind: Any) -> list[NDArray[Any]]:
    """Those columns, joined across the replies."""
    chunks = [read_reply(data, kind) for data in replies or [b""]]
    return [np.concatenate(column) for column in zip(*chunks, strict=True)]
