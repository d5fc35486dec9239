"""Anthropic's Messages API, with signed thinking and a cache that only breakpoints write."""

import json
from collections.abc import Iterator

from clients.provider.api import (
    THOUGHT,
    Api,
    Block,
    Json,
    Kind,
    Prompt,
    Refused,
    Reply,
    Usage,
    output_tokens,
    refuse_for,
)
from clients.provider.cache import HOUR
from tests import validity

_LOOK_BACK = 20
_TOKENS_PER_O200K = 1.3
_REPLY_KINDS: dict[str, Kind] = {"thinking": "thinking", "tool_use": "call"}


class Anthropic(Api):
    format = "anthropic"
    paths = ("/messages",)

    def __init__(self) -> None:
        self._signer = validity.ThinkingSigner()

    def prompt(self, path: str, body: Json) -> Prompt:
        blocks, writes = [], {}
        for at, (kind, role, part) in enumerate(_parts(body)):
            blocks.append(Block.of(kind, [role, _unmarked(part)], _TOKENS_PER_O200K))
            if mark := part.get("cache_control"):
                writes[at] = _life(mark)
        if mark := body.get("cache_control"):
            writes[len(blocks) - 1] = _life(mark)
        lookups = [at for end in writes for at in range(end + 1)[-_LOOK_BACK:]]
        return Prompt(body["model"], blocks, bool(body.get("tools")), writes, lookups)

    def admit(self, body: Json) -> Json:
        refuse_for(validity.faults(self.format, body["messages"]) + list(_request_faults(body)))
        binding = body.get("thinking", {}).get("block_binding", {})
        while stale := self._stale(body):
            row = stale[0] - 1
            if binding.get("prefix_mismatch_behavior") != "drop_block":
                raise Refused(f"messages.{row}.content.0: Invalid `signature` in `thinking` block")
            messages = list(body["messages"])
            kept = [part for part in messages[row]["content"] if part["type"] != "thinking"]
            messages[row] = messages[row] | {"content": kept}
            body = body | {"messages": messages}
        return body

    def _stale(self, body: Json) -> list[int]:
        try:
            return list(self._signer.stale(_signed_over(body)))
        except KeyError:
            raise Refused("Invalid `signature` in `thinking` block") from None

    def events(self, body: Json, reply: Reply, usage: Usage, number: int) -> list[Json]:
        content: list[Json] = []
        if body.get("thinking", {}).get("type") in ("adaptive", "enabled"):
            thinking = {"role": "assistant", "content": [{"type": "thinking", "thinking": THOUGHT}]}
            content += self._signer.sign(_signed_over(body), thinking)["content"]
        if reply.text:
            content.append({"type": "text", "text": reply.text})
        if call := reply.call:
            use = {"type": "tool_use", "id": f"toolu_{number:08}", "name": call.name}
            content.append(use | {"input": call.arguments})
        message = {"id": f"msg_{number:08}", "type": "message", "role": "assistant", "content": []}
        message_start = message | {"model": body["model"], "usage": _usage(usage)}
        return [
            {"type": "message_start", "message": message_start},
            *(event for index, part in enumerate(content) for event in _part_events(index, part)),
            {
                "type": "message_delta",
                "delta": {"stop_reason": "tool_use" if call else "end_turn"},
                "usage": {"output_tokens": output_tokens(reply)},
            },
            {"type": "message_stop"},
        ]

    def error(self, message: str) -> Json:
        return {"type": "error"} | super().error(message)


def _listed(content: str | list[Json]) -> list[Json]:
    return [{"type": "text", "text": content}] if isinstance(content, str) else content


def _unmarked(part: Json) -> Json:
    return {key: value for key, value in part.items() if key != "cache_control"}


def _life(mark: Json) -> int:
    return HOUR if mark.get("ttl") == "1h" else 300


def _setup(body: Json) -> list[Json]:
    shown = [tool for tool in body.get("tools", ()) if not tool.get("defer_loading")]
    return shown + _listed(body.get("system", []))


def _parts(body: Json) -> Iterator[tuple[Kind, str, Json]]:
    for part in _setup(body):
        yield "setup", "", part
    for message in body["messages"]:
        for part in _listed(message["content"]):
            is_reply = message["role"] == "assistant"
            kind = _REPLY_KINDS.get(part["type"], "prose") if is_reply else "input"
            yield kind, message["role"], part


def _signed_over(body: Json) -> list[Json]:
    """The messages, behind one that stands for the tools and the system text."""
    setup = json.dumps([_unmarked(part) for part in _setup(body)], sort_keys=True)
    return [{"role": "system", "content": setup}, *body["messages"]]


def _request_faults(body: Json) -> Iterator[str]:
    """The rules that a list of messages alone does not show."""
    parts = [part for _, _, part in _parts(body)]
    lives = [_life(each["cache_control"]) for each in [*parts, body] if each.get("cache_control")]
    if len(lives) > 4:
        yield "A maximum of 4 blocks with cache_control may be provided"
    if lives != sorted(lives, reverse=True):
        yield "A ttl='1h' cache_control block must not come after a ttl='5m' one"
    if any(part.get("type") == "thinking" and "cache_control" in part for part in parts):
        yield "thinking.cache_control: Extra inputs are not permitted"
    if body["messages"][-1]["role"] == "assistant":
        yield "The conversation must end with a user message"


def _usage(usage: Usage) -> Json:
    return {
        "input_tokens": usage.tokens - usage.read - usage.written,
        "cache_read_input_tokens": usage.read,
        "cache_creation_input_tokens": usage.written,
        "cache_creation": {
            "ephemeral_5m_input_tokens": usage.written - usage.written_for_an_hour,
            "ephemeral_1h_input_tokens": usage.written_for_an_hour,
        },
        "output_tokens": 1,
    }


def _part_events(index: int, part: Json) -> Iterator[Json]:
    empty: Json
    if part["type"] == "tool_use":
        empty = {"input": {}}
        deltas = [{"type": "input_json_delta", "partial_json": json.dumps(part["input"])}]
    else:
        empty = {key: "" for key in part if key != "type"}
        deltas = [{"type": f"{key}_delta", key: part[key]} for key in empty]
    yield {"type": "content_block_start", "index": index, "content_block": part | empty}
    for delta in deltas:
        yield {"type": "content_block_delta", "index": index, "delta": delta}
    yield {"type": "content_block_stop", "index": index}
