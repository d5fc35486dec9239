"""Prompts from a Markdown file, or a folder of them."""

import dataclasses
import os
import re
import unicodedata
import warnings
from collections import Counter
from pathlib import Path

from ctxsvc.adapters.files.front_matter import GLOB_KEYS, PROMPT_KEYS, split_front_matter
from ctxsvc.adapters.files.prompt_paths import (
    is_always_read,
    is_markdown,
    is_skill,
    is_steering,
    prompt_paths,
)
from ctxsvc.adapters.files.text import (
    checked_encoding,
    file_error,
    file_name,
    open_bytes,
    quoted,
    read_text,
)
from ctxsvc.base.checks import kind_of
from ctxsvc.errors import InvalidArgument, invalid
from ctxsvc.prompts.markdown import opening_text, sections
from ctxsvc.prompts.prompt import ALWAYS, Prompt

_PRIORITY_WORDS = {"": 5, "low": 3, "medium": 5, "normal": 5, "high": 7, "critical": 9}
_PRIORITY = re.compile(r"\+?0*(10|[1-9])(?:[.,]0*)?")
_INCLUSIONS = ("always", "filematch", "auto", "manual")
_MOST_NAMED = 5
_TRUE, _FALSE = ("true", "yes", "on", "1"), ("", "false", "no", "off", "0")


def load_prompts(folder: str | os.PathLike[str], *, encoding: str | None = None) -> list[Prompt]:
    """The Markdown files under `folder` as prompts with unique names, in order of path.

    `folder` may also be one Markdown file. Front matter gives the name, summary, priority and
    globs. Without it the name is the file's path under `folder`, less its extension, and the
    summary is the opening text. Chapters are headings.
    `encoding` is that of every file. Without it, each file's own is detected.
    """
    if not isinstance(folder, str | os.PathLike):
        raise invalid("folder", f"is {kind_of(folder)}; give a path")
    root, encoding = Path(folder), checked_encoding(encoding)
    if os.path.isfile(root) and is_markdown(root.name):
        return [_load(root.parent, Path(root.name), encoding)]
    if not os.path.isdir(folder):
        problem = "is not a folder or a .md file" if os.path.exists(folder) else "does not exist"
        raise file_error(file_name(folder), f"{problem}; give Markdown, or a folder of it")
    paths = _without_supporting_files(root, prompt_paths(root), encoding)
    prompts = [_load(root, path, encoding) for path in paths]
    choices = [[p.name, *_path_names(root, path)] for p, path in zip(prompts, paths, strict=True)]
    return [
        prompt if name == prompt.name else dataclasses.replace(prompt, name=name)
        for prompt, name in zip(prompts, _unique(choices), strict=True)
    ]


def _without_supporting_files(root: Path, paths: list[Path], encoding: str | None) -> list[Path]:
    """A skill's folder holds its references too, which are not prompts unless they say so."""
    skills = {path.parent for path in paths if is_skill(root / path)}
    kept = [
        p for p in paths if skills.isdisjoint(p.parents) or _declares_a_prompt(root / p, encoding)
    ]
    # A root with more prompts than its own skill may be a collection, whose plain files are wanted.
    inner = skills - {Path()}
    hidden = sorted(path for path in set(paths) - set(kept) if inner.isdisjoint(path.parents))
    if hidden and len(kept) > 1:
        more = f" and {len(hidden) - _MOST_NAMED} more" if len(hidden) > _MOST_NAMED else ""
        warnings.warn(
            f"{file_name(root)}: left out {', '.join(map(file_name, hidden[:_MOST_NAMED]))}{more}, "
            "as supporting its SKILL.md; to load one, give it front matter with a name",
            stacklevel=3,
        )
    return kept


def _declares_a_prompt(file: Path, encoding: str | None) -> bool:
    if is_skill(file) or is_always_read(file) or file.suffix.lower() == ".mdc":
        return True
    try:
        return not PROMPT_KEYS.isdisjoint(_read(file, encoding)[0])
    except InvalidArgument:
        # A fault matters only in a file that may have front matter, where loading reports it.
        with open_bytes(file) as stream:
            return b"---" in stream.readline(80)


def _read(file: Path, encoding: str | None) -> tuple[dict[str, str], str]:
    return split_front_matter(read_text(file, encoding), file_name(file))


