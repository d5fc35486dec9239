"""Finds the few options that matter among a tool's arguments, most of which are unknown."""

from collections.abc import Iterator
from itertools import takewhile
from typing import NamedTuple


class Option(NamedTuple):
    value: str
    start: int
    stop: int


def before_dashes(arguments: list[str]) -> list[str]:
    """What follows `--` is never an option."""
    return list(takewhile(lambda word: word != "--", arguments))


def options(arguments: list[str], *names: str) -> Iterator[Option]:
    """Each use of an option that takes a value, as in `--name x`, `--name=x` or `-nx`."""
    words = before_dashes(arguments)
    for at, word in enumerate(words):
        name, _, value = word.partition("=")
        if word in names:
            if at + 1 < len(words):
                yield Option(words[at + 1], at, at + 2)
        elif name in names:
            yield Option(value, at, at + 1)
        elif word[:2] in names:
            yield Option(word[2:], at, at + 1)


def last_value(arguments: list[str], *names: str) -> str | None:
    found = list(options(arguments, *names))
    return found[-1].value if found else None


def first_used(arguments: list[str], *names: str) -> str | None:
    used = (word.partition("=")[0] for word in before_dashes(arguments))
    return next((name for name in used if name in names), None)
