"""Shares one budget among the system text, tools, history, prompts and cards."""

from collections.abc import Sequence
from copy import copy
from dataclasses import dataclass
from typing import Any

from ctxsvc.assembly.block import Block, BlockMaker, block_tokens
from ctxsvc.assembly.context import Shares, TokenAccount
from ctxsvc.assembly.prompts import Piece, Shelf
from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history import planner
from ctxsvc.history.budget import UNLIMITED
from ctxsvc.history.conversation import Conversation
from ctxsvc.history.entry import SYSTEM
from ctxsvc.history.format import Json
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.prompts.matcher import Query

# A block that must last the turn leaves this much of history's share for tool results to come.
_HEADROOM = 0.25
_CRUMBS = 32  # tokens left by history that are not worth filling the block again for


@dataclass(frozen=True, kw_only=True, slots=True)
class Sources:
    """`cards` are (id, text), best first. None means that the part was not asked for."""

    shelf: Shelf | None
    tags: Query
    cards: Sequence[tuple[str, str]] | None
    shares: Shares


class Assembler:
    """Works out one context. `system` and `always` are ready once it is built."""

    def __init__(self, conversation: Conversation, ask: Ask, sources: Sources) -> None:
        self._conversation = conversation
        self._sources = sources
        self.format = format = conversation.format
        self.ask = ask = copy(ask)
        self.always: list[str] = []
        if sources.shelf is not None:
            matcher = sources.shelf.matcher
            ranked = matcher.rank(sources.tags)
            always = [matcher.prompts[index] for index in ranked.order[: ranked.always].tolist()]
            self._matched = ranked.order[ranked.always :]
            self.always = [prompt.name for prompt in always]
            if text := "\n\n".join([prompt.content for prompt in always if prompt.content.strip()]):
                ask.system = format.with_system_text(ask.system, text)
        self.place = _block_place(conversation)
        self._fixed = format.request_tokens(ask.system, ask.tools)
        self._room = UNLIMITED
        if ask.max_tokens is not None:
            self._room = ask.max_tokens - ask.reserve_tokens - self._fixed
        self._prompt_share = sources.shares.prompts if sources.shelf is not None else 0.0
        self._card_share = sources.shares.cards if sources.cards is not None else 0.0
        total = sources.shares.history + self._prompt_share + self._card_share
        self._history_room = self._room - int(self._room * (1 - sources.shares.history / total))

    def run(self, held: Block | None = None, will_hold: bool = False) -> tuple[Plan, Block, int]:
        """The history, the block and the block's tokens. A held block is reused while it fits."""
        is_stable = planner.chosen_strategy(self.ask, len(self._conversation)) == "stable"
        if held is not None:
            tokens = block_tokens(self.format, held.text)
            plan = self.plan(self._history_room if is_stable else self._room - tokens)
            if tokens <= self._left(plan):
                return plan, held, tokens
        maker = self._maker()
        if is_stable:
            plan = self.plan(self._history_room)
            room, own = self._left(plan), self._room - self._history_room
            if will_hold:
                headroom = self._history_room if held else int(self._history_room * _HEADROOM)
                room = min(room, max(own, room - headroom))
            return plan, *maker.make(room)
        wanted = min(self._history_room, self._conversation.running_costs[-1])
        block, tokens = maker.make(self._room - wanted)
        plan = self.plan(self._room - tokens)
        if not tokens <= self._left(plan) <= self._room - wanted + _CRUMBS:
            block, tokens = maker.make(self._left(plan))
        return plan, block, tokens

    def plan(self, room: int) -> Plan:
        """History within `room`, or within all there is if what it requires needs more."""
        self._planned_room = room
        ask = copy(self.ask)
        if ask.max_tokens is not None and room < self._room:
            ask.max_tokens -= self._room - room
            try:
                return planner.plan(self._conversation, ask)
            except BudgetTooSmall:
                pass
        return planner.plan(self._conversation, self.ask)

    def without_thinking(self, plan: Plan) -> Plan:
        """The same history for a prefix that has changed. It can only be smaller."""
        self.ask.stale_before = len(self._conversation)
        return self.plan(self._planned_room) if self._conversation.thinkers else plan

    def _left(self, plan: Plan) -> int:
        return self._room - max(0, plan.tokens - self._fixed)

    def _maker(self) -> BlockMaker:
        sources = self._sources

        def fill_prompts(room: int) -> list[Piece]:
            if sources.shelf is None:
                return []
            return sources.shelf.fill(self.format, sources.tags, self._matched, room)

        card_share = self._card_share / (self._prompt_share + self._card_share or 1)
        return BlockMaker(self.format, fill_prompts, sources.cards or (), card_share, self.place)

    def finish(self, plan: Plan, block: Block, tokens: int) -> TokenAccount:
        """Adds the block to the plan's tokens, and says where they all went."""
        format, ask = self.format, self.ask
        bare = format.request_tokens(None, None)
        history = max(0, plan.tokens - self._fixed)
        if tokens:
            plan.tokens = self._fixed + history + tokens
        system = format.request_tokens(ask.system, None) - bare
        tools = self._fixed - bare - system
        content = max(0, tokens - block_tokens(format, block.text.partition("\n")[0] + "\n"))
        cards = min(content, block.card_tokens)
        return TokenAccount(
            system=system,
            tools=tools,
            history=history,
            prompts=content - cards,
            cards=cards,
            overhead=plan.tokens - system - tools - history - content,
        )

    def additions(self, plan: Plan, block: Block) -> list[tuple[int, Json]]:
        """Messages to insert among the planned ones, each at its position, last first."""
        added = []
        if block.text:
            added.append(
                (planner.position_of(plan, block.place), self.format.user_message(block.text))
            )
        if self.format.system_is_message and self.ask.system:
            position = planner.position_of(plan, _after_leading_system(self._conversation))
            added.append((position, {"role": "system", "content": self.ask.system}))
        return added

    @property
    def system(self) -> Any:
        return None if self.format.system_is_message else self.ask.system


def _after_leading_system(conversation: Conversation) -> int:
    entries = conversation.entries
    return next((i for i, entry in enumerate(entries) if entry.role is not SYSTEM), len(entries))


def _block_place(conversation: Conversation) -> int:
    """The newest request, or the turn that it hangs from if it is part of a tool round."""
    if not conversation.requests:
        return _after_leading_system(conversation)
    place = conversation.requests[-1]
    while conversation.before[place] >= 0:
        place = conversation.before[place]
    return place
