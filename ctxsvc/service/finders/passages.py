"""The passages for Assemble's block, which come with the call."""

from collections.abc import Sequence
from dataclasses import dataclass

from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.service.finders.finder import Finder
from ctxsvc.sources.block import Block
from ctxsvc.sources.passages import Passage, PassageSource


@dataclass(slots=True)
class PassageFinder(Finder):
    name = PassageSource.name

    passages: Sequence[Passage]

    async def find(self, conversation: Conversation, query: str) -> tuple[PassageSource, list[str]]:
        return PassageSource(conversation.format, self.passages, query), []

    async def still_stands(self, block: Block) -> bool:
        """A block is held under a digest of its passages, so others never meet it."""
        return True
