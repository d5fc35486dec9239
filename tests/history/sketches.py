"""Short ways to write the messages of a hand-made case."""

from ctxsvc import Message, ToolCall


def says(role, content="Hello."):
    return {"role": role, "content": content}


def words(count, word="word"):
    """Text of `count` tokens in OpenAI's encodings."""
    return " ".join([word] * count)


def priced(role, tokens, content="text", **fields):
    return Message(role, content, token_count=tokens, **fields)


def priced_round(call_tokens, result_tokens):
    return [
        priced("assistant", call_tokens, tool_calls=(ToolCall("x", "search"),)),
        priced("tool", result_tokens, tool_call_id="x"),
    ]


def calls(*ids, content=None):
    function = {"name": "search", "arguments": "{}"}
    made = [{"id": id, "type": "function", "function": function} for id in ids]
    return {"role": "assistant", "content": content, "tool_calls": made}


def result(id, content="done"):
    return {"role": "tool", "tool_call_id": id, "content": content}


def text(content="Hello."):
    return {"type": "text", "text": content}


def thinking(content="Let me think."):
    return {"type": "thinking", "thinking": content, "signature": "c2lnbmVk"}


def tool_use(id):
    return {"type": "tool_use", "id": id, "name": "search", "input": {}}


def tool_result(id, content="done"):
    return {"type": "tool_result", "tool_use_id": id, "content": content}


def gemini(role, *parts):
    return {"role": role, "parts": [{"text": p} if isinstance(p, str) else p for p in parts]}


def function_call(name):
    return {"functionCall": {"name": name, "args": {}}}


def function_response(name, response=None):
    return {"functionResponse": {"name": name, "response": response or {"ok": True}}}


def reasoning_item(id):
    return {"type": "reasoning", "id": f"rs_{id}", "summary": []}


def call_item(id):
    return {"type": "function_call", "id": f"fc_{id}", "call_id": id, "name": "search"}


def output_item(id, output="done"):
    return {"type": "function_call_output", "call_id": id, "output": output}


def window(size):
    return {"strategy": "sliding_window", "options": {"sliding_window": {"window_size": size}}}
