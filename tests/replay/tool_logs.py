"""One small job, as each coding tool would log it: it reads a file twice, and then answers."""

import json
from pathlib import Path

FILE = "\n".join(f"total_{n} = price_of(item_{n}) * quantity_of(item_{n})" for n in range(60))
SIZES = 10_000, 12_000, 14_000  # billed for each request, of which the one before was cached


def stamp(seconds):
    return f"2026-03-01T10:{seconds // 60:02}:{seconds % 60:02}.000Z"


def save(path, lines, end="\n"):
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    texts = (line if isinstance(line, str) else json.dumps(line) for line in lines)
    Path(path).write_text("\n".join(texts) + end)
    return str(path)


def claude_line(kind, uuid, parent, content, seconds=0, message=(), **more):
    fields = {"parentUuid": parent, "type": kind, "uuid": uuid, "timestamp": stamp(seconds)}
    return fields | {"message": {"role": kind, "content": content, **dict(message)}} | more


def claude_reply(uuid, parent, id, block, size=100, cached=0, **more):
    usage = {
        "input_tokens": 0,
        "cache_read_input_tokens": cached,
        "cache_creation_input_tokens": size - cached,
    }
    message = {"id": id, "model": "claude-sonnet-4-5", "usage": usage}
    return claude_line("assistant", uuid, parent, [block], message=message, **more)


def said(text):
    return {"type": "text", "text": text}


def call(id):
    return {"type": "tool_use", "id": id, "name": "Read", "input": {"file_path": "totals.py"}}


def result(id):
    return {"type": "tool_result", "tool_use_id": id, "content": FILE}


def claude():
    return [
        {"type": "file-history-snapshot", "isSnapshotUpdate": False},
        claude_line("user", "u0", None, "Check the totals."),
        claude_reply("a0", "u0", "m0", said("I will read it."), SIZES[0]),
        claude_reply("b0", "a0", "m0", call("c0"), SIZES[0]),
        claude_line("user", "u1", "b0", [result("c0")], 10),
        claude_reply("a1", "u1", "m1", call("c1"), SIZES[1], SIZES[0]),
        claude_line("user", "u2", "a1", [result("c1")], 20),
        claude_reply("a2", "u2", "m2", said("They are right."), SIZES[2], SIZES[1]),
    ]


def codex_line(kind, payload, seconds=0):
    return {"timestamp": stamp(seconds), "type": kind, "payload": payload}


def codex_message(role, text):
    kind = "output_text" if role == "assistant" else "input_text"
    return {"type": "message", "role": role, "content": [{"type": kind, "text": text}]}


def codex_count(turn):
    last = {"input_tokens": SIZES[turn], "cached_input_tokens": (0, *SIZES)[turn]}
    info = {"last_token_usage": last, "total_token_usage": {"input_tokens": sum(SIZES[: turn + 1])}}
    return codex_line("event_msg", {"type": "token_count", "info": info})


def codex():
    lines = [
        codex_line("session_meta", {"id": "s", "base_instructions": {"text": "Be brief."}}),
        codex_line("turn_context", {"model": "gpt-5"}),
        codex_line("response_item", codex_message("user", "Check the totals.")),
    ]
    for turn in range(2):
        ids = {"call_id": f"c{turn}"}
        asked = {"type": "function_call", "name": "shell", "arguments": '{"cmd": "cat totals.py"}'}
        answered = {"type": "function_call_output", "output": FILE}
        lines += [
            codex_line("response_item", asked | ids),
            codex_count(turn),
            codex_line("response_item", answered | ids, 10 * turn + 10),
        ]
    done = codex_line("response_item", codex_message("assistant", "They are right."))
    return [*lines, done, codex_count(1), codex_count(2)]


def gemini_reply(turn, content, **more):
    tokens = {"input": SIZES[turn], "cached": (0, *SIZES)[turn], "output": 5}
    fields = {"id": f"g{turn}", "timestamp": stamp(10 * turn), "type": "gemini", "content": content}
    return fields | {"model": "gemini-2.5-pro", "tokens": tokens} | more


def gemini_result(turn, output=FILE):
    response = {"id": f"c{turn}", "name": "read_file", "response": {"output": output}}
    return [{"functionResponse": response}]


def gemini():
    lines = [
        {"sessionId": "s", "projectHash": "p"},
        {"id": "u", "timestamp": stamp(0), "type": "user", "content": "Check the totals."},
    ]
    for turn in range(2):
        asked = {"id": f"c{turn}", "name": "read_file", "args": {"file_path": "totals.py"}}
        lines += [
            gemini_reply(turn, ""),
            {"$set": {"lastUpdated": stamp(0)}},
            gemini_reply(turn, "", toolCalls=[asked | {"result": gemini_result(turn)}]),
            {"id": f"r{turn}", "type": "user", "content": gemini_result(turn)},
        ]
    return [*lines, gemini_reply(2, "They are right.")]


LOGS = {"claude": claude, "codex": codex, "gemini": gemini}
