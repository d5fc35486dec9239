"""A finished selection as indexes and edits, and the messages that it stands for."""

from bisect import bisect_left
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

from ctxsvc._core.marks import picked
from ctxsvc.base.inline import spend
from ctxsvc.history.calibration import EXACT, corrected
from ctxsvc.history.choice import BY_PLACE, Addition
from ctxsvc.history.conversation.entry import Edit, Entry
from ctxsvc.history.decisions import Decisions, Mark, Scores
from ctxsvc.history.format import Format, Shape
from ctxsvc.history.selection import Summary

# By index: an edit, what was given, and the result.
EditedMessages = dict[int, tuple[Edit, Any, Any]]


class Plan(NamedTuple):
    strategy: str
    format: Format
    kept: list[int]
    marks: bytearray
    edits: Mapping[int, Edit]
    additions: Sequence[Addition]
    summary: Summary | None
    scores: Scores | None
    tokens: int  # as we count them
    estimated: bool
    unchanged_before: int  # an input index
    warnings: list[str]
    ratio: int = EXACT  # of the bill to `tokens`, by the calibration
    entries: Sequence[Entry] = ()  # of the history, which may have grown since
    given_tokens: int = 0  # what sending all of it would have cost
    has_breakpoints: bool = False  # so some messages that it keeps unedited are copies
    joined: Sequence[Addition] = ()  # now in the edits of the turns that they joined
    lasts_until: int | None = None  # the input index from which the next request will differ
    lost_instructions: int = 0  # that could not be kept whole
    has_block: bool | None = None  # None unless sources were searched for one

    @property
    def billed_tokens(self) -> int:
        return self.tokens if self.ratio == EXACT else corrected(self.tokens, self.ratio)

    @property
    def is_as_given(self) -> bool:
        return len(self.kept) == len(self.marks) and not (self.edits or self.additions)

    @property
    def is_whole(self) -> bool:
        """Whether it holds all that was given, though `save` may have rewritten some."""
        if len(self.kept) < len(self.marks) or self.additions or self.joined:
            return False
        return self.marks.count(Mark.REWRITTEN) == len(self.edits)

    @property
    def unchanged_prefix(self) -> int:
        return self._position(self.unchanged_before)

    @property
    def unchanged_tokens(self) -> int:
        """Of the unchanged prefix, with the system text and tools that stand before it."""
        if not self.unchanged_prefix:
            return 0
        first = self.unchanged_before
        later = self.kept[bisect_left(self.kept, first) :]
        changed = sum([self.entries[index].tokens for index in later])
        changed -= sum([edit.saved for index, edit in self.edits.items() if index >= first])
        changed += sum([each.tokens for each in self.additions if each.place >= first])
        return max(0, self.tokens - changed)

    def _position(self, index: int) -> int:
        """How many output messages stand before the place of an input message."""
        count = bisect_left(self.kept, index)
        for addition in self.additions:
            count += addition.place < index
        return count

    @property
    def lasting_prefix(self) -> int:
        """How many output messages the next request can share."""
        if self.lasts_until is None:
            return len(self.kept) + len(self.additions)
        return self._position(self.lasts_until)

    def worth_caching(self) -> list[int]:
        """The last messages of the prefixes that a later request may share, likeliest first.

        Those are all that the next request leaves as it is, all before a block that the next turn
        replaces, what the previous request had, and the opening that outlasts a cut.
        """
        ours, lasting = (*self.additions, *self.joined), self.lasting_prefix
        blocks = [self._position(each.place) for each in ours if each.is_for_one_turn]
        ends = lasting, *sorted(blocks)[-1:], self.unchanged_prefix, 1
        return [end - 1 for end in ends if end <= lasting]

    def with_additions(self, first: Sequence[Addition], last: Sequence[Addition]) -> "Plan":
        """Among those of one place, `first` go before the plan's own and `last` after them."""
        return self._replace(
            additions=sorted([*first, *self.additions, *last], key=BY_PLACE),
            tokens=self.tokens + sum(addition.tokens for addition in (*first, *last)),
        )

    def changed_from(self, first: int) -> "Plan":
        """For a change that the history itself does not show."""
        return self._replace(unchanged_before=min(self.unchanged_before, first))

    def sources(self, new: int) -> list[int]:
        """For each output message its input index, or `new` if it was added."""
        sources = self.kept.copy()
        for addition in reversed(self.additions):
            sources.insert(bisect_left(self.kept, addition.place), new)
        return sources

    def render(
        self, messages: list[Any], shape: Shape, edited: EditedMessages | None = None
    ) -> list[Any]:
        """The messages to send. Untouched ones are the very objects that were given.

        `edited` holds the edited messages from one call to the next, for a caller who has a place
        to keep them.
        """
        output = picked(messages, self.kept)
        if not (self.edits or self.additions or edited):
            return output
        edited = {} if edited is None else edited
        for index in edited.keys() - self.edits.keys() if edited else ():
            del edited[index]
        for index, edit in self.edits.items():
            given = messages[index]
            if index not in edited or edited[index][:2] != (edit, given):
                spend(self.entries[index].tokens)
                message, closed = shape.outline(given)
                edited[index] = edit, given, closed(self.format.edit(message, edit))
            output[bisect_left(self.kept, index)] = edited[index][2]
        for addition in reversed(self.additions):
            output.insert(bisect_left(self.kept, addition.place), shape.closed(addition.message))
        return output

    def selection_fields(self) -> dict[str, Any]:
        """Every field of a `Selection` but its messages."""
        return {
            "kept": self.kept,
            "tokens": self.billed_tokens,
            "estimated": self.estimated,
            "strategy": self.strategy,
            "format": self.format.name,
            "summary": self.summary,
            "unchanged_prefix": self.unchanged_prefix,
            "decisions": Decisions(self.marks, self.scores),
            "warnings": self.warnings,
        }
