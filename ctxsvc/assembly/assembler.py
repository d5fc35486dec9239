"""Shares one budget among the system text, tools, history, prompts and cards."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from ctxsvc.assembly.block import Block, BlockMaker, ShownCard, block_tokens
from ctxsvc.assembly.context import Shares, TokenAccount
from ctxsvc.assembly.prompts import Piece, Shelf
from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history import planner
from ctxsvc.history.budget import UNLIMITED
from ctxsvc.history.conversation.conversation import Conversation, last_before
from ctxsvc.history.conversation.entry import BLOCK_LABEL, SYSTEM
from ctxsvc.history.format import Json
from ctxsvc.history.selection import Ask, Plan
from ctxsvc.prompts.matcher import Query

# A block that must last the turn leaves this much of history's share for tool results to come.
_HEADROOM = 0.25
_CRUMBS = 32  # tokens left by history that are not worth filling the block again for


@dataclass(frozen=True, kw_only=True, slots=True)
class Sources:
    """`cards` are best first. None means that the part was not asked for."""

    shelf: Shelf | None
    tags: Query
    cards: Sequence[ShownCard] | None
    shares: Shares

    @property
    def can_make_block(self) -> bool:
        return self.shelf is not None or self.cards is not None


class Assembler:
    """Works out one context. `system` and `always` are ready once it is built."""

    def __init__(self, conversation: Conversation, ask: Ask, sources: Sources) -> None:
        self._conversation = conversation
        self._sources = sources
        self.format = format = conversation.format
        self.ask = ask = ask.copy()
        self.always: list[str] = []
        text = ""
        if sources.shelf is not None:
            matcher = sources.shelf.matcher
            ranked = matcher.rank(sources.tags)
            always = [matcher.prompts[index] for index in ranked.order[: ranked.always].tolist()]
            self._matched = ranked.order[ranked.always :]
            self.always = [prompt.name for prompt in always]
            text = "\n\n".join([prompt.content for prompt in always if prompt.content.strip()])
        ask.system = _system_with(conversation, ask, text)
        self.place = block_place(conversation, len(conversation))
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
        own = self._room - self._history_room
        headroom = int(self._history_room * (1 if held else _HEADROOM)) if will_hold else 0

        def beside(tokens: int) -> int:
            """History's room. It keeps its share, and takes back what it has lent."""
            return self._history_room + (0 if is_stable else max(0, own - tokens))

        def lent(left: int) -> int:
            return min(left, max(own, left - headroom))

        if held is not None:
            tokens = block_tokens(self._conversation, held.text)
            plan = self.plan(beside(tokens))
            if tokens <= self._left(plan):
                return plan, held, tokens
        maker = self._maker()
        if is_stable:
            plan = self.plan(self._history_room)
            return plan, *maker.make(lent(self._left(plan)))
        offer = lent(self._room - min(self._history_room, self._conversation.running_costs[-1]))
        block, tokens = maker.make(offer)
        plan = self.plan(room := beside(tokens))
        if not tokens <= lent(self._left(plan)) <= offer + _CRUMBS:
            block, tokens = maker.make(lent(self._left(plan)))
            if will_hold and beside(tokens) != room:
                # What a repeat of this call will plan around the held block.
                again = self.plan(beside(tokens))
                plan = again if tokens <= self._left(again) else self.plan(room)
        return plan, block, tokens

    def plan(self, room: int) -> Plan:
        """History within `room`, or within all there is if what it requires needs more."""
        self._planned_room = room
        ask = self.ask.copy()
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
        return BlockMaker(
            self._conversation, fill_prompts, sources.cards or (), card_share, self.place
        )

    def finish(self, plan: Plan, block: Block, tokens: int) -> TokenAccount:
        """Adds the block to the plan's tokens, and says where they all went."""
        format, ask = self.format, self.ask
        bare = format.request_tokens(None, None)
        history = max(0, plan.tokens - self._fixed)
        if tokens:
            plan.tokens = self._fixed + history + tokens
        system = format.request_tokens(ask.system, None) - bare
        tools = self._fixed - bare - system
        content = max(0, tokens - block_tokens(self._conversation, BLOCK_LABEL))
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


def _system_with(conversation: Conversation, ask: Ask, text: str) -> Any:
    """The system value to send. A context that comes back as input does not gain it twice."""
    system, format, leading = ask.system, conversation.format, []
    if format.system_is_message and ask.options.preserve_system and (system or text):
        entries = conversation.entries[: _after_leading_system(conversation)]
        leading = [entry.text for entry in entries]
    if text and not any(_ends_with(each, text) for each in (system, *leading)):
        return format.with_system_text(system, text)
    is_present = isinstance(system, str) and {system, f"{system}\n\n{text}"} & set(leading)
    return None if is_present else system


def _ends_with(system: Any, text: str) -> bool:
    while system and isinstance(system, dict | list):
        system = system[-1] if isinstance(system, list) else system.get("parts", system.get("text"))
    return isinstance(system, str) and f"\n\n{system}".endswith(f"\n\n{text}")


def _after_leading_system(conversation: Conversation) -> int:
    entries = conversation.entries
    return next((i for i, entry in enumerate(entries) if entry.role is not SYSTEM), len(entries))


def block_place(conversation: Conversation, end: int) -> int:
    """The newest request before `end`, or the turn that it hangs from if it is in a tool round."""
    place = last_before(conversation.requests, end)
    if place < 0:
        return _after_leading_system(conversation)
    while conversation.before[place] >= 0:
        place = conversation.before[place]
    return place
