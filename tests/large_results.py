"""Tool results of any size, in the shapes that cost the most to hold."""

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
    "tiny values": lambda size: f"[{'0,' * (size // 2)}0]",
    "wide": lambda size: f"{{{_filled(size, _member, ',')}}}",
    "deep": lambda size: f"[{_filled(size, lambda _: '[' * 200 + ']' * 200, ',')}]",
    "one string": lambda size: orjson.dumps({"log": "a b\n" * (size // 5)}).decode(),
}
SHAPES = JSON_SHAPES | {
    "one line": lambda size: "a" * size,
    "short lines": lambda size: "a\n" * (size // 3),
    "Chinese": lambda size: _filled(size, lambda n: chr(0x4E00 + n * n % 19997), ""),
    "one emoji": lambda size: "🙂" + _filled(size, "the cat sat on mat {}".format, "\n"),
    "names": lambda size: _filled(size, "a{:x}_".format, " "),
    "matches": lambda size: _filled(size, "src/a.py:{}:x".format, "\n"),
}


def request_with(result):
    """The result is four rounds old."""
    messages = [{"role": "user", "content": "Find the cat."}]
    for number, text in enumerate([result, "ok", "ok", "ok", "ok"]):
        function = {"name": "look_up", "arguments": "{}"}
        call = {"id": f"c{number}", "type": "function", "function": function}
        messages.append({"role": "assistant", "content": None, "tool_calls": [call]})
        messages.append({"role": "tool", "tool_call_id": f"c{number}", "content": text})
    messages.append({"role": "assistant", "content": "Done."})
    messages.append({"role": "user", "content": "And what of the cat on mat 77?"})
    return orjson.dumps({"model": "gpt-4o", "messages": messages})
