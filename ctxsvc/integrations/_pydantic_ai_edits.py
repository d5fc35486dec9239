"""Does to copies of Pydantic AI's messages what selection did to their stand-ins."""

import operator
from collections import defaultdict
from dataclasses import replace
from typing import Any

from pydantic_ai.messages import (
    CachePoint,
    ModelMessage,
    ModelRequest,
    ModelResponse,
    RetryPromptPart,
    TextPart,
    ToolCallPart,
    ToolReturnPart,
    UserPromptPart,
)

from ctxsvc.history.conversation.repair import UNANSWERED
from ctxsvc.history.format import Json
from ctxsvc.history.joining import BREAK
from ctxsvc.history.selection import Selection
from ctxsvc.integrations._pydantic_ai_messages import (
    StandIns,
    is_claudes_thinking,
    is_result,
    is_standing,
    items_of,
)
from ctxsvc.integrations._selecting import is_placeholder, joined_texts

# By the index of a stand-in that is kept: its content before selection, and after.
Kept = dict[int, tuple[list[Json], list[Json]]]


def restored(selection: Selection, stand_ins: StandIns) -> list[ModelMessage]:
    """A message that selection left alone is the very object that was given."""
    kept: Kept = {}
    added: dict[int, list[UserPromptPart]] = defaultdict(list)  # by the stand-in that they precede
    end = len(stand_ins.messages)
    for chosen in selection.messages:
        index = selection.kept[len(kept)] if len(kept) < len(selection.kept) else end
        # A summary, a note or a recalled block, since every stand-in holds a list.
        if isinstance(chosen["content"], str):
            added[index].append(UserPromptPart(chosen["content"]))
        else:
            kept[index] = stand_ins.messages[index]["content"], chosen["content"]
    output: list[ModelMessage] = []
    has_lost_reply = False
    for message, indexes in zip(stand_ins.given, stand_ins.indexes, strict=True):
        if isinstance(message, ModelRequest):
            if parts := _request_parts(message, indexes, kept, added):
                parts = list(map(_in_its_place, parts)) if has_lost_reply else parts
                output.append(_holding(message, parts))
            continue
        index = indexes[0]
        has_lost_reply = index not in kept
        if not has_lost_reply:
            if index in added:
                output.append(ModelRequest(added[index]))
            output.append(_holding(message, _response_parts(message, *kept[index])))
    return [*output, ModelRequest(added[end])] if end in added else output


def _holding(message: Any, parts: list[Any]) -> Any:
    is_same = len(parts) == len(message.parts) and all(map(operator.is_, parts, message.parts))
    return message if is_same else replace(message, parts=parts)


def _in_its_place(part: Any) -> Any:
    """With no reply between them, the framework merges two requests and moves this older form of
    feedback to the front, where it would put the system prompt out of first place."""
    is_feedback = isinstance(part, RetryPromptPart) and not is_result(part)
    return UserPromptPart(part.model_response()) if is_feedback else part


def _request_parts(
    request: ModelRequest,
    indexes: dict[int, int],
    kept: Kept,
    added: dict[int, list[UserPromptPart]],
) -> list[Any]:
    parts: list[Any] = []
    last = max(indexes.values(), default=None)  # which was charged for the parts that have none
    for place, part in enumerate(request.parts):
        index = indexes.get(place)
        if index is not None and index in kept:
            parts += [*added.get(index, ()), _cut_part(part, *kept[index])]
        elif index is None and (is_standing(part) or last in kept):
            parts.append(part)
    return parts


def _cut_part(part: Any, was: list[Json], now: list[Json]) -> Any:
    if now == was:
        return part
    before, own, after = joined_texts(was, now)
    if before or after:
        items = items_of(_cut_part(part, was, own))
        is_text = len(items) == 1 and isinstance(items[0], str)
        items = [*before, *items, *after]
        joined = BREAK.join(items) if is_text else items
        is_prompt = isinstance(part, UserPromptPart)
        return replace(part, content=joined) if is_prompt else UserPromptPart(joined)
    return _with_cuts(part, was, now)


def _with_cuts(part: Any, was: list[Json], now: list[Json]) -> Any:
    if is_result(part):
        was, now = was[0]["content"], now[0]["content"]
    blocks, items = zip(was, now, strict=True), []
    for item in items_of(part):
        before, after = (None, None) if isinstance(item, CachePoint) else next(blocks)
        items.append(after["text"] if after and after != before else item)
    content = items[0] if len(items) == 1 and isinstance(items[0], str) else items
    if isinstance(part, ToolReturnPart) and type(part) is not ToolReturnPart:
        # A subclass promises content of its own type, which this no longer is.
        return ToolReturnPart(part.tool_name, content, part.tool_call_id, outcome=part.outcome)
    return replace(part, content=content)


def _response_parts(response: ModelResponse, was: list[Json], now: list[Json]) -> list[Any]:
    if is_placeholder(was, now):
        return [TextPart(UNANSWERED)]
    before = iter(block for block in was if block["type"] == "tool_use")
    after = [block for block in now if block["type"] == "tool_use"]
    has_thinking = any(block["type"] == "thinking" for block in now)
    parts: list[Any] = []
    for part in response.parts:
        if isinstance(part, ToolCallPart):
            whole = next(before)["input"]
            if after and after[0]["id"] == part.tool_call_id:
                cut = after.pop(0)["input"]
                parts.append(part if cut == whole else replace(part, args=cut))
        elif has_thinking or not is_claudes_thinking(part, response):
            parts.append(part)
    return parts
