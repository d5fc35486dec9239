"""The raw column decoder against protobuf's own parser, and the kernels on what it gives."""

from contextlib import suppress

import numpy as np
from google.protobuf.message import DecodeError

import ctxsvc
from ctxsvc.v1.memory_pb2 import RankCardsRequest, RankCardsResponse
from ctxsvc.wire.columns import read_replies, read_request


def seeds():
    for size in (0, 1, 3, 17, 40):
        counts, halves = list(range(size)), [row / 2 for row in range(size)]
        cards = {"access_count": counts, "last_accessed": halves, "dwell": halves}
        yield RankCardsRequest(cards=cards, now=9, limit=2, exposure={}).SerializeToString()
        yield RankCardsResponse(scores=halves, indexes=counts).SerializeToString()


def check(data):
    _check_request(data)
    _check_reply(data)


def _or_none(parse, *arguments):
    with suppress(DecodeError):
        return parse(*arguments)


def _check_request(data):
    expected = _or_none(RankCardsRequest.FromString, data)
    found = _or_none(read_request, data, RankCardsRequest)
    assert (found is None) == (expected is None)
    if found is None:
        return
    settings, columns = found
    for name, column in columns._asdict().items():
        assert np.array_equal(column, getattr(expected.cards, name)[:], equal_nan=True)
    for request in (settings, expected):
        request.ClearField("cards")
    assert settings.SerializeToString() == expected.SerializeToString()
    with suppress(ctxsvc.InvalidArgument):
        scores = ctxsvc.score_cards(*columns, now=settings.now)
        ranked = ctxsvc.rank_cards(*columns, now=settings.now, limit=settings.limit)
        assert ranked.indexes.tolist() == scores.argsort(kind="stable")[: settings.limit].tolist()


def _check_reply(data):
    expected = _or_none(RankCardsResponse.FromString, data)
    found = _or_none(read_replies, [data], RankCardsResponse)
    assert (found is None) == (expected is None)
    if found is not None:
        assert np.array_equal(found[0], expected.scores[:], equal_nan=True)
        assert found[1].tolist() == expected.indexes[:]
