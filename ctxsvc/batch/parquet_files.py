"""Which files hold a Parquet input. This much needs no pyarrow."""

import os
import re
from typing import NoReturn

from ctxsvc.adapters.files.text import StrPath, file_error, file_name, open_bytes

_ENDINGS = (".parquet", ".parq", ".pq")


def parquet_files(path: StrPath) -> list[StrPath]:
    """The file itself, or those under a folder in order of path. Empty if `path` is text."""
    if not os.path.isdir(path):
        return [path] if _is_parquet(path) else []
    found: list[str] = []
    seen: set[str] = set()
    for folder, folders, names in os.walk(path, onerror=_unreadable, followlinks=True):
        if "_delta_log" in folders:
            raise file_error(
                file_name(folder),
                "is a Delta table, whose files may hold deleted rows; export it as Parquet",
            )
        seen.add(os.path.realpath(folder))
        folders[:] = [
            name
            for name in filter(_is_data, folders)
            if os.path.realpath(os.path.join(folder, name)) not in seen
        ]
        found += [os.path.join(folder, name) for name in filter(_is_data, names)]
    files: list[StrPath] = [*sorted(filter(_is_parquet, found), key=_numbers_in_order)]
    if not files:
        raise file_error(file_name(path), "holds no Parquet files; name a file, or another folder")
    return files


def _is_data(name: str) -> bool:
    """Writers keep their markers and unfinished work under names such as _SUCCESS."""
    return not name.startswith(("_", "."))


def _is_parquet(path: StrPath) -> bool:
    if os.fspath(path).lower().endswith(_ENDINGS):
        return True
    if not os.path.isfile(path):
        return False
    with open_bytes(path) as stream:
        return stream.read(5) == b"PAR1\x15"


def _numbers_in_order(path: str) -> tuple[list[str | int], str]:
    """Puts part.2 before part.10."""
    pieces = re.split(r"([0-9]+)", path)
    return [int(piece) if at % 2 else piece for at, piece in enumerate(pieces)], path


def _unreadable(error: OSError) -> NoReturn:
    raise file_error(
        file_name(error.filename), f"cannot be read ({error.strerror}); check its permissions"
    )
