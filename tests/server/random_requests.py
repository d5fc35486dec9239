"""Requests for any RPC: a valid one, and seeded ones made from its descriptor."""

import json
import math

import ctxsvc
from ctxsvc.history.handles import of_text
from ctxsvc.wire.rpcs import RPCS
from tests.server.probes import user

_WHOLE = 0, 1, 1, 2, 3, 10, 200, 5000, -1, 2**31 - 1, -(2**31)
_REAL = 0, 0.1, 0.5, 1, 1, 60, 1e9, -1, 5e-324, 3e38, 1.7e308, -1.7e308, math.inf, math.nan
_TEXT = "", " ", "a", "user", "tool", "m1", "c1", "p1", "7", "\0", "é北🙂", "x" * 300, "gpt-4o"
_JSON = [
    *(
        "",
        "null",
        "7",
        '"a"',
        "{}",
        "[]",
        "[",
        "[1,]",
        "[null]",
        "[[]]",
        "[{}]",
        "[NaN]",
        "[" * 999,
    ),
    *(json.dumps(value) for value in (user("a"), [user("\ud800")], [user({})], [{"parts": [0]}])),
    '[{"role":"user","content":"a","n":1e999,"importance":1e999}]',
    '[{"type":"function","function":{"name":7,"parameters":{"properties":[]}}}]',
]

_PASTED = "a line of the log\n" * 30  # long enough to have a handle


def stock(client, name, text="refund for the flight"):
    """Makes a session, a collection and a library of that name."""
    messages = [user(_PASTED), user(f"{text} 1"), user(f"{text} 2")]
    client.session(name).append(messages, ids=["m1", "m2", "m3"])
    client.cards(name).put([ctxsvc.Card(id="c1", text=text, created_at=0)])
    client.library(name).put([ctxsvc.Prompt(name="p1", content=text, summary=text)])


def valid_request(rpc, name):
    """Fields with which the RPC succeeds on what `stock` made, and writes if it can."""
    messages = {"json": json.dumps([user("refund")])}
    known = {
        **dict.fromkeys(("session", "collection", "library"), name),
        "messages": messages,
        "handle": of_text(_PASTED),
        "name": "p1",
        "names": ["p1"],
        "last_id": "m1",
        "target": f"{name}/fork",
        "json": json.dumps(user("edited")),
        "items": [{"append": {"session": name, "messages": messages, "ids": ["m4"]}}],
        "requests": [{"messages": messages}],
        "body_json": json.dumps({"model": "gpt-4o", "messages": [user("refund")]}),
        "tokens": 5000,
        "input_tokens": 6000,
        "trim": {"below": 9},
        "prompts": [{"name": "p2", "content": "new"}],
    }
    key = "m1" if RPCS[rpc].service.endswith("SessionService") else "c1"
    known |= {"id": key, "ids": ["m4" if rpc == "AppendMessages" else key]}
    if rpc in ("PutCards", "StreamCards"):
        known["cards"] = [{"id": "c2", "text": "new"}]
    if rpc == "Fetch":
        known["messages"] = {"json": json.dumps([user(_PASTED)])}
    if rpc == "SearchSessions":
        known["query"] = "refund"
    if rpc in ("Erase", "SearchSessions"):
        known["prefix"] = name
    if rpc in ("Assemble", "LearnCards"):
        del known["messages"]
    fields = RPCS[rpc].request.DESCRIPTOR.fields_by_name
    return {field: value for field, value in known.items() if field in fields}


def _value(chance, field):
    if field.message_type:
        return random_fields(chance, field.message_type, chance.choice([0.2, 0.6]))
    if field.enum_type:
        return chance.choice([*field.enum_type.values_by_number, 99, -1])
    if field.type == field.TYPE_STRING:
        return chance.choice(_JSON if field.name.endswith("json") else _TEXT)
    if field.type == field.TYPE_BOOL:
        return chance.random() < 0.5
    if field.cpp_type == field.CPPTYPE_INT64:
        return chance.choice([*_WHOLE, 2**63 - 1, -(2**63)])
    return chance.choice(_WHOLE if field.cpp_type == field.CPPTYPE_INT32 else _REAL)


def random_fields(chance, descriptor, share):
    """About `share` of the message's fields, with values at and past their edges."""
    size = chance.randrange(4)
    return {
        field.name: [_value(chance, field) for _ in range(size)]
        if field.is_repeated
        else _value(chance, field)
        for field in descriptor.fields
        if chance.random() < share
    }


def mutated(chance, data):
    changed = bytearray(data)
    for _ in range(chance.randint(1, 3)):
        at = chance.randint(0, min(len(changed), chance.choice([6, 9999])))
        changed[at : at + chance.choice([0, 1, 1, 8])] = chance.randbytes(chance.choice([0, 1, 1]))
    return bytes(changed)
