"""LangChain messages to selection and back.

Each message is shown to selection as a stand-in in Anthropic's format, whatever the provider. That
format has the strictest rules of order, and is the only one with thinking that a cut invalidates.
A stand-in is never sent to a model: what selection did to it is done to a copy of the original.
"""

from typing import Any

from langchain_core.messages import (
    AIMessage,
    AIMessageChunk,
    BaseMessage,
    FunctionMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.prompt_values import PromptValue

from ctxsvc.adapters.formats.reading import member, string
from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.format import Json
from ctxsvc.history.selection import Selection
from ctxsvc.integrations import _langchain_blocks as blocks

FORMAT = "anthropic"

_ROLES = {"assistant": "assistant", "system": "system", "developer": "system"}
_GEMINI_SIGNATURES = "__gemini_function_call_thought_signatures__"
_SEALED_CHARACTERS_PER_TOKEN = 4
_SCREENSHOT_TOKENS = 3000  # the most that OpenAI charges for an image at high detail


def as_langchain(messages: Any) -> list[BaseMessage]:
    if isinstance(messages, PromptValue):
        return messages.to_messages()
    converted = []
    for row, given in enumerate(checks.listed("messages", messages)):
        try:
            (message,) = convert_to_messages([given])
        except (KeyError, NotImplementedError, TypeError, ValueError):
            problem = f"is {checks.kind_of(given)} that LangChain cannot read; give a message"
            raise invalid("messages", problem, row=row) from None
        if message.type == "remove":
            raise invalid("messages", "is a RemoveMessage; apply it to the list first", row=row)
        converted.append(message)
    return converted


def stand_in(message: BaseMessage) -> Json:
    if isinstance(message, AIMessage):
        return _model_turn(message)
    if _is_screenshot(message):
        # The provider takes nothing but an image here, so it is charged and never cut.
        result: Json = {"type": "tool_result", "tool_use_id": _answered(message), "content": []}
        return {"role": "user", "content": [result], "uncut": _filler(_SCREENSHOT_TOKENS)}
    role = getattr(message, "role", "system" if isinstance(message, SystemMessage) else "user")
    content = [blocks.as_content(blocks.unwrapped(part)) for part in _parts(message)]
    return {"role": _ROLES.get(role, "user"), "content": content, "name": message.name}


def _filler(tokens: int) -> str:
    """Text of that cost. A key that the format does not know is charged, and is not searched."""
    return " x" * tokens


def _is_screenshot(message: BaseMessage) -> bool:
    holders = [message.additional_kwargs, *map(blocks.unwrapped, blocks.listed(message.content))]
    return isinstance(message, ToolMessage) and any(
        holder.get("type") == "computer_call_output" for holder in holders
    )


def _answered(message: BaseMessage) -> str | None:
    """The call that the message's whole content answers."""
    if isinstance(message, FunctionMessage):
        return message.name
    kinds = {string(blocks.unwrapped(part), "type") for part in blocks.listed(message.content)}
    is_bare = isinstance(message, ToolMessage) and kinds != {"tool_result"}
    return getattr(message, "tool_call_id", None) if is_bare else None


def _parts(message: BaseMessage) -> list[Any]:
    if (call_id := _answered(message)) is None:
        return blocks.listed(message.content)
    return [{"type": "tool_result", "tool_use_id": call_id, "content": message.content}]


def _model_turn(message: AIMessage) -> Json:
    extra, provider = message.additional_kwargs, message.response_metadata.get("model_provider")
    content: list[Json] = []
    calls: dict[str, Json] = {}  # by id, since a call is often both a block and in tool_calls
    sealed = sum(len(str(signature)) for signature in member(extra, _GEMINI_SIGNATURES).values())
    # Older Responses output keeps some of its items beside the content.
    beside = blocks.listed(extra.get("reasoning")) + blocks.listed(extra.get("tool_outputs"))
    for block in map(blocks.unwrapped, [*blocks.listed(message.content), *beside]):
        if thinking := blocks.as_thinking(block, provider):
            content.append(thinking)
            continue
        sealed += len(seal := blocks.seal(block))
        if call := blocks.as_call(block):
            calls[call["id"]] = call
        elif block.get("type") in ("reasoning", "thinking"):
            # A seal holds the whole of what the visible text only summarizes.
            keys = () if seal else ("reasoning", "thinking", "summary", "content")
            sealed += sum(len(string(block, key)) for key in keys)
        else:
            content.append(blocks.as_content(block))
    for made in _listed_calls(message):
        if call := blocks.as_call({**made, "type": "tool_call"}):
            calls[call["id"]] = call
    return {
        "role": "assistant",
        "content": [*content, *calls.values()],
        "name": message.name,
        "reasoning": extra.get("reasoning_content"),
        "uncut": _filler(sealed // _SEALED_CHARACTERS_PER_TOKEN),
    }


def _listed_calls(message: AIMessage) -> list[Any]:
    legacy = member(message.additional_kwargs, "function_call")
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return calls or ([{**legacy, "id": legacy.get("name")}] if legacy else [])


def restored(
    selection: Selection, messages: list[BaseMessage], stand_ins: list[Json]
) -> list[BaseMessage]:
    """The selection, as the messages that its stand-ins stood for."""
    kept, output = iter(selection.kept), list[BaseMessage]()
    for chosen in selection.messages:
        if isinstance(chosen["content"], str):  # a summary, since every stand-in holds a list
            output.append(HumanMessage(chosen["content"]))
            continue
        index = next(kept)
        message = messages[index]
        if chosen is not stand_ins[index]:
            changes = _model_changes if isinstance(message, AIMessage) else _result_changes
            message = message.model_copy(update=changes(message, chosen["content"]))
        output.append(message)
    return output


def _result_changes(message: Any, edited: list[Json]) -> Json:
    results = [block for block in edited if block.get("type") == "tool_result"]
    if _answered(message) is not None:
        return {"content": blocks.with_cuts(message.content, results[0]["content"])}
    content = []
    for part in message.content:
        if (block := blocks.unwrapped(part)).get("type") != "tool_result":
            content.append(part)
        elif results and results[0]["tool_use_id"] == block.get("tool_use_id"):
            cut = results.pop(0)["content"]
            content.append(
                {**block, "content": blocks.with_cuts(block["content"], cut)} if cut else part
            )
    return {"content": content}


def _model_changes(message: Any, edited: list[Json]) -> Json:
    """Any edit takes all of the thinking, and a repair takes calls from wherever they are held."""
    provider = message.response_metadata.get("model_provider")
    ids = {block["id"] for block in edited if block.get("type") == "tool_use"}
    lost = {b["id"] for b in _model_turn(message)["content"] if b.get("type") == "tool_use"} - ids

    def stays(part: Any) -> bool:
        block = blocks.unwrapped(part)
        call = blocks.as_call(block)
        return call["id"] not in lost if call else not blocks.as_thinking(block, provider)

    def remaining(calls: list[Any]) -> list[Any]:
        return [call for call in calls if string(call, "id") not in lost]

    content = message.content
    if isinstance(content, list):
        content = list(filter(stays, content))
        # Responses refuses a reasoning item that has lost the item after it.
        while lost and content and blocks.unwrapped(content[-1]).get("type") == "reasoning":
            content.pop()
    if not lost:
        return {"content": content}
    # Providers fall back on these copies once tool_calls is empty.
    copies = "tool_calls", "function_call"
    extra = {key: value for key, value in message.additional_kwargs.items() if key not in copies}
    if "tool_outputs" in extra:
        extra["tool_outputs"] = list(filter(stays, extra["tool_outputs"]))
    lists = ["tool_calls", "invalid_tool_calls"]
    lists += ["tool_call_chunks"] if isinstance(message, AIMessageChunk) else []
    changes = {name: remaining(getattr(message, name)) for name in lists}
    return {**changes, "content": content, "additional_kwargs": extra}
