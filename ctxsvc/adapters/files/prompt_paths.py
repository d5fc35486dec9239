"""Which files under a folder may be prompts."""

import os
from collections import deque
from pathlib import Path

from ctxsvc.adapters.files.text import file_error, file_name

_EXTENSIONS = (".md", ".mdc", ".markdown")
# AppleDouble files, and the lock files of Emacs and Office.
_DROPPINGS = ("._", ".#", "~$", ".~")
_TOOL_FOLDERS = frozenset(
    {".git", ".hg", ".svn", ".jj", "node_modules", "site-packages", ".venv", ".tox", ".nox"}
    | {"__pycache__", ".pytest_cache", "__MACOSX", ".AppleDouble", ".ipynb_checkpoints"}
    | {".history", ".trash", ".Trash", ".obsidian"}
)
# What marks a virtual environment or a cache, whatever it is called.
_TOOL_MARKS = frozenset({"pyvenv.cfg", "conda-meta", "CACHEDIR.TAG"})


def prompt_paths(root: Path) -> list[Path]:
    """The Markdown under `root`, relative to it and sorted. One with several names comes once."""
    real_root = root.resolve()
    # A link to a folder above the root would lead back in, through everything beside it.
    seen = {real_root, *real_root.parents}
    found: list[Path] = []
    waiting = deque([root])
    while waiting:
        path = waiting.popleft()
        if path is not root:
            if (real := Path(os.path.realpath(path))) in seen:
                continue
            seen.add(real)
        if path is not root and not os.path.isdir(path):
            found.append(path)
            continue
        for entry in _entries(path, is_root=path is root):
            # Links wait until last, so that a file is known by its own name.
            (waiting.append if entry.is_symlink() else waiting.appendleft)(path / entry.name)
    return sorted((path.relative_to(root) for path in found), key=lambda path: path.parts)


def is_skill(path: Path) -> bool:
    """Outside a skills folder only capitals count: skill.md may be a prompt about skill."""
    if path.stem.upper() != "SKILL":
        return False
    return path.stem == "SKILL" or path.absolute().parent.parent.name.lower() == "skills"


def is_markdown(name: str) -> bool:
    return name.lower().endswith(_EXTENSIONS)


def is_always_read(path: Path) -> bool:
    """Copilot sends this file with every request."""
    folder, name = os.path.split(os.path.abspath(path).lower())
    return (os.path.basename(folder), name) == (".github", "copilot-instructions.md")


def is_steering(path: Path) -> bool:
    """Kiro sends these with every request, unless their front matter says otherwise."""
    return "/.kiro/steering/" in Path(os.path.abspath(path)).as_posix().lower()


def _entries(folder: Path, *, is_root: bool) -> list[os.DirEntry[str]]:
    try:
        with os.scandir(folder) as listing:
            entries = sorted(listing, key=lambda entry: entry.name)
    except OSError as error:
        raise file_error(
            file_name(folder), f"cannot be read ({error.strerror}); check its permissions"
        ) from None
    if not is_root and any(entry.name in _TOOL_MARKS for entry in entries):
        return []
    return [entry for entry in entries if _is_wanted(entry)]


def _is_wanted(entry: os.DirEntry[str]) -> bool:
    if os.path.isdir(entry):
        return entry.name not in _TOOL_FOLDERS
    name = entry.name.lower()
    return is_markdown(name) and not name.startswith(_DROPPINGS) and os.path.isfile(entry)
