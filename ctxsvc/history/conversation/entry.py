"""A message as selection sees it, whatever its format, and the changes that may be made to it."""

from typing import NamedTuple

from ctxsvc._core.messages import Body as Body
from ctxsvc._core.messages import Entry as Entry
from ctxsvc._core.messages import Role as Role

SUMMARY_LABEL = "[Summary of earlier messages]\n"
BLOCK_LABEL = "[Reference material for the next request; not written by the user]\n"
NOTE_LABEL = "[Note on earlier history; not written by the user]\n"
RECALL_LABEL = "[Quoted from earlier in this conversation, for the next request]\n"
OWN_LABELS = (SUMMARY_LABEL, BLOCK_LABEL, NOTE_LABEL, RECALL_LABEL)

SYSTEM, USER, MODEL, TOOL = Role


class Part(NamedTuple):
    """A long text of the user's, or a call's arguments. Only the agent strategy shortens these."""

    path: tuple[str | int, ...]  # the keys that lead to it in the message
    text: str
    is_value: bool = False  # the message holds the JSON value itself, and not its text


class Edit(NamedTuple):
    """How a kept message differs from the one given. Numbers are positions in the entry."""

    saved: int = 0
    bodies: tuple[tuple[int, str], ...] = ()
    without_calls: frozenset[int] = frozenset()
    without_results: frozenset[int] = frozenset()
    without_thinking: bool = False
    parts: tuple[tuple[Part, str], ...] = ()
