"""A reply that reasons and calls tools, as each of LangChain's provider packages holds it."""

import json

from langchain_core.messages import AIMessage, HumanMessage, ToolMessage

TEXT = "Let me look that up."
SEAL = "c2VhbGVk" * 50


def words(count, word="parcel"):
    return " ".join([word] * count)


def _calls(ids, arguments):
    return [{"name": "track", "args": arguments, "id": call_id} for call_id in ids]


def chat(ids, arguments):
    function = {"name": "track", "arguments": json.dumps(arguments)}
    raw = [{"id": call_id, "type": "function", "function": function} for call_id in ids]
    return AIMessage(TEXT, tool_calls=_calls(ids, arguments), additional_kwargs={"tool_calls": raw})


def anthropic(ids, arguments):
    content = [
        {"type": "thinking", "thinking": "Hm.", "signature": SEAL},
        {"type": "redacted_thinking", "data": "c2Vh"},
        {"type": "text", "text": TEXT},
        *({"type": "tool_use", "id": id, "name": "track", "input": arguments} for id in ids),
    ]
    metadata = {"model_provider": "anthropic"}
    return AIMessage(content, tool_calls=_calls(ids, arguments), response_metadata=metadata)


def responses(ids, arguments):
    call = {"type": "function_call", "name": "track", "arguments": json.dumps(arguments)}
    content = [
        {"type": "reasoning", "id": f"rs_{ids[0]}", "summary": [], "encrypted_content": SEAL},
        {"type": "text", "text": TEXT, "annotations": [], "id": f"msg_{ids[0]}"},
        *({**call, "call_id": call_id, "id": f"fc_{call_id}"} for call_id in ids),
    ]
    metadata = {"model_provider": "openai"}
    return AIMessage(content, tool_calls=_calls(ids, arguments), response_metadata=metadata)


def gemini(ids, arguments):
    return AIMessage(
        [{"type": "thinking", "thinking": "Hm."}, {"type": "text", "text": TEXT}],
        tool_calls=_calls(ids, arguments),
        additional_kwargs={
            "function_call": {"name": "track", "arguments": json.dumps(arguments)},
            "__gemini_function_call_thought_signatures__": {ids[0]: SEAL},
        },
        response_metadata={"model_provider": "google_genai"},
    )


def _standard(reply):
    """With output_version="v1", as LangChain itself translates it."""

    def translated(ids, arguments):
        message = reply(ids, arguments)
        metadata = {**message.response_metadata, "output_version": "v1"}
        update = {"content": message.content_blocks, "response_metadata": metadata}
        return message.model_copy(update=update)

    return translated


REPLIES = {reply.__name__: reply for reply in (chat, anthropic, responses, gemini)}
REPLIES |= {f"{name}_v1": _standard(reply) for name, reply in REPLIES.items()}


def conversation(reply, turns):
    messages = []
    for turn in range(turns):
        ids = [f"a{turn}", f"b{turn}"]
        messages += [HumanMessage(f"Where is order {turn}?"), reply(ids, {"order": turn})]
        messages += [ToolMessage(words(200), tool_call_id=call_id) for call_id in ids]
        messages.append(AIMessage(f"Order {turn} is in Oslo."))
    return [*messages, HumanMessage("Thanks.")]


def unpaired(messages):
    """The ids of calls with no result right after them, and of results with no call."""
    faults, waiting = [], set()
    for message in messages:
        if not isinstance(message, ToolMessage):
            faults += waiting
            waiting = {call["id"] for call in getattr(message, "tool_calls", ())}
        elif message.tool_call_id in waiting:
            waiting.remove(message.tool_call_id)
        else:
            faults.append(message.tool_call_id)
    return [*faults, *waiting]
