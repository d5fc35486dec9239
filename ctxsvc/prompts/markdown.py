"""The outline of a Markdown text: its sections, and the paragraph it opens with."""

import re
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, blockquote, html_block, table
from markdown_it.token import Token

from ctxsvc.base.cancellation import checkpoint

OPENING_LENGTH = 300

# Inline rules are slow, so they see only titles and the opening, and only this much of each.
_INLINE_LENGTH = 2_000
_MOST_UNMARKED_LINES = 32  # that go on with a quote
_LINE_END = re.compile(r"\r\n?|\n")
_ONLY_TAGS = re.compile(r"(?:</?[A-Za-z][\w-]*(?:\s[^<>]*|/)?>\s*)+")
_RAW_HTML = re.compile(r"<(?:!--|(?:pre|script|style)\b)", re.IGNORECASE)
# Any other tag is kept as text, as in List<T>.
_MARKUP_TAG = re.compile(
    r"<!--|</?(?:a|b|br|center|code|details|div|em|h[1-6]|i|img|kbd|p|small|span|strong|sub"
    r"|summary|sup|u)[\s/>]"
)
_NOT_PROSE = re.compile(r"\[(?:![A-Za-z]+|\[?_?TOC_?\]?)\]", re.IGNORECASE)


@dataclass(frozen=True, slots=True)
class Section:
    """`content[start:end]` is the heading and all under it, subsections included."""

    title: str
    level: int
    start: int
    end: int


def sections(content: str) -> list[Section]:
    """A section for each heading outside code, quotes and lists, in order."""
    tokens = _Headings()
    references = _parse(content, tokens)
    line_starts = [0, *(line_end.end() for line_end in _LINE_END.finditer(content))]
    headings = [
        (_plain(title, references), int(opening.tag[1]), line_starts[opening.map[0]])
        for opening, title in zip(tokens[::2], tokens[1::2], strict=True)
        if opening.map
    ]
    found: list[Section] = []
    end_of_level = [len(content)] * 7
    for title, level, start in reversed(headings):
        found.append(Section(title, level, start, end_of_level[level]))
        end_of_level[level:] = [start] * (7 - level)
    return found[::-1]


def opening_text(content: str) -> str:
    """The first paragraph with words in it, as plain text of at most OPENING_LENGTH characters.

    A text with no paragraph outside its lists opens with its first list item.
    """
    tokens: list[Token] = []
    references = _parse(content, tokens)
    first_item, list_depth = "", 0
    for index, token in enumerate(tokens):
        if token.tag == "li":
            list_depth += token.nesting
        elif token.type == "paragraph_open" and not (list_depth and first_item):
            text = _plain(tokens[index + 1], references)
            if _NOT_PROSE.match(text) or not any(map(str.isalnum, text)):
                continue
            if not list_depth:
                return _shortened(text)
            first_item = text
    return _shortened(first_item)


def _html(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Prompts wrap Markdown in tags like <rules>, which CommonMark would take for raw HTML."""
    start = state.bMarks[line] + state.tShift[line]
    if _RAW_HTML.match(state.src, start):
        return html_block(state, line, end_line, silent)
    if not _ONLY_TAGS.fullmatch(state.src, start, state.eMarks[line]):
        return False
    if not silent:
        state.line = line + 1
    return True


def _table(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Passes over a table. The library's rule would pad every row with the cells that it lacks."""
    if not table(state, line, end_line, True):
        return False
    if not silent:
        outer, state.parentType = state.parentType, "table"
        enders = state.md.block.ruler.getRules("blockquote")
        line += 2
        while line < end_line and state.sCount[line] >= state.blkIndent:
            is_row = not (state.isEmpty(line) or state.is_code_block(line))
            if not is_row or any(ends(state, line, end_line, True) for ends in enders):
                break
            line += 1
        state.line, state.parentType = line, outer
    return True


def _quote(state: StateBlock, line: int, end_line: int, silent: bool) -> bool:
    """Ends a quote where its marks begin again after lines with none.

    The library's rule looks through all that could belong to it, anew for each quote among them.
    """

    def is_marked(line: int) -> bool:
        return state.src.startswith(">", state.bMarks[line] + state.tShift[line])

    if silent or not is_marked(line):
        return blockquote(state, line, end_line, silent)
    stop = line + 1
    while stop < end_line and is_marked(stop):
        stop += 1
    last = min(end_line, stop + _MOST_UNMARKED_LINES)
    while stop < last and not (is_marked(stop) or state.isEmpty(stop)):
        stop += 1
    return blockquote(state, line, stop, silent)


class _Headings(list[Token]):
    """Keeps only the outer headings, each with its text, since a token takes 500 bytes."""

    def append(self, token: Token) -> None:
        checkpoint()
        is_heading = token.type == "heading_open" and token.level == 0
        if is_heading or len(self) % 2:
            super().append(token)


_BLOCKS = MarkdownIt("commonmark").enable("table")
_BLOCKS.block.ruler.at("html_block", _html, {"alt": ["paragraph", "reference", "blockquote"]})
_BLOCKS.block.ruler.at("table", _table, {"alt": ["paragraph", "reference"]})
_BLOCKS.block.ruler.at(
    "blockquote", _quote, {"alt": ["paragraph", "reference", "blockquote", "list"]}
)
_INLINE = MarkdownIt("commonmark").enable("strikethrough")


def _parse(content: str, into: list[Token]) -> dict[str, Any]:
    """Gives the link references."""
    references: dict[str, Any] = {}
    source = _LINE_END.sub("\n", content.removeprefix("\ufeff")).replace("\0", "\ufffd")
    _BLOCKS.block.parse(source, _BLOCKS, references, into)
    return references


def _plain(inline: Token, references: dict[str, Any]) -> str:
    checkpoint()
    parts = []
    for line in _INLINE.parseInline(inline.content[:_INLINE_LENGTH], references):
        for token in line.children or ():
            if token.type in ("softbreak", "hardbreak"):
                parts.append(" ")
            elif token.type == "html_inline" and _MARKUP_TAG.match(token.content):
                parts.append(" " if token.content.startswith("<br") else "")
            elif token.type != "image":
                parts.append(token.content)
    return " ".join("".join(parts).split())


def _shortened(text: str) -> str:
    if len(text) <= OPENING_LENGTH:
        return text
    # Some scripts have no spaces to cut at.
    space = text.rfind(" ", OPENING_LENGTH // 2, OPENING_LENGTH)
    return text[: space if space > 0 else OPENING_LENGTH - 1].rstrip(" ,;:") + "…"
