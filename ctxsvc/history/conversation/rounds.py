"""Which call each result answers, and what a call says of itself."""

import re
from collections import deque
from functools import lru_cache
from typing import NamedTuple

from ctxsvc._core.messages import Call
from ctxsvc.history.conversation.entry import Entry

_PATH = re.compile(r'"(?:\w{0,16}[pP]ath|file|file_?name)"\s{0,8}:\s{0,8}"([^"]{1,400})"')

_READING_TOOL = re.compile("read|view|open|editor|getfile")
_READING_COMMAND = re.compile(r"(?=[cshnbtG])\b(?:cat|sed -n|head|nl|bat|type|Get-Content) ")
_SHELL = re.compile("bash|shell|exec|terminal|command|file|^sh$|^run|python")
_FILE_OR_COMMAND = re.compile(
    r'"(?:\w{0,16}(?:[pP]aths?|[fF]iles?)|file_?name|command|cmd|script)"\s{0,8}:'
    r"|\w\.(?:json[c5l]?|ipynb|lock)\b"
)


class Answered(NamedTuple):
    call: Call
    tool: str  # its plain name

    @property
    def reads_a_file(self) -> bool:
        return bool(_READING_TOOL.search(self.tool) or _READING_COMMAND.search(self.call.arguments))

    @property
    def may_show_a_file(self) -> bool:
        """Whether its call names one, or runs a shell."""
        return bool(_SHELL.search(self.tool) or _FILE_OR_COMMAND.search(self.call.arguments))


@lru_cache(maxsize=1024)
def plain_name(tool: str) -> str:
    """Without case, separators, or the name of the MCP server that has it."""
    return tool.rpartition("__")[2].lower().replace("_", "").replace("-", "")


def path_in(arguments: str) -> str | None:
    # The search backtracks at every quote, and most calls name no file.
    found = ("ath" in arguments or "file" in arguments) and _PATH.search(arguments)
    return found[1] if found else None


class Rounds:
    """Reads a conversation as far as it is asked to, and never again."""

    def __init__(self, entries: list[Entry]) -> None:
        self._entries = entries
        self._answered: list[tuple[Answered | None, ...]] = []
        # Gemini's ids are the tools' names, so several calls may wait under one.
        self._waiting: dict[str, deque[Call]] = {}

    @property
    def nbytes(self) -> int:
        return 100 * len(self._answered) + 700 * len(self._waiting)

    def answered_by(self, index: int) -> tuple[Answered | None, ...]:
        """For each result of that message. None if its call is not in the history."""
        for entry in self._entries[len(self._answered) : index + 1]:
            for call in entry.calls:
                self._waiting.pop(call.id, None)
            for call in entry.calls:
                self._waiting.setdefault(call.id, deque()).append(call)
            self._answered.append(tuple([self._take(result.ids[0]) for result in entry.results]))
        return self._answered[index]

    def _take(self, call_id: str) -> Answered | None:
        if (waiting := self._waiting.get(call_id)) is None:
            return None
        call = waiting.popleft()
        if not waiting:
            del self._waiting[call_id]
        return Answered(call, plain_name(call.name[:128]))
