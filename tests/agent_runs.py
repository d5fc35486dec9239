"""A coding agent's run, with long pasted text, arguments and results, and the handles in it."""

import json
import re

from ctxsvc import Message, ToolCall

QUERY = "Which port does the zeppelin service listen on?"
FACT = "The zeppelin service listens on port 7431."
NOTE, RECALLED = "[Note on earlier history", "[Quoted from earlier"


def listing(name, lines):
    return "".join(f"def {name}_step_{row}(value): return value + {row}\n" for row in range(lines))


def _openai_chat(call_id, arguments, result):
    function = {"name": "write", "arguments": json.dumps(arguments)}
    call = {"id": call_id, "type": "function", "function": function}
    return [
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": call_id, "content": result},
    ]


def _anthropic(call_id, arguments, result):
    call = {"type": "tool_use", "id": call_id, "name": "write", "input": arguments}
    answer = {"type": "tool_result", "tool_use_id": call_id, "content": result}
    return [{"role": "assistant", "content": [call]}, {"role": "user", "content": [answer]}]


def _typed(call_id, arguments, result):
    call = ToolCall(call_id, "write", json.dumps(arguments))
    return [Message("assistant", tool_calls=(call,)), Message("tool", result, tool_call_id=call_id)]


ROUNDS = {"openai_chat": _openai_chat, "anthropic": _anthropic, "typed": _typed}


def run(format="openai_chat", turns=16):
    """`FACT` is said early, and `QUERY` asks for it last."""

    def say(role, text):
        return Message(role, text) if format == "typed" else {"role": role, "content": text}

    messages = [say("user", "Port the billing module."), say("assistant", "Send me the files.")]
    for turn in range(turns):
        arguments = {"path": f"src/part_{turn}.py", "text": listing(f"written{turn}", 40)}
        messages.append(say("user", f"Here is file {turn}:\n{listing(f'pasted{turn}', 40)}"))
        messages += ROUNDS[format](f"call_{turn}", arguments, listing(f"result{turn}", 60))
        messages.append(say("assistant", FACT if turn == 2 else f"File {turn} is done."))
    return [*messages, say("user", QUERY)]


def handles_in(messages):
    return sorted(set(re.findall(r"cut:[0-9a-f]+", repr(messages))))


def places_of(label, messages):
    return [place for place, message in enumerate(messages) if label in repr(message)]
