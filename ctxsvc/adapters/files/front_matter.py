"""The front matter of a Markdown file, read as its author meant it.

Much of it is not valid YAML, and YAML misreads some of the rest: `name: 007` becomes 7 and
`description: Fix #12` loses its end. So entries are split by line and stay text. YAML reads only
quoted and block values and JSON, as events, which never expands an alias.
"""

import re
import textwrap
import tomllib
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import yaml

from ctxsvc.adapters.files.text import file_error
from ctxsvc.prompts.globs import split_globs

PROMPT_KEYS = frozenset(
    {"name", "description", "summary", "priority", "alwaysapply", "globs", "applyto"}
    | {"inclusion", "filematchpattern", "triggers", "whentouse"}
)
# As Cursor and Windsurf, Copilot, Claude Code and Kiro name the files that a rule is for.
GLOB_KEYS = ("globs", "applyto", "paths", "filematchpattern")
_LIST_KEYS = (*GLOB_KEYS, "triggers")

# A licence or a note to a linter may come first.
_OPENING = re.compile(
    r"(?>\s*<!--.*?-->)*+\s*?^---+[ \t]*(?:ya?ml|json)?\n", re.MULTILINE | re.DOTALL
)
_TOML = re.compile(r"\s*+\+\+\+[ \t]*\n(.*?)^\+\+\+[ \t]*$(?:[ \t]*\n)*", re.MULTILINE | re.DOTALL)
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_FIRST_GAP = re.compile(r"^(?:[ \t]*$|(?=#))", re.MULTILINE)
_ENTRY = re.compile(r"""["']?([^\W\d][\w.-]*(?: \w+)?)["']?[ \t\xa0]*[:：](?!//)(.*)""")
_USUAL_KEYS = PROMPT_KEYS | {"title"}
# Only these end a description that wraps with no indent, since its examples have lines like
# "user: hello".
_KNOWN_KEYS = _USUAL_KEYS | {"model", "color", "tools", "allowedtools", "argumenthint"}
_KNOWN_KEYS |= {"tags", "version", "author", "license", "metadata"}
_KNOWN_KEYS |= {"paths", "trigger", "disablemodelinvocation"}
_KEY_IN_BRACES = re.compile(r"""[{,]\s*["']?([\w-]+)["']?\s*:""")
# YAML takes longer for each level that is open.
_DEEPEST = 32
_PROSE_KEYS = frozenset({"description", "summary", "whentouse"})
_BLOCK_START = re.compile(r"[|>][-+\d]{0,2}[ \t]*(?:#.*)?(?:\n|$)")
_ANCHOR = re.compile(r"&([\w-]+)\s+")
_COMMENT = re.compile(r"(?:^|\s)#(?:\s.*)?$")
# In prose a lone # is more likely meant, unless it is set apart.
_COMMENT_IN_PROSE = re.compile(r"(?:^|\s\s)#(?:\s.*)?$")
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}


def split_front_matter(text: str, file: str) -> tuple[dict[str, str], str]:
    """The entries and the body of a text whose lines end in "\\n".

    Keys are in lower case without separators, so `alwaysApply` and `always_apply` are one.
    Under `GLOB_KEYS` and `triggers`, a list is given as one item a line. `file` is for errors.
    """
    if toml := _TOML.match(text):
        with suppress(ValueError, RecursionError):
            return _toml_entries(toml[1]), text[toml.end() :]
    opening = _OPENING.match(text)
    if not opening:
        return {}, text
    start = opening.end()
    # Where the closing line was forgotten, the entries stop at the first gap or heading.
    for closing in (_CLOSING.search(text, start), _FIRST_GAP.search(text, start)):
        if not closing:
            continue
        source, closed = textwrap.dedent(text[start : closing.start()]), closing.re is _CLOSING
        body = re.sub(r"\A(?:[ \t]*\n)+", "", text[closing.end() :])
        if closed and _is_json(source):
            return _json_entries(source, file), body
        if _is_front_matter(lines := source.split("\n"), closed=closed):
            return _entries(lines), body
    return {}, text


def _toml_entries(source: str) -> dict[str, str]:
    entries = {}
    for key, value in tomllib.loads(source).items():
        if isinstance(value, list) and _plain_key(key) in _LIST_KEYS:
            entries[_plain_key(key)] = "\n".join(map(str, value))
        elif isinstance(value, str | int | float):
            entries[_plain_key(key)] = str(value)
    return entries


def _is_json(source: str) -> bool:
    keys = map(_plain_key, _KEY_IN_BRACES.findall(source))
    return source.lstrip().startswith("{") and not _KNOWN_KEYS.isdisjoint(keys)


def _json_entries(source: str, file: str) -> dict[str, str]:
    """YAML reads JSON too, and forgives a trailing comma or a bare key."""
    items: list[str] = []
    depth = 0
    try:
        for event in yaml.parse(source.replace("\t", " "), Loader=yaml.BaseLoader):
            if depth == 1 and isinstance(event, yaml.ScalarEvent):
                is_null = event.value == "null" and not event.style
                items.append("" if is_null else _whole_characters(event.value))
            elif depth == 1 and isinstance(event, yaml.NodeEvent):
                items.append("")
            elif depth == 2 and isinstance(event, yaml.ScalarEvent) and _is_in_list(items):
                items[-1] += f"{_whole_characters(event.value)}\n"
            depth += isinstance(event, yaml.CollectionStartEvent)
            depth -= isinstance(event, yaml.CollectionEndEvent)
            if depth > _DEEPEST:
                raise ValueError
        return dict(zip(map(_plain_key, items[::2]), items[1::2], strict=True))
    except (yaml.YAMLError, ValueError, OverflowError):
        raise file_error(
            file, "has front matter that is not valid JSON, or nests too deep; correct it"
        ) from None


