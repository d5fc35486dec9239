"""Text of ours inside a user's turn, for a model that takes no two user messages in a row.

It opens with its label, as it would in a message of its own, and a closing line says where the
user's words go on.
"""

import re

from ctxsvc.history.conversation.entry import OWN_LABELS

BREAK = "\n\n"  # between two texts in one string
_CLOSING = "\n[End of the added text]"
_QUOTED_CLOSING = "\n(End of the added text)"
_OURS = re.compile(
    rf"(?:\A|{BREAK})(?:{'|'.join(map(re.escape, OWN_LABELS))}).*?(?:{re.escape(_CLOSING)}|\Z)",
    re.DOTALL,
)


def closed(text: str) -> str:
    return without_closing(text.rstrip()) + _CLOSING


def without_closing(text: str) -> str:
    """What followed a closing line in quoted text would pass for the user's words."""
    return text.replace(_CLOSING.lstrip(), _QUOTED_CLOSING.lstrip())


def has_joined_text(text: str) -> bool:
    return _CLOSING in text


def users_words(text: str) -> str:
    """Without ours. A label that nothing closes heads a whole message of ours."""
    words, found = _OURS.subn("", text)
    return words.removeprefix(BREAK) if found else text
