"""What each provider accepts, written from its rules and sharing no code with ctxsvc.

The last call of a list may be unanswered, and the list may end on a reply: both are the caller's
affair.
"""

import hashlib
import json
from collections import Counter, defaultdict
from itertools import groupby

from tests import validity_ai_sdk, validity_bedrock, validity_distant

THINKING = ("thinking", "redacted_thinking")
WITH_SIGNED_THINKING = ("anthropic", "bedrock", "ai_sdk")


def faults(format, messages, *, given=None):
    """Why the provider would refuse `messages`; empty if it would not.

    Responses items depend on one another in ways that only the list they were taken from shows, so
    pass that as `given`.
    """
    found = list(_CHECKERS[format](messages))
    if format == "openai_responses" and given is not None:
        found += _parted_items(given, messages)
        found += validity_distant.responses_losses(given, messages)
    if format == "anthropic" and given is not None:
        found += validity_distant.anthropic_losses(given, messages)
    if format == "bedrock" and given is not None:
        found += validity_bedrock.new_faults(given, messages)
    return found


def is_signed_thinking(block):
    """Claude's, in any format that carries it."""
    options = block.get("providerOptions", {})
    return block.get("type") in THINKING or "reasoningContent" in block or "anthropic" in options


def is_request(format, message):
    """Whether this is a user message that holds more than tool results."""
    if format == "typed":
        return message.role == "user"
    if format == "gemini":
        ordinary = any(_part(part, "Response") is None for part in message["parts"])
        return message.get("role", "user") == "user" and ordinary
    if format == "anthropic":
        ordinary = any(block["type"] != "tool_result" for block in _blocks(message))
        return message["role"] == "user" and ordinary
    if format == "bedrock":
        return message["role"] == "user" and bool(validity_bedrock.asked(message))
    return message.get("role") == "user"


def has_request(format, messages):
    return any(is_request(format, message) for message in messages)


def keeps_request(format, given, output):
    """Whether the newest request of `given`, if it has one, is in `output` word for word."""
    requests = [message for message in given if is_request(format, message)]
    return not requests or any(
        is_request(format, message) and _asked(format, message) == _asked(format, requests[-1])
        for message in output
    )


def _asked(format, request):
    """A request without the tool results that share its message, which may be shortened."""
    if format == "anthropic":
        return [block for block in _blocks(request) if block["type"] != "tool_result"]
    if format == "gemini":
        return [part for part in request["parts"] if _part(part, "Response") is None]
    return validity_bedrock.asked(request) if format == "bedrock" else request


def _openai_chat(messages):
    waiting = []
    for row, message in enumerate(messages):
        if message.get("tool_calls") == []:
            yield f"{row}: an empty list of tool calls"
        if message.get("content") is None and not message.get("tool_calls"):
            yield f"{row}: no content"
        if message["role"] == "tool":
            for call in message.get("tool_call_ids") or [message.get("tool_call_id")]:
                if call in waiting:
                    waiting.remove(call)
                else:
                    yield f"{row}: the result of {call} answers no call of the reply before it"
        else:
            if waiting:
                yield f"{row}: comes before the results of {waiting}"
            waiting = [call["id"] for call in message.get("tool_calls") or ()]


def _typed(messages):
    as_chat = [
        {"role": message.role, "content": message.content, "tool_call_id": message.tool_call_id}
        | ({"tool_calls": [{"id": c.id} for c in message.tool_calls]} if message.tool_calls else {})
        for message in messages
        if message.role != "tool" or message.tool_call_id is not None
    ]
    return _openai_chat(as_chat)


def _is_output(item):
    return (item.get("type") or "").endswith("_output")


def _is_generated(item):
    return item.get("role") == "assistant" or not (item.get("role") or _is_output(item))


def _openai_responses(items):
    yield from validity_distant.update_faults(items)
    called, waiting = set(), defaultdict(list)
    leading = True  # The provider may hold the calls of leading outputs.
    for row, item in enumerate(items):
        call = item.get("call_id")
        if _is_output(item):
            if call is not None and call not in called and not leading:
                yield f"{row}: the output of {call} has no call"
            del waiting[call][-1:]
            continue
        leading = leading and item.get("role") in ("system", "developer")
        called.add(call)
        if item.get("type") in ("function_call", "custom_tool_call") and not item.get("async"):
            waiting[call].append(row)
        if item.get("type") == "reasoning" and item.get("id"):
            following = items[row + 1 : row + 2]
            if following and not _is_generated(following[0]):
                yield f"{row}: reasoning without the item that followed it"
    for call, rows in waiting.items():
        if rows and any(item.get("role") == "user" for item in items[rows[0] :]):
            yield f"{row}: the call {call} has no output"


