"""The scans of JSON that is not parsed, against Python's own parser."""

import json

from ctxsvc._core.json_split import find_list, has_long_number


def seeds():
    yield b'{"model": "a", "messages": [{"role": "user", "content": "]\\""}], "n": 12345}'
    yield b'{"tools": {"messages": [1]}, "name": "messages", "messages" : [ ]}'


def check(data):
    span, is_long = find_list(data, b"messages"), has_long_number(data)
    numbers = []
    try:
        pairs = json.loads(data.decode(), object_pairs_hook=tuple, parse_int=numbers.append)
    except (ValueError, RecursionError):
        return
    assert is_long or all(len(number.lstrip("-")) < 19 for number in numbers)
    if not isinstance(pairs, tuple):
        assert span is None
        return
    lists = [value for key, value in pairs if key == "messages" and isinstance(value, list)]
    if span:
        assert len(json.loads(data[span[0] - 1 : span[1] + 1].decode())) in map(len, lists)
    else:
        assert not lists or b"\\u" in data
