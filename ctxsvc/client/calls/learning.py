"""Learning cards from a conversation."""

from collections.abc import Iterable, Mapping
from typing import Any

from ctxsvc.adapters.providers.values import as_messages
from ctxsvc.base import checks
from ctxsvc.client.calls.history import write_history
from ctxsvc.client.exchange import Exchange, Handle, Send, guard
from ctxsvc.client.results import from_reply
from ctxsvc.errors import invalid
from ctxsvc.memory.card import Learned
from ctxsvc.memory.metadata import metadata_json
from ctxsvc.v1 import memory_pb2 as pb
from ctxsvc.wire.cards import read_card

_PATIENCE = 4  # timeouts, since the model may be asked several times


def learn(
    self: Handle,
    messages: Iterable[Any] | None = None,
    *,
    session: str | None = None,
    format: str | None = None,
    metadata: Mapping[str, Any] | None = None,
    dry_run: bool = False,
    request_id: str | None = None,
    expected_revision: int | None = None,
) -> Exchange[Learned]:
    """Has the server's chat model turn what the user said into cards.

    Each fact is added, replaces an older card, or is dropped as known. If the model's reply is
    unusable, it raises `ModelFailed` and nothing changes.

    Args:
        messages: The conversation, unless it is in a `session`.
        metadata: Added to that of each new card.
        dry_run: Says what would happen, and changes nothing.
    """
    if (messages is None) == (session is None):
        raise invalid("messages", "and session are both given or both missing; give one of them")
    request = pb.LearnCardsRequest(
        collection=self.name,
        guard=guard(request_id, expected_revision),
        metadata_json=None if metadata is None else metadata_json("metadata", metadata),
        dry_run=bool(dry_run),
    )
    if messages is not None:
        write_history(request, as_messages(messages), format, (), None)
    elif format:
        raise invalid("session", "has its own format; leave that argument out")
    else:
        request.session = checks.name("session", session)
    answer = yield Send("LearnCards", request.SerializeToString(), _PATIENCE)
    reply = pb.LearnCardsResponse.FromString(answer)
    added, replaced = list(map(read_card, reply.added)), list(map(read_card, reply.replaced))
    learned: Learned = from_reply(Learned, reply, added=added, replaced=replaced)
    return learned
