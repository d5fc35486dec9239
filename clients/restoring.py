"""Undoes the proxy's lossless rewriting, from nothing but what the model was shown."""

import json
from collections import defaultdict
from collections.abc import Iterator
from dataclasses import replace
from functools import cache
from typing import Any

from clients.provider.api import Block, Prompt
from tests.history.rebuilding import says_the_same


class Restorer:
    def __init__(self) -> None:
        # By the digest of the prompt up to the block, since a pointer leans on what precedes it.
        self._verdicts: dict[tuple[bytes, Block], bool] = {}

    def restored(self, sent: Prompt, shown: Prompt) -> Prompt:
        """`shown`, with the tool's own block wherever that can be rebuilt in full."""
        given, by_shape = set(sent.blocks), defaultdict(list)
        for block in sent.blocks:
            by_shape[_parts(block)[0]].append(block)
        blocks = list(shown.blocks)
        for at, block in enumerate(shown.blocks):
            if block not in given:
                alike = by_shape[_parts(block)[0]]
                blocks[at] = next((it for it in alike if self._rebuilds(shown, at, it)), block)
        return replace(shown, blocks=blocks)

    def _rebuilds(self, shown: Prompt, at: int, original: Block) -> bool:
        claim = shown.digests[at], original
        if claim not in self._verdicts:
            self._verdicts[claim] = _says_the_same(shown.blocks[at], original, shown.blocks[:at])
        return self._verdicts[claim]


def _says_the_same(block: Block, original: Block, before: list[Block]) -> bool:
    earlier = [text for each in before for text in _parts(each)[1]]
    for text, given in zip(_parts(block)[1], _parts(original)[1], strict=True):
        try:
            if text != given and not says_the_same(text, given, earlier):
                return False
        except (AssertionError, ValueError):  # such as a pointer that leads nowhere
            return False
        earlier.append(text)
    return True


@cache
def _parts(block: Block) -> tuple[str, list[str]]:
    """Its shape and ids, which no rewriting changes, and its other texts."""
    shape, texts = [], []
    for path, value in _leaves(json.loads(block.text), ""):
        if isinstance(value, str) and not path.endswith(("id", "type")):
            shape.append(path)
            texts.append(value)
        else:
            shape.append(f"{path}={value}")
    return " ".join(shape), texts


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, dict | list):
        for key, inner in value.items() if isinstance(value, dict) else enumerate(value):
            yield from _leaves(inner, f"{path}/{key}")
    else:
        yield path, value
