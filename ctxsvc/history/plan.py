"""A finished selection as indexes and edits, and the messages that it stands for."""

from bisect import bisect_left
from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple

from ctxsvc.base import jsontext
from ctxsvc.history.choice import BY_PLACE, Addition
from ctxsvc.history.conversation.entry import Edit
from ctxsvc.history.decisions import Decisions, Scores
from ctxsvc.history.format import Format, Json
from ctxsvc.history.selection import Summary


class Shape(NamedTuple):
    """How a caller holds messages: the way to a JSON object, and the way back."""

    opened: Callable[[Any], Json]
    closed: Callable[[Json], Any]


JSON_TEXT = Shape(jsontext.loads, jsontext.dumps)


class Plan(NamedTuple):
    strategy: str
    format: Format
    kept: list[int]
    marks: bytearray
    edits: Mapping[int, Edit]
    additions: Sequence[Addition]
    summary: Summary | None
    scores: Scores | None
    tokens: int
    estimated: bool
    unchanged_before: int  # an input index
    warnings: list[str]

    @property
    def unchanged_prefix(self) -> int:
        """How many output messages stand before the place of `unchanged_before`."""
        count = bisect_left(self.kept, self.unchanged_before)
        for addition in self.additions:
            count += addition.place < self.unchanged_before
        return count

    def with_additions(self, more: Sequence[Addition]) -> "Plan":
        """They go in front of any that have the same place."""
        return self._replace(
            additions=sorted([*more, *self.additions], key=BY_PLACE),
            tokens=self.tokens + sum(addition.tokens for addition in more),
        )

    def changed_from(self, first: int) -> "Plan":
        """For a change that the history itself does not show."""
        return self._replace(unchanged_before=min(self.unchanged_before, first))

    def sources(self, new: int) -> list[int]:
        """For each output message its input index, or `new` if it was edited or added."""
        sources = self.kept.copy()
        for index in self.edits:
            sources[bisect_left(self.kept, index)] = new
        for addition in reversed(self.additions):
            sources.insert(bisect_left(self.kept, addition.place), new)
        return sources

    def render(
        self, messages: list[Any], shape: Shape, edited: dict[int, tuple[Edit, Any]] | None = None
    ) -> list[Any]:
        """The messages to send. Untouched ones are the very objects that were given.

        `edited` holds the edited messages from one call to the next, for a caller who has a place
        to keep them.
        """
        output = [messages[index] for index in self.kept]
        edited = {} if edited is None else edited
        for index in edited.keys() - self.edits.keys() if edited else ():
            del edited[index]
        for index, edit in self.edits.items():
            if index not in edited or edited[index][0] != edit:
                message = self.format.edit(shape.opened(messages[index]), edit)
                edited[index] = edit, shape.closed(message)
            output[bisect_left(self.kept, index)] = edited[index][1]
        for addition in reversed(self.additions):
            output.insert(bisect_left(self.kept, addition.place), shape.closed(addition.message))
        return output

    def selection_fields(self) -> dict[str, Any]:
        """Every field of a `Selection` but its messages."""
        return {
            "kept": self.kept,
            "tokens": self.tokens,
            "estimated": self.estimated,
            "strategy": self.strategy,
            "format": self.format.name,
            "summary": self.summary,
            "unchanged_prefix": self.unchanged_prefix,
            "decisions": Decisions(self.marks, self.scores),
            "warnings": self.warnings,
        }
