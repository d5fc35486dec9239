"""Seeded writers of the parts of a conversation, one for each format."""

import json
import random
from itertools import count

from ctxsvc import Message, ToolCall

WORDS = (
    "the a of to and is was for with on order refund invoice flight seat cluster shard backup "
    "deploy latency quota ticket login schema index cache region budget rollback alert Lisbon "
    "Oslo Tuesday 42 1999 get_user ZFA04Y naïve 北京 予約 🙂"
)
PIXEL = (
    "iVBORw0KGgoAAAANSUhEUgAAAAEAAAABCAAAAAA6fptVAAAACklEQVR4nGNgAAAAAgABSK+kcQAAAABJRU5ErkJggg=="
)


class _Writer:
    """Writes the parts of a conversation, each as a list of messages."""

    def __init__(self, seed, thinking):
        self.random = random.Random(seed)
        self._thinking = thinking
        self._numbers = count()
        self._words = WORDS.split()

    def name(self, prefix):
        return f"{prefix}_{next(self._numbers)}"

    def text(self, least=3, most=30):
        words = self.random.choices(self._words, k=self.random.randint(least, most))
        return f"{self.name('note')} {' '.join(words)}."

    def result_text(self):
        size = self.random.choice((1, 1, 2, 5, 25))
        if self.random.random() < 0.5:
            return "\n".join(self.text() for _ in range(size))
        rows = [{"id": row, "note": self.text()} for row in range(size)]
        return json.dumps({"status": "ok", "rows": rows}, ensure_ascii=False)

    def arguments(self):
        return {"query": self.text(1, 4)}

    def sometimes(self, items, chance=0.3):
        return items if self.random.random() < chance else []

    def thought(self, items):
        return self.sometimes(items, self._thinking)

    def say(self, role):
        return [{"role": role, "content": self.text()}]

    def opening(self):
        return self.sometimes(self.say("system"), 0.8)

    def request(self):
        return self.say("user")

    def aside(self):
        """An instruction in the middle of the conversation."""
        return self.sometimes(self.say("developer"), 0.05)

    def answer(self):
        return self.say("assistant")


class _OpenAIChat(_Writer):
    def step(self, results):
        ids = [self.name("call") for _ in results]
        function = {"name": "search", "arguments": json.dumps(self.arguments())}
        calls = [{"id": id, "type": "function", "function": function} for id in ids]
        content = self.random.choice((None, self.text()))
        return [{"role": "assistant", "content": content, "tool_calls": calls}] + [
            {"role": "tool", "tool_call_id": id, "content": result}
            for id, result in zip(ids, results, strict=True)
        ]


class _Typed(_Writer):
    def say(self, role):
        return [Message(role, self.text())]

    def step(self, results):
        calls = [ToolCall(self.name("call"), "search", self.text(1, 4)) for _ in results]
        return [Message("assistant", tool_calls=tuple(calls))] + [
            Message("tool", result, tool_call_id=call.id)
            for call, result in zip(calls, results, strict=True)
        ]


class _OpenAIResponses(_Writer):
    def reasoning(self):
        item = {"type": "reasoning", "id": self.name("rs"), "summary": []}
        search = {"type": "web_search_call", "id": self.name("ws"), "status": "completed"}
        thought = self.thought([item | {"encrypted_content": "gAAAAB" * 20}])
        return thought + self.sometimes([search], 0.1)

    def message(self):
        content = [{"type": "output_text", "text": self.text(), "annotations": []}]
        return [
            {"type": "message", "id": self.name("msg"), "role": "assistant", "content": content}
        ]

    def answer(self):
        return self.reasoning() + self.message()

    def step(self, results):
        ids = [self.name("call") for _ in results]
        call = {
            "type": "function_call",
            "name": "search",
            "arguments": json.dumps(self.arguments()),
        }
        items = self.reasoning() + self.sometimes(self.message())
        items += [call | {"id": self.name("fc"), "call_id": id} for id in ids]
        return items + [
            {"type": "function_call_output", "call_id": id, "output": result}
            for id, result in zip(ids, results, strict=True)
        ]


