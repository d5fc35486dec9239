"""What the model's next message shows that it needed from the history.

This measures presence, and not whether the task would have succeeded. It finds names by its own
rule, and not by the agent strategy's, which it is there to judge.
"""

import re
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from ctxsvc.base import jsontext
from ctxsvc.errors import InvalidArgument
from ctxsvc.history.conversation.entry import SYSTEM, Entry
from ctxsvc.replay.mentions import Mentions

_SHORTEST_LINE = 20
_WORD = re.compile(r"\w++(?:[./-]\w++)*+", re.ASCII)
_PATH = re.compile(r"/|^[\w-]{2,}\.[a-z]{1,4}$")
_ODD = re.compile(r"[A-Za-z0-9]_|_[A-Za-z]|[a-z][A-Z]|[A-Za-z]\d|\d[A-Za-z]")
_JOINS = re.compile(r"[./-]")


def names_of(text: str) -> set[str]:
    """Paths, and identifiers with an underscore, an inner capital or a digit."""
    names = set()
    for word in set(_WORD.findall(text)):
        if _PATH.search(word) and any(map(str.isalpha, word)):
            names.add(word)
        else:
            names.update(filter(_ODD.search, _JOINS.split(word)))
    return {name for name in names if len(name) >= 4}


class Needs(NamedTuple):
    names: list[str]  # that it uses, and that occurred earlier outside the system text and the task
    lines: list[str]  # of its calls' arguments, that it first saw in a tool result


class NeedFinder:
    """`given` is what the model always has: the system text and the task."""

    def __init__(self, entries: Sequence[Entry], given: str) -> None:
        self._entries = entries
        self._first = Mentions(["" if each.role is SYSTEM else each.text for each in entries]).first
        self._given = given

    def needs(self, start: int, end: int, arguments: Sequence[Any]) -> Needs:
        """For the reply that is messages `start` to `end`, and whose calls have those arguments."""
        said = "\n".join(entry.text for entry in self._entries[start:end])
        names = [n for n in names_of(said) if n not in self._given and self._first(n) < start]
        written = {line.strip() for text in _strings(arguments) for line in text.splitlines()}
        lines = [
            line
            for line in written
            if len(line) >= _SHORTEST_LINE
            and (first := self._first(line)) < start
            and self._entries[first].results
        ]
        return Needs(sorted(names), sorted(lines))


def _strings(arguments: Sequence[Any]) -> Iterator[str]:
    waiting = [_parsed(each) if isinstance(each, str) else each for each in arguments]
    while waiting:
        value = waiting.pop()
        if isinstance(value, str):
            yield value
        elif isinstance(value, list | dict):
            waiting += value.values() if isinstance(value, dict) else value


def _parsed(text: str) -> Any:
    try:
        return jsontext.loads(text.encode(errors="replace"))
    except InvalidArgument:
        return text
