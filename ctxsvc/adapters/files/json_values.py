"""The JSON values in a text: one document, JSON Lines, or documents one after another."""

import json
import re
import sys
from collections.abc import Iterator
from typing import Any

from ctxsvc.adapters.files.text import file_error
from ctxsvc.base.jsontext import EXACT_DECODER
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.errors import InvalidArgument, LimitExceeded

# Files joined end to end keep their byte-order marks, and RFC 7464 adds record separators.
_BETWEEN_VALUES = re.compile(r"[\s\ufeff]*")
_STRING_OR_BRACKET = re.compile(r'"(?:[^"\\]++|\\.)*+"?|[\[\]{}]')
# For cards, whose numbers are measures. orjson would turn integers past 64 bits into floats.
ROUNDING_DECODER = json.JSONDecoder()


def json_values(
    text: str, name: str, decoder: json.JSONDecoder = EXACT_DECODER
) -> Iterator[tuple[int, Any]]:
    """Each top-level value, with the line it starts on. `name` is the file's, for errors."""
    line, start, end = 1, 0, 0
    while (gap := _BETWEEN_VALUES.match(text, end)) and gap.end() < len(text):
        line += text.count("\n", start, gap.end())
        start = gap.end()
        try:
            value, end = decoder.raw_decode(text, start)
        except json.JSONDecodeError as error:
            raise _syntax_error(name, error, line) from None
        except RecursionError:
            raise _depth_error(name, text, start) from None
        except ValueError:
            digits = sys.get_int_max_str_digits()
            raise file_error(
                f"{name}, line {line}", f"has an integer of over {digits:,} digits; quote it"
            ) from None
        brackets = text.count("[", start, end) + text.count("{", start, end)
        if brackets > DEFAULT_LIMITS.json_depth and _too_deep(value):
            raise _depth_error(name, text, start)
        yield line, value


def is_object_list(value: object) -> bool:
    return isinstance(value, list) and bool(value) and isinstance(value[0], dict)


def _too_deep(value: Any) -> bool:
    level = [value] if isinstance(value, dict | list) else []
    for _ in range(DEFAULT_LIMITS.json_depth):
        level = [
            child
            for parent in level
            for child in (parent.values() if type(parent) is dict else parent)
            if type(child) in (dict, list)
        ]
    return bool(level)


def _depth_error(name: str, text: str, start: int) -> LimitExceeded:
    limit, depth, at = DEFAULT_LIMITS.json_depth, 0, start
    for token in _STRING_OR_BRACKET.finditer(text, start):
        at = token.start()
        depth += (text[at] in "[{") - (text[at] in "]}")
        if depth > limit:
            break
    line, column = text.count("\n", 0, at) + 1, at - text.rfind("\n", 0, at)
    return LimitExceeded(
        f"{name}, line {line}, column {column}: JSON is nested deeper than the limit of {limit}; "
        "flatten it",
        field="path",
        limit=limit,
    )


def _syntax_error(name: str, error: json.JSONDecodeError, first_line: int) -> InvalidArgument:
    before, after = error.doc[: error.pos].rstrip(), error.doc[error.pos :].strip()
    if not after or error.msg.startswith("Unterminated"):
        mend = "the file ends too soon, so check that it was saved whole"
    elif (before.endswith(",") and after[0] in "]}") or "trailing comma" in error.msg:
        mend = "remove the comma before the closing bracket"
    elif after.startswith(("//", "/*", "#")):
        mend = "remove the comment"
    elif after.startswith("```"):
        mend = "remove the Markdown fence"
    elif after[0] in "'‘’“”":
        mend = "use straight double quotes"
    elif error.msg.startswith("Invalid control"):
        mend = r"close the string, or write its line breaks and tabs as \n and \t"
    else:
        mend = f"mend the value that starts on line {first_line}"
    fault = re.sub(r"( starting)? at$", "", error.msg)
    return file_error(
        f"{name}, line {error.lineno}, column {error.colno}",
        f"is not valid JSON ({fault[0].lower()}{fault[1:]}); {mend}",
    )
