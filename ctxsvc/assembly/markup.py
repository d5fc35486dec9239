"""How a prompt or a card is set in the block."""

import html
import re

from ctxsvc.base.inline import spend

_OUR_TAGS = re.compile(r"<(?=\s*+/?\s*+(?:prompt|card)\b)", re.IGNORECASE)


def element(tag: str, attribute: str, name: str, text: str) -> str:
    """The text cannot close its own element, and so cannot pose as another."""
    spend(len(text))  # the caller counts its tokens next
    text = _OUR_TAGS.sub("&lt;", text) if "<" in text else text
    return f'<{tag} {attribute}="{html.escape(name)}">\n{text}\n</{tag}>\n'
