"""Which column names the cards of a file that has no id column."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

from ctxsvc.adapters.files.card_fields import field_of
from ctxsvc.adapters.files.numbers import is_missing
from ctxsvc.adapters.files.text import quoted

_LIKE_AN_ID = re.compile(r"(?i:(?:.*[\W_])?(?:id|uid|[gu]uid|pk|identifier))|.*[a-z](?:Id|ID)")
# What pandas and R call their row labels. The empty name counts only for the first column.
_ROW_LABELS = ("", "Unnamed: 0", "__index_level_0__", "index")
_MOST_NAMED = 8


def id_candidates(names: Sequence[str]) -> list[str]:
    """The columns whose names suggest an id, if none is the id outright."""
    if "id" in map(field_of, names):
        return []
    return [
        name
        for at, name in enumerate(names)
        if (name in _ROW_LABELS or _LIKE_AN_ID.fullmatch(name))
        and (names.count(name) == 1 if name else at == 0)
    ]


def choose_id(first_cells: Mapping[str, Sequence[Any]]) -> str | None:
    """The one candidate that tells the first cards apart. Row labels are the last resort."""
    distinct = [name for name, cells in first_cells.items() if _are_ids(cells)]
    best = [name for name in distinct if name not in _ROW_LABELS] or distinct
    return best[0] if len(best) == 1 else None


def id_warning(chosen: str | None, unread: Sequence[str]) -> str | None:
    """What to say of a file with no id column, lest its ids be taken for other ones."""
    if chosen is not None:
        return f"no id column, so ids are taken from {_shown(chosen)}"
    if not unread:
        return None
    names = ", ".join(map(_shown, unread[:_MOST_NAMED]))
    more = f" and {len(unread) - _MOST_NAMED} more" if len(unread) > _MOST_NAMED else ""
    return (
        f"no id column, so ids are row numbers from 1; not read: {names}{more}. "
        "If one of them holds the ids, name it id"
    )


def _are_ids(cells: Sequence[Any]) -> bool:
    if any(type(cell) not in (str, int, float) or is_missing(cell) for cell in cells):
        return False
    return 0 < len(cells) == len({str(cell).strip() for cell in cells})


def _shown(name: str) -> str:
    return quoted(name) if name else "the row labels"
