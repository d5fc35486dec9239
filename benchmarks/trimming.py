"""LangChain's `trim_messages` at its safest settings, given our own exact counts."""

from typing import Any

from langchain_core.messages import (
    AIMessage,
    BaseMessage,
    HumanMessage,
    SystemMessage,
    ToolMessage,
    trim_messages,
)

import ctxsvc
from benchmarks.samples import Json
from tests.conversations import Transcript, is_reply
from tests.validity import is_request


def trim(
    messages: Any, max_tokens: int, token_counter: Any = "approximate", start_on: Any = "human"
) -> list[BaseMessage]:
    trimmed: list[BaseMessage] = trim_messages(
        messages,
        max_tokens=max_tokens,
        token_counter=token_counter,
        strategy="last",
        include_system=True,
        start_on=start_on,
    )
    return trimmed


class ExactTrimmer:
    """Trims stand-ins that have each message's role and cost, so conversion can lose nothing."""

    def __init__(self, transcript: Transcript, start_on: Any = "human") -> None:
        self._start_on = start_on
        counted = ctxsvc.count_tokens(transcript.messages, **transcript.settings)
        self.costs = counted.per_message
        self.overhead = counted.tokens - sum(self.costs)
        self._messages = transcript.messages
        self._stand_ins = [
            _stand_in(transcript.format, message, str(row))
            for row, message in enumerate(transcript.messages)
        ]

    def trim(self, length: int, max_tokens: int) -> list[Json]:
        """What is kept of the transcript's first `length` messages."""
        kept = trim(
            self._stand_ins[:length], max_tokens - self.overhead, self._count, self._start_on
        )
        return [self._messages[int(message.text)] for message in kept]

    def _count(self, messages: list[BaseMessage]) -> int:
        return sum(self.costs[int(str(message.content))] for message in messages)


def _stand_in(format: str, message: Json, row: str) -> BaseMessage:
    if message.get("role") in ("system", "developer"):
        return SystemMessage(row)
    if is_request(format, message):
        return HumanMessage(row)
    return AIMessage(row) if is_reply(format, message) else ToolMessage(row, tool_call_id=row)