def _is_in_list(items: list[str]) -> bool:
    return len(items) % 2 == 0 and _plain_key(items[-2][:80]) in _LIST_KEYS


def _is_front_matter(lines: list[str], *, closed: bool) -> bool:
    """Tells entries from the prose that follows a horizontal rule."""
    if not "".join(lines).strip():
        return closed
    meant = [line for line in lines if line.strip() and not line.startswith("#")]
    if not meant or not _ENTRY.match(meant[0]):
        return False
    keys = [entry[1] for line in meant if (entry := _ENTRY.match(line))]
    usual = any(_plain_key(key) in _USUAL_KEYS for key in keys)
    stray = [line for line in meant if line[0] not in " \t-]}" and not _ENTRY.match(line)]
    if not stray:
        return usual or (closed and all(k[0].islower() or k.lower() in _KNOWN_KEYS for k in keys))
    # A value may wrap with no indent, but a heading over loose lines is a body.
    above = lines[: lines.index(stray[-1])]
    heading = next((at for at, line in enumerate(above) if line.startswith("#")), None)
    return usual and (heading is None or (closed and _is_in_description(lines, heading)))


def _is_in_description(lines: list[str], heading: int) -> bool:
    """Tells a description with a heading in it from a body that goes on to a horizontal rule."""
    known = [key for key in map(_key_of, lines[:heading]) if key in _KNOWN_KEYS]
    if not known or known[-1] not in _PROSE_KEYS:
        return False
    last = next(line for line in reversed(lines) if line.strip())
    # A body starts with a title, and a rule has a blank line above it.
    return _key_of(last) in _KNOWN_KEYS or (lines[heading].startswith("##") and last == lines[-2])


def _key_of(line: str) -> str | None:
    entry = _ENTRY.match(line)
    return entry and _plain_key(entry[1])


def _plain_key(key: str) -> str:
    return re.sub(r"[-_ ]", "", key).lower()


def _lines_by_key(lines: Iterable[str]) -> dict[str, list[str]]:
    written: dict[str, list[str]] = {}
    current: list[str] = []
    headings: list[str] = []
    is_prose = is_loose = False
    for line in lines:
        entry = _ENTRY.match(line)
        if entry and (not is_loose or _key_of(line) in _KNOWN_KEYS):
            current = written[key := _plain_key(entry[1])] = [entry[2]]
            headings, is_prose, is_loose = [], key in _PROSE_KEYS, False
        elif line.startswith("#"):
            # It is a comment, unless the prose goes on under it.
            headings += [line] if is_prose and line.startswith("##") else []
        elif is_prose and line[:1].strip():
            is_loose = is_loose or bool(headings) or (len(current) > 1 and not current[-1].strip())
            current += [*headings, line]
            headings = []
        else:
            current.append(line)
    return written


def _entries(lines: Iterable[str]) -> dict[str, str]:
    entries: dict[str, str] = {}
    aliases: dict[str, str] = {}
    for key, parts in _lines_by_key(lines).items():
        source = "\n".join(parts).strip()
        if anchor := _ANCHOR.match(source):
            source = source[anchor.end() :]
        value = _list(source) if key in _LIST_KEYS else _value(source, prose=key in _PROSE_KEYS)
        entries[key] = aliases.get(source) or value
        if anchor:
            aliases[f"*{anchor[1]}"] = entries[key]
    return entries


def _value(source: str, *, prose: bool) -> str:
    block = _BLOCK_START.match(source)
    if block or source.startswith(("'", '"')):
        with suppress(yaml.YAMLError, ValueError, OverflowError):
            match list(islice(yaml.parse(source, Loader=yaml.BaseLoader), 2, 6)):
                case [yaml.ScalarEvent(value=str(value)), _, yaml.StreamEndEvent()]:
                    return _whole_characters(value)
    if block:
        return " ".join(source[block.end() :].split())
    comment = _COMMENT_IN_PROSE if prose else _COMMENT
    value = " ".join(" ".join(comment.sub("", line) for line in source.split("\n")).split())
    if len(value) > 1 and _QUOTES.get(value[0]) == value[-1]:
        return value[1:-1].strip()
    return "" if value in ("~", "null") else value


def _list(source: str) -> str:
    """YAML would take a bare `*.py` for an alias, so no form of list is left to it."""
    if block := _BLOCK_START.match(source):
        source = source[block.end() :]
    lines = (_COMMENT.sub("", line).strip().removeprefix("- ") for line in source.split("\n"))
    text = "\n".join(lines).strip()
    if text.startswith("[") and text.endswith("]"):
        text = text[1:-1]
    globs = (glob.strip(" \"'“”‘’`").replace("\\\\", "\\") for glob in split_globs(text))
    return "\n".join(glob for glob in globs if glob not in ("", "~", "null"))


def _whole_characters(value: str) -> str:
    """An emoji escaped as in JSON arrives as two halves."""
    return value.encode("utf-16", "surrogatepass").decode("utf-16").strip()
