"""The JSON file that holds a whole session, collection or library."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import Any, TypeVar

from ctxsvc.adapters.files.card_chunks import EXPORT_KEY
from ctxsvc.adapters.files.columns import CellError
from ctxsvc.adapters.files.json_values import json_values
from ctxsvc.adapters.files.text import StrPath, file_error, file_name, quoted, read_text
from ctxsvc.base import checks, jsontext
from ctxsvc.cli.common import json_form, say, warn
from ctxsvc.cli.saving import save
from ctxsvc.errors import InvalidArgument

T = TypeVar("T")
Info = TypeVar("Info")

_VERSION = 1
_TRIES = 3


def at_one_revision(info: Callable[[], Info], read: Callable[[], T]) -> tuple[Info, T]:
    """Items come a page at a time, so they are read again if a write came between."""
    for _ in range(_TRIES):
        before, items = info(), read()
        if info() == before:
            break
    else:
        warn(["it was being written to all along, so this is not of one moment"])
    return before, items


def export_text(kind: str, fields: dict[str, Any]) -> bytes:
    """Each item of a list has its own line, so that two exports can be compared."""

    def written(value: Any) -> bytes:
        if isinstance(value, list) and value:
            return b"[\n%b\n]" % b",\n".join(map(jsontext.dumps, value))
        return jsontext.dumps(value)

    document = {EXPORT_KEY: kind, "version": _VERSION, **json_form(fields)}
    lines = [b'"%b": %b' % (key.encode(), written(value)) for key, value in document.items()]
    return b"{\n%b\n}\n" % b",\n".join(lines)


def save_export(path: str, content: bytes, what: str) -> None:
    save(path, content)
    if path != "-":
        say(f"Wrote {what} to {file_name(path)}")


def read_export(path: StrPath, kind: str, encoding: str | None) -> dict[str, Any] | None:
    """The fields of an export that must be of that kind, or None if this is some other file."""
    if (export := read_any_export(path, encoding)) is None:
        return None
    if export[0] != kind:
        problem = f"is an export of {quoted(export[0])}; give one of a {kind}"
        raise file_error(file_name(path), problem)
    return export[1]


def read_any_export(path: StrPath, encoding: str | None) -> tuple[Any, dict[str, Any]] | None:
    """Its kind and fields, or None if this is some other file. A pipe must be `rereadable`."""
    text, name = "" if os.path.isdir(path) else read_text(path, encoding), file_name(path)
    if not (text.lstrip().startswith("{") and f'"{EXPORT_KEY}"' in text):
        return None
    documents = [value for _, value in json_values(text, name)]
    if EXPORT_KEY not in documents[0]:
        return None
    if len(documents) > 1:
        raise file_error(name, "goes on after the export ends; give one export to a file")
    fields: dict[str, Any] = documents[0]
    if (version := fields.pop("version", None)) != _VERSION:
        problem = f"has version {quoted(version)}, and this release reads {_VERSION}"
        raise file_error(name, f"{problem}; import it with the release that wrote it")
    return fields.pop(EXPORT_KEY), fields


def built(field: str, make: Callable[..., T], fields: Any, row: int | None = None) -> T:
    """An object from its fields, which someone may have edited."""
    try:
        return make(**fields)
    except InvalidArgument as error:
        raise error.at(field, row) from None
    except TypeError:
        fault = InvalidArgument("has a missing or unknown field; write it as export does")
        raise fault.at(field, row) from None


def each_built(field: str, make: Callable[..., T], items: Any) -> list[T]:
    return [built(field, make, each, row) for row, each in enumerate(checks.listed(field, items))]


@contextmanager
def faults_of(path: StrPath) -> Iterator[None]:
    """Names the file in an error that is about its content."""
    try:
        yield
    except InvalidArgument as error:
        if error.field == "path" or isinstance(error, CellError):
            raise
        raise file_error(file_name(path), str(error)) from None
