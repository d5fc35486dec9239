"""Which requests are fitted, told from the end of their path, whatever stands before it."""

import re
from typing import NamedTuple
from urllib.parse import unquote

from ctxsvc.adapters.providers import FORMATS, format_of_path
from ctxsvc.pipeline import compaction

# Requests for a model's reply, in forms that are not read.
_NOT_FITTED = {
    "Gemini's Interactions API": re.compile(r"/interactions$"),
    "Bedrock's API": re.compile(
        r"/model/.+/(?:converse|converse-stream|invoke|invoke-with-response-stream)$"
    ),
    "Ollama's own API": re.compile(r"/api/(?:chat|generate)$"),
    "the Completions API": re.compile(r"/completions$"),
}


class Route(NamedTuple):
    format: str
    model: str | None = None  # for a body that names none
    compacts: bool = False


def route_of(method: str, target: str) -> Route | None:
    """None for all that is not fitted, such as a request to count tokens."""
    if method != "POST":
        return None
    path = _path_of(target).split("/")
    compacts = path[-2:] in compaction.PATH_ENDS
    format = format_of_path(path[:-1] if compacts else path)
    return Route(format, FORMATS[format].model_in_path(path), compacts) if format else None


def unfitted_api(method: str, target: str) -> str | None:
    """For a request with no route, the API's name if it does ask for a model's reply."""
    path = _path_of(target) if method == "POST" else ""
    return next((name for name, pattern in _NOT_FITTED.items() if pattern.search(path)), None)


def _path_of(target: str) -> str:
    return unquote(target.partition("?")[0]).rstrip("/")
