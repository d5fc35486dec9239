"""Does to copies of LangChain messages what selection did to their stand-ins."""

import json
from contextlib import suppress
from typing import Any

from langchain_core.messages import AIMessage, AIMessageChunk, BaseMessage, HumanMessage

from ctxsvc.adapters.providers.reading import json_text, member, string
from ctxsvc.history.conversation.repair import UNANSWERED
from ctxsvc.history.format import Json
from ctxsvc.history.joining import BREAK
from ctxsvc.history.selection import Selection
from ctxsvc.integrations import _langchain_blocks as blocks
from ctxsvc.integrations._langchain_messages import answered_call
from ctxsvc.integrations._selecting import is_placeholder, joined_texts

_CUSTOM_INPUT = "__arg1"  # under which tool_calls holds the plain text given to a custom tool


def restored(
    selection: Selection, messages: list[BaseMessage], stand_ins: list[Json]
) -> list[BaseMessage]:
    """The selection, as the messages that its stand-ins stood for."""
    kept, output = iter(selection.kept), list[BaseMessage]()
    for chosen in selection.messages:
        # A summary, a note or a recalled block, since every stand-in holds a list.
        if isinstance(chosen["content"], str):
            output.append(HumanMessage(chosen["content"]))
            continue
        index = next(kept)
        message, was = messages[index], stand_ins[index]["content"]
        before, now, after = joined_texts(was, chosen["content"])
        if chosen is stand_ins[index]:
            output.append(message)
        elif is_placeholder(was, chosen["content"]):
            output.append(AIMessage(UNANSWERED, id=message.id))
        elif isinstance(message, AIMessage):
            output.append(_edited_reply(message, was, now))
        else:
            content = _joined(before, _cut_content(message, now), after)
            output.append(message.model_copy(update={"content": content}))
    return output


def _joined(before: list[str], content: Any, after: list[str]) -> Any:
    if isinstance(content, str):
        return BREAK.join([*before, content, *after])
    first, last = ([{"type": "text", "text": text} for text in side] for side in (before, after))
    return [*first, *content, *last]


def _of_type(kind: str, content: list[Json]) -> list[Json]:
    return [block for block in content if block.get("type") == kind]


def _cut_content(message: BaseMessage, edited: list[Json]) -> Any:
    """For a result or a message of the user's, which may hold results too."""
    results = _of_type("tool_result", edited)
    others = (block for block in edited if block.get("type") != "tool_result")
    if answered_call(message) is not None:
        return blocks.with_cuts(message.content, results[0]["content"])
    if isinstance(message.content, str):
        return blocks.with_cuts(message.content, edited)
    content = []
    for part in message.content:
        block = blocks.unwrapped(part)
        kind = blocks.as_content(block).get("type")
        if kind != "tool_result":
            content += blocks.with_cuts([part], [next(others)])
        elif results and results[0]["tool_use_id"] == block.get("tool_use_id"):
            cut = results.pop(0)["content"]
            content.append(
                {**block, "content": blocks.with_cuts(block["content"], cut)} if cut else part
            )
    return content


def _edited_reply(message: AIMessage, was: list[Json], now: list[Json]) -> AIMessage:
    before = {call["id"]: call for call in _of_type("tool_use", was)}
    after = {call["id"]: call for call in _of_type("tool_use", now)}
    if not _of_type("thinking", now):
        message = _without_thinking(message)
    if lost := before.keys() - after.keys():
        message = _without_calls(message, lost)
    for call_id, call in after.items():
        if call["input"] != before[call_id]["input"]:
            message = _with_arguments(message, before[call_id], call["input"])
    return message


def _call_lists(message: AIMessage) -> list[str]:
    chunks = ["tool_call_chunks"] if isinstance(message, AIMessageChunk) else []
    return ["tool_calls", "invalid_tool_calls", *chunks]


def _call_id(part: Any) -> str | None:
    call = blocks.as_call(blocks.unwrapped(part))
    return call["id"] if call else None


def _without_thinking(message: AIMessage) -> AIMessage:
    provider, content = message.response_metadata.get("model_provider"), message.content
    if isinstance(content, list):
        content = [p for p in content if not blocks.as_thinking(blocks.unwrapped(p), provider)]
    return message.model_copy(update={"content": content})


def _without_calls(message: AIMessage, lost: set[str]) -> AIMessage:
    content = message.content
    if isinstance(content, list):
        content = [part for part in content if _call_id(part) not in lost]
        # Responses refuses a reasoning item that has lost the item after it.
        while content and blocks.unwrapped(content[-1]).get("type") == "reasoning":
            content.pop()
    # Providers fall back on these copies once tool_calls is empty.
    copies = "tool_calls", "function_call"
    extra = {key: value for key, value in message.additional_kwargs.items() if key not in copies}
    if "tool_outputs" in extra:
        extra["tool_outputs"] = [p for p in extra["tool_outputs"] if _call_id(p) not in lost]
    changes = {
        name: [call for call in getattr(message, name) if string(call, "id") not in lost]
        for name in _call_lists(message)
    }
    return message.model_copy(update={**changes, "content": content, "additional_kwargs": extra})


def _with_arguments(message: AIMessage, call: Json, cut: Any) -> AIMessage:
    """Changes every copy of the call, since providers differ in which one they send."""

    def in_list(listed: Json) -> Json:
        if string(listed, "id") != call["id"]:
            return listed
        if "function" in listed:  # as OpenAI sent it
            return {**listed, "function": _holding(listed["function"], cut)}
        return _holding(listed, cut)

    def in_block(part: Any) -> Any:
        if _call_id(part) != call["id"]:
            return part
        block = blocks.unwrapped(part)
        return _holding(part, cut) if block is part else {**part, "value": _holding(block, cut)}

    changes: Json = {key: list(map(in_list, getattr(message, key))) for key in _call_lists(message)}
    if isinstance(message.content, list):
        changes["content"] = list(map(in_block, message.content))
    extra = dict(message.additional_kwargs)
    for key, changed in (("tool_calls", in_list), ("tool_outputs", in_block)):
        if extra.get(key):
            extra[key] = list(map(changed, extra[key]))
    if _is_copy_of(call, member(extra, "function_call")):
        extra["function_call"] = _holding(extra["function_call"], cut)
    return message.model_copy(update={**changes, "additional_kwargs": extra})


def _is_copy_of(call: Json, function_call: Json) -> bool:
    """A function_call has no id."""
    forms = [text := string(function_call, "arguments")]
    with suppress(ValueError):
        forms.append(json.loads(text))
    return function_call.get("name") == call["name"] and call["input"] in forms


def _holding(holder: Json, cut: Any) -> Json:
    """With the cut arguments in the form that it held the whole ones in: a value, or text."""
    if holder.get("type") == "custom_tool_call" and isinstance(cut, dict):
        cut = cut.get(_CUSTOM_INPUT, cut)
    held = [key for key in blocks.ARGUMENT_KEYS if holder.get(key)]
    return holder | {key: json_text(cut) if isinstance(holder[key], str) else cut for key in held}
