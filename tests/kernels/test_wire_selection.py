"""The compiled writers and readers of a Select's messages, against protobuf's own."""

import random
from itertools import groupby

import pytest

from ctxsvc._core.wire_selection import (
    as_field,
    request_bytes,
    selection_bytes,
    usual_reply,
    usual_request,
)
from ctxsvc.history.decisions import Mark
from ctxsvc.v1.history_pb2 import SelectRequest, SelectResponse
from ctxsvc.v1.selection_pb2 import Selection, SelectionSettings
from tests.fuzz import selects


@pytest.mark.parametrize("seed", range(40))
def test_the_bytes_are_those_that_protobuf_writes(seed):
    chance = random.Random(seed)

    def number():
        return chance.getrandbits(chance.choice([0, 1, 7, 8, 14, 15, 31]))

    marks, decisions = bytearray(), []
    for mark, _ in groupby(chance.choices(list(Mark), k=seed)):
        count = chance.choice([1, 2, 127, 128, 20_000])
        run = {"start": len(marks), "count": count, "fate": mark // 20 + 1, "reason": int(mark)}
        decisions.append(run)
        marks += bytes([mark]) * count
    fields = {
        "kept": [number() for _ in range(seed * 7)],
        "sources": [chance.choice([-1, number()]) for _ in range(seed % 5 * 40)],
        "tokens": number(),
        "estimated": bool(seed % 2),
        "strategy": chance.choice(["stable", "agent", "é" * 70]),
        "format": seed % 8,
        "unchanged_prefix": number(),
    }
    expected = Selection(**fields, decisions=decisions)
    written = selection_bytes(**fields, marks=marks)
    assert written == expected.SerializeToString()
    reply = as_field(SelectResponse.SELECTION_FIELD_NUMBER, written)
    assert reply == SelectResponse(selection=expected).SerializeToString()


@pytest.mark.parametrize("size", [None, 2, 125, 126, 127, 128, 16_383, 16_384, 2**21])
def test_a_request_is_as_protobuf_writes_it(size):
    text = None if size is None else "[" * size
    for format, tokens, query, explain in [(0, None, None, False), (3, 0, "é" * 70, True)]:
        settings = SelectionSettings(max_tokens=tokens)
        expected = SelectRequest(
            messages=text and {"json": text},
            format=format,
            settings=settings,
            query=query,
            explain=explain,
            changes_only=True,
        )
        fields = format, settings.SerializeToString(), query, explain
        assert request_bytes(text and text.encode(), *fields) == expected.SerializeToString()


def test_only_the_usual_are_read():
    for read, usual, others in [
        (usual_request, selects.USUAL_REQUESTS, selects.OTHER_REQUESTS),
        (usual_reply, selects.USUAL_REPLIES, selects.OTHER_REPLIES),
    ]:
        assert all(read(message.SerializeToString()) for message in usual)
        assert not any(read(message.SerializeToString()) for message in others)


def test_what_is_read_of_damaged_or_joined_bytes_is_what_protobuf_reads():
    seeds = list(selects.seeds())
    for data in seeds:
        for other in seeds:
            selects.check(data + other)
        for place in range(len(data)):
            selects.check(data[:place])
            for padding in range(11):
                longer = bytes([data[place] | 128, *[128] * padding, 0])
                selects.check(data[:place] + longer + data[place + 1 :])
            for byte in range(256):
                selects.check(data[:place] + bytes([byte]) + data[place + 1 :])
