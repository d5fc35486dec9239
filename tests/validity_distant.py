"""Providers' rules between messages that may be far apart. Like the other checkers, it shares no
code with ctxsvc. A message is known by its ids, since its text may have been shortened.
"""

from itertools import pairwise


def server_tool_faults(messages):
    """Anthropic's: a call that it runs is answered before the user speaks again."""
    waiting = set()
    for row, message in enumerate(messages):
        content = message["content"]
        for block in [{"type": "text"}] if isinstance(content, str) else content:
            kind, program = block["type"], block.get("caller", {}).get("tool_id")
            if program and program not in waiting:
                yield f"{row}: {program} makes a call, but is not running"
            if kind in ("server_tool_use", "mcp_tool_use"):
                waiting.add(block["id"])
            elif kind.endswith("_tool_result"):
                if block["tool_use_id"] not in waiting:
                    yield f"{row}: the result of {block['tool_use_id']} has no call"
                waiting.discard(block["tool_use_id"])
            elif message["role"] == "user" and kind != "tool_result" and waiting:
                yield f"{row}: the user speaks before the results of {waiting}"
                waiting = set()


def is_cleared(messages, row):
    is_passing = isinstance(messages[row], dict) and "clear_at" in messages[row]
    return (
        is_passing
        and messages[row]["clear_at"] == "next_user_message"
        and any(later["role"] == "user" for later in messages[row:])
    )


def anthropic_losses(given, messages):
    def compactions(history):
        found = _blocks_of(history, "compaction")
        return [block["content"] for block in found if block["content"]][-1:]

    def states(history):
        results = _blocks_of(history, "tool_result")
        return {block["tool_use_id"]: block.get("status") == "running" for block in results}

    if compactions(given) != compactions(messages):
        yield "the newest compaction is missing"
    for call, _ in states(messages).items() - states(given).items():
        yield f"{call} has ended, but seems to be running"


def _blocks_of(messages, kind):
    lists = [message["content"] for message in messages if isinstance(message["content"], list)]
    return [block for content in lists for block in content if block["type"] == kind]


def update_faults(items):
    for row, pair in enumerate(pairwise(items)):
        if all(item.get("type") == "configuration_update" for item in pair):
            yield f"{row}: two configuration updates side by side"


def responses_losses(given, items):
    if _in_force(given) != _in_force(items):
        yield f"{_in_force(items)} is in force, and not {_in_force(given)}"
    for name in _called(items) & _loaded(given) - _loaded(items):
        yield f"{name} is called, but was never loaded"
    whole = _families(given)
    for family, members in _families(items).items():
        if members != whole[family]:
            yield f"{family} has {members} of {whole[family]}"


def _in_force(items):
    state = {"tools": []}
    for item in items:
        if item.get("type") == "compaction":
            state["compaction"] = item["encrypted_content"]
        elif item.get("type") == "configuration_update":
            state |= item.get("reasoning", {}) | item.get("text", {})
            if tools := item.get("tools"):
                state["tools"] = [tools] if "replace" in tools else [*state["tools"], tools]
    return state


def _called(items):
    return {item.get("name") for item in items if item.get("type") == "function_call"}


def _loaded(items):
    outputs = [item for item in items if item.get("type") == "tool_search_output"]
    tools = [tool for item in outputs for tool in item.get("tools", ())]
    return {inner["name"] for tool in tools for inner in tool.get("tools", [tool])}


def _families(items):
    """A program with its calls and its output, and an approval with the call that it allowed."""
    families = {}
    for item in items:
        kind = item.get("type") or ""
        family = item.get("caller", {}).get("caller_id") or item.get("approval_request_id")
        if family := item["call_id"] if kind.startswith("program") else family:
            families.setdefault(family, []).append((kind, item.get("call_id")))
    return families
