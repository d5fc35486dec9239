"""Cards read as columns, against protobuf's parser and `Card`, one at a time."""

import math
import random
from contextlib import suppress

import numpy as np
import pytest

import ctxsvc
from ctxsvc._core.fields import read_columns, span_of
from ctxsvc.v1.memory_pb2 import PutCardsRequest
from ctxsvc.wire.cards import read_batches
from tests.kernels.card_batches import check_batches

GOOD = {
    "text": ["", "plain", "naïve 😀\0", "x" * 20_000],
    "title": ["", "Title"],
    "summary": ["", "Summary"],
    "access_count": [None, 0, 1, 2**53 + 1, 2**62],
    "last_accessed": [None, 0.0, -1e300, 1.7e9, math.nan],
    "dwell": [None, 0.0, -0.0, 1e308],
    "created_at": [None, 5.5, math.nan],
    "pinned": [None, False, True],
    "level": [0, 1, 2, 3],
    "always": [None, False, True],
    "metadata_json": ["", "{}", '{"kind":"é","n":[1]}'],
    "replaced_by": ["", "c2"],
    "stated_at": [None, None, 0.0, 1.7e9, math.nan],
    "sources": [[], [], [{"session": "é", "message": "m", "time": 5, "utc_offset": -60}, {}]],
}
BAD = {
    "id": ["", "é" * 129, "a\0"],
    "access_count": [-1, 2**62 + 1],
    "last_accessed": [math.inf, -math.inf],
    "dwell": [-1e-300, math.inf, math.nan],
    "created_at": [math.inf, -math.inf],
    "stated_at": [math.inf, 1.7e12],
    "level": [-1, 4],
    "metadata_json": ["[]", "{", "{}{}"],
    "replaced_by": ["a\0", "x" * 257],
}


def request_of(size):
    chance = random.Random(size)
    cards = [
        {"id": f"é{row}"} | {name: chance.choice(values) for name, values in GOOD.items()}
        for row in range(size)
    ]
    return PutCardsRequest(collection="c", guard={"request_id": "r"}, cards=cards)


@pytest.mark.parametrize("size", [0, 1, 2, 2048, 2049])
def test_every_field_is_read_as_protobuf_reads_it(size):
    check_batches(request_of(size))


def test_the_samples_cover_every_field_of_a_card():
    fields = PutCardsRequest().cards.add().DESCRIPTOR.fields_by_name
    assert set(fields) == {"id", *GOOD}


@pytest.mark.parametrize(("name", "value"), [(n, v) for n, values in BAD.items() for v in values])
@pytest.mark.parametrize("row", [0, 2050])
def test_a_fault_is_worded_as_for_one_card_and_names_its_row(name, value, row):
    request = PutCardsRequest(cards=[{"id": "a", "dwell": 1, "created_at": math.nan}] * 2060)
    setattr(request.cards[row], name, value)
    with pytest.raises(
        ctxsvc.InvalidArgument, match=rf"^cards\[{row}\]\.{name.removesuffix('_json')}: "
    ):
        read_batches(request)
    check_batches(request)


def test_the_first_faulty_card_is_the_one_named():
    request = PutCardsRequest(cards=[{"id": "a"}, {"id": "b", "level": 9}, {"id": ""}])
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^cards\[1\]\.level"):
        read_batches(request)


def test_any_legal_encoding_is_read():
    later, group, text_as_number = b"\xa5\1\1\2\3\4", b"\xab\1\x08\1\xac\1", b"\x10\7"
    card = b"\x28\5" + later + b"\x0a\1a" + group + text_as_number + b"\x0a\1b\x28\x86\0"
    request = PutCardsRequest.FromString(b"\x1a" + bytes([len(card)]) + card + group)
    [batch] = read_batches(request)
    assert (batch.ids, batch.texts, batch.given["access_count"][0].tolist()) == (["b"], [""], [6])


def test_damaged_bytes_are_refused_or_read_within_bounds():
    whole = PutCardsRequest(cards=[{"id": "a", "access_count": -1, "dwell": 2}]).SerializeToString()

    def read(data):
        return read_columns(
            data, 0, 3, 4, 2, np.zeros((7, 2), np.int64), np.zeros((7, 2), np.uint8)
        )

    for end in range(1, len(whole)):
        with pytest.raises(ValueError, match=r"runs past|does not end"):
            read(whole[:end])
    for place in range(len(whole)):
        for byte in range(256):
            with suppress(ValueError):
                assert read(whole[:place] + bytes([byte]) + whole[place + 1 :])[2] <= len(whole)


def test_a_span_is_found_only_if_it_is_whole_and_within_the_bounds():
    data = b"\x08\x12\x82\x00ab\x00"
    for start in range(-2, 10):
        for end in range(-2, 10):
            is_whole = start == 1 and end in (6, 7)
            assert span_of(data, 2, start, end) == ((4, 6) if is_whole else None)
    assert span_of(data, 1, 0, 7) is None
    assert [span_of(b"\x82\x02\x00", number, 0, 3) for number in (16, 32)] == [None, (3, 3)]
    assert span_of(b"\x12" + b"\x80" * 9 + b"\x00", 2, 0, 11) is None
