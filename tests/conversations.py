"""Conversations to select from: seeded ones in every format, and the real samples."""

import json
import random
from dataclasses import dataclass

from tests.shared_data import DATA
from tests.writers import WORDS as WORDS
from tests.writers import WRITERS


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