class _Anthropic(_Writer):
    def opening(self):
        return []

    def aside(self):
        return self.sometimes(self.say("system"), 0.05)

    def text_block(self):
        return [{"type": "text", "text": self.text()}]

    def preamble(self):
        plain = {"type": "thinking", "thinking": self.text(), "signature": self.name("sig")}
        redacted = {"type": "redacted_thinking", "data": self.name("sealed")}
        id = self.name("srvtoolu")
        server_tool = [
            {"type": "server_tool_use", "id": id, "name": "web_search", "input": self.arguments()},
            {"type": "web_search_tool_result", "tool_use_id": id, "content": []},
        ]
        thought = self.thought([self.random.choice((plain, plain, plain, redacted))])
        return thought + self.sometimes(server_tool, 0.1)

    def answer(self):
        blocks = self.preamble()
        if not blocks or self.random.random() < 0.9:  # Otherwise the reply ran out of tokens.
            blocks += self.text_block()
        return [{"role": "assistant", "content": blocks}]

    def step(self, results):
        ids = [self.name("toolu") for _ in results]
        call = {"type": "tool_use", "name": "search", "input": self.arguments()}
        blocks = self.preamble() + self.sometimes(self.text_block())
        answers = [
            {
                "type": "tool_result",
                "tool_use_id": id,
                "content": self.random.choice((result, [{"type": "text", "text": result}])),
            }
            for id, result in zip(ids, results, strict=True)
        ]
        return [
            {"role": "assistant", "content": blocks + [call | {"id": id} for id in ids]},
            {"role": "user", "content": answers + self.sometimes(self.text_block(), 0.1)},
        ]


class _Gemini(_Writer):
    def opening(self):
        return []

    aside = opening

    def say(self, role):
        return [{"role": role, "parts": [{"text": self.text()}]}]

    def answer(self):
        return self.say("model")

    def step(self, results):
        names = [self.random.choice(("search", "look_up")) for _ in results]
        calls = [{"functionCall": {"name": name, "args": self.arguments()}} for name in names]
        for signature in self.thought([self.name("sig")]):
            calls[0]["thoughtSignature"] = signature
        responses = [
            {"functionResponse": {"name": name, "response": _as_object(result)}}
            for name, result in zip(names, results, strict=True)
        ]
        return [
            {"role": "model", "parts": self.sometimes([{"text": self.text()}]) + calls},
            {"role": "user", "parts": responses},
        ]


class _Bedrock(_Gemini):
    def text_block(self):
        return [{"text": self.text()}]

    def cache_point(self):
        return self.sometimes([{"cachePoint": {"type": "default"}}], 0.1)

    def request(self):
        guarded = self.sometimes([{"guardContent": {"text": {"text": self.text()}}}], 0.1)
        return [{"role": "user", "content": self.text_block() + guarded + self.cache_point()}]

    def preamble(self):
        plain = {"reasoningText": {"text": self.text(), "signature": self.name("sig")}}
        thought = self.random.choice((plain, plain, plain, {"redactedContent": "c2VhbGVk"}))
        id = self.name("srvtooluse")
        call = {"toolUseId": id, "name": "nova_grounding", "input": {}, "type": "server_tool_use"}
        result = {"toolUseId": id, "content": self.text_block()}
        server_tool = self.sometimes([{"toolUse": call}, {"toolResult": result}], 0.1)
        return self.thought([{"reasoningContent": thought}]) + server_tool

    def answer(self):
        cited = {"content": self.text_block(), "citations": [{"title": "Manual"}]}
        said = self.random.choice((self.text_block(), [{"citationsContent": cited}]))
        return [{"role": "assistant", "content": self.preamble() + said}]

    def result_blocks(self, result):
        found = {"source": "kb://1", "title": "Manual", "content": [{"text": result}]}
        image = {"image": {"format": "png", "source": {"bytes": PIXEL}}}
        kinds = {"text": result}, {"json": _as_object(result)}, {"searchResult": found}
        return [self.random.choice(kinds), *self.sometimes([image], 0.05)]

    def step(self, results):
        ids = [self.name("tooluse") for _ in results]
        call = {"name": "search", "input": self.arguments()}
        blocks = self.preamble() + self.sometimes(self.text_block())
        blocks += [{"toolUse": call | {"toolUseId": id}} for id in ids]
        answers = [
            {"toolResult": {"toolUseId": id, "content": self.result_blocks(result)}}
            for id, result in zip(ids, results, strict=True)
        ]
        answers += self.sometimes(self.text_block(), 0.1) + self.cache_point()
        return [{"role": "assistant", "content": blocks}, {"role": "user", "content": answers}]


