"""Finds the logs in a folder, and reads a file as whichever kind it is."""

import os
from collections import Counter
from collections.abc import Iterable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import islice
from pathlib import Path

from ctxsvc.adapters.files.conversations import ConversationFile, conversations_in
from ctxsvc.adapters.files.json_values import json_values
from ctxsvc.adapters.files.logs.claude import ClaudeLog
from ctxsvc.adapters.files.logs.codex import CodexLog
from ctxsvc.adapters.files.logs.gemini import GeminiLog
from ctxsvc.adapters.files.logs.log import Json, Log, objects
from ctxsvc.adapters.files.text import file_error, file_name, read_lines
from ctxsvc.errors import InvalidArgument

_LOGS: tuple[type[Log], ...] = ClaudeLog, CodexLog, GeminiLog
_OPENING_LINES = 50


@dataclass(frozen=True, slots=True)
class SavedFile:
    conversations: list[ConversationFile]
    unknown: Counter[str] = field(default_factory=Counter)  # skipped lines, by kind
    damage: InvalidArgument | None = None  # names the lines that could not be read
    is_unfinished: bool = False  # it ends in the middle of a line


def files_in(path: str, encoding: str | None = None) -> list[str]:
    """A file itself. Of a folder, the tools' logs, or failing those all of its JSON."""
    if path == "-" or not os.path.isdir(path):
        return [path]
    found = sorted(p for p in Path(path).rglob("*.json*") if p.suffix in (".json", ".jsonl"))
    files = [each for each in found if each.is_file()]
    # A tool keeps settings and credentials beside its logs, and those are not even opened.
    likely = [str(f) for f in files if f.suffix == ".jsonl" or f.name.startswith("session-")]
    verdicts = {file: _is_log(file, encoding) for file in likely}
    if any(verdicts.values()):
        return [file for file, is_log in verdicts.items() if is_log is not False]
    if not files:
        raise file_error(file_name(path), "has no .json or .jsonl file; give a folder of logs")
    return list(map(str, files))


def read_saved(path: str, encoding: str | None = None) -> SavedFile:
    """A tool's log, or any other file of conversations."""
    name, lines = file_name(path), list(read_lines(path, encoding))
    if _is_one_gemini_object(lines):
        lines = ["".join(lines) + "\n"]
    if (kind := _kind_of(lines[:_OPENING_LINES])) is None:
        return SavedFile(conversations_in("".join(lines), name))
    log, damaged = kind(), []
    for number, line in enumerate(lines, 1):
        try:
            for value in _objects_on(line):
                log.add(value)
        except (InvalidArgument, ValueError):
            damaged.append(number)
    # The tool may be writing it now.
    is_unfinished = damaged[-1:] == [len(lines)] and not lines[-1].endswith("\n")
    damage = _damage(name, damaged[:-1] if is_unfinished else damaged)
    return SavedFile(_conversations(log, name), log.unknown, damage, is_unfinished)


def _is_log(file: str, encoding: str | None) -> bool | None:
    """None if it is too damaged to tell."""
    try:
        opening = list(islice(read_lines(file, encoding), _OPENING_LINES))
        if _is_one_gemini_object(opening) or _kind_of(opening):
            return True
        _objects_on("".join(opening[:1]))
    except (InvalidArgument, ValueError):
        return None
    return False


def _is_one_gemini_object(lines: list[str]) -> bool:
    opening = "".join(lines[:3])
    return opening.startswith("{\n") and '"sessionId"' in opening and '"projectHash"' in opening


def _kind_of(lines: Iterable[str]) -> type[Log] | None:
    for line in lines:
        with suppress(InvalidArgument, ValueError):
            for value in _objects_on(line):
                if "role" in value:
                    return None
                if kind := next((each for each in _LOGS if each.recognises(value)), None):
                    return kind
    return None


def _objects_on(line: str) -> list[Json]:
    return objects([value for _, value in json_values(line, "")])


def _damage(name: str, numbers: list[int]) -> InvalidArgument | None:
    if not numbers:
        return None
    others = f", as are {len(numbers) - 1:,} more" if len(numbers) > 1 else ""
    return file_error(f"{name}, line {numbers[0]}", f"is damaged{others}; the rest was read")


def _conversations(log: Log, name: str) -> list[ConversationFile]:
    stretches = [stretch for stretch in log.finish() if stretch.requests]
    return [
        ConversationFile(
            messages=stretch.messages,
            system=stretch.system,
            tools=stretch.tools,
            source=f"{name}, part {number}" if len(stretches) > 1 else name,
            format=log.format,
            requests=stretch.requests,
            tool=log.tool,
        )
        for number, stretch in enumerate(stretches, 1)
    ]
