"""All that Assemble asks of the service for one source."""

from contextlib import AbstractAsyncContextManager, nullcontext
from typing import Protocol

from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.sources.block import Block
from ctxsvc.sources.source import Shown, Source


class Finder(Protocol):
    """It serves one call. A subclass writes `find` and `still_stands`, and the rest at need."""

    name: str  # its source's

    def attempt(self) -> AbstractAsyncContextManager[None]:
        """Entered before the session is opened, and left once the block is made."""
        return nullcontext()

    async def find(self, conversation: Conversation, query: str) -> tuple[Source, list[str]]:
        """Also gives any warnings. It may be begun again, so it changes nothing."""
        ...

    async def still_stands(self, block: Block) -> bool:
        """Whether all that a held block shows of it is still there, and says the same."""
        ...

    async def may_have_changed(self) -> bool:
        """Since the last `find`, in what a block could show."""
        return True

    async def record_use(self, used: Shown) -> None:
        """Called once the context is made, unless the call only reads."""
        return
