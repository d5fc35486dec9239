"""Shares one budget among the system text, tools, history and the sources."""

from contextlib import suppress
from typing import Any, NamedTuple

from ctxsvc.errors import BudgetTooSmall
from ctxsvc.history import costs, planner, prefix, strategies
from ctxsvc.history.calibration import EXACT
from ctxsvc.history.choice import Addition
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import BLOCK_LABEL
from ctxsvc.history.plan import Plan
from ctxsvc.history.request import Request
from ctxsvc.sources.block import Block, BlockMaker, block_tokens
from ctxsvc.sources.crowding import Crowding
from ctxsvc.sources.reserve import Reserve
from ctxsvc.sources.source import Shown, Sources

# A block that must last the turn leaves this much of history's share for tool results to come.
_HEADROOM = 0.25
_CRUMBS = 32  # tokens left by history that are not worth filling the block again for


class Assembled(NamedTuple):
    plan: Plan  # with the block, and with the system text where that is a message
    system: Any  # to send beside the messages
    tools: Any
    account: dict[str, int]  # tokens by source, and for system, tools, history and overhead
    used: dict[str, Shown]  # by source, for each that was asked for

    def with_plan(self, plan: Plan) -> "Assembled":
        """For one that has saved on the framing of messages. A note's is counted as history."""
        saved = self.plan.billed_tokens - plan.billed_tokens
        of_overhead = min(saved, self.account["overhead"])
        account = self.account | {
            "overhead": self.account["overhead"] - of_overhead,
            "history": self.account["history"] - (saved - of_overhead),
        }
        return self._replace(plan=plan, account=account)


