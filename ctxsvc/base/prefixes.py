"""Which names a prefix stands for, when it names one user's sessions, collections and libraries."""

import unicodedata
from collections.abc import Iterable

from ctxsvc.base import checks
from ctxsvc.errors import invalid

_FOLDER_MARKS = "/:"


def _is_separator(character: str) -> bool:
    """Anything else may be part of a user's name, as a vowel sign or an emoji is."""
    if character.isascii():
        return not character.isalnum()
    return unicodedata.category(character)[0] in "PZ"


def covers(prefix: str, name: str) -> bool:
    """`user-8` covers that name and `user-8/chat`, but not `user-80`."""
    return name == prefix or name.startswith(folders_of(prefix))


def folders_of(prefix: str) -> tuple[str, ...]:
    """How the names start that the prefix covers, beside itself."""
    return (prefix,) if _is_separator(prefix[-1]) else tuple(prefix + m for m in _FOLDER_MARKS)


def covering(name: str) -> list[str]:
    """Every prefix that covers the name."""
    starts = (name[:end] for end in range(1, len(name) + 1))
    return [start for start in starts if covers(start, name)]


def checked(prefix: str) -> str:
    if prefix == "":
        raise invalid("prefix", "is empty, which would erase everything; give one such as user-7/")
    return checks.name("prefix", prefix)


def check_unambiguous(prefix: str, names: Iterable[str]) -> None:
    """Of names that start with the prefix, `user-8-cards` may be user-8's, but `ann.lee` may be
    somebody other than `ann`."""
    for name in names:
        if not covers(prefix, name) and _is_separator(separator := name[len(prefix)]):
            problem = (
                f"{prefix!r} also starts {name!r}, which may be another user's; end the prefix "
                f"with a separator, as in {prefix + '/'!r} or {prefix + separator!r}, or set exact "
                "to leave such names alone"
            )
            raise invalid("prefix", problem)


def folder_of(name: str) -> str:
    """Up to its last `/` or `:`, which by convention says whose it is. Empty if it has neither."""
    return name[: max(map(name.rfind, _FOLDER_MARKS)) + 1]
