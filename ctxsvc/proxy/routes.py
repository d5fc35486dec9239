"""Which requests are fitted, told from the end of their path, whatever stands before it."""

from typing import NamedTuple
from urllib.parse import unquote

from ctxsvc.adapters.providers import FORMATS, format_of_path


class Route(NamedTuple):
    format: str
    model: str | None = None  # for a body that names none


def route_of(method: str, target: str) -> Route | None:
    """None for all that is not a request for a model's reply, such as one to count tokens."""
    if method != "POST":
        return None
    path = unquote(target.partition("?")[0]).rstrip("/").split("/")
    format = format_of_path(path)
    return Route(format, FORMATS[format].model_in_path(path)) if format else None
