"""Tags, cleaned and folded so that case and composition do not matter."""

import unicodedata
from collections.abc import Iterable

from ctxsvc.base import checks
from ctxsvc.base.limits import Limits
from ctxsvc.errors import InvalidArgument, check_limit


def fold(text: str) -> bytes:
    if text.isascii():
        return text.lower().encode()
    # Folding is only defined on decomposed text, and can itself decompose a letter.
    return unicodedata.normalize("NFC", unicodedata.normalize("NFD", text).casefold()).encode()


def distinct_tags(tags: Iterable[str], limits: Limits) -> dict[bytes, str]:
    """Each folded tag, with its first spelling."""
    given = checks.listed("tags", tags)
    check_limit("tags", len(given), limits.tags, "tags", "send fewer")
    found: dict[bytes, str] = {}
    for row, tag in enumerate(given):
        try:
            trimmed = checks.text("tags", tag).strip()
            check_limit("tags", len(trimmed.encode()), limits.tag_bytes, "bytes", "shorten it")
        except InvalidArgument as error:
            raise error.at("tags", row) from None
        if trimmed:
            found.setdefault(fold(trimmed), trimmed)
    return found
