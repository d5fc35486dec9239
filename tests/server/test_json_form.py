"""Our reading and writing of protobuf's JSON, against protobuf's own, for every unary RPC."""

import json
import random
import re

import pytest
from google.protobuf import json_format

import ctxsvc
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.v1.history_pb2 import SelectRequest, SelectResponse
from ctxsvc.wire.json_form import read_request, write_reply
from ctxsvc.wire.rpcs import RPCS

UNARY = {name: rpc for name, rpc in RPCS.items() if not (rpc.takes_stream or rpc.gives_stream)}
ODD = [
    None,
    True,
    7,
    -1.5,
    1e300,
    10**400,
    "1e3",
    "--1",
    "",
    "x",
    "\ud800",
    [],
    [None],
    [[]],
    [{}],
    {},
    {"json": []},
    {"": 1},
]


def filled(chance, message):
    """With values that the server could write: known enums, and JSON where a field is named so."""
    for field in message.DESCRIPTOR.fields:
        if chance.random() < 0.3:
            continue
        inner = getattr(message, field.name)
        if field.message_type and field.message_type.GetOptions().map_entry:
            inner["limit"] = 2**60
        elif field.message_type:
            filled(chance, inner.add() if field.is_repeated else inner)
        elif field.is_repeated:
            inner.extend([value_for(chance, field) for _ in range(2)])
        else:
            setattr(message, field.name, value_for(chance, field))
    return message


def value_for(chance, field):
    if field.enum_type:
        return chance.choice(list(field.enum_type.values_by_number))
    if field.cpp_type == field.CPPTYPE_STRING:
        return '[{"a": "é"}]' if field.name.endswith("json") else 'a "b"\n'
    return chance.choice(
        {
            field.CPPTYPE_BOOL: [True, False],
            field.CPPTYPE_INT32: [0, -5],
            field.CPPTYPE_INT64: [0, 2**62 + 1],
        }.get(field.cpp_type, [0.5, float("nan"), float("inf"), -float("inf")])
    )


@pytest.mark.parametrize("rpc", UNARY.values(), ids=UNARY)
def test_both_ways_agree_with_protobuf(rpc):
    chance = random.Random(rpc.name)
    for _ in range(5):
        reply, request = filled(chance, rpc.response()), filled(chance, rpc.request())
        written = write_reply(reply.SerializeToString(), rpc.response, is_plain=False)
        assert json.loads(written) == json_format.MessageToDict(reply)
        text = json_format.MessageToJson(request).encode()
        assert read_request(text, rpc.request, DEFAULT_LIMITS) == (
            request.SerializeToString(),
            False,
        )


def test_any_value_in_any_place_is_read_or_refused_as_bad_input():
    def places(document):
        for key, value in list(
            document.items() if isinstance(document, dict) else enumerate(document)
        ):
            yield document, key
            if isinstance(value, dict | list):
                yield from places(value)

    chance, outcomes = random.Random(1), set()
    for rpc in UNARY.values():
        document = json_format.MessageToDict(filled(chance, rpc.request()))
        for holder, key in places(document):
            before = holder[key]
            for holder[key] in chance.sample(ODD, 5):
                try:
                    read_request(json.dumps(document).encode(), rpc.request, DEFAULT_LIMITS)
                    outcomes.add("read")
                except ctxsvc.InvalidArgument:
                    outcomes.add("refused")
            holder[key] = before
    assert outcomes == {"read", "refused"}


def test_each_kind_of_value_in_the_plain_form():
    selection = {
        "messages": {"json": '[{"role":"user", "content":"é", "n":1.0E2}]'},
        "kept": [0, 300],
        "sources": [-1, 2],
        "tokens": 2**40,
        "scores": {"parts": ["a"], "values": [0.5, float("inf")]},
    }
    data = SelectResponse(selection=selection).SerializeToString()
    written = write_reply(data, SelectResponse, is_plain=True)
    assert selection["messages"]["json"].encode() in written
    assert json.loads(written)["selection"] == selection | {
        "messages": [{"role": "user", "content": "é", "n": 100}],
        "scores": {"parts": ["a"], "values": [0.5, "Infinity"]},
    }


@pytest.mark.parametrize("rpc", UNARY.values(), ids=UNARY)
def test_no_number_of_a_plain_reply_is_a_string(rpc):
    chance = random.Random(rpc.name)
    for _ in range(5):
        data = filled(chance, rpc.response()).SerializeToString()
        assert not re.search(rb'"-?[0-9]+"', write_reply(data, rpc.response, is_plain=True))


@pytest.mark.parametrize(
    ("document", "words"),
    [
        ({"settings": []}, "settings: is .*; give an object"),
        ({"settings": {"max_tokens": 1, "maxTokens": 2}}, "cannot be given with max_tokens"),
        ({"settings": {"maxTokens": "private"}}, "settings.max_tokens: is not a number"),
        ({"settings": {"maxTokens": 2**70}}, "settings.max_tokens: .* whole number from"),
        ({"pin": [0, 1.5]}, r"pin\[1\]: .* give a whole number"),
        ({"vectors": {"query": [0.5, True]}}, r"vectors.query\[1\]: .* give a number"),
        ({"format": 1.5}, "format: is unknown; use one of"),
        ({"format": "private"}, "format: is unknown; use one of"),
        ({"explain": "private"}, "explain: is"),
        ({"messages": {"typed": [{}, {"role": ["private"]}]}}, r"typed\[1\].role: .* a string"),
    ],
)
def test_a_refusal_names_the_place_and_does_not_quote_text(document, words):
    with pytest.raises(ctxsvc.InvalidArgument, match=words) as refused:
        read_request(json.dumps(document).encode(), SelectRequest, DEFAULT_LIMITS)
    assert "private" not in str(refused.value)
