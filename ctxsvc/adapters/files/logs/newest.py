"""Finds the newest session that a coding tool logged for a folder."""

import hashlib
import json
import os
import re
from collections import defaultdict
from collections.abc import Iterator
from contextlib import suppress
from pathlib import Path

from ctxsvc.adapters.files.logs.reading import read_saved
from ctxsvc.errors import InvalidArgument

_Session = list[Path]  # its own log, and those of its sub-agents

_LONGEST_NAME = 200  # of Claude Code's folder for a project. A longer one ends in a hash.
_LONGEST_HEADER = 2**20  # bytes
_SESSION_ID = re.compile(rb'"sessionId": ?"([\w-]+)"')


def newest_logs(project: Path) -> list[str]:
    """Of the last session there in which a model replied."""
    claude = _home("CLAUDE_CONFIG_DIR", Path.home() / ".claude") / "projects"
    codex = _home("CODEX_HOME", Path.home() / ".codex") / "sessions"
    gemini = _home("GEMINI_CLI_HOME", Path.home()) / ".gemini" / "tmp"
    sessions = [*_claudes(claude, project), *_codexs(codex, project), *_geminis(gemini, project)]
    for session in sorted(sessions, key=lambda files: max(map(_changed_at, files)), reverse=True):
        if any(map(_has_requests, session)):
            return list(map(str, session))
    example = next((folder for folder in (claude, codex, gemini) if folder.is_dir()), claude)
    raise InvalidArgument(
        f"Claude Code, Codex and Gemini CLI have no log of a session in {project}; "
        f"run this where you ran the tool, or give a folder of logs, such as {example}"
    )


def _home(variable: str, usual: Path) -> Path:
    return Path(os.environ.get(variable) or usual).expanduser()


def _claudes(projects: Path, project: Path) -> Iterator[_Session]:
    # JavaScript takes a character beyond the first plane for two.
    name = re.sub(r"[^a-zA-Z0-9]", lambda found: "-" * (1 + (found[0] > "\uffff")), str(project))
    pattern = name if len(name) <= _LONGEST_NAME else f"{name[:_LONGEST_NAME]}-*"
    for log in projects.glob(f"{pattern}/*.jsonl"):
        yield [log, *sorted(log.with_suffix("").glob("subagents/*.jsonl"))]


def _codexs(folder: Path, project: Path) -> Iterator[_Session]:
    sessions: defaultdict[str, _Session] = defaultdict(list)
    for log in sorted(folder.rglob("rollout-*.jsonl")):
        with suppress(OSError, ValueError, RecursionError), log.open("rb") as file:
            match json.loads(file.readline(_LONGEST_HEADER)):
                case {"payload": {"cwd": str(cwd)} as meta} if Path(cwd) == project:
                    sessions[str(meta.get("session_id") or log)].append(log)
    yield from sessions.values()


def _geminis(folder: Path, project: Path) -> Iterator[_Session]:
    project_hash = hashlib.sha256(os.fsencode(project)).hexdigest().encode()
    for log in folder.glob("*/chats/session-*.json*"):
        with suppress(OSError), log.open("rb") as file:
            if project_hash in (header := file.read(512)):
                id = _SESSION_ID.search(header)
                yield [log, *sorted(log.parent.glob(f"{id[1].decode()}/*.json*") if id else ())]


def _changed_at(log: Path) -> float:
    try:
        return log.stat().st_mtime
    except OSError:
        return 0


def _has_requests(log: Path) -> bool:
    try:
        return any(each.requests for each in read_saved(str(log)).conversations)
    except InvalidArgument:
        return False
