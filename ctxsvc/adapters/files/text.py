"""Text from a file, a pipe or standard input, in whichever encoding it was saved."""

import codecs
import io
import os
import re
import shutil
import sys
import tempfile
from collections.abc import Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from dataclasses import dataclass
from typing import BinaryIO

from ctxsvc.adapters.files.western import is_western
from ctxsvc.errors import InvalidArgument

StrPath = str | os.PathLike[str]

# The encoding is judged on the first block alone, so a stream reads the same as a whole file.
BLOCK_BYTES = 2**20

_BOMS = (
    (codecs.BOM_UTF32_LE, "utf-32-le"),
    (codecs.BOM_UTF32_BE, "utf-32-be"),
    (codecs.BOM_UTF16_LE, "utf-16-le"),
    (codecs.BOM_UTF16_BE, "utf-16-be"),
    (codecs.BOM_UTF8, "utf-8"),
)
_WIDE = ("utf-32-le", "utf-32-be", "utf-16-le", "utf-16-be")
_SIGNATURES = {
    b"PK\x03\x04": "a workbook or zip archive; save it as CSV or unpack it",
    b"\xd0\xcf\x11\xe0": "an Office document; save it as CSV or text",
    b"\x1f\x8b": "compressed with gzip; unpack it first",
    b"PAR1\x15": "Parquet, not text; give a text file",
    b"%PDF-": "a PDF, not text; give a text file",
}
# Escape and the record separator are left out: logs and JSON sequences hold them.
_CONTROLS = bytes([*range(0x09), *range(0x0E, 0x1B)])
_CONTROL = re.compile(f"[{_CONTROLS.decode()}]")
_AS_WINDOWS = "ctxsvc.windows-1252"


@dataclass(frozen=True, slots=True)
class _Copy:
    """The path of a temporary copy, which messages call by the original's name."""

    path: str
    name: str

    def __fspath__(self) -> str:
        return self.path


def _as_windows(error: UnicodeError) -> tuple[str, int]:
    if not isinstance(error, UnicodeDecodeError):
        raise error
    stray = error.object[error.start : error.end]
    return "".join(bytes([b]).decode("cp1252", "ignore") or chr(b) for b in stray), error.end


codecs.register_error(_AS_WINDOWS, _as_windows)


def read_text(path: StrPath) -> str:
    """The whole text of `path`, or of standard input for "-", with every line end as "\\n"."""
    return "".join(_read_blocks(path))


def read_lines(path: StrPath) -> Iterator[str]:
    """The lines of `read_text(path)` with their ends, read a block at a time."""
    unfinished: list[str] = []
    for block in _read_blocks(path):
        *lines, rest = block.split("\n")
        if lines:
            lines[0] = "".join([*unfinished, lines[0]])
            unfinished.clear()
            yield from [line + "\n" for line in lines]
        unfinished.append(rest)
    if last := "".join(unfinished):
        yield last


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
        yield _Copy(copy, file_name(path))


def sniff_encoding(prefix: bytes) -> str | None:
    """The codec for a file that starts with these bytes, or None if it is not text."""
    for bom, encoding in _BOMS:
        if prefix.startswith(bom):
            return encoding
    if prefix.startswith(tuple(_SIGNATURES)):
        return None
    strays, multibyte = _as_utf8(prefix)
    controls = len(prefix) - len(prefix.translate(None, _CONTROLS))
    if controls > len(prefix) * (0.01 if strays else 0.1):
        return _wide_encoding(prefix)
    return "cp1252" if strays > multibyte else "utf-8"


def file_name(path: StrPath) -> str:
    """What to call `path` in a message."""
    if isinstance(path, _Copy):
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


def _as_utf8(block: bytes) -> tuple[int, int]:
    """How many pieces of `block` are not UTF-8, and how many characters beyond ASCII are."""
    text = codecs.getincrementaldecoder("utf-8")("replace").decode(block)
    strays = text.count("\ufffd") - block.count("\ufffd".encode())
    return strays, len(text) - _ascii_count(text) - strays


def _check_legible(block: bytes, name: str) -> None:
    """Refuses what the fallback to Windows-1252 would turn into nonsense."""
    strays, multibyte = (0, 0) if block.isascii() else _as_utf8(block)
    if strays > multibyte and not is_western(block):
        raise file_error(
            name,
            "is not in UTF-8, and makes no sense as Windows-1252, so it has another encoding, "
            "such as GBK, Shift-JIS or Windows-1251; save it as UTF-8, "
            "or convert it with iconv -f ENCODING -t UTF-8",
        )


def _wide_encoding(prefix: bytes) -> str | None:
    """UTF-16 or UTF-32 with no mark. Only the right byte order shows spaces and line ends."""
    plain: dict[str, int] = {}
    for encoding in _WIDE:
        try:
            text = codecs.getincrementaldecoder(encoding)().decode(prefix)
        except UnicodeDecodeError:
            continue
        if not _CONTROL.search(text) and (count := _ascii_count(text)):
            plain[encoding] = count + text.count(" ") + text.count("\n")
    return max(plain, key=plain.__getitem__, default=None)


def _ascii_count(text: str) -> int:
    return len(text.encode("ascii", "ignore"))


def _open(path: StrPath) -> AbstractContextManager[BinaryIO]:
    if path != "-":
        return open(path, "rb")
    if sys.stdin is None:
        raise file_error(file_name(path), "is closed; give a file")
    return nullcontext(sys.stdin.buffer)


def _read_blocks(path: StrPath) -> Iterator[str]:
    with open_bytes(path) as stream:
        yield from _decode(stream, file_name(path))


def _decode(stream: BinaryIO, name: str) -> Iterator[str]:
    block = stream.read(BLOCK_BYTES)
    encoding = sniff_encoding(block)
    if encoding is None:
        known = (kind for start, kind in _SIGNATURES.items() if block.startswith(start))
        raise file_error(name, f"is {next(known, 'binary, not text; give a text file')}")
    characters = codecs.getincrementaldecoder(encoding)(
        "strict" if encoding in _WIDE else _AS_WINDOWS
    )
    decoder = io.IncrementalNewlineDecoder(characters, translate=True)
    try:
        if encoding not in _WIDE:
            _check_legible(block, name)
        yield decoder.decode(block).lstrip("\ufeff")
        # A short block was the last, and a terminal would wait for more if asked again.
        while len(block) == BLOCK_BYTES:
            block = stream.read(BLOCK_BYTES)
            if encoding not in _WIDE:
                _check_legible(characters.getstate()[0] + block, name)
            yield decoder.decode(block)
        yield decoder.decode(b"", final=True)
    except UnicodeDecodeError as error:
        raise file_error(
            name, f"is damaged {encoding.upper()} ({error.reason}); save it again as UTF-8"
        ) from None
