"""The files and folders that `replay` was given, and what went wrong in reading them."""

from collections import Counter, defaultdict
from dataclasses import replace
from typing import NamedTuple

from ctxsvc.adapters.files.conversations import ConversationFile
from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.adapters.files.logs.reading import files_in, read_saved
from ctxsvc.adapters.files.text import file_name, quoted
from ctxsvc.cli.common import counted
from ctxsvc.cli.conversations import chosen_among
from ctxsvc.errors import InvalidArgument

_MOST_KINDS = 5


class Failure(NamedTuple):
    source: str
    error: InvalidArgument
    line: str  # both, for people


class Logs:
    def __init__(self, paths: list[str], which: str | None, encoding: str | None) -> None:
        self._which, self._encoding = which, encoding
        self._unread: list[Failure] = []
        self._unreplayed: list[Failure] = []
        self._sources: defaultdict[str, list[str]] = defaultdict(list)  # by warning
        self._seen: set[LoggedRequest] = set()
        self.unknown: Counter[str] = Counter()  # skipped lines, by kind
        files = []
        for path in dict.fromkeys(paths):
            try:
                files += files_in(path, encoding)
            except InvalidArgument as error:
                self._fail_file(path, error)
        self.files = list(dict.fromkeys(files))

    @property
    def failures(self) -> list[Failure]:
        return [*self._unread, *self._unreplayed]

    def read(self, file: str) -> list[ConversationFile]:
        try:
            saved = read_saved(file, self._encoding)
            chosen = chosen_among(saved.conversations, file, self._which)
        except InvalidArgument as error:
            self._fail_file(file, error)
            return []
        self.unknown += saved.unknown
        if saved.damage:
            self._fail_file(file, saved.damage)
        if saved.is_unfinished:
            self.note(file_name(file), ["the last line is cut short, and was skipped"])
        return [each for each in map(self._without_repeats, chosen) if each.requests != []]

    def fail(self, source: str, error: InvalidArgument) -> None:
        self._unreplayed.append(Failure(source, error, f"{source}: {error}"))

    def note(self, source: str, warnings: list[str]) -> None:
        for warning in warnings:
            self._sources[warning].append(source)

    def warnings(self) -> list[str]:
        """Each once, since hundreds of conversations may name the same unknown model."""
        said = [
            f"{places[0] if len(places) == 1 else counted(len(places), 'conversation')}: {warning}"
            for warning, places in self._sources.items()
        ]
        if self.unknown:
            kinds = [f"{quoted(k)} ({n:,})" for k, n in self.unknown.most_common(_MOST_KINDS)]
            lines = counted(self.unknown.total(), "line")
            said.append(f"skipped {lines} of an unknown kind: {', '.join(kinds)}")
        return said

    def _fail_file(self, file: str, error: InvalidArgument) -> None:
        self._unread.append(Failure(file, error, str(error)))  # which names the file

    def _without_repeats(self, conversation: ConversationFile) -> ConversationFile:
        """A session that is resumed or forked copies its past into a new file."""
        if conversation.requests is None:
            return conversation
        new = [each for each in conversation.requests if each._replace(at=0) not in self._seen]
        self._seen.update(each._replace(at=0) for each in new if each.id)
        return replace(conversation, requests=new)
