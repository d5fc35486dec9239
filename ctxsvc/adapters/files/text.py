"""Text from a file, a pipe or standard input. This is the one place where bytes are decoded."""

import codecs
import io
import os
import shutil
import sys
import tempfile
import warnings
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext, suppress
from dataclasses import dataclass
from typing import BinaryIO, cast

from ctxsvc.errors import InvalidArgument, invalid

StrPath = str | os.PathLike[str]

BLOCK_BYTES = 2**20

# Left to choose among all that it knows, chardet misreads most Windows-1252 tables.
_CANDIDATES = (
    *("ascii", "utf-8", "utf-8-sig"),
    *("utf-16", "utf-16-le", "utf-16-be", "utf-32", "utf-32-le", "utf-32-be"),
    *("cp1252", "cp1251", "gb18030", "cp932", "cp949", "big5"),
)
# Under this, chardet takes a tenth of Western tables for something else, as in "cafй".
_LEAST_CONFIDENCE = 0.05
# Short, so that damage further on in UTF-8 is an error there, and no sign of another encoding.
_PIECE_BYTES = 384
_NAME_IT = "name its encoding with --encoding (encoding= in Python)"
# No valid text holds half of a surrogate pair.
_DAMAGE, _MARK_DAMAGE = "\udfff", "ctxsvc.mark-damage"
codecs.register_error(_MARK_DAMAGE, lambda error: (_DAMAGE, cast(UnicodeDecodeError, error).end))


@dataclass(frozen=True, slots=True)
class NamedCopy:
    """The path of a temporary copy, which messages call by the original's name."""

    path: str
    name: str

    def __fspath__(self) -> str:
        return self.path


def read_text(path: StrPath, encoding: str | None = None) -> str:
    """The whole text of `path`, or of standard input for "-", with every line end as "\\n"."""
    return "".join(read_lines(path, encoding))


def read_lines(path: StrPath, encoding: str | None = None) -> Iterator[str]:
    """The lines of `read_text(path)` with their ends. Only a pipe is held in memory whole."""
    name, encoding = file_name(path), checked_encoding(encoding)
    with open_bytes(path) as opened:
        stream = opened if path != "-" and opened.seekable() else io.BytesIO(opened.read())
        encoding = encoding or _detected(stream, name)
        try:
            with _text(stream, encoding) as lines:
                if first := lines.readline().lstrip("\ufeff"):
                    yield first
                # `yield from lines` would close the stream if the caller stopped early.
                yield from iter(lines.readline, "")
        except UnicodeError as error:
            raise file_error(
                name + _place_of_damage(stream, encoding),
                f"is not valid {encoding} ({getattr(error, 'reason', error)}); "
                f"correct the file, or {_NAME_IT}",
            ) from None


def encoding_of(path: StrPath, given: str | None = None) -> str:
    """The codec that `read_lines` takes, for a caller that reads a file more than once."""
    with open_bytes(path) as stream:
        return checked_encoding(given) or _detected(stream, file_name(path))


def checked_encoding(encoding: str | None) -> str | None:
    """Python's own name for a text encoding."""
    if encoding is None:
        return None
    try:
        "".encode(encoding)  # refuses the codecs that are not for text, such as hex
        return codecs.lookup(encoding).name.removesuffix("-sig")
    except (LookupError, TypeError, ValueError):
        problem = f"is {quoted(encoding)}, which is not known"
        raise invalid("encoding", f"{problem}; give one such as utf-8, cp1251 or gbk") from None


@contextmanager
def open_bytes(path: StrPath) -> Iterator[BinaryIO]:
    """`path`, or standard input for "-". A failure to read it becomes an error that names it."""
    name = file_name(path)
    if "\0" in os.fspath(path):
        raise file_error(name, "is not a possible path; check it")
    try:
        with _open(path) as stream:
            yield stream
    except FileNotFoundError:
        raise file_error(name, "does not exist; check the path") from None
    except IsADirectoryError:
        raise file_error(name, "is a folder; give a file") from None
    except OSError as error:
        raise file_error(
            name, f"cannot be read ({error.strerror}); check the path and its permissions"
        ) from None


@contextmanager
def rereadable(path: StrPath) -> Iterator[StrPath]:
    """`path` itself, or for a pipe or standard input, a temporary copy of what it holds."""
    if path != "-" and (os.path.isfile(path) or os.path.isdir(path)):
        yield path
        return
    with tempfile.TemporaryDirectory(prefix="ctxsvc-") as folder:
        copy = os.path.join(folder, os.path.basename(path))
        with open_bytes(path) as stream, open(copy, "wb") as target:
            shutil.copyfileobj(stream, target)
        yield NamedCopy(copy, file_name(path))


def file_name(path: StrPath) -> str:
    """What to call `path` in a message."""
    if isinstance(path, NamedCopy):
        return path.name
    if path == "-":
        return "standard input"
    name = os.fsencode(path).decode(errors="replace")
    return name if name and name.isprintable() else repr(name)


def file_error(name: str, problem: str) -> InvalidArgument:
    return InvalidArgument(f"{name}: {problem}", field="path")


def quoted(value: object) -> str:
    """A value for a message: short, and with nothing in it that a terminal would obey."""
    shown = repr(value)
    return shown if len(shown) <= 60 else f"{shown[:57]}..."


def _open(path: StrPath) -> AbstractContextManager[BinaryIO]:
    if path != "-":
        return open(path, "rb")
    if sys.stdin is None:
        raise file_error(file_name(path), "is closed; give a file")
    return nullcontext(sys.stdin.buffer)


def _detected(stream: BinaryIO, name: str) -> str:
    """Judges by the first piece that is not plain ASCII, however far in, and the piece after it."""
    while (piece := stream.read(_PIECE_BYTES)).isascii() and 0 not in piece:
        if not piece:
            return "utf-8"
    import chardet

    sample = piece + stream.read(_PIECE_BYTES)
    guess = chardet.detect(sample, include_encodings=_CANDIDATES, compat_names=False)
    found = guess["encoding"] if guess["confidence"] >= _LEAST_CONFIDENCE else "cp1252"
    if found is None:
        raise file_error(
            name,
            "is binary, not text; if it is a workbook, save it as CSV; if an archive, unpack it; "
            f"if text, {_NAME_IT}",
        )
    if not found.startswith(("ascii", "utf")):
        warnings.warn(
            f"{name}: is not Unicode, so it is read as {found}; if that is wrong, {_NAME_IT}",
            UnicodeWarning,
            stacklevel=1,  # from one place, so Python shows it once for a file that is read twice
        )
    return "utf-8" if found in ("ascii", "utf-8-sig") else found


@contextmanager
def _text(stream: BinaryIO, encoding: str, errors: str = "strict") -> Iterator[io.TextIOWrapper]:
    """`stream` from its start, left open afterwards."""
    stream.seek(0)
    text = io.TextIOWrapper(stream, encoding, errors)
    try:
        yield text
    finally:
        text.detach()


def _place_of_damage(stream: BinaryIO, encoding: str) -> str:
    """A codec's error gives a place in its buffer, so the file is read again with a mark there."""
    with suppress(UnicodeError), _text(stream, encoding, _MARK_DAMAGE) as lines:
        for number, line in enumerate(lines, 1):
            if column := line.lstrip("\ufeff").find(_DAMAGE) + 1:
                return f", line {number}, column {column}"
    return ""
