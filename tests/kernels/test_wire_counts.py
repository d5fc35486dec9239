"""The scanner's counts against what protobuf's own parser builds."""

import random
from array import array

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxsvc
from ctxsvc._core.wire_counts import Kind, count_items
from ctxsvc.base.limits import Limits
from ctxsvc.v1.history_pb2 import BatchSelectRequest, SelectRequest
from ctxsvc.wire.counts import CountCheck
from ctxsvc.wire.rpcs import RPCS
from tests.fuzz.counts import check, is_refused, items_of
from tests.server.random_requests import mutated, random_fields


@pytest.mark.parametrize("rpc", RPCS)
def test_it_counts_just_what_is_parsed_and_no_less_in_damaged_data(rpc):
    chance, kind = random.Random(rpc), RPCS[rpc].request
    for _ in range(40):
        data = kind(**random_fields(chance, kind.DESCRIPTOR, 0.7)).SerializeToString()
        items = items_of(kind.FromString(data))
        assert not is_refused(kind, data, items)
        assert not items or is_refused(kind, data, items - 1)
        check(bytes([list(RPCS).index(rpc)]) + mutated(chance, data))


@settings(derandomize=True, deadline=None, max_examples=300)
@given(st.binary(max_size=64))
def test_any_bytes(data):
    check(data)


PACKED = SelectRequest(pin=[1, 300]).SerializeToString()
UNKNOWN_GROUP = b"\xa3\x06" + b"\x0a\x02\xff\xff" + b"\xa4\x06"  # with no message as its field 1


@pytest.mark.parametrize(
    "data",
    [b"\x28\x01" * 4, PACKED * 2, UNKNOWN_GROUP + PACKED * 2, b"\xa8\x80\x00\x01" * 4],
    ids=["unpacked", "in pieces", "after a group", "with long tags"],
)
def test_no_legal_encoding_hides_items(data):
    assert len(SelectRequest.FromString(data).pin) == 4
    CountCheck(SelectRequest.DESCRIPTOR, Limits(messages=4)).check(data)
    with pytest.raises(ctxsvc.LimitExceeded, match=r"^pin: 4 or more pins") as raised:
        CountCheck(SelectRequest.DESCRIPTOR, Limits(messages=3)).check(data)
    assert raised.value.details == {"limit": 3}


def test_one_request_of_a_batch_is_left_to_fail_alone():
    batch = BatchSelectRequest(requests=[{"messages": {"typed": [{}] * 9}}])
    counts = CountCheck(batch.DESCRIPTOR, Limits(messages=3))
    counts.check(batch.SerializeToString())
    with pytest.raises(ctxsvc.LimitExceeded, match=r"^requests"):
        counts.check(batch.SerializeToString() * 10_001)


@pytest.mark.parametrize("row", [[0, Kind.MESSAGE, 9, 0, 1], [0, Kind.MESSAGE, 9, 1, 2], [0]])
def test_a_table_that_points_outside_itself_is_refused(row):
    with pytest.raises(ValueError, match="table"):
        count_items(b"", array("q", row), array("q", [0]))
