"""Asks the chat model for facts, having shown it the cards that are nearest to them."""

from collections.abc import Sequence
from functools import partial
from itertools import zip_longest

from ctxsvc.base import jsontext
from ctxsvc.base.outside_models import ModelFailure, UnusableAnswer
from ctxsvc.errors import ModelFailed, invalid
from ctxsvc.memory import facts
from ctxsvc.memory.card import Card
from ctxsvc.memory.facts import Fact, UnusableReply
from ctxsvc.memory.metadata import Metadata
from ctxsvc.service import cards
from ctxsvc.service.call import Call
from ctxsvc.state.cards import reads
from ctxsvc.state.cards.collection import Collection
from ctxsvc.state.cards.lesson import Lesson, Origin
from ctxsvc.state.sessions.said import Passage

_SHOWN_CARDS = 32  # a collection of no more is shown whole
_HITS_FOR_A_FACT = 3
_LONGEST_QUERY = 4000  # characters
_LEAST_ROOM = 256


class Teacher:
    """For one collection, which need not exist yet."""

    def __init__(self, call: Call, collection: str) -> None:
        if call.tenant.chat is None:
            problem = (
                "needs a chat model; start the server with summarizer_url and summarizer_model"
            )
            raise invalid("learn", problem)
        self._call = call
        self._chat = call.tenant.chat
        self._name = collection
        self.count = call.tenant.scope.reader.format("message", None).count
        room = self._chat.room_beside(facts.INSTRUCTIONS)
        if room < _LEAST_ROOM:
            raise invalid("learn", "has no room for messages; raise summarizer_input_tokens")
        # The rest is for JSON's escapes, and for a model that counts more tokens than we do.
        self.passage_tokens, self._card_tokens = room // 2, room // 4

    async def revision(self) -> int:
        async with self._call.open(Collection, self._name, required=False) as collection:
            return collection.head.revision

    async def lesson(
        self, origin: Origin, passages: Sequence[Passage], metadata: Metadata, warnings: list[str]
    ) -> Lesson:
        lesson = Lesson(origin, metadata, await self.revision())
        for passage in passages:
            said = " ".join(each.text for each in passage if each.id)[-_LONGEST_QUERY:]
            near = await self._nearest([said], _SHOWN_CARDS, warnings)
            shown = self._fitting(lesson.to_show(near))
            proposed = await self._ask(passage, shown)
            # "I moved to Denver" does not find "Lives in Boston", but "Lives in Denver" does.
            new = [fact.text for fact in proposed if fact.action == "add"]
            nearer = await self._nearest(new, _HITS_FOR_A_FACT, warnings)
            more = self._fitting(lesson.to_show(nearer + near))
            if {card.id for card in more} - {card.id for card in shown}:
                shown, proposed = more, await self._ask(passage, more)
            lesson.take(proposed, shown)
        return lesson

    async def _nearest(self, queries: list[str], each: int, warnings: list[str]) -> list[Card]:
        """The best for each query, then the second best, and so on. A card may come twice."""
        call = self._call
        async with call.open(Collection, self._name, required=False) as collection:
            whole = await call.run(True, partial(reads.cards_if_few, collection, _SHOWN_CARDS))
        if whole is not None:
            return whole
        found = [await cards.search(call, self._name, query, each, {}) for query in queries]
        warnings += {text for one in found for text in one.warnings}.difference(warnings)
        in_turn = zip_longest(*(one.hits for one in found))
        return [hit.card for hits in in_turn for hit in hits if hit]

    def _fitting(self, candidates: list[Card]) -> list[Card]:
        taken, left = [], self._card_tokens
        for card in {card.id: card for card in candidates}.values():
            if (left := left - self.count(jsontext.dumps(facts.shown(0, card)).decode())) >= 0:
                taken.append(card)
        return taken

    async def _ask(self, passage: Passage, shown: list[Card]) -> list[Fact]:
        def ask() -> list[Fact]:
            text = facts.question(passage, shown, self._call.tenant.clock())
            try:
                reply = self._chat.ask(facts.INSTRUCTIONS, text, facts.REPLY_TOKENS)
            except ModelFailure as failure:
                kind = UnusableReply if isinstance(failure, UnusableAnswer) else ModelFailed
                raise kind(f"nothing was learned: {failure}") from None
            return facts.facts_in(reply, passage, shown)

        return await self._call.run(True, ask)
