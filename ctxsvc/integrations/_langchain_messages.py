"""LangChain messages as selection sees them.

Each message is shown to selection as a stand-in in Anthropic's format, whatever the provider. That
format has the strictest rules of order, and is the only one with thinking that a cut invalidates.
A stand-in is never sent to a model: what selection did to it is done to a copy of the original.
"""

from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    FunctionMessage,
    SystemMessage,
    ToolMessage,
    convert_to_messages,
)
from langchain_core.prompt_values import PromptValue

from ctxsvc.adapters.providers.reading import member, string
from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.format import Json
from ctxsvc.integrations import _langchain_blocks as blocks
from ctxsvc.tools import search_tool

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
        result: Json = {"type": "tool_result", "tool_use_id": answered_call(message), "content": []}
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


def answered_call(message: BaseMessage) -> str | None:
    """The call that the message's whole content answers."""
    if isinstance(message, FunctionMessage):
        return message.name
    kinds = {string(blocks.unwrapped(part), "type") for part in blocks.listed(message.content)}
    is_bare = isinstance(message, ToolMessage) and kinds != {"tool_result"}
    return getattr(message, "tool_call_id", None) if is_bare else None


def _parts(message: BaseMessage) -> list[Any]:
    if (call_id := answered_call(message)) is None:
        return blocks.listed(message.content)
    return [{"type": "tool_result", "tool_use_id": call_id, "content": message.content}]


def _model_turn(message: AIMessage) -> Json:
    extra, provider = message.additional_kwargs, message.response_metadata.get("model_provider")
    content: list[Json] = []
    calls: dict[str, Json] = {}  # by id, since a call is often both a block and in tool_calls
    signatures = member(extra, _GEMINI_SIGNATURES)
    sealed = sum(len(str(signature)) for signature in signatures.values())
    fixed = set(signatures)  # the ids of calls whose arguments must stay as they are
    # Older Responses output keeps some of its items beside the content.
    beside = blocks.listed(extra.get("reasoning")) + blocks.listed(extra.get("tool_outputs"))
    for block in map(blocks.unwrapped, [*blocks.listed(message.content), *beside]):
        if thinking := blocks.as_thinking(block, provider):
            content.append(thinking)
            continue
        sealed += len(seal := blocks.seal(block))
        if call := blocks.as_call(block):
            calls[call["id"]] = call
            if seal or block["type"] == "computer_call":
                fixed.add(call["id"])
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
        "content": [*content, *(_uncut(c) if c["id"] in fixed else c for c in calls.values())],
        "name": message.name,
        "reasoning": extra.get("reasoning_content"),
        "uncut": _filler(sealed // _SEALED_CHARACTERS_PER_TOKEN),
    }


def _uncut(call: Json) -> Json:
    """A call's name is charged and searched as its arguments are, but is never shortened."""
    if call["name"] == search_tool.NAME:
        return call  # its query says what it loaded
    return {**call, "name": f"{call['name']} {string(call, 'input')}", "input": ""}


def _listed_calls(message: AIMessage) -> list[Any]:
    legacy = member(message.additional_kwargs, "function_call")
    calls: list[Any] = [*message.tool_calls, *message.invalid_tool_calls]
    return calls or ([{**legacy, "id": legacy.get("name")}] if legacy else [])
