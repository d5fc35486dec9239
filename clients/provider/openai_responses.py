"""OpenAI's Responses API, with the cache of GPT-5.6 and later."""

import json
from collections.abc import Iterator

from clients.provider.api import (
    THOUGHT,
    Api,
    Block,
    Json,
    Kind,
    Prompt,
    Reply,
    Usage,
    output_tokens,
    refuse_for,
)
from tests import validity

_LIFE = 1800
_LOOK_BACK = 80  # breakpoints


class OpenAIResponses(Api):
    format = "openai_responses"
    paths = ("/responses",)

    def __init__(self) -> None:
        self._replies: list[list[Json]] = []

    def prompt(self, path: str, body: Json) -> Prompt:
        items = body["input"]
        blocks = [Block.of("setup", [body.get("tools"), body.get("instructions")])]
        blocks += [Block.of(_kind(item), item) for item in items]
        # A breakpoint is implied at each user message and tool result, and the last one is written.
        ends = [at for at, block in enumerate(blocks) if block.kind == "input"]
        has_tools = bool(body.get("tools")) or any(item.get("tools") for item in items)
        writes = dict.fromkeys(ends[-1:], _LIFE)
        return Prompt(body["model"], blocks, has_tools, writes, ends[-_LOOK_BACK:])

    def admit(self, body: Json) -> Json:
        items = body["input"]
        refuse_for(validity.faults(self.format, items) + list(self._parted(items)))
        return body

    def _parted(self, items: list[Json]) -> Iterator[str]:
        """The provider knows which items it made together."""
        sent = {item.get("id") for item in items}
        for reasoning, *rest in self._replies:
            for item in rest:
                if item["id"] in sent and reasoning["id"] not in sent:
                    yield f"Item '{item['id']}' was provided without its required 'reasoning' item"

    def events(self, body: Json, reply: Reply, usage: Usage, number: int) -> list[Json]:
        items = list(_items(reply, f"{number:08}"))
        self._replies.append(items)
        begun = {"id": f"resp_{number:08}", "object": "response", "model": body["model"]}
        billed = {
            "input_tokens": usage.tokens,
            "input_tokens_details": {
                "cached_tokens": usage.read,
                "cache_write_tokens": usage.written,
            },
            "output_tokens": output_tokens(reply),
            "total_tokens": usage.tokens + output_tokens(reply),
        }
        ended = begun | {"status": "completed", "output": items, "usage": billed}
        return [
            {"type": "response.created", "response": begun},
            *(
                {"type": f"response.output_item.{stage}", "output_index": index, "item": item}
                for index, item in enumerate(items)
                for stage in ("added", "done")
            ),
            {"type": "response.completed", "response": ended},
        ]


def _kind(item: Json) -> Kind:
    if item.get("type") == "reasoning":
        return "thinking"
    if item.get("type", "").endswith("_call"):
        return "call"
    if item.get("role") in ("system", "developer"):
        return "setup"
    return "prose" if item.get("role") == "assistant" else "input"


def _items(reply: Reply, number: str) -> Iterator[Json]:
    yield {"type": "reasoning", "id": f"rs_{number}", "summary": [], "encrypted_content": THOUGHT}
    if reply.text:
        yield {
            "type": "message",
            "id": f"msg_{number}",
            "role": "assistant",
            "phase": "commentary" if reply.call else "final_answer",
            "content": [{"type": "output_text", "text": reply.text}],
        }
    if call := reply.call:
        item = {"call_id": f"call_{number}", "name": call.name}
        if call.namespace:
            item["namespace"] = call.namespace
        if isinstance(call.arguments, str):
            yield item | {
                "type": "custom_tool_call",
                "id": f"ctc_{number}",
                "input": call.arguments,
            }
        else:
            arguments = json.dumps(call.arguments)
            yield item | {"type": "function_call", "id": f"fc_{number}", "arguments": arguments}
