"""The outline of a Markdown text: its sections, and the paragraph it opens with."""

import re
from dataclasses import dataclass
from typing import Any

from markdown_it import MarkdownIt
from markdown_it.rules_block import StateBlock, html_block
from markdown_it.token import Token

OPENING_LENGTH = 300

# Inline rules are slow, so they see only titles and the opening, and only this much of each.
_INLINE_LENGTH = 2_000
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
    tokens, references = _parse(content)
    line_starts = [0, *(line_end.end() for line_end in _LINE_END.finditer(content))]
    headings = [
        (_plain(tokens[index + 1], references), int(token.tag[1]), line_starts[token.map[0]])
        for index, token in enumerate(tokens)
        if token.type == "heading_open" and token.level == 0 and token.map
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
    tokens, references = _parse(content)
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


_BLOCKS = MarkdownIt("commonmark").enable("table").disable(["inline", "text_join"])
_BLOCKS.block.ruler.at("html_block", _html, {"alt": ["paragraph", "reference", "blockquote"]})
_INLINE = MarkdownIt("commonmark").enable("strikethrough")


def _parse(content: str) -> tuple[list[Token], dict[str, Any]]:
    references: dict[str, Any] = {}
    return _BLOCKS.parse(content.removeprefix("\ufeff"), references), references


def _plain(inline: Token, references: dict[str, Any]) -> str:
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
