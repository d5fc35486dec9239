"""What Bedrock's Converse API accepts, from its service model and from the errors that it gives."""

from itertools import pairwise


def has(message, kind):
    return any(kind in block for block in message["content"])


def asked(message):
    return [b for b in message["content"] if "toolResult" not in b and "cachePoint" not in b]


def faults(messages):
    waiting = []
    for row, message in enumerate(messages):
        blocks = message["content"]
        yield from (f"{row}: {fault}" for fault in _block_faults(message))
        results = [b["toolResult"]["toolUseId"] for b in blocks if "toolResult" in b]
        calls = [b["toolUse"] for b in blocks if "toolUse" in b]
        answers = results if message["role"] == "user" else []
        if sorted(answers) != sorted(waiting):
            yield f"{row}: holds the results {answers} after the calls {waiting}"
        waiting = [call["toolUseId"] for call in calls if call.get("type") != "server_tool_use"]


def _block_faults(message):
    blocks = message["content"]
    if not blocks or "cachePoint" in blocks[0]:
        yield "no content, or none before a cache point"
    if any("reasoningContent" in a and "cachePoint" in b for a, b in pairwise(blocks)):
        yield "a cache point after reasoning"
    if has(message, "document") and not has(message, "text"):
        yield "a document with no text"
    inner = [part for block in blocks for part in block.get("toolResult", {}).get("content", ())]
    for block in [*blocks, *inner]:
        if len(block) != 1:
            yield f"a block with the members {list(block)}"
        if block.get("text") == "":
            yield "empty text"
        if not isinstance(block.get("json", {}), dict):
            yield "a json result that is no object"
        if not isinstance(block.get("toolUse", {}).get("input", {}), dict):
            yield "arguments that are no object"


def new_faults(given, messages):
    """What only some families refuse, so that a selection may have it only if `given` had.

    Converse merges neighbours of one role. Llama and Mistral refuse a turn that has results or
    calls beside other content, and Claude one that has results beside a document.
    """
    if messages and messages[0]["role"] != "user" and given[0]["role"] == "user":
        yield "it does not start with a user message"
    # A model that took a user's message after results takes it after others, and takes text.
    taken = {_opening(message) for message in _merged(given)}
    for message in _merged(messages):
        is_added_text = _opening(message) not in map(_opening, given)
        if _opening(message) not in taken and not (taken and is_added_text):
            yield f"{_opening(message)} shares a turn with calls or results"


def _merged(messages):
    for first, second in pairwise(messages):
        has_tools = has(first, "toolResult") or has(first, "toolUse") or has(second, "toolUse")
        if first["role"] == second["role"] and has_tools:
            yield second


def _opening(message):
    """The agent strategy may cut the rest."""
    return str(asked(message)[:1])[:21]
