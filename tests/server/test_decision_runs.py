"""A selection's decisions on the wire."""

import random
from itertools import groupby

import pytest

from ctxsvc.history.decisions import Decisions, Mark
from ctxsvc.v1.selection_pb2 import Selection
from ctxsvc.wire.selection import read_fields, write_decisions


@pytest.mark.parametrize("seed", range(40))
def test_equal_marks_are_sent_as_one_run(seed):
    chance, marks, decisions = random.Random(seed), bytearray(), []
    for mark, _ in groupby(chance.choices(list(Mark), k=seed)):
        count = chance.choice([1, 2, 127, 128, 20_000])
        run = {"start": len(marks), "count": count, "fate": mark // 20 + 1, "reason": int(mark)}
        decisions.append(run)
        marks += bytes([mark]) * count
    write_decisions(written := Selection(), marks, None)
    assert written == Selection(decisions=decisions)
    read = read_fields(written)["decisions"]
    assert len(read) == len(marks)
    assert all(read[run["start"]] == Decisions(marks)[run["start"]] for run in decisions)
