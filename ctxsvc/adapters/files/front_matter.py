"""The front matter of a Markdown file, read as its author meant it.

Much of it is not valid YAML, and YAML misreads some of the rest: `name: 007` becomes 7 and
`description: Fix #12` loses its end. So entries are split by line and stay text. YAML reads only
quoted and block values, as events, which never expands an alias.
"""

import re
import textwrap
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import yaml

_OPENING = re.compile(r"\s*?^---+[ \t]*(?:ya?ml)?\n", re.MULTILINE)
_CLOSING = re.compile(r"^(?:---+|\.\.\.)[ \t]*$", re.MULTILINE)
_FIRST_GAP = re.compile(r"^(?:[ \t]*$|(?=#))", re.MULTILINE)
_ENTRY = re.compile(r"""["']?([^\W\d][\w.-]*(?: \w+)?)["']?[ \t\xa0]*[:：](?!//)(.*)""")
_USUAL_KEYS = frozenset(
    {"name", "description", "summary", "priority", "alwaysapply", "title", "globs", "applyto"}
)
_PROSE_KEYS = frozenset({"description", "summary"})
_BLOCK_START = re.compile(r"[|>][-+\d]{0,2}[ \t]*(?:#.*)?(?:\n|$)")
_ANCHOR = re.compile(r"&([\w-]+)\s+")
_COMMENT = re.compile(r"(?:^|\s)#(?:\s.*)?$")
# In prose a lone # is more likely meant, unless it is set apart.
_COMMENT_IN_PROSE = re.compile(r"(?:^|\s\s)#(?:\s.*)?$")
_QUOTES = {'"': '"', "'": "'", "“": "”", "‘": "’"}


def split_front_matter(text: str) -> tuple[dict[str, str], str]:
    """The entries and the body of a text whose lines end in "\\n".

    Keys are in lower case without separators, so `alwaysApply` and `always_apply` are one.
    """
    opening = _OPENING.match(text)
    if not opening:
        return {}, text
    start = opening.end()
    # Where the closing line was forgotten, the entries stop at the first gap or heading.
    for closing in (_CLOSING.search(text, start), _FIRST_GAP.search(text, start)):
        if not closing:
            continue
        lines = textwrap.dedent(text[start : closing.start()]).split("\n")
        if _is_front_matter(lines, closed=closing.re is _CLOSING):
            return _entries(lines), re.sub(r"\A(?:[ \t]*\n)+", "", text[closing.end() :])
    return {}, text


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
        return usual or (closed and all(key[0].islower() for key in keys))
    # A value may wrap with no indent, but a heading over loose lines is a body.
    return usual and not any(line.startswith("#") for line in lines[: lines.index(stray[-1])])


def _plain_key(key: str) -> str:
    return re.sub(r"[-_ ]", "", key).lower()


def _entries(lines: Iterable[str]) -> dict[str, str]:
    written: dict[str, list[str]] = {}
    current: list[str] = []
    for line in lines:
        if entry := _ENTRY.match(line):
            current = written[_plain_key(entry[1])] = [entry[2]]
        elif not line.startswith("#"):
            current.append(line)
    entries: dict[str, str] = {}
    aliases: dict[str, str] = {}
    for key, parts in written.items():
        source = "\n".join(parts).strip()
        if anchor := _ANCHOR.match(source):
            source = source[anchor.end() :]
        entries[key] = aliases.get(source) or _value(source, prose=key in _PROSE_KEYS)
        if anchor:
            aliases[f"*{anchor[1]}"] = entries[key]
    return entries


def _value(source: str, *, prose: bool) -> str:
    block = _BLOCK_START.match(source)
    if block or source.startswith(("'", '"')):
        with suppress(yaml.YAMLError, ValueError, OverflowError):
            match list(islice(yaml.parse(source, Loader=yaml.BaseLoader), 2, 6)):
                case [yaml.ScalarEvent(value=str(value)), _, yaml.StreamEndEvent()]:
                    # An emoji escaped as in JSON arrives as two halves.
                    return value.encode("utf-16", "surrogatepass").decode("utf-16").strip()
    if block:
        return " ".join(source[block.end() :].split())
    comment = _COMMENT_IN_PROSE if prose else _COMMENT
    value = " ".join(" ".join(comment.sub("", line) for line in source.split("\n")).split())
    if len(value) > 1 and _QUOTES.get(value[0]) == value[-1]:
        return value[1:-1].strip()
    return "" if value in ("~", "null") else value
