"""Finds the instructions that reach a model in other ways than the user's own words."""

import re
from bisect import bisect_left
from collections.abc import Container, Hashable, Mapping, Sequence
from typing import NamedTuple

from ctxsvc.history.conversation.entry import MODEL, SYSTEM, Edit, Entry
from ctxsvc.history.conversation.rounds import Answered, Rounds, path_in, plain_name
from ctxsvc.history.conversation.standing_table import (
    ACKNOWLEDGEMENT,
    INNER_CALL,
    KINDS,
    UNCHANGED,
    Kind,
)

_LOOKED_AT = 64  # of each kind, so that a cut costs the same however many there are
_SHORT = 500  # characters, of a call that only reads and of a result that only points
_MOST_PASTES = 4
_ACKNOWLEDGEMENT_TOKENS = 64

_BY_TOOL = {tool: kind for kind in KINDS for tool in kind.tools}
_RESULTS = tuple(opening for kind in KINDS for opening in kind.results)
_MESSAGES = tuple(opening for kind in KINDS for opening in kind.messages)
_FILES = [(kind, re.compile(rf"(?:{kind.files})(?![\w.])")) for kind in KINDS if kind.files]
_UNCHANGED, _ACKNOWLEDGEMENT = re.compile(UNCHANGED, re.DOTALL), re.compile(ACKNOWLEDGEMENT)
_INNER_CALL = re.compile(INNER_CALL)
_KEPT_TOOL, _PASTE = Kind("a result of one of keep_tools"), Kind("files that were pasted")
_POINTED_AT = Kind("a result that a later one points at")


class Instruction(NamedTuple):
    index: int  # type: ignore[assignment]
    result: int  # its place in the message, or -1 for the message's own text
    kind: Kind
    key: Hashable  # a later one with the same key replaces it

    def is_whole(self, entries: Sequence[Entry], marks: bytearray, edit: Edit | None) -> bool:
        if not marks[self.index]:
            return False
        if edit is None or self.result < 0:
            return edit is None or not edit.parts
        bodies = entries[self.index].bodies
        return all(bodies[position].result != self.result for position, _ in edit.bodies)


