"""The undoing of JSON's escapes, against a regular expression."""

import re

from ctxsvc._core.escapes import readable

_ESCAPE = re.compile(r'(?:\\\\?u[0-9a-fA-F]{4})+|\\["\\/nrt]')


def seeds():
    yield rb'{"a": "b\n\"\u00e9\ud83d\ude00 \\u5317\ud83d\x", "c": "\\\/"}'


def _undone(found):
    if len(escape := found[0]) == 2:
        return {"n": "\n", "r": "\r", "t": "\t"}.get(escape[1], escape[1])
    return bytes.fromhex(re.sub(r"[\\u]", "", escape)).decode("utf-16-be", "replace")


def check(data):
    text = '"' + data.decode(errors="surrogateescape")
    assert readable(text) == _ESCAPE.sub(_undone, text)
