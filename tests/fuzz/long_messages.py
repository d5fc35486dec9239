"""A message whose long values are set aside, against one that is parsed whole."""

from ctxsvc import InvalidArgument
from ctxsvc.base import jsontext
from ctxsvc.history import json_messages

json_messages._LONG, json_messages._SLICE = 12, 7
DEEPEST = 100


def seeds():
    yield '{"role": "user", "content": [{"text": "a long \\ud83d\\ude42 text, é \\\\ "}]}'.encode()
    yield b'{"parts": [{"functionResponse": {"response": {"rows": [1.50, 1e-05, "\\u00e9"]}}}]}'


def check(data):
    if data.count(b"[") + data.count(b"{") > DEEPEST:
        return
    try:
        whole = jsontext.loads(data)
    except InvalidArgument:
        whole = None
    try:
        read = json_messages.for_reading(data)
    except InvalidArgument:
        assert whole is None
        return
    assert whole is not None or read is None
    expected = jsontext.dumps(whole)
    assert b"esponse" in expected or jsontext.dumps(read) == expected
    outline, closed = json_messages.JSON_TEXT.outline(data)
    assert jsontext.dumps(jsontext.loads(closed(outline))) == expected
