"""The quotations for Assemble's block, from the other sessions under a prefix."""

import zlib
from dataclasses import dataclass
from functools import partial

from ctxsvc.base.inline import spend_copying
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.excerpts import shortened
from ctxsvc.history.quoting import quoted, voices
from ctxsvc.search.words import subject_stem, words
from ctxsvc.service import session_search
from ctxsvc.service.call import Call
from ctxsvc.service.finders.finder import Finder
from ctxsvc.sources.block import Block
from ctxsvc.sources.past import Citation, PastSource, Quotation
from ctxsvc.state.sessions.archive import Archive, PastMessage

_MOST_QUOTED = 10
_LONGEST_QUOTATION = 1000  # characters
_LONGEST_SMALL_TALK = 40  # characters
_ANSWERS = frozenset({"yes", "yeah", "yep", "sure", "no", "nope", "not", "maybe"})


@dataclass(slots=True)
class PastFinder(Finder):
    name = PastSource.name

    call: Call
    prefix: str
    own_session: str  # empty for a list of messages

    async def find(self, conversation: Conversation, query: str) -> tuple[PastSource, list[str]]:
        opening = session_search.opened(self.call, self.name, self.prefix, self.own_session)
        async with opening as (archive, warnings):
            work = partial(_quotations, archive, conversation, query, self.call.tenant.clock())
            return PastSource(conversation.format, await self.call.run(True, work)), warnings

    async def still_stands(self, block: Block) -> bool:
        if not (cited := list(map(Citation.of, block.of(self.name).ids))):
            return True
        opening = session_search.opened(self.call, self.name, self.prefix, self.own_session)
        async with opening as (archive, _):
            return await self.call.run(False, partial(_are_in, archive, cited))


def _quotations(
    archive: Archive, conversation: Conversation, query: str, now: float
) -> list[Quotation]:
    """What the conversation has itself, as a fork does, is not quoted."""
    own = {entry.text for entry in conversation.entries}

    def is_wanted(hit: PastMessage) -> bool:
        return hit.entry.text not in own and _says_something(hit.entry.text)

    hits = archive.search(query, now, _MOST_QUOTED, strong_only=True, is_wanted=is_wanted)
    return [_quotation(message, query) for _, message in hits]


def _says_something(text: str) -> bool:
    """A match lends its score to its neighbours, even to one that is blank or a greeting."""
    if len(text) > _LONGEST_SMALL_TALK:
        return not text.isspace()
    return any(word in _ANSWERS or subject_stem(word) for word in words(text))


def _quotation(message: PastMessage, query: str) -> Quotation:
    lines = [
        quoted(speaker, shortened(text, query, _LONGEST_QUOTATION, len))
        for speaker, text in voices(message.entry)
        if not text.isspace()
    ]
    return Quotation(_citation(message), "\n".join(lines), message.time, message.order)


def _citation(message: PastMessage) -> Citation:
    spend_copying(4 * len(message.entry.text))
    said = ascii((voices(message.entry), message.time.day))
    return Citation(message.session, message.id, f"{zlib.crc32(said.encode()):x}")


def _are_in(archive: Archive, cited: list[Citation]) -> bool:
    messages = [archive.message(each.session, each.id) for each in cited]
    return [message and _citation(message) for message in messages] == cited
