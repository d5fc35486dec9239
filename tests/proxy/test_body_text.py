"""A body that is taken apart as text reads as it would if it were parsed."""

import json
import random
from itertools import accumulate

import pytest
from aiohttp import web
from hypothesis import given, settings
from hypothesis import strategies as st

import ctxsvc
from ctxsvc.adapters.providers.body_text import grown, taken_apart
from ctxsvc.base.limits import DEFAULT_LIMITS
from tests.proxy.histories import BUDGET, CHAT, chat, claude, responses

texts = st.sampled_from(["", "messages", '"messages":[', "]}", '\\"', "é,"])
values = st.recursive(
    texts | st.none(),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(texts, inner, max_size=2),
    max_leaves=4,
)
lists = st.lists(values, max_size=7)


@settings(max_examples=100, derandomize=True, deadline=None)
@given(values, values, lists, lists, st.integers(0, 7), st.sampled_from([None, 1]))
def test_a_later_body_reads_the_same_with_or_without_the_earlier(a, z, old, new, kept, indent):
    def text(messages):
        return json.dumps({"a": a, "messages": messages, "z": z}, indent=indent).encode()

    earlier, messages = taken_apart(text(old), "messages", DEFAULT_LIMITS), old[:kept] + new
    fresh = taken_apart(text(messages), "messages", DEFAULT_LIMITS)
    assert list(map(json.loads, fresh.messages)) == messages
    assert fresh.fields == {"a": a, "messages": [], "z": z}
    assert json.loads(fresh.joined(fresh.messages[1:])) == json.loads(text(messages[1:]))
    later = grown(earlier, text(messages), DEFAULT_LIMITS)
    assert later == fresh or (later is None and not (old and kept >= len(old)))


def test_another_list_at_the_end_is_not_taken_for_more_messages():
    earlier = taken_apart(b'{"messages":[1,2]}', "messages", DEFAULT_LIMITS)
    assert grown(earlier, b'{"messages":[1,2],"tools":[3]}', DEFAULT_LIMITS) is None


@pytest.mark.parametrize(
    ("target", "make"), [(CHAT, chat), ("/v1/messages", claude), ("/v1/responses", responses)]
)
def test_the_proxy_sends_what_fit_gives_as_it_learns(post, account, target, make):
    async def bills(request):
        return web.json_response({"usage": {"input_tokens": billed}})

    account.script, calibration, chance = bills, ctxsvc.Calibration(), random.Random(0)
    for rounds in accumulate(chance.choices([1, 1, 1, 2], k=50)):
        fitted = ctxsvc.fit(make(rounds), BUDGET, calibration=calibration)
        billed = int(fitted.tokens * chance.choice([1.05, *[1.0] * 6]))
        assert f"after={fitted.tokens};" in post(target, make(rounds)).report
        assert json.loads(account.received[-1].body) == fitted.body
        calibration = calibration.after(fitted, billed)
    assert len(calibration.steps) > 3
