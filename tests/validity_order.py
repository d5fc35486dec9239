"""The rules of order of Mistral's and Gemma's chat templates, and of Mistral's API.

The templates count the user's messages and the replies that call no tool, and raise unless those
alternate from a user's. The API refuses a user's message after a tool's. A model that took a
breach in the input is taken to allow that breach.
"""

from itertools import pairwise

from tests.conversations import is_reply

_RESULT_MARKS = "tool_result", "functionResponse", "function_response", "toolResult"
_CALL_MARKS = "tool_use", "functionCall", "function_call", "toolUse", "tool-call", "tool_calls"


def kind_of(format, message):
    role = message.role if format == "typed" else message.get("role", message.get("type", "user"))
    if role in ("system", "developer"):
        return None
    if is_reply(format, message):
        calls = message.tool_calls if format == "typed" else _has(message, _CALL_MARKS)
        return "call" if calls else "reply"
    return "user" if role == "user" and not _has(message, _RESULT_MARKS) else "result"


def _has(message, marks):
    text = repr(message)
    return any(repr(mark) in text for mark in marks)


def _turns(format, messages):
    """Responses saves one reply as several items."""
    turns = []
    for kind in filter(None, (kind_of(format, message) for message in messages)):
        goes_on = format == "openai_responses" and turns and {kind, turns[-1]} <= {"reply", "call"}
        if not goes_on:
            turns.append(kind)
        elif kind == "call":
            turns[-1] = kind
    return turns


def breaches(format, messages):
    turns = _turns(format, messages)
    found = {f"opens with a {kind}" for kind in turns[:1] if kind != "user"}
    spoken = [kind for kind in turns if kind in ("user", "reply")]
    found |= {f"a {one} is not answered" for one, other in pairwise(spoken) if one == other}
    for one, other in pairwise(turns):
        if (one, other) in {("result", "user"), ("user", "user"), ("reply", "call")}:
            found.add(f"a {other} after a {one}")
    return found


def new_breaches(format, given, messages):
    return breaches(format, messages) - breaches(format, given)
