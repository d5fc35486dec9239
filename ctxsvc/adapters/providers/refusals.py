"""Why a provider refused a request. Each says so in its own words."""

import json
import re
from typing import Any, NamedTuple

STATUSES = frozenset([400, 413, 422])


def _any_of(*patterns: str) -> re.Pattern[str]:
    return re.compile("|".join(patterns))


# A refusal for length speaks of the input's size, and says that it is too much.
_SIZE = _any_of(
    r"context (?:length|size|window|limit|overflow)|\bn ctx\b",
    r"\b(?:prompt|input|model|sequence|messages?) (?:length|len\b|token)",
    r"(?<!output )(?<!completion )\btokens? (?:limit|count)",
    r"length of (?:the |your )?(?:messages|prompt|input|conversation)",
    r"\b(?:prompt|input|conversation|context|request) (?:is |was )?(?:too (?:long|large)|exceed)",
    r"too many (?:total )?(?:tokens|text bytes)|`inputs` (?:tokens|must have)",
)
_EXCESS = _any_of(
    r"exceed|overflow|maximum|reduce|range of|<=|too (?:long|large|big|many)",
    r"(?:longer|greater|larger|more|less) than|, but ",
)
_RATE = _any_of(r"rate limit|quota|too many requests|per (?:minute|day)")

_NUMBER = r"(\d{3,9})\b"
_FILLER = r"(?:[ :(=\"]|\b(?:of|is|only|the|allowed|input|prompt|context|length|tokens?|size)\b)"
# The surest come first.
_LIMITS = [
    re.compile(pattern)
    for pattern in (
        rf"(?:(?:\d|tokens) >|<=|should be \[\d, ?) ?{_NUMBER}",
        rf"\b{_NUMBER} (?:tokens? )?max(?:imum)?\b",
        rf"(?:context (?:length|size|window)|n ctx|model len(?:gth)?){_FILLER}{{1,12}}{_NUMBER}",
        rf"\b(?:limit|max(?:imum)?(?! tokens)|allowed|less than){_FILLER}{{1,12}}{_NUMBER}",
    )
]
# The input alone. A number after "you requested" may have the reply in it.
_INPUT = re.compile(
    r"(?:too long: |context limit: |resulted in |(?:request|prompt) (?:has|contains) "
    r'|token count (?:of |\()|\b(?:input|request|prompt)(?: length \(?| \()|"n prompt tokens": ?)'
    + _NUMBER
)
_MESSAGE = re.compile(r"messages\.(\d{1,9})\.content")
_THOUSANDS = re.compile(r"(?<=\d),(?=\d{3}\b)")
_ERROR_CODE = re.compile(r"\(2013\)")  # MiniMax puts it where others put the limit
_ECHOES = "input", "body", "request", "failed_generation"


class Refusal(NamedTuple):
    is_too_long: bool = False
    is_for_thinking: bool = False  # a thinking block no longer follows what it was signed over
    limit: int | None = None
    input_tokens: int | None = None
    message: int | None = None  # whose thinking it names


def refusal_of(status: int, body: bytes) -> Refusal:
    text = _ERROR_CODE.sub("", _wording(body))
    if status == 413 or (_SIZE.search(text) and _EXCESS.search(text) and not _RATE.search(text)):
        limit = next(filter(None, (pattern.search(text) for pattern in _LIMITS)), None)
        # A limit on bytes says nothing of tokens.
        if limit and text[limit.end() :].lstrip().startswith(("byte", "kb", "mb", "char")):
            return Refusal(True)
        tokens = _INPUT.search(text)
        return Refusal(
            True, False, int(limit[1]) if limit else None, int(tokens[1]) if tokens else None
        )
    is_unsigned = "signature" in text or "bound to a different conversation" in text
    if not (is_unsigned and "thinking" in text):
        return Refusal()
    named = _MESSAGE.search(text)
    return Refusal(is_for_thinking=True, message=int(named[1]) if named else None)


def _wording(body: bytes) -> str:
    """In one spelling, and without any echo of the request, whose words are the user's."""
    text = body.decode(errors="replace")
    try:
        text = json.dumps(json.loads(text, object_hook=_without_echoes), ensure_ascii=False)
    except (ValueError, RecursionError):
        text = text.replace("\\u003e", ">")
    return _THOUSANDS.sub("", text.lower().replace("_", " "))


def _without_echoes(fields: dict[str, Any]) -> dict[str, Any]:
    return {key: value for key, value in fields.items() if key not in _ECHOES}
