"""The scanner that counts a request's items, against protobuf's own parser."""

import random
from functools import lru_cache
from types import SimpleNamespace

from google.protobuf.message import DecodeError

import ctxsvc
from ctxsvc.wire.counts import CountCheck
from ctxsvc.wire.rpcs import RPCS
from tests.server.random_requests import random_fields

_KINDS = [rpc.request for rpc in RPCS.values()]


def seeds():
    """The first byte picks the RPC."""
    chance = random.Random(0)
    for number, kind in enumerate(_KINDS):
        request = kind(**random_fields(chance, kind.DESCRIPTOR, 0.9))
        yield bytes([number]) + request.SerializeToString()


def items_of(message):
    """The messages inside it, and the members of its lists but for numbers of a fixed width."""
    items = 0
    for field, value in message.ListFields():
        if field.message_type:
            items += sum(1 + items_of(each) for each in (value if field.is_repeated else [value]))
        elif field.is_repeated:
            is_fixed = field.type in (field.TYPE_DOUBLE, field.TYPE_FLOAT, field.TYPE_SFIXED64)
            items += 0 if is_fixed else len(value)
    return items


@lru_cache(maxsize=4096)
def _counts(kind, most):
    limits = SimpleNamespace(items=most, messages=2**31, tags=2**31, prompts=2**31)
    return CountCheck(kind.DESCRIPTOR, limits)


def is_refused(kind, data, most):
    try:
        _counts(kind, most).check(data)
    except ctxsvc.LimitExceeded:
        return True
    return False


def check(data):
    kind, data = _KINDS[int.from_bytes(data[:1]) % len(_KINDS)], data[1:]
    assert not is_refused(kind, data, len(data))  # an item takes a byte at least
    try:
        items = items_of(kind.FromString(data))
    except DecodeError:
        return
    assert not items or is_refused(kind, data, items - 1)
