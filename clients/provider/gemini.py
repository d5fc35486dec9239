"""Gemini's generateContent, with thought signatures and an implicit cache."""

from collections.abc import Iterator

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

_LIFE = 300  # Google publishes none.


class Gemini(Api):
    format = "gemini"
    paths = (":generateContent", ":streamGenerateContent")
    smallest_cached = 4096

    def prompt(self, path: str, body: Json) -> Prompt:
        blocks = [Block.of("setup", [body.get("tools"), body.get("systemInstruction")])]
        blocks += [
            Block.of(_kind(content, part), part)
            for content in body["contents"]
            for part in content["parts"]
        ]
        model = path.rpartition("/")[2].partition(":")[0]
        everywhere = range(len(blocks))
        writes = dict.fromkeys(everywhere, _LIFE)
        return Prompt(model, blocks, bool(body.get("tools")), writes, everywhere)

    def admit(self, body: Json) -> Json:
        contents = body["contents"]
        refuse_for(validity.faults(self.format, contents) + list(_unsigned_calls(contents)))
        return body

    def events(self, body: Json, reply: Reply, usage: Usage, number: int) -> list[Json]:
        parts: list[Json] = [{"text": reply.text}] if reply.text else []
        if call := reply.call:
            function = {"name": call.name, "args": call.arguments}
            parts.append({"functionCall": function, "thoughtSignature": f"sign{number:08}"})
        events: list[Json] = [
            {"candidates": [{"content": {"role": "model", "parts": [part]}}]} for part in parts
        ]
        events[-1]["candidates"][0]["finishReason"] = "STOP"
        events[-1]["usageMetadata"] = {
            "promptTokenCount": usage.tokens,
            "cachedContentTokenCount": usage.read,
            "candidatesTokenCount": output_tokens(reply),
            "totalTokenCount": usage.tokens + output_tokens(reply),
        }
        return events

    def whole(self, events: list[Json]) -> Json:
        parts = [event["candidates"][0]["content"]["parts"][0] for event in events]
        candidate = {"content": {"role": "model", "parts": parts}, "finishReason": "STOP"}
        return events[-1] | {"candidates": [candidate]}

    def error(self, message: str) -> Json:
        return {"error": {"code": 400, "status": "INVALID_ARGUMENT", "message": message}}


def _kind(content: Json, part: Json) -> Kind:
    if content.get("role") != "model":
        return "input"
    return "call" if "functionCall" in part else "prose"


def _unsigned_calls(contents: list[Json]) -> Iterator[str]:
    """In the current turn, the first call of each step must carry its signature."""
    for content in reversed(contents):
        if validity.is_request("gemini", content):
            return
        calls = [part for part in content["parts"] if "functionCall" in part]
        if calls and "thoughtSignature" not in calls[0]:
            yield "Function call is missing a thought_signature in functionCall parts"
