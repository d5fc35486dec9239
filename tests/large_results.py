"""Tool results of any size, in the shapes that cost the most to hold."""

from functools import partial

import orjson


def _filled(size, part, separator):
    parts, total = [], 0
    while total < size:
        parts.append(part(len(parts)))
        total += len(parts[-1].encode()) + len(separator)
    return separator.join(parts)


def _row(number):
    return f'{{"id": {number}, "name": "Ren\\u00e9e", "ok": true}}'


def _member(number):
    return f'"key {number}":1'


JSON_SHAPES = {
    "rows": lambda size: f"[{_filled(size, _row, ',')}]",
    "rows with an emoji": lambda size: f'[{_filled(size, _row, ",")},"🙂"]',
    "tiny values": lambda size: f"[{'0,' * (size // 2)}0]",
    "wide": lambda size: f"{{{_filled(size, _member, ',')}}}",
    "deep": lambda size: f"[{_filled(size, lambda _: '[' * 200 + ']' * 200, ',')}]",
    "one string": lambda size: orjson.dumps({"log": "a b\n" * (size // 5)}).decode(),
    "one string with an emoji": lambda size: orjson.dumps(["a b\n" * (size // 5) + "🙂"]).decode(),
}
SHAPES = JSON_SHAPES | {
    "one line": lambda size: "a" * size,
    "short lines": lambda size: "a\n" * (size // 3),
    "Chinese": lambda size: _filled(size, lambda n: chr(0x4E00 + n * n % 19997), ""),
    "one emoji": lambda size: "🙂" + _filled(size, "the cat sat on mat {}".format, "\n"),
    "names": lambda size: _filled(size, "a{:x}_".format, " "),
    "matches": lambda size: _filled(size, "src/a.py:{}:x".format, "\n"),
}


_QUESTIONS = "Find the cat.", "And what of the cat on mat 77?"


def request_with(*results):
    """The last of the results is four rounds old."""
    messages = [{"role": "user", "content": _QUESTIONS[0]}]
    for number, text in enumerate([*results, "ok", "ok", "ok", "ok"]):
        function = {"name": "look_up", "arguments": "{}"}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": text})
    messages.append({"role": "assistant", "content": "Done."})
    messages.append({"role": "user", "content": _QUESTIONS[1]})
    return orjson.dumps({"model": "gpt-4o", "messages": messages})


def gemini_request_with(result):
    """The result is a JSON value in the body itself, and not a text."""
    contents = [{"role": "user", "parts": [{"text": _QUESTIONS[0]}]}]
    for text in [result, "1", "1", "1", "1"]:
        response = {"name": "look_up", "response": {"found": orjson.Fragment(text)}}
        contents.append({"role": "model", "parts": [{"functionCall": {"name": "look_up"}}]})
        contents.append({"role": "user", "parts": [{"functionResponse": response}]})
    contents.append({"role": "model", "parts": [{"text": "Done."}]})
    contents.append({"role": "user", "parts": [{"text": _QUESTIONS[1]}]})
    return orjson.dumps({"model": "gemini-2.5-pro", "contents": contents})


def _as_text(shape, size):
    return request_with(SHAPES[shape](size))


def _as_value(shape, size):
    return gemini_request_with(SHAPES[shape](size))


def _in_many(shape, size):
    text = SHAPES[shape](8000)
    return request_with(*[text.replace("1", str(n), 1) for n in range(size // len(text))])


REQUESTS = {shape: partial(_as_text, shape) for shape in SHAPES}
REQUESTS |= {f"{s} as a value": partial(_as_value, s) for s in JSON_SHAPES if s != "deep"}
REQUESTS["a bare object"] = lambda size: request_with(orjson.Fragment(SHAPES["wide"](size)))
REQUESTS |= {f"many of {s}": partial(_in_many, s) for s in ("rows", "rows with an emoji")}
