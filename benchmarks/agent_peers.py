"""LangChain's two ways to cut an agent's history, run on OpenAI chat with our own exact counts."""

from collections.abc import Callable, Sequence

from langchain.agents.middleware import ClearToolUsesEdit
from langchain_core.messages import BaseMessage, convert_to_messages

import ctxsvc
from benchmarks.samples import Json
from benchmarks.trimming import ExactTrimmer
from ctxsvc.replay.run import Chooser, Recording
from tests.conversations import Transcript

# An agent's run has few human turns, so a window that had to start on one would often be empty.
_STARTS = ("human", "ai")


def _trimming_after_the_task(run: Recording) -> Chooser:
    """The caller keeps the system message and the task, and trims what follows them."""
    head, rest = run.messages[:2], run.messages[2:]
    assert [message["role"] for message in head] == ["system", "user"]
    trimmer = ExactTrimmer(Transcript("", "openai_chat", rest), _STARTS)
    head_tokens = sum(ctxsvc.count_tokens(head).per_message)
    return lambda length, budget: head + trimmer.trim(length - 2, budget - head_tokens)


class _Clearer:
    """Runs `ClearToolUsesEdit`, and carries what it did back to the messages as they were given."""

    def __init__(self, run: Recording) -> None:
        self._messages = run.messages
        self._objects = convert_to_messages(
            [message | {"id": str(row)} for row, message in enumerate(run.messages)]
        )
        counted = ctxsvc.count_tokens(run.messages)
        self._overhead = counted.tokens - sum(counted.per_message)
        self._forms: dict[tuple[str | None, str], tuple[Json, int]] = {}

    def by_default(self, length: int, budget: int) -> list[Json]:
        """Past the budget, clears every result but the newest three."""

        objects = self._objects[:length]
        ClearToolUsesEdit(trigger=budget).apply(objects, count_tokens=self._count)
        return [self._form(each)[0] for each in objects]

    def _count(self, objects: Sequence[BaseMessage]) -> int:
        return self._overhead + sum(self._form(each)[1] for each in objects)

    def _form(self, edited: BaseMessage) -> tuple[Json, int]:
        """The message to send, and its tokens."""
        done = edited.response_metadata.get("context_editing")
        key = edited.id, str(done)
        if key not in self._forms:
            message = self._messages[int(str(edited.id))]
            if done:
                message = message | {"content": edited.content}
            [tokens] = ctxsvc.count_tokens([message], format="openai_chat").per_message
            self._forms[key] = message, tokens
        return self._forms[key]


PEERS: dict[str, Callable[[Recording], Chooser]] = {
    "trim_messages": _trimming_after_the_task,
    "ClearToolUsesEdit": lambda run: _Clearer(run).by_default,
}
