"""What a session remembers of the block that it was last sent with."""

import zlib
from dataclasses import dataclass, field
from typing import NamedTuple

from ctxsvc.base import jsontext
from ctxsvc.history.request import Request
from ctxsvc.sources.block import Block


@dataclass(frozen=True, slots=True)
class Held:
    """The block that Assemble made for a request, and what it was made for."""

    request: str | None  # None once that message has been edited or removed
    sources: str  # the library, the collections and a digest of the rest, with NUL between them
    system: int  # the `system_checksum` of what went with it
    block: Block
    # The reserve that the history was cut for, 0 if it was not, and None if that was not recorded.
    cut_for: int | None = None
    # The first message that it disturbed, and how many there were, so that a repeat can say so too.
    changed_at: int = field(default=0, compare=False)
    made_at: int = field(default=0, compare=False)

    @property
    def source_names(self) -> list[str]:
        return self.sources.split("\0")


def system_checksum(request: Request) -> int:
    return zlib.crc32(jsontext.dumps([request.system, request.tools]))


class Turn(NamedTuple):
    """A session's side of one Assemble."""

    request: str  # the id of its newest request
    sources: str  # as in `Held`
    earlier: Held | None
    reused: Block | None  # the block that is held for this request, if all that it shows stands
    will_hold: bool
