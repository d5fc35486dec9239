"""Conversations to select from: seeded ones in every format, and the real samples."""

import json
import random
from dataclasses import dataclass
from itertools import count

from ctxsvc import Message, ToolCall
from tests.shared_data import DATA

WORDS = (
    "the a of to and is was for with on order refund invoice flight seat cluster shard backup "
    "deploy latency quota ticket login schema index cache region budget rollback alert Lisbon "
    "Oslo Tuesday 42 1999 get_user ZFA04Y naïve 北京 予約 🙂"
)


@dataclass(frozen=True)
class Transcript:
    source: str
    format: str
    messages: list
    system: object = None
    tools: object = None
    model: str | None = None
    accepted: bool = True  # False where the provider refused the recorded request.

    @property
    def settings(self):
        """The keywords that `select` and `count_tokens` take."""
        return {name: getattr(self, name) for name in ("format", "system", "tools", "model")}


def transcripts(pattern="*/*"):
    """The real samples whose folder and name match, such as "openai_chat/tau-bench"."""
    found = []
    for path in sorted((DATA / "transcripts").glob(f"{pattern}.jsonl")):
        format = path.parent.name.replace("swe_agent_dialect", "openai_chat")
        with path.open(encoding="utf-8") as lines:
            found += [
                Transcript(
                    source=record["source"],
                    format=format,
                    messages=record.get("messages") or record["input"],
                    system=record.get("system") or record.get("instructions"),
                    tools=record.get("tools"),
                    model=record.get("model"),
                    accepted=record.get("http_status", 200) == 200,
                )
                for record in map(json.loads, lines)
            ]
    return found


def is_reply(format, message):
    """Whether the model wrote it."""
    if format == "typed":
        return message.role == "assistant"
    if "role" in message:
        return message["role"] in ("assistant", "model")
    return format == "openai_responses" and not message["type"].endswith("_output")


def requests_sent(format, messages):
    """The history as it stood each time the model was called: before each reply, and at the end."""
    replies = [is_reply(format, message) for message in messages]
    ends = [row for row in range(1, len(messages)) if replies[row] and not replies[row - 1]]
    return [messages[:end] for end in [*ends, len(messages)]]


def generate(format, seed, *, turns=8, steps=(0, 3), thinking=0.5):
    """A valid conversation that ends on a request or on tool results.

    Each turn is a request, a number of tool steps in the range `steps`, and an answer. `thinking`
    is the chance that a reply has thinking, reasoning or a thought signature.
    """
    writer = WRITERS[format](seed, thinking)
    chance = writer.random
    messages = writer.opening()
    for turn in range(turns):
        messages += writer.request()
        for _ in range(chance.randint(*steps)):
            results = [writer.result_text() for _ in range(chance.choice((1, 1, 1, 2, 4)))]
            messages += writer.aside() + writer.step(results)
        if turn < turns - 1 and chance.random() < 0.9:  # Otherwise the user interrupts.
            messages += writer.aside() + writer.answer()
    return messages


def long_turn(format, seed=0, *, steps=60):
    """One request, and an agent working on it."""
    return generate(format, seed, turns=1, steps=(steps, steps))


def huge_result(format, seed=0, *, size=2_000_000):
    """A conversation that ends on a tool result of `size` characters of JSON."""
    writer = WRITERS[format](seed, 0)
    rows = [{"id": row, "note": writer.text(8, 8)} for row in range(size // 50)]
    result = json.dumps(rows, ensure_ascii=False)
    return writer.opening() + writer.request() + writer.step([result])


def broken(format, seed, *, turns=8):
    """A conversation that has lost a fifth of its messages, so calls and results are stranded."""
    chance = random.Random(seed)
    messages = generate(format, seed, turns=turns)
    spared = {len(messages) - 1}
    if format == "anthropic":  # A misplaced system message is not repaired, so none is made.
        asides = [row for row, message in enumerate(messages) if message["role"] == "system"]
        spared.update(row + step for row in asides for step in (-1, 1))
    return [m for row, m in enumerate(messages) if chance.random() < 0.8 or row in spared]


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


def _as_object(result):
    return json.loads(result) if result.startswith("{") else {"output": result}


WRITERS = {
    "openai_chat": _OpenAIChat,
    "openai_responses": _OpenAIResponses,
    "anthropic": _Anthropic,
    "gemini": _Gemini,
    "typed": _Typed,
}
