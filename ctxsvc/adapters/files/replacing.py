"""Files that appear whole or not at all."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import IO


@contextmanager
def replacing(target: Path, mode: int = 0o666) -> Iterator[IO[bytes]]:
    """A new file gets `mode`, less the umask. One that is replaced keeps its own."""
    unfinished = target.with_name(f".ctxsvc-{secrets.token_hex(8)}.tmp")
    try:
        with open(
            unfinished, "xb", opener=lambda path, flags: os.open(path, flags, mode)
        ) as stream:
            with suppress(FileNotFoundError):
                shutil.copymode(target, unfinished)
            yield stream
            stream.flush()
            os.fsync(stream.fileno())
        unfinished.replace(target)
    finally:
        unfinished.unlink(missing_ok=True)
