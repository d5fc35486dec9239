"""How a piece is set in the block, and read back from it."""

import html
import re
from typing import NamedTuple

from ctxsvc.base.inline import spend, spend_copying
from ctxsvc.history.joining import without_closing

_KINDS = "prompt|card|past|passage"
_OUR_TAGS = re.compile(rf"<(?=\s*+/?\s*+(?:{_KINDS})\b)", re.IGNORECASE)
_OPENING = re.compile(rf'<((?:{_KINDS})(?:-[a-z]++)?) [a-z]++="([^"<]*+)"[^<>]*+>\n')


class Element(NamedTuple):
    tag: str
    name: str
    body: str  # as `escaped` gave it


def escaped(text: str) -> str:
    """The text cannot close its own element, and so cannot pose as another."""
    text = without_closing(text)
    return _OUR_TAGS.sub("&lt;", text) if "<" in text else text


def element(tag: str, text: str, **attributes: str) -> str:
    """The first attribute names it. An empty one is left out."""
    spend(len(text))  # the caller counts its tokens next
    given = "".join([f' {key}="{html.escape(each)}"' for key, each in attributes.items() if each])
    return f"<{tag}{given}>\n{escaped(text)}\n</{tag}>\n"


def elements(block: str, kind: str) -> list[Element]:
    """Those of a block's text that are of one kind, such as `card`, in order."""
    spend_copying(len(block))
    parts = _OPENING.split(block)
    return [
        Element(tag, html.unescape(name), rest.removesuffix(f"\n</{tag}>\n"))
        for tag, name, rest in zip(parts[1::3], parts[2::3], parts[3::3], strict=True)
        if tag.startswith(kind)
    ]
