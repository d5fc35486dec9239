"""Assembly for a session, which stores its block until its next request."""

from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.settings import Ask
from ctxsvc.pipeline import steps
from ctxsvc.pipeline.defaults import ASSEMBLE
from ctxsvc.pipeline.held import Held, Turn
from ctxsvc.pipeline.job import Job
from ctxsvc.sources.block import Block
from ctxsvc.sources.source import Sources
from ctxsvc.state.resident import Done, Draft
from ctxsvc.state.sessions.session import Session


def block_of_turn(session: Session, conversation: Conversation, names: str) -> Block | None:
    """The one that is held for the newest request, from the sources that `names` names."""
    held = session.notes.held
    is_current = held and (held.request, held.sources) == (_request(session, conversation), names)
    return held.block if held and is_current else None


def _request(session: Session, conversation: Conversation) -> str:
    return session.ids[conversation.requests[-1]] if conversation.requests else ""


def assemble(
    session: Session, ask: Ask, sources: Sources, names: str, reused: Block | None, will_hold: bool
) -> tuple[Job, Draft | None]:
    """`reused` is the `block_of_turn`, if all that it shows still stands.

    The draft holds the block, and is good only for the session as it is now.
    """
    job = session.job(ask)
    job.defaults = ASSEMBLE
    request = _request(session, job.conversation)
    job.sources, job.turn = sources, Turn(request, names, session.notes.held, reused, will_hold)
    steps.run(job)
    held, stale_before = job.to_hold, job.request.stale_before
    return job, None if held is None else _holding(session, held, stale_before)


def drop(session: Session, text: str) -> Draft | Done:
    """Takes a block of that text out of the store. Thinking that was signed over it goes too."""
    held = session.notes.held
    draft = held and held.block.text == text and _holding(session, None, len(session.ids))
    return draft or Done(session.head.revision, {})


def _holding(session: Session, held: Held | None, stale_before: int) -> Draft | None:
    stale_before = min(len(session.ids), max(stale_before, session.notes.stale_before))
    item = session.holding(held, stale_before)
    return item and Draft("updated", [item])
