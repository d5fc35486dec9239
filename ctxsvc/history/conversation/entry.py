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

UNPAIRED = "\0"  # the id of a call whose results are found by its message's dependencies
ANY_CALL = "\0*"  # opened by a reference to a call, which does not give the call's id
THIS_TURN = "this turn"  # a setting that the next user message clears
ALL_BEFORE = "all before"  # set by the provider's own summary, which it reads in place of those

SYSTEM, USER, MODEL, TOOL = Role


class Dependencies(NamedTuple):
    """How a message depends on distant ones, by names that its format chooses."""

    offers: tuple[str, ...] = ()
    needs: tuple[str, ...] = ()  # the newest earlier message that offers each, if there is one
    joins: tuple[str, ...] = ()  # as `needs`, and that message needs this one too
    apart_from: tuple[str, ...] = ()  # it may not come to stand just after one that offers these
    opens: tuple[str, ...] = ()  # ids of calls that may get a result in any later turn
    # By position, calls that are lost unless a message joins the name before the user speaks.
    awaits: tuple[tuple[int, str], ...] = ()
    sets: tuple[str, ...] = ()  # it is required until a later message sets each of these
    amends: tuple[str, ...] = ()  # as `sets`, but earlier messages stay in force


class MessagePart(NamedTuple):
    """A long text or a call's arguments. Only `recall` shortens a reply, and `agent` the others."""

    path: tuple[str | int, ...]  # the keys that lead to it in the message
    text: str
    is_value: bool = False  # the message holds the JSON value itself, and not its text


class Image(NamedTuple):
    """It can be taken out if it is a body of a result, or a block of the user's."""

    tokens: int
    body: int | None = None
    replacement: tuple[MessagePart, str] | None = None  # that puts a marker in the block's place


class Edit(NamedTuple):
    """How a kept message differs from the one given. Numbers are positions in the entry."""

    saved: int = 0
    bodies: tuple[tuple[int, str], ...] = ()
    without_calls: frozenset[int] = frozenset()
    without_results: frozenset[int] = frozenset()
    without_thinking: bool = False
    parts: tuple[tuple[MessagePart, str], ...] = ()
    # Texts of ours that join a user's turn.
    before: tuple[str, ...] = ()
    after: tuple[str, ...] = ()
    is_placeholder: bool = False  # a reply of which repair left nothing, and which keeps its turn
