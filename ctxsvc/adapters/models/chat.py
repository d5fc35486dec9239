"""One question to a model behind an OpenAI-compatible chat endpoint."""

import re
from typing import Any

from ctxsvc.adapters.models.endpoint import Endpoint, Refused
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.base import checks
from ctxsvc.base.outside_models import UnusableAnswer

_FRAMING_TOKENS = 16
_REASONING_TOKENS = 8192
_REPLY_BYTES = 4 * 2**20
# The values of `finish_reason` that say a reply is not whole.
_AT_LIMIT = ("length", "max_tokens")
_BROKEN_OFF = ("abort", "content_filter", "error", "insufficient_system_resource", "model_length")
# A refusal of this text, where another text would be answered.
_REFUSES_THE_TEXT = re.compile(rb"content.?(filter|policy|management)|context.?length", re.I)

# What opens and what closes the reasoning in a reply, as one family of models or another writes it.
_REASONING_TAGS = (
    *((f"<{name}>", f"</{name}>") for name in ("think", "thinking", "thought", "reasoning")),
    ("<seed:think>", "</seed:think>"),
    ("[THINK]", "[/THINK]"),
    ("◁think▷", "◁/think▷"),
    ("<|begin_of_thought|>", "<|end_of_thought|>"),
    ("<|channel>thought", "<channel|>"),
    ("<|channel|>analysis", "<|channel|>final<|message|>"),
)
_REASONING = re.compile(
    "|".join(
        rf"{re.escape(opening)}.*?(?:{re.escape(closing)}\s*|\Z)"
        for opening, closing in _REASONING_TAGS
    ),
    re.DOTALL,
)


class EndpointChat:
    """The `/chat/completions` route below `url`. `answer_name` is for the text of failures."""

    def __init__(
        self,
        url: str,
        model: str,
        *,
        api_key: str | None,
        timeout: float,
        max_input_tokens: int,
        answer_name: str = "answer",
    ) -> None:
        self.endpoint = Endpoint(
            url, "/chat/completions", api_key=api_key, timeout=timeout, reply_bytes=_REPLY_BYTES
        )
        self._model = checks.text("model", model)
        models = builtin_models()
        self.tokenizer = (models.find(model) or models.cautious).tokenizer
        self._input_tokens = checks.whole("max_input_tokens", max_input_tokens)
        self._answer_name = answer_name
        # Learnt from replies. Each changes once and one way, so threads need no lock.
        self._limit_field = "max_tokens"
        self._reasons = False

    def room_beside(self, instructions: str) -> int:
        return self._input_tokens - self.tokenizer.count(instructions) - _FRAMING_TOKENS

    def ask(
        self, instructions: str, text: str, max_tokens: int, /, deadline: float | None = None
    ) -> str:
        """The instructions set the answer's length, and the request's limit stops a runaway.

        No one field sets that limit everywhere: OpenAI's reasoning models refuse `max_tokens`, and
        other servers refuse or ignore `max_completion_tokens`. Hidden reasoning counts against
        either, but room for it would overrun a small model's window. So both are learnt.
        """
        messages = [
            {"role": "system", "content": instructions},
            {"role": "user", "content": text},
        ]
        reasons, deadline = self._reasons, deadline or self.endpoint.deadline()
        while True:
            field = self._limit_field
            limit = max_tokens * 3 // 2 + 16 + (_REASONING_TOKENS if reasons else 0)
            try:
                reply = self.endpoint.post(
                    {"model": self._model, "messages": messages, field: limit}, deadline
                )
            except Refused as refusal:
                if _REFUSES_THE_TEXT.search(refusal.body) and not _wants_other_field(refusal.body):
                    raise UnusableAnswer(str(refusal)) from None
                if field != "max_tokens" or not _wants_other_field(refusal.body):
                    raise
                self._limit_field = "max_completion_tokens"
                self._reasons = reasons = True
                continue
            content, ending = self._read(reply)
            answer = _without_reasoning(content, text)
            starved = ending in _AT_LIMIT and self.tokenizer.count(answer) < max_tokens
            if starved or (reasons and answer != content):
                self._reasons = True
            if ending in _AT_LIMIT and not reasons:
                # Even a long fragment may be reasoning whose closing tag was yet to come.
                reasons = True
            elif ending in _AT_LIMIT + _BROKEN_OFF:
                raise self._unusable(f"cut its {self._answer_name} short (finish_reason: {ending})")
            elif answer:
                return answer
            else:
                raise self._unusable(f"sent an empty {self._answer_name}")

    def _unusable(self, problem: str) -> UnusableAnswer:
        return UnusableAnswer(str(self.endpoint.failure(problem)))

    def _read(self, reply: Any) -> tuple[str, object]:
        """The reply's text, and why it ended."""
        try:
            choice = reply["choices"][0]
            content = choice["message"].get("content") or ""
            if isinstance(content, list):
                content = "".join(part["text"] for part in content if part["type"] == "text")
            return content.strip(), choice.get("finish_reason")
        except (AttributeError, LookupError, TypeError):
            raise self.endpoint.failure("sent a reply that is not a chat completion") from None


def _without_reasoning(content: str, source: str) -> str:
    """Open models think aloud first. If their template opens the tag, the reply only shuts it."""
    if start := _end_of_reasoning(content):
        return content[start:]
    for opening, closing in _REASONING_TAGS:
        before, closed, after = content.partition(closing)
        # A conversation about these tags has an answer that names them, in the middle of a line.
        quoted = opening in before or (closed in source and after[:1] not in ("", "\n"))
        if closed and not quoted:
            return after.strip()
    return content


def _end_of_reasoning(content: str) -> int:
    """Where the blocks of reasoning end that a reply opens with. One never closed takes all."""
    end = 0
    while found := _REASONING.match(content, end):
        end = found.end()
    return end


def _wants_other_field(refusal: bytes) -> bool:
    # Some servers name both fields when the limit is merely too large for the window.
    return b"max_completion_tokens" in refusal and b"support" in refusal.lower()
