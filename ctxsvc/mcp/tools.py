"""The tools. Their docstrings and the descriptions of their arguments are what the model reads."""

import asyncio
import hashlib
from typing import Annotated

from pydantic import Field

from ctxsvc.base import checks
from ctxsvc.errors import NotFound, check_limit, invalid
from ctxsvc.mcp import results
from ctxsvc.mcp.sources import Cards, Prompts, Sessions
from ctxsvc.memory.card import Card

_MOST_MEMORIES = 10
_MOST_MESSAGES = 20
_LONGEST_TOPIC = 100
_ID_DIGITS = 12

Words = Annotated[list[str], Field(default_factory=list)]


class PromptTools:
    def __init__(self, prompts: Prompts, byte_budget: int) -> None:
        self._prompts, self._byte_budget = prompts, byte_budget

    async def find_prompts(
        self,
        *,
        tags: Annotated[
            Words, Field(description='A few keywords for the task, such as ["docker", "deploy"].')
        ],
        request: Annotated[str, Field(description="The user's request, in their words.")] = "",
        paths: Annotated[
            Words, Field(description="Files that you will work on, from the project's root.")
        ],
    ) -> str:
        """Find the prompts (rules, conventions and guides) that the user keeps for a task. Call it
        before you start a task, and again when the task changes. Give the request, tags or both.
        The best matches come in full, other matches as a name and summary, and the rest as names.
        With no arguments, it gives the prompts that always apply and names the others."""
        matched = await self._prompts.match(
            tags, request, paths, byte_budget=self._byte_budget, max_names=results.MOST_NAMES
        )
        return results.found_prompts(matched, self._byte_budget)

    async def read_prompt(
        self,
        name: Annotated[str, Field(description="Exactly as find_prompts or the user gave it.")],
        page: Annotated[int, Field(ge=1, description="A long prompt says if it has more.")] = 1,
    ) -> str:
        """Read one prompt in full. Use it for a prompt that find_prompts only listed, or that the
        user names."""
        try:
            prompt = await self._prompts.get(name)
        except NotFound as error:
            if error.field != "name":  # it is the library that is missing
                raise
            problem = f"No prompt is named {results.quoted(name)}. find_prompts lists the names."
            raise NotFound(problem) from None
        return results.prompt_page(prompt, page)


class MemoryTools:
    def __init__(self, cards: Cards) -> None:
        self._cards = cards

    async def remember(
        self,
        text: Annotated[
            str,
            Field(
                description="One fact, in a sentence or two that make sense with no other context. "
                f"At most {results.LONGEST_MEMORY} characters."
            ),
        ],
        topic: Annotated[
            str, Field(description='A label that search_memory can filter by, such as "testing".')
        ] = "",
        replaces: Annotated[
            str, Field(description="The id of a memory that this one corrects or updates.")
        ] = "",
    ) -> str:
        """Save a fact for later conversations, such as a preference of the user's, a decision or
        something that was hard to find out. Do not save passwords or keys. If the fact changes an
        earlier one, find that with search_memory and give its id as `replaces`."""
        text = checks.text("text", text).strip()
        if not text:
            raise invalid("text", "is empty; give the fact to save")
        check_limit("text", len(text), results.LONGEST_MEMORY, "characters", "save one fact a call")
        # The id comes from the text, so a call that is repeated saves nothing twice.
        key = hashlib.sha256(text.encode()).hexdigest()[:_ID_DIGITS]
        labels = _labels(topic)
        if replaces in ("", key):
            await self._cards.put([Card(key, text, metadata=labels)])
            return f"Saved as {results.quoted(key)}."
        old = await self._memory("replaces", replaces)
        if old.replaced_by not in ("", key) and await self._exists(old.replaced_by):
            successor = results.quoted(old.replaced_by)
            raise invalid("replaces", f"was already replaced by {successor}; replace that one")
        metadata = {**(old.metadata or {}), **(labels or {})}
        new = Card(key, text, metadata=metadata, pinned=old.pinned, always=old.always)
        retired = Card(
            old.id, old.text, title=old.title, summary=old.summary, level=old.level, replaced_by=key
        )
        await self._cards.put([new, retired])
        return f"Saved as {results.quoted(key)}, in place of {results.quoted(old.id)}."

    async def search_memory(
        self,
        query: Annotated[str, Field(description="Words that the memory is likely to hold.")],
        topic: Annotated[str, Field(description="Only memories saved with this topic.")] = "",
        limit: Annotated[int, Field(ge=1, le=_MOST_MEMORIES, description="The most to give.")] = 5,
    ) -> str:
        """Search the facts that were saved with remember, in this conversation or earlier ones.
        Use it when a task may depend on the user's preferences or on past decisions, and before
        you ask the user something that they may have told you already."""
        if not query.strip():
            raise invalid("query", "is empty; give words that the memory is likely to hold")
        where = _labels(topic)
        try:
            hits = await self._cards.search(query, limit=limit, where=where)
        except NotFound:  # the first put makes the collection
            return "No memories have been saved yet."
        found = [hit.card for hit in hits] or (await self._of_topic(query, where))[:limit]
        if not found:
            return (
                f"No memory matches. Other words{', or no topic,' if where else ''} may find one."
            )
        return results.found_memories(found)

    async def _of_topic(self, query: str, where: dict[str, str] | None) -> list[Card]:
        """Newest first. A model often searches for the topic, which the text need not hold."""
        name = query.strip().lower()
        if len(name) > _LONGEST_TOPIC or where not in (None, {"topic": name}):
            return []
        listed = await self._cards.list(where={"topic": name})
        return [card for card in reversed(listed) if not card.replaced_by]

    async def forget(
        self, id: Annotated[str, Field(description="From search_memory or remember.")]
    ) -> str:
        """Delete one memory for good. Use it when the user asks you to forget something, or a
        memory is wrong. To update a fact instead, call remember with `replaces`."""
        card = await self._memory("id", id)
        await self._cards.remove([id])
        return f"Deleted {results.quoted(id)}, which said: {results.quoted(card.text)}"

    async def _exists(self, key: str) -> bool:
        try:
            return bool(await self._cards.get(key))
        except NotFound:
            return False

    async def _memory(self, field: str, key: str) -> Card:
        try:
            return await self._cards.get(checks.name(field, key))
        except NotFound:
            problem = f"No memory has the id {results.quoted(key)}, so nothing was changed."
            raise NotFound(f"{problem} search_memory gives ids.") from None


class SessionTools:
    """The prefix is the operator's choice, so a model cannot reach another user's sessions."""

    def __init__(self, sessions: Sessions, prefix: str) -> None:
        self._sessions, self._prefix = sessions, prefix

    async def search_sessions(
        self,
        query: Annotated[
            str, Field(description='Words that were likely used, and any date, as "in March".')
        ],
        limit: Annotated[int, Field(ge=1, le=_MOST_MESSAGES, description="The most to give.")] = 10,
    ) -> str:
        """Search the messages of the user's earlier conversations. Use it when they refer to
        something that was said or done before, and is not in this conversation."""
        if not query.strip():
            raise invalid("query", "is empty; give words that were likely used")
        hits = await self._sessions.search_sessions(query, prefix=self._prefix, limit=limit)
        if not hits:
            return "No message matches. Other words may find one."
        return await asyncio.to_thread(results.found_messages, hits, query)


def _labels(topic: str) -> dict[str, str] | None:
    """A model will not spell a topic with the same capitals each time."""
    check_limit("topic", len(topic), _LONGEST_TOPIC, "characters", "give a word or two")
    return {"topic": topic.strip().lower()} if topic.strip() else None