def _parted_items(given, items):
    ids = {item.get("id") for item in items}
    calls = {item.get("call_id") for item in items if not _is_output(item)}
    given_calls = {item.get("call_id") for item in given if not _is_output(item)} - {None}
    answered = {item.get("call_id") for item in items if _is_output(item)}
    given_answered = {item.get("call_id") for item in given if _is_output(item)}
    found = [f"the output of {call} lost its call" for call in answered & given_calls - calls]
    found += [
        f"the call {call} lost its output"
        for call in (calls & given_calls & given_answered) - answered
    ]
    reasoning = None
    for row, item in enumerate(given):
        if item.get("type") == "reasoning":
            reasoning = item.get("id")
            if reasoning and reasoning in ids and row + 1 < len(given):
                at = items.index(item)
                # The provider knows an item by its id, and a call's arguments may be shortened.
                following = [each.get("id") or each for each in items[at + 1 : at + 2]]
                if following != [given[row + 1].get("id") or given[row + 1]]:
                    found.append(f"reasoning {reasoning} lost the item that followed it")
        elif not _is_generated(item):
            reasoning = None
        elif reasoning and item.get("id") and item["id"] in ids and reasoning not in ids:
            found.append(f"{item['id']} lost its reasoning {reasoning}")
    return found


def _blocks(message):
    content = message["content"]
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _anthropic(messages):
    yield from validity_distant.server_tool_faults(messages)
    for row, message in enumerate(messages):
        blocks = _blocks(message)
        is_empty = not blocks or any(b["type"] == "text" and not b["text"] for b in blocks)
        if is_empty and not (row == len(messages) - 1 and message["role"] == "assistant"):
            yield f"{row}: empty content"
    # The provider merges neighbours that have the same role.
    turns = [
        (role, [block for message in run for block in _blocks(message)])
        for role, run in groupby(messages, lambda message: message["role"])
    ]
    roles = [None, *(role for role, _ in turns), None]
    waiting, running = [], set()
    for turn, (role, blocks) in enumerate(turns):
        if role == "system" and (roles[turn] != "user" or roles[turn + 2] == "user"):
            yield f"turn {turn}: a system message belongs after a user turn, and not before one"
        is_result = [block["type"] == "tool_result" for block in blocks]
        if is_result != sorted(is_result, reverse=True):
            yield f"turn {turn}: a tool result comes after other content"
        results = []
        for block in (block for block in blocks if block["type"] == "tool_result"):
            call = block["tool_use_id"]
            if call not in running:
                results.append(call)
            running = running | {call} if block.get("status") == "running" else running - {call}
        is_open = turn == len(turns) - 1 and all(is_result) and Counter(results) < Counter(waiting)
        if sorted(results) != sorted(waiting) and not is_open:
            yield f"turn {turn}: holds the results {results} after the calls {waiting}"
        waiting = [block["id"] for block in blocks if block["type"] == "tool_use"]


def _part(part, kind):
    return part.get(f"function{kind}", part.get(f"function_{kind.lower()}"))


def _gemini(contents):
    waiting, previous = [], None
    for row, content in enumerate(contents):
        role = content.get("role", "user")
        if role not in ("user", "model"):
            yield f"{row}: the role {role}"
        if not content["parts"]:
            yield f"{row}: no parts"
        calls, responses = (
            sorted(found["name"] for part in content["parts"] if (found := _part(part, kind)))
            for kind in ("Call", "Response")
        )
        if calls and waiting:  # More calls of the same turn, all to be answered together.
            waiting = sorted(waiting + calls)
            continue
        if calls and previous != "user":
            yield f"{row}: a call must directly follow a user or response turn"
        if responses != waiting:
            yield f"{row}: holds the responses {responses} after the calls {waiting}"
        waiting, previous = calls, role


_CHECKERS = {
    "openai_chat": _openai_chat,
    "openai_responses": _openai_responses,
    "anthropic": _anthropic,
    "gemini": _gemini,
    "bedrock": validity_bedrock.faults,
    "ai_sdk": validity_ai_sdk.faults,
    "typed": _typed,
}
FORMATS = tuple(_CHECKERS)


class ThinkingSigner:
    """Plays Anthropic: binds each thinking block to the messages that were really sent before it.

    A block stays good while those are unchanged, but for thinking removed from the start.
    """

    def __init__(self):
        self._issued = {}  # By signature: the digest of the text before, and the thinking before.

    def sign(self, sent, reply):
        """`reply` as the provider returns it after `sent`, with its thinking signed."""
        if isinstance(reply["content"], str):
            return reply
        content = []
        for block in reply["content"]:
            if block["type"] in THINKING:
                signature = f"signed-{len(self._issued):08}"
                block = block | {_signature_field(block): signature}
                so_far = [*sent, {"role": "assistant", "content": [*content, block]}]
                self._issued[signature] = list(_thinking_of(so_far))[-1][2:]
            content.append(block)
        return reply | {"content": content}

    def stale(self, messages):
        """The rows whose thinking no longer follows what it was signed over."""
        rows = set()
        for row, signature, digest, earlier in _thinking_of(messages):
            signed_digest, signed_earlier = self._issued[signature]
            remaining = signed_earlier[max(0, len(signed_earlier) - len(earlier)) :]
            if digest != signed_digest or earlier != remaining:
                rows.add(row)
        return sorted(rows)


def _signature_field(block):
    return "signature" if block["type"] == "thinking" else "data"


def _thinking_of(messages):
    text, earlier = hashlib.sha256(), ()
    for row, message in enumerate(messages):
        for block in _blocks(message):
            if block["type"] in THINKING:
                signature = block[_signature_field(block)]
                yield row, signature, text.digest(), earlier
                earlier += (signature,)
            else:
                bound = {key: value for key, value in block.items() if key != "cache_control"}
                text.update(json.dumps([message["role"], bound], sort_keys=True).encode())
