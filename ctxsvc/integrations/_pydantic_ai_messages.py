"""Pydantic AI's messages as selection sees them.

As for LangChain, selection is shown stand-ins in Anthropic's format, which are never sent. A
response has one. A request has one for each tool result and user prompt in it, so they stay the
same when the framework merges requests.
"""

import math
from collections.abc import Iterable
from typing import Any

from pydantic_ai.messages import (
    BinaryContent,
    CachePoint,
    CapabilityPart,
    CompactionPart,
    DataCapabilityPart,
    FilePart,
    ImageUrl,
    LoadCapabilityReturnPart,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    NativeToolCallPart,
    NativeToolReturnPart,
    NativeToolSearchReturnPart,
    RetryFeedbackPart,
    RetryPromptPart,
    SpeechPart,
    TextContent,
    TextPart,
    ThinkingPart,
    ToolCallPart,
    ToolReturnPart,
    ToolSearchReturnPart,
    UserPromptPart,
)

from ctxsvc.base import checks
from ctxsvc.errors import invalid
from ctxsvc.history.format import Json
from ctxsvc.tools import search_tool

FORMAT = "anthropic"

# The framework reads these to learn which tools are loaded, or where a compacted history begins.
_PINNED = ToolSearchReturnPart, NativeToolSearchReturnPart, LoadCapabilityReturnPart, CompactionPart
_PASSING = RetryFeedbackPart, RetryPromptPart, SpeechPart, DataCapabilityPart
_SEALED_CHARACTERS_PER_TOKEN = 4


class StandIns:
    def __init__(self, messages: Iterable[ModelMessage]) -> None:
        self.given: list[ModelMessage] = checks.listed("messages", messages)
        self.messages: list[Json] = []
        # For each given message, the index of a stand-in by the place of the part that it is for.
        # A response's has the place 0.
        self.indexes: list[dict[int, int]] = []
        self.pins: list[int] = []
        self.times: list[float] = []  # of each stand-in, in Unix seconds, or NaN
        self.standing_texts: list[str] = []
        for row, message in enumerate(self.given):
            self.indexes.append({})
            if isinstance(message, ModelResponse):
                self._add(0, _model_turn(message), message.parts)
            elif isinstance(message, ModelRequest):
                self._add_request(message)
            else:
                problem = f"is {checks.kind_of(message)}; give a ModelRequest or ModelResponse"
                raise invalid("messages", problem, row=row)
            time = checks.moment("timestamp", message.timestamp) if message.timestamp else math.nan
            self.times += [time] * (len(self.messages) - len(self.times))

    def _add(self, place: int, stand_in: Json, parts: Iterable[Any]) -> None:
        self.indexes[-1][place] = len(self.messages)
        if any(isinstance(part, _PINNED) for part in parts):
            self.pins.append(len(self.messages))
        self.messages.append(stand_in)

    def _add_request(self, request: ModelRequest) -> None:
        passing = {}
        # Results first, which is how the framework sends them.
        for place, part in sorted(enumerate(request.parts), key=lambda at: not is_result(at[1])):
            if is_result(part) or isinstance(part, UserPromptPart):
                self._add(place, _user_turn(part), [part])
            elif is_standing(part):
                self.standing_texts += filter(None, [_text(part)])
            else:
                passing[place] = _text(part)
        if not passing:
            return
        if not self.indexes[-1]:
            self._add(min(passing), {"role": "user", "content": [{"type": "other"}]}, ())
        # A key that the format does not know is charged, and is never shortened.
        self.messages[-1]["passing"] = "\n\n".join(passing.values())


def is_result(part: Any) -> bool:
    is_retry = isinstance(part, RetryPromptPart) and part.tool_name is not None
    return is_retry or isinstance(part, ToolReturnPart)


def is_standing(part: Any) -> bool:
    """A part of a request that holds from then on, such as a system prompt or a change of tools.

    It is always sent, and so is one of a kind that is not known here.
    """
    is_said = isinstance(part, (UserPromptPart, ToolReturnPart, *_PASSING))
    return not is_said and getattr(part, "scope", None) != "request"


