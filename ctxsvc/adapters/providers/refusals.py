"""Why a provider refused a request. Each says so in its own words."""

import re
from typing import NamedTuple

STATUSES = frozenset([400, 413, 422])

_TOO_LONG = (
    "context_length_exceeded",
    "maximum context length",
    "maximum prompt length",
    "maximum model length",
    "prompt is too long",
    "input is too long",
    "exceed context limit",
    "exceeds the context window",
    "exceeds the available context size",
    "exceeds the maximum number of tokens allowed",
    "reduce the length of the messages",
)
_LIMIT = re.compile(
    r"(?:maximum (?:context|prompt|model) length (?:is|of) |configured limit of |tokens allowed \(?"
    r'|"n_ctx": ?|\d > |tokens > )(\d{3,9})'
)
# The input alone. A number after "you requested" may have the reply in it.
_INPUT = re.compile(
    r"(?:too long: |context limit: |resulted in |request (?:has|contains) |token count \("
    r'|"n_prompt_tokens": ?)(\d{3,9})'
)


class Refusal(NamedTuple):
    is_too_long: bool = False
    is_for_thinking: bool = False  # a thinking block no longer follows what it was signed over
    limit: int | None = None
    input_tokens: int | None = None


def refusal_of(status: int, body: bytes) -> Refusal:
    text = body.decode(errors="replace").lower().replace("\\u003e", ">")
    if status == 413 or any(words in text for words in _TOO_LONG):
        limit, tokens = _LIMIT.search(text), _INPUT.search(text)
        return Refusal(
            True, False, int(limit[1]) if limit else None, int(tokens[1]) if tokens else None
        )
    is_unsigned = "signature" in text or "bound to a different conversation" in text
    return Refusal(is_for_thinking=is_unsigned and "thinking" in text)
