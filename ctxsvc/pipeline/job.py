"""One request on its way through the steps."""

from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Any, NamedTuple

from ctxsvc.history.bills import BillTrend
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.format import Shape
from ctxsvc.history.plan import EditedMessages, Plan
from ctxsvc.history.request import Request
from ctxsvc.pipeline.defaults import SELECT, Defaults

if TYPE_CHECKING:
    from ctxsvc.pipeline.held import Held, Turn
    from ctxsvc.pipeline.sharing import Assembled, Assembler
    from ctxsvc.sources.block import Block
    from ctxsvc.sources.source import Sources
    from ctxsvc.tools.tool_list import ToolList


class BodyFacts(NamedTuple):
    """What a whole request says beside its messages, system text and tools."""

    model: str | None = None
    output_cap: int | None = None
    continues: bool = False  # the provider holds earlier messages, which the body does not show
    compacts: bool = False  # a field or the path asks for a summary to replace the history
    has_long_cache: bool | None = None  # None if it does not show which cache it asks for
    marked_messages: int | None = None  # as in `OwnBreakpoints`, if the provider needs breakpoints
    provider_may_drop: bool = False  # history, by itself


class UpstreamFacts(NamedTuple):
    """What the proxy knows of the server that a request is bound for."""

    window: int | None = None  # in place of the model's usual one
    refuses: bool = False  # a request that is too long, and in time for another try


class LearnedLimits(NamedTuple):
    """What a provider's replies have shown of one conversation. Places are numbers of messages."""

    calibration: Calibration = Calibration()
    ceiling: int | None = None  # the budget that a refusal or a level bill showed
    stale_before: int = 0  # thinking before this was signed when the cuts lay elsewhere
    unsigned_before: int = 0  # thinking before this was refused, even that of an open tool round
    left_alone_until: int = 0
    output_cap: int = 0  # of the request that showed the ceiling
    needs_repair: bool = False  # many servers take faulty tool rounds, so this waits for a refusal
    bills: BillTrend = BillTrend()


class ChosenTools(NamedTuple):
    tools: Any  # in place of the body's
    tokens: int
    given_tokens: int


@dataclass(slots=True)
class Job:
    conversation: Conversation
    request: Request  # a step may replace it with one that says more
    messages: list[Any]  # as the caller holds them. Replay's go on past the conversation's.
    shape: Shape
    defaults: Defaults = SELECT
    body: BodyFacts = BodyFacts()  # noqa: RUF009
    upstream: UpstreamFacts = UpstreamFacts()  # noqa: RUF009
    learned: LearnedLimits | None = None
    sources: "Sources | None" = None
    tools: "ToolList | None" = None  # of a whole body that has `tool_tokens`
    turn: "Turn | None" = None  # of a session, which holds its block
    edited: EditedMessages | None = None  # for a caller who keeps them from call to call

    # What the steps work out.
    problem: str | None = None  # why it is not held to a budget
    is_left_alone: bool = False
    has_faults_left_in: bool = False  # which a repair would mend
    chosen_tools: ChosenTools | None = None
    assembler: "Assembler | None" = None
    block: "tuple[Block, int] | None" = None  # with its tokens
    assembled: "Assembled | None" = None
    to_hold: "Held | None" = None
    plan: Plan = field(init=False)
    output: list[Any] = field(init=False)