def _load(root: Path, path: Path, encoding: str | None) -> Prompt:
    entries, body = _read(root / path, encoding)
    summary = entries.get("description") or entries.get("summary") or ""
    summary = f"{summary} {entries.get('whentouse', '')}".strip() or opening_text(body)
    file, trigger = file_name(root / path), _bare(entries.get("trigger", ""))
    priority = _priority(entries, file)
    inclusion = _inclusion(entries, root / path)
    is_always = (
        _flag(entries, "alwaysApply", file) or trigger == "always_on" or inclusion == "always"
    )
    is_manual = _flag(entries, "disable-model-invocation", file) or "manual" in (trigger, inclusion)
    try:
        return Prompt(
            " ".join(entries.get("name", "").split()) or _path_names(root, path)[0],
            body,
            summary=" ".join(summary.split()),
            chapters=[section.title for section in sections(body) if section.title],
            priority=ALWAYS if is_always or is_always_read(root / path) else priority,
            globs=[entries[key] for key in GLOB_KEYS if key in entries],
            manual=is_manual and not is_always,
            triggers=[
                t for each in entries.get("triggers", "").splitlines() if (t := each.strip())
            ],
        )
    except InvalidArgument as error:
        raise file_error(file, str(error)) from None


def _priority(entries: dict[str, str], file: str) -> int:
    written = entries.get("priority", "")
    number = _PRIORITY.fullmatch(_bare(written))
    if number:
        return int(number[1])
    if _bare(written) not in _PRIORITY_WORDS:
        # Other tools have other scales, some of which run the other way.
        _warn_ignored(file, "priority", written, f"a whole number from 1 to {ALWAYS}")
    return _PRIORITY_WORDS.get(_bare(written), _PRIORITY_WORDS[""])


def _inclusion(entries: dict[str, str], path: Path) -> str:
    written = entries.get("inclusion", "")
    mode = re.sub(r"[-_ ]", "", _bare(written))
    if mode and mode not in _INCLUSIONS:
        _warn_ignored(file_name(path), "inclusion", written, "always, fileMatch, auto or manual")
    is_always_by_default = is_steering(path) and "filematchpattern" not in entries
    return mode or ("always" if is_always_by_default else "")


def _warn_ignored(file: str, key: str, written: str, wanted: str) -> None:
    warnings.warn(
        f"{file}: {key} is {quoted(written)}, so it was ignored; give {wanted}", stacklevel=1
    )


def _flag(entries: dict[str, str], key: str, file: str) -> bool:
    written = entries.get(key.replace("-", "").lower(), "")
    if _bare(written) not in _TRUE + _FALSE:
        raise InvalidArgument(f"{file}: {key} is {quoted(written)}; give true or false", field=key)
    return _bare(written) in _TRUE


def _bare(value: str) -> str:
    """A one-word value without a comment or a comma after it."""
    return unicodedata.normalize("NFKC", value).partition("#")[0].strip(" ,;").lower()


def _path_names(root: Path, path: Path) -> list[str]:
    """The names that a file's place gives it, the plainest first."""
    names = [path.with_suffix("").as_posix(), path.as_posix()]
    if is_skill(root / path):
        skill = path.parent if path.parent.name else Path(root.resolve().name or path.stem)
        names = [skill.name, skill.as_posix(), *names]
    # macOS stores accents apart from their letters, and Linux allows any bytes.
    readable = (os.fsencode(name).decode(errors="replace") for name in names)
    return [unicodedata.normalize("NFC", name) for name in readable]


def _unique(choices: list[list[str]]) -> list[str]:
    """One name from each list. Prompts that want the same name all move on to their next."""
    remaining = [list(dict.fromkeys(names)) for names in choices]
    while True:
        wanted = Counter(names[0] for names in remaining)
        movable = [names for names in remaining if wanted[names[0]] > 1 and len(names) > 1]
        if not movable:
            break
        for names in movable:
            del names[0]
    # Two paths can still read the same, where they differ only in how an accent is stored.
    taken: dict[str, None] = {}
    for name, *_ in remaining:
        unique, copy = name, 1
        while unique in taken or (copy > 1 and unique in wanted):
            copy += 1
            unique = f"{name} ({copy})"
        taken[unique] = None
    return list(taken)