class Assembler:
    """Works out one context. Its `request` has the sources' system text too."""

    def __init__(self, conversation: Conversation, request: Request, sources: Sources) -> None:
        self._conversation = conversation
        self._sources = sources.each
        self.format = format = conversation.format
        text = "\n\n".join(filter(None, [source.system_text() for source in sources.each]))
        self.request = request = request._replace(system=_system_with(conversation, request, text))
        self.place = conversation.turn_start(len(conversation))
        self._fixed = format.request_tokens(request.system, request.tools)
        rooms = costs.rooms_of(request, len(conversation), self._fixed)
        self._room = rooms.now
        self._maker = BlockMaker(conversation, sources, self.place)
        self._due, required_tokens = self._maker.required_within(self._room)
        self._holds_prefix = strategies.chosen(request, len(conversation)).holds_prefix
        self._reserve = Reserve(sources, required_tokens, self._holds_prefix)
        self._history_room = self._history_part(self._room)
        self._own = self._room - self._history_room
        self._crowding = Crowding(conversation, self._maker, rooms, rooms.each(self._history_part))
        # After a run: the `reserve` if that settled where history is cut, and otherwise 0.
        self.cut_for = 0

    def _history_part(self, room: int) -> int:
        return max(0, room - self._reserve.of(room))

    @property
    def reserve(self) -> int:
        """As it is before any calibration, whose steps leave the earlier cuts where they are."""
        request = self.request._replace(calibration=None)
        return max(0, self._reserve.of(costs.rooms_of(request, 0, self._fixed).now))

    def run(
        self, held: Block | None = None, will_hold: bool = False, was_cut: bool = False
    ) -> tuple[Plan, Block, int]:
        """The history, the block and the block's tokens. A held block is reused while it fits."""
        tokens = block_tokens(self._conversation, held.text) if held else 0
        room = self._settled_room(tokens if held else None, was_cut)
        if room is None and held is None:
            return self._run_block_first(will_hold, is_remade=False)
        plan = self.plan(self._beside(tokens) if room is None else room)
        left = self._left(plan)
        if held is not None and tokens <= left:
            return plan, held, tokens
        if room is None:
            return self._run_block_first(will_hold, is_remade=True)
        offer = self._lent(left, will_hold, is_remade=held is not None)
        # History is eating into the reserve, so filler would have to go again at the next step.
        fills = held is None or left >= self._own
        return plan, *self._maker.write(self._maker.matches(offer), offer, fills)

    def _settled_room(self, held_tokens: int | None, was_cut: bool) -> int | None:
        """History's room, unless that is whatever the block turns out to leave."""
        crowding = self._crowding
        if not self._holds_prefix:
            claim = crowding.claim()
            return self._room - claim if crowding.leaves(claim) else None
        if not crowding.has_reached_reserve(len(self._conversation)):
            return self._history_room
        if held_tokens is None:
            is_cut = crowding.cuts_now()
        else:
            is_cut = not crowding.leaves(min(held_tokens, crowding.claim()))
        if not (is_cut or was_cut):
            return self._room
        self.cut_for = self.reserve
        return self._history_room

    def _beside(self, tokens: int) -> int:
        """History keeps its share, and takes what the block leaves of its own."""
        return self._history_room + max(0, self._own - tokens)

    def _lent(self, left: int, will_hold: bool, is_remade: bool) -> int:
        """How much of what history has left the block may take."""
        if not will_hold:
            return left
        if is_remade:
            return min(left, self._own)
        share = self._reserve.share_of(self._room)
        return min(left, max(share, left - int((self._room - share) * _HEADROOM)))

    def _run_block_first(self, will_hold: bool, is_remade: bool) -> tuple[Plan, Block, int]:
        """For a strategy that can use any room, when not everything fits."""
        maker = self._maker
        offer = self._own
        matches = maker.matches(offer)
        _, tokens = maker.write(matches, offer, fills=False)
        plan = self.plan(room := self._beside(tokens))
        left = self._lent(self._left(plan), will_hold, is_remade)
        if not tokens <= left <= offer + _CRUMBS:
            matches = maker.matches(left)
        block, tokens = maker.write(matches, left)
        if will_hold and self._beside(tokens) != room:
            # What a repeat of this call will plan around the held block.
            again = self.plan(self._beside(tokens))
            plan = again if tokens <= self._left(again) else self.plan(room)
        return plan, block, tokens

    def run_unheld(self, was_cut: bool = False) -> tuple[Plan, Block, int]:
        """With no record of the block that the last request had, it counts as changed."""
        conversation, size = self._conversation, len(self._conversation)
        self.request = self.request._replace(stale_before=size)
        plan, block, tokens = self.run(was_cut=was_cut)
        earlier_place = conversation.turn_start(prefix.previous_request(conversation, size))
        first = 0 if conversation.with_thinking else min(earlier_place, block.place)
        if self._holds_prefix and self._crowding.may_have_turned(bool(self.cut_for)):
            first = min(first, conversation.after_leading_system)
        return plan.changed_from(first), block, tokens

    def plan(self, room: int) -> Plan:
        """History within `room`. If what it requires needs more, it takes all but the room of the
        required pieces that fit beside that."""
        conversation, request, self._planned_room = self._conversation, self.request, room
        if request.max_tokens is not None and room < self._room:
            try:
                return self._plan_within(room)
            except BudgetTooSmall as refusal:
                enough = request._replace(max_tokens=refusal.needed)
            shortfall = costs.rooms_of(enough, len(conversation), self._fixed).now - self._room
            _, kept_back = self._maker.required_within(self._room - room - shortfall)
            if kept_back:
                with suppress(BudgetTooSmall):
                    return self._plan_within(self._room - kept_back)
        return planner.plan(conversation, request)

    def _plan_within(self, room: int) -> Plan:
        borrowed = room - self._history_room
        return planner.plan(
            self._conversation, self.request, lambda whole: self._history_part(whole) + borrowed
        )

    def without_thinking(self, plan: Plan) -> Plan:
        """The same history for a prefix that has changed. It can only be smaller."""
        self.request = self.request._replace(stale_before=len(self._conversation))
        return self.plan(self._planned_room) if self._conversation.with_thinking else plan

    def _left(self, plan: Plan) -> int:
        return self._room - max(0, plan.tokens - self._fixed)

    def finish(self, plan: Plan, block: Block, tokens: int) -> Assembled:
        format, system = self.format, self.request.system
        history = max(0, plan.tokens - self._fixed)
        as_system, as_block = [], []
        if format.system_is_message and system:
            message = {"role": "system", "content": system}
            as_system.append(Addition(self._conversation.after_leading_system, message, 0))
        if block.text:
            # A plan of no messages has not paid for the request that the block will make.
            unpaid = self._fixed + history - plan.tokens
            as_block.append(
                Addition(
                    block.place,
                    format.user_message(block.text),
                    tokens + unpaid,
                    is_for_one_turn=True,
                )
            )
        plan = plan.with_additions(as_system, as_block)
        for source in self._sources:
            if not block.of(source.name).has_all(source.required()):
                plan.warnings.append(
                    f"not all the {source.name} marked always fit; raise max_tokens"
                )
        return Assembled(
            plan,
            None if format.system_is_message else system,
            self.request.tools,
            self._account(plan, history, block, tokens),
            {source.name: source.used(block.of(source.name)) for source in self._sources},
        )

    def has_every_always_card(self, block: Block) -> bool:
        """Whether it has the required pieces that the budget could hold."""
        return all(block.of(name).has_all(pieces) for name, pieces in self._due.items())

    def _account(self, plan: Plan, history: int, block: Block, tokens: int) -> dict[str, int]:
        bare = self.format.request_tokens(None, None)
        system = self.format.request_tokens(self.request.system, None) - bare
        counted = {"system": system, "tools": self._fixed - bare - system, "history": history}
        content = max(0, tokens - block_tokens(self._conversation, BLOCK_LABEL))
        # Pieces may not add up to their block, so the first source in it has what the others leave.
        names = [source.name for source in self._sources if source.name in block.shown]
        for name in reversed(names):
            counted[name] = content if name == names[0] else min(content, block.of(name).tokens)
            content -= counted[name]
        billed = {name: part * plan.ratio // EXACT for name, part in counted.items()}
        return billed | {"overhead": plan.billed_tokens - sum(billed.values())}


def _system_with(conversation: Conversation, request: Request, text: str) -> Any:
    """The system value to send. A context that comes back as input does not gain it twice."""
    system, format, leading = request.system, conversation.format, []
    if format.system_is_message and request.options.preserve_system and (system or text):
        entries = conversation.entries[: conversation.after_leading_system]
        leading = [entry.text for entry in entries]
    if text and not any(_ends_with(each, text) for each in (system, *leading)):
        return format.with_system_text(system, text)
    is_present = isinstance(system, str) and {system, f"{system}\n\n{text}"} & set(leading)
    return None if is_present else system


def _ends_with(system: Any, text: str) -> bool:
    while system and isinstance(system, dict | list):
        if isinstance(system, list):
            system = system[-1]
        else:
            system = system.get("parts") or system.get("text") or system.get("content")
    return isinstance(system, str) and f"\n\n{system}".endswith(f"\n\n{text}")