class _AiSdk(_Writer):
    def aside(self):
        return self.sometimes(self.say("system"), 0.05)

    def text_part(self):
        return [{"type": "text", "text": self.text()}]

    def preamble(self):
        seals = (
            {"anthropic": {"signature": self.name("sig")}},
            {"anthropic": {"redactedData": self.name("sealed")}},
            {"openai": {"itemId": self.name("rs"), "reasoningEncryptedContent": "gAAAAB" * 20}},
        )
        thought = {"type": "reasoning", "text": self.text()}
        thought["providerOptions"] = self.random.choice(seals)
        search = {"toolCallId": self.name("srv"), "toolName": "web_search"}
        server_tool = [
            search | {"type": "tool-call", "input": self.arguments(), "providerExecuted": True},
            search | {"type": "tool-result", "output": {"type": "json", "value": []}},
        ]
        return self.thought([thought]) + self.sometimes(server_tool, 0.1)

    def answer(self):
        return [{"role": "assistant", "content": self.preamble() + self.text_part()}]

    def output(self, result):
        image = {"type": "image-data", "data": PIXEL, "mediaType": "image/png"}
        parts = [{"type": "text", "text": result}, *self.sometimes([image], 0.2)]
        return self.random.choice(
            [{"type": kind, "value": result} for kind in ("text", "error-text")]
            + [{"type": kind, "value": _as_object(result)} for kind in ("json", "error-json")]
            + [{"type": "content", "value": parts}, {"type": "execution-denied", "reason": result}]
        )

    def step(self, results):
        made = [{"toolCallId": self.name("call"), "toolName": "search"} for _ in results]
        calls = [call | {"type": "tool-call", "input": self.arguments()} for call in made]
        for signature in self.sometimes([self.name("sig")], self._thinking / 3):
            calls[0]["providerOptions"] = {"google": {"thoughtSignature": signature}}
        answers = [
            call | {"type": "tool-result", "output": self.output(result)}
            for call, result in zip(made, results, strict=True)
        ]
        turns = self.random.choice(([answers], [[answer] for answer in answers]))
        for approval in self.sometimes([{"approvalId": self.name("approval")}], 0.2):
            id = made[0]["toolCallId"]
            calls.append(approval | {"type": "tool-approval-request", "toolCallId": id})
            turns.insert(0, [approval | {"type": "tool-approval-response", "approved": True}])
        reply = self.preamble() + self.sometimes(self.text_part()) + calls
        return [{"role": "assistant", "content": reply}] + [
            {"role": "tool", "content": parts} for parts in turns
        ]


def _as_object(result):
    return json.loads(result) if result.startswith("{") else {"output": result}


WRITERS = {
    "openai_chat": _OpenAIChat,
    "openai_responses": _OpenAIResponses,
    "anthropic": _Anthropic,
    "gemini": _Gemini,
    "bedrock": _Bedrock,
    "ai_sdk": _AiSdk,
    "typed": _Typed,
}
