"""The values in a TOML file."""

import tomllib
from pathlib import Path
from typing import Any

from ctxsvc.adapters.files.text import read_text
from ctxsvc.errors import invalid


def read_toml(file: Path, encoding: str | None = None) -> dict[str, Any]:
    text = read_text(file, encoding)
    try:
        return tomllib.loads(text)
    except (ValueError, RecursionError) as error:
        raise invalid(str(file), f"is not TOML ({error}); correct it") from None
