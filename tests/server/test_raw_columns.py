"""The in-place column decoder agrees with protobuf's own parser, whatever the bytes."""

import random

import numpy as np

from ctxsvc.memory.columns import as_columns
from ctxsvc.v1.memory_pb2 import RankCardsRequest, RankCardsResponse
from ctxsvc.wire.columns import read_request, write_reply, write_request
from tests.fuzz.columns import check, seeds
from tests.server.random_requests import mutated

SEEDS = list(seeds())


def test_arbitrary_bytes():
    chance = random.Random(1)
    likely = b"\x00\x01\x02\x08\x09\x0a\x10\x11\x12\x19\x1a\x20\x80\x88\xff"
    for _ in range(10_000):
        check(bytes(chance.choices(likely, k=chance.randrange(24))))
        check(chance.randbytes(chance.randrange(24)))


def test_mutated_and_joined_messages():
    chance = random.Random(2)
    for _ in range(5000):
        check(mutated(chance, chance.choice(SEEDS)))
    for first in SEEDS:
        for second in SEEDS:
            check(first + second)


def test_unpacked_and_reordered_fields_are_read_too():
    one = np.float64(1).tobytes()
    cards = b"\x19" + one + b"\x12\x08" + one + b"\x09" + np.int64(7).tobytes()
    columns = read_request(bytes([10, len(cards)]) + cards, RankCardsRequest)[1]
    assert [column.tolist() for column in columns] == [[7], [1.0], [1.0]]


def test_what_is_written_is_what_protobuf_writes_and_is_read_without_a_copy():
    for size in (1, 15, 16, 2047, 2048, 300_000):
        columns = as_columns(np.arange(size), np.arange(size) / 3, np.ones(size))
        cards = {name: column.tolist() for name, column in columns._asdict().items()}
        data = write_request(columns, RankCardsRequest(limit=3).SerializeToString())
        assert data == RankCardsRequest(cards=cards, limit=3).SerializeToString()
        assert all(column.base is data for column in read_request(data, RankCardsRequest)[1])
        reply = RankCardsResponse(scores=cards["dwell"], indexes=cards["access_count"])
        assert write_reply(columns.dwell, columns.access_count) == reply.SerializeToString()
