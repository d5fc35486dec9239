"""What the AI SDK accepts, from its schemas and checks, and the providers behind it in turn."""

_PARTS = {
    "system": (),
    "user": ("text", "image", "file"),
    "assistant": (
        *("text", "file", "reasoning", "redacted-reasoning", "reasoning-file", "custom"),
        *("tool-call", "tool-result", "tool-approval-request"),
    ),
    "tool": ("tool-result", "tool-approval-response"),
}
_VALUES = {"text": str, "error-text": str, "content": list, "json": object, "error-json": object}


def faults(messages):
    waiting, by_provider, approvals = [], set(), set()
    for row, message in enumerate(messages):
        role, content = message["role"], message["content"]
        parts = [] if isinstance(content, str) else content
        yield from (f"{row}: {fault}" for fault in _shape_faults(role, content, parts))
        if role != "tool" and waiting and not (role == messages[row - 1]["role"] == "assistant"):
            yield f"{row}: comes before the results of {waiting}"
            waiting = []
        for part in parts:
            kind, call = part["type"], part.get("toolCallId")
            if kind == "tool-call" and part.get("providerExecuted"):
                by_provider.add(call)
            elif kind == "tool-call":
                waiting.append(call)
            elif kind == "tool-result" and role == "tool" and call in waiting:
                waiting.remove(call)
            elif kind in ("tool-result", "tool-approval-request") and call not in by_provider:
                if kind == "tool-result" or call not in waiting:
                    yield f"{row}: the {kind} of {call} has no call"
            elif kind == "tool-approval-response" and part["approvalId"] not in approvals:
                yield f"{row}: the approval {part['approvalId']} was not asked for"
            if kind == "tool-approval-request":
                approvals.add(part["approvalId"])


def _shape_faults(role, content, parts):
    # A request for approval is taken out before the provider sees the message.
    if not content or (parts and all(part["type"] == "tool-approval-request" for part in parts)):
        yield "no content"
    if role == "tool" and isinstance(content, str):
        yield "a tool message of text"
    for part in parts:
        if part["type"] not in _PARTS[role]:
            yield f"a {part['type']} part in a {role} message"
        output = part.get("output", {"type": "execution-denied"})
        if output["type"] != "execution-denied" and not (
            "value" in output and isinstance(output["value"], _VALUES[output["type"]])
        ):
            yield f"an output of type {output['type']} with another kind of value"
