"""Results whose text lies inside a structure that the provider checks, and which must stay."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from ctxsvc.history.format import Json

_TEXT_KEYS = frozenset({"text", "content", "stdout", "stderr", "logs", "output", "result"})


def has_inner_texts(block: Json) -> bool:
    """In a result: search results, text documents, MCP's resources, a shell's chunks."""
    kind, source = block.get("type"), block.get("source")
    if kind == "document":
        return isinstance(source, dict) and source.get("type") == "text"
    return kind in ("search_result", "resource") or (kind is None and "stdout" in block)


def without_texts(block: Json) -> tuple[Json, list[str]]:
    """The structure, and the texts that were taken out of it."""
    texts: list[str] = []

    def take(text: str) -> str:
        texts.append(text)
        return ""

    return _changed(block, take), texts


def with_texts(block: Json, texts: Mapping[int, str], positions: Iterator[int]) -> Json:
    """Replaces bodies, visiting them in the order in which `without_texts` did."""
    changed: Json = _changed(block, lambda text: texts.get(next(positions), text))
    return changed


def _changed(value: Any, change: Callable[[str], str]) -> Any:
    if isinstance(value, list):
        return [_changed(item, change) for item in value]
    if not isinstance(value, dict):
        return value
    return {
        key: change(item) if _is_text(value, key) else _changed(item, change)
        for key, item in value.items()
    }


def _is_text(holder: Json, key: str) -> bool:
    if not (isinstance(text := holder[key], str) and text):
        return False
    if holder.get("type") == "text":
        return key in ("text", "data")
    return key in _TEXT_KEYS and not text.startswith("data:")
