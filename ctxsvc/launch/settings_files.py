"""Reads a tool's own settings. A file that is not there has none."""

import io
import json
import os
import tomllib
from collections.abc import Callable
from pathlib import Path
from typing import Any

import dotenv
import json5
import yaml

from ctxsvc.adapters.files.text import file_error, read_text

Settings = dict[str, Any]


def read_json(path: Path) -> Settings:
    return _read_table(path, "JSON", _with_comments)


def read_toml(path: Path) -> Settings:
    return _read_table(path, "TOML", tomllib.loads)


def read_yaml(path: Path) -> Settings:
    return _read_table(path, "YAML", yaml.safe_load)


def read_yaml_list(path: Path) -> list[Any]:
    return list(_parsed(_text(path), str(path), "YAML", yaml.safe_load, list))


def read_dotenv(path: Path) -> dict[str, str]:
    found = dotenv.dotenv_values(stream=io.StringIO(_text(path)))
    return {name: value for name, value in found.items() if value is not None}


def parse_json(text: str, source: str) -> Settings:
    return dict(_parsed(text, source, "JSON", _with_comments, dict))


def merged(*layers: Settings) -> Settings:
    """Later layers win, table by table."""
    result: Settings = {}
    for layer in layers:
        for key, value in layer.items():
            are_tables = isinstance(value, dict) and isinstance(result.get(key), dict)
            result[key] = merged(result[key], value) if are_tables else value
    return result


def value_at(settings: Any, *keys: str | int) -> Any:
    """None if the settings have another shape, which is for the tool to complain of."""
    try:
        for key in keys:
            settings = settings[key]
    except (LookupError, TypeError):
        return None
    return settings


def text_at(settings: Any, *keys: str | int) -> str:
    value = value_at(settings, *keys)
    return "" if value is None else str(value)


def table_at(settings: Any, *keys: str | int) -> Settings:
    value = value_at(settings, *keys)
    return value if isinstance(value, dict) else {}


def is_on(value: object) -> bool:
    return str(value).strip().lower() in ("1", "true", "yes", "on")


def path_in(variable: str, default: Path) -> Path:
    return Path(os.environ.get(variable) or default)


def folders_upward() -> list[Path]:
    return [Path.cwd(), *Path.cwd().parents]


def repository_root() -> Path | None:
    return next((folder for folder in folders_upward() if os.path.exists(folder / ".git")), None)


def _text(path: Path) -> str:
    # Not a pipe either, since the tool would then find it empty.
    return read_text(path) if os.path.isfile(path) else ""


def _read_table(path: Path, language: str, parse: Callable[[str], Any]) -> Settings:
    return dict(_parsed(_text(path), str(path), language, parse, dict))


def _parsed(text: str, source: str, language: str, parse: Callable[[str], Any], kind: type) -> Any:
    try:
        value = parse(text) if text.strip() else None
        if value is None or isinstance(value, kind):
            return value or kind()
    except (ValueError, RecursionError, yaml.YAMLError):
        pass  # The parser's own words may quote a key.
    problem = f"is not settings in {language}, so the tool's provider cannot be told; mend it"
    raise file_error(source, problem)


def _with_comments(text: str) -> Any:
    try:
        return json.loads(text)
    except ValueError:
        return json5.loads(text)  # which is hundreds of times slower
