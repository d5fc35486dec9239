"""OpenAI's Chat Completions with no tools, and the cache of the models before GPT-5.6."""

from clients.provider.api import (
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

_LIFE = 300
_KINDS: dict[str, Kind] = {"system": "setup", "developer": "setup", "assistant": "prose"}


class OpenAIChat(Api):
    format = "openai_chat"
    paths = ("/chat/completions",)

    def prompt(self, path: str, body: Json) -> Prompt:
        blocks = [Block.of(_KINDS.get(each["role"], "input"), each) for each in body["messages"]]
        everywhere = range(len(blocks))
        return Prompt(body["model"], blocks, False, dict.fromkeys(everywhere, _LIFE), everywhere)

    def admit(self, body: Json) -> Json:
        refuse_for(validity.faults(self.format, body["messages"]))
        return body

    def events(self, body: Json, reply: Reply, usage: Usage, number: int) -> list[Json]:
        chunk = {"id": f"chatcmpl-{number}", "object": "chat.completion.chunk", "created": 1}
        chunk["model"] = body["model"]
        delta = {"role": "assistant", "content": reply.text}
        events = [
            chunk | {"choices": [{"index": 0, "delta": delta}]},
            chunk | {"choices": [{"index": 0, "delta": {}, "finish_reason": "stop"}]},
        ]
        if not body.get("stream") or body.get("stream_options", {}).get("include_usage"):
            billed = {
                "prompt_tokens": usage.tokens,
                "prompt_tokens_details": {"cached_tokens": usage.read},
                "completion_tokens": output_tokens(reply),
                "total_tokens": usage.tokens + output_tokens(reply),
            }
            events.append(chunk | {"choices": [], "usage": billed})
        return events

    def whole(self, events: list[Json]) -> Json:
        choice = {"index": 0, "message": events[0]["choices"][0]["delta"], "finish_reason": "stop"}
        return events[-1] | {"object": "chat.completion", "choices": [choice]}
