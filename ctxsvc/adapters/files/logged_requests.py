"""When each request of a saved conversation was sent, and what was billed for it."""

from typing import Any, NamedTuple

from ctxsvc.adapters.files.json_values import is_object_list
from ctxsvc.adapters.files.text import file_error, quoted
from ctxsvc.base import checks
from ctxsvc.history.usage import Usage


class LoggedRequest(NamedTuple):
    at: int  # how many messages it had
    seconds: float | None = None  # since any fixed moment
    model: str | None = None
    usage: Usage | None = None
    id: str | None = None  # of its reply


def listed_requests(listed: Any, messages: int, place: str) -> list[LoggedRequest] | None:
    """From a conversation's "requests". None if that key holds something else."""
    if not (is_object_list(listed) and "at" in listed[0]):
        return None
    requests: list[LoggedRequest] = []
    for number, fields in enumerate(listed, 1):
        here = f"{place}, request {number}"
        if not isinstance(fields, dict):
            raise file_error(here, f"is {checks.kind_of(fields)}; give an object")
        request = _request(fields, here)
        least = requests[-1].at if requests else 1
        if not least <= request.at <= messages:
            mend = f"give the number of messages that it had, from {least:,} to {messages:,}"
            raise file_error(here, f'"at" is {quoted(fields.get("at"))}; {mend}')
        requests.append(request)
    return requests


def _request(fields: dict[str, Any], place: str) -> LoggedRequest:
    def number(key: str) -> float:
        value = 0 if fields.get(key) is None else fields[key]
        is_number = isinstance(value, int | float) and not isinstance(value, bool)
        if not (is_number and 0 <= value < 2**53):
            raise file_error(place, f'"{key}" is {quoted(value)}; give a number, 0 or more')
        return float(value)

    keys = "at", "input", "read", "write", "write_1h", "output"
    at, plain, read, written, written_long, output = (int(number(key)) for key in keys)
    written_long = min(written, written_long)
    usage = Usage(plain + read + written, read, written - written_long, written_long, output)
    if not isinstance(model := fields.get("model"), str | None):
        raise file_error(place, f'"model" is {checks.kind_of(model)}; give a string')
    seconds = None if fields.get("t") is None else number("t")
    return LoggedRequest(at, seconds, model, usage if usage.input_tokens else None)