class Standing:
    """Reads a conversation as far as it is asked to, and never again."""

    def __init__(self, entries: list[Entry], rounds: Rounds) -> None:
        self._entries, self._rounds, self._read_to = entries, rounds, 0
        self._found: dict[Kind, list[Instruction]] = {kind: [] for kind in KINDS}
        self._by_tool: dict[str, list[Instruction]] = {}
        self._newest_read: dict[tuple[str, str], Instruction] = {}
        self._pointers: list[tuple[int, Instruction]] = []
        self._pastes: list[tuple[int, Instruction]] = []  # with the reply that shows each to be one
        self._first_call: int | None = None

    @property
    def nbytes(self) -> int:
        return 400 * self._read_to

    def instructions(
        self, end: int, keep_tools: Sequence[str], most: int = _LOOKED_AT
    ) -> list[Instruction]:
        """Of the first `end` messages, the most wanted first."""
        self._read(end)
        names = {plain_name(name) for name in keep_tools}
        lists = [self._by_tool.get(name, []) for name in sorted(names)] + [*self._found.values()]
        wanted: dict[Hashable, Instruction] = {}
        for found in lists:
            count = bisect_left(found, (end,))
            for each in reversed(found[max(0, count - most) : count]):
                wanted.setdefault(each.key, each)
        return list(wanted.values())

    def pointed_at(self, start: int, end: int) -> list[Instruction]:
        """The results that the messages in that span say are still current."""
        return [target for _, target in self._pointers_in(start, end)]

    def first_dangling(
        self, start: int, end: int, kept: Container[int], edits: Mapping[int, Edit]
    ) -> int | None:
        """The first message in that span which points at an earlier result that was cut."""
        for index, target in self._pointers_in(start, end):
            if target.index < start and (target.index not in kept or target.index in edits):
                return index
        return None

    def _pointers_in(self, start: int, end: int) -> list[tuple[int, Instruction]]:
        self._read(end)
        pointers = self._pointers
        return pointers[bisect_left(pointers, (start,)) : bisect_left(pointers, (end,))]

    def pasted_files(self, end: int) -> list[Instruction]:
        """Newest first. There are none once the model has a tool, which could read them again."""
        self._read(end)
        if self._first_call is not None and self._first_call < end:
            return []
        count = bisect_left(self._pastes, (end,))
        newest = [paste for _, paste in self._pastes[max(0, count - _MOST_PASTES) : count]][::-1]
        # An outline of other files has no fences, and matters less.
        return sorted(newest, key=lambda p: "```" not in self._entries[p.index].text)

    def _read(self, end: int) -> None:
        for index in range(self._read_to, end):
            entry = self._entries[index]
            if entry.results:
                for result, answered in enumerate(self._rounds.answered_by(index)):
                    if answered is not None:
                        self._read_result(index, result, answered)
            if entry.calls:
                self._first_call = index if self._first_call is None else self._first_call
            elif entry.role is MODEL:
                self._read_reply(index, entry)
            elif entry.has_own_content and entry.role is not SYSTEM:
                self._read_message(index, entry)
        self._read_to = max(self._read_to, end)

    def _read_result(self, index: int, result: int, answered: Answered) -> None:
        tool, arguments = answered.tool, answered.call.arguments
        text = ""
        for body in self._entries[index].bodies:
            if body.result == result and (text := body.text or ""):
                break
        own = Instruction(index, result, _KEPT_TOOL, (tool, arguments))
        if len(arguments) < _SHORT and (path := path_in(arguments)):
            if len(text) < _SHORT and _UNCHANGED.search(text):
                read = self._newest_read
                if target := read.get((tool, arguments)) or read.get((tool, path)):
                    self._pointers.append((index, target._replace(kind=_POINTED_AT)))
                    return
            self._newest_read[tool, arguments] = self._newest_read[tool, path] = own
        self._by_tool.setdefault(tool, []).append(own)
        for kind in _kinds_of_result(answered, text):
            # The same call may well be refused twice, for different reasons.
            key = kind if kind.only_newest else (own.key, text if kind.results else None)
            self._found[kind].append(own._replace(kind=kind, key=key))

    def _read_message(self, index: int, entry: Entry) -> None:
        text = entry.voices[1] if entry.voices else entry.text
        for start in (text, *[part.text for part in entry.parts]):
            if start.startswith(_MESSAGES):
                kind = next(kind for kind in KINDS if start.startswith(kind.messages))
                self._found[kind].append(Instruction(index, -1, kind, start))
                return

    def _read_reply(self, index: int, entry: Entry) -> None:
        is_brief = entry.tokens <= _ACKNOWLEDGEMENT_TOKENS and _ACKNOWLEDGEMENT.match(entry.text)
        if not (index and is_brief and self._first_call is None):
            return
        if (previous := self._entries[index - 1]).parts and previous.is_from_user:
            self._pastes.append((index, Instruction(index - 1, -1, _PASTE, index)))


def _kinds_of_result(answered: Answered, text: str) -> Sequence[Kind]:
    tool, arguments = answered.tool, answered.call.arguments
    # Gemini's results are objects with one key, such as `output` or `error`.
    opening = text[:200].partition('":"')[2] if text.startswith('{"') else text
    if opening.startswith(_RESULTS):
        return [next(kind for kind in KINDS if opening.startswith(kind.results))]
    if tool in _BY_TOOL:
        return [_BY_TOOL[tool]]
    if not arguments.startswith("{") and (inner := _inner_tools(arguments)):
        return [_BY_TOOL[name] for name in inner]
    if len(arguments) < _SHORT and answered.reads_a_file:
        return [kind for kind, files in _FILES if files.search(arguments)]
    return ()


def _inner_tools(arguments: str) -> list[str]:
    return sorted(_BY_TOOL.keys() & map(plain_name, _INNER_CALL.findall(arguments)))