def _text(part: Any) -> str:
    if isinstance(part, RetryFeedbackPart | RetryPromptPart):
        return part.model_response()
    if isinstance(part, CapabilityPart):
        return str(part.model_content())
    return str(getattr(part, "content", None) or getattr(part, "transcript", None) or "")


def items_of(part: Any) -> list[Any]:
    """The texts and files of a result or a user prompt."""
    if isinstance(part, ToolReturnPart):
        return [part.model_response_str(wrap_if_error=False), *part.files]
    if isinstance(part, RetryPromptPart):
        return [part.model_response()]
    return [part.content] if isinstance(part.content, str) else list(part.content)


def _block(item: Any) -> Json:
    if isinstance(item, str | TextContent):
        return {"type": "text", "text": item if isinstance(item, str) else item.content}
    if isinstance(item, BinaryContent):
        source = {"data": item.base64, "media_type": item.media_type}
        return {"type": "image" if item.is_image else "document", "source": source}
    return {"type": "image" if isinstance(item, ImageUrl) else "document", "source": {"data": ""}}


def _user_turn(part: Any) -> Json:
    content = [_block(item) for item in items_of(part) if not isinstance(item, CachePoint)]
    if not is_result(part):
        return {"role": "user", "content": content}
    result: Json = {"type": "tool_result", "tool_use_id": part.tool_call_id, "content": content}
    if isinstance(part, _PINNED):
        return {"role": "user", "content": [{**result, "content": []}], "uncut": content[0]["text"]}
    return {"role": "user", "content": [result]}


def is_claudes_thinking(part: Any, response: ModelResponse) -> bool:
    """The only thinking that is bound to what came before it."""
    if not isinstance(part, ThinkingPart) or not part.signature:
        return False
    return part.provider_name == "anthropic" or "claude" in (response.model_name or "")


def _model_turn(response: ModelResponse) -> Json:
    content: list[Json] = []
    sealed = 0
    for part in response.parts:
        seal = str((part.provider_details or {}).get("thought_signature") or "")
        sealed += len(seal)
        if isinstance(part, ThinkingPart) and is_claudes_thinking(part, response):
            block = {"type": "thinking", "thinking": part.content, "signature": part.signature}
            content.append(block)
        elif isinstance(part, ThinkingPart):
            # A seal holds the whole of what the visible text only summarizes.
            sealed += len(part.signature or part.content)
        elif isinstance(part, ToolCallPart):
            content.append(_call(part, is_fixed=bool(seal) or type(part) is not ToolCallPart))
        elif isinstance(part, TextPart | FilePart):
            content.append(_block(part.content))
        elif isinstance(part, NativeToolCallPart):
            call = {"id": part.tool_call_id, "name": part.tool_name, "input": part.args}
            content.append({"type": "server_tool_use", **call})
        elif isinstance(part, NativeToolReturnPart):
            result = {"tool_use_id": part.tool_call_id, "uncut": part.model_response_str()}
            content.append({"type": "server_tool_result", **result})
        elif isinstance(part, CompactionPart) and part.provider_name == "anthropic":
            content.append({"type": "compaction", "content": part.content})
        else:
            sealed += len(getattr(part, "encrypted_content", None) or "")
            content.append({"type": "other", "uncut": _text(part)})
    filler = " x" * (sealed // _SEALED_CHARACTERS_PER_TOKEN)
    return {"role": "assistant", "content": content, "sealed": filler}


def _call(part: ToolCallPart, *, is_fixed: bool) -> Json:
    """Signed or typed arguments go in the name, which is charged but never shortened."""
    call = {"type": "tool_use", "id": part.tool_call_id}
    if is_fixed and part.tool_name != search_tool.NAME:  # whose query says what it loaded
        return {**call, "name": f"{part.tool_name} {part.args_as_json_str()}", "input": ""}
    return {**call, "name": part.tool_name, "input": part.args_as_dict()}
