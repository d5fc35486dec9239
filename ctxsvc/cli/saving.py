"""Where a command's output file goes."""

import os
from collections.abc import Iterable
from pathlib import Path

from ctxsvc.adapters.files.replacing import replacing
from ctxsvc.adapters.files.text import file_error, file_name
from ctxsvc.cli.common import print_bytes


def check_target(path: str, *, inputs: Iterable[str | None] = ()) -> None:
    if path == "-" or not os.path.exists(path):
        return
    if not os.path.isfile(path):
        raise file_error(file_name(path), "is not an ordinary file; give one, or - for the output")
    if any(each and os.path.exists(each) and os.path.samefile(each, path) for each in inputs):
        raise file_error(file_name(path), "is an input too; write to another file")


def save(path: str, content: bytes, *, mode: int = 0o600) -> None:
    """Writes to `path`, or to standard output for "-". A file that is replaced keeps its mode."""
    if path == "-":
        print_bytes(content)
        return
    check_target(path)
    try:
        with replacing(Path(path).resolve(), mode) as stream:
            stream.write(content)
    except OSError as error:
        problem = f"cannot be written ({error.strerror}); check its folder, rights and free space"
        raise file_error(file_name(path), problem) from None
