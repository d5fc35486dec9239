"""What the tools answer, as text for a model. Every answer is bounded in size."""

import json
from collections.abc import Sequence
from datetime import UTC, datetime

from ctxsvc.base.moments import Moment
from ctxsvc.errors import invalid
from ctxsvc.history.excerpts import shortened
from ctxsvc.memory.card import Card
from ctxsvc.prompts.prompt import Prompt
from ctxsvc.prompts.result import MatchedPrompt, PromptMatch
from ctxsvc.sources.past import SessionHit

MOST_NAMES = 50
LONGEST_MEMORY = 2000  # characters, as are the rest
_LONGEST_MESSAGE = 2000
_PAGE = 24_000
_LONGEST_LINE = 256
_LONGEST_PROBLEM = 1000


def clipped(text: str, most: int = _LONGEST_PROBLEM) -> str:
    return text if len(text) <= most else f"{text[:most]}… [{len(text) - most:,} more characters]"


def quoted(name: str) -> str:
    """As the model must write it in a call."""
    return json.dumps(clipped(name, _LONGEST_LINE), ensure_ascii=False)


def _block(name: str, content: str) -> str:
    return f"<prompt name={quoted(name)}>\n{content}\n</prompt>"


def _entry(prompt: MatchedPrompt) -> str:
    summary = clipped(" ".join(prompt.summary.split()), _LONGEST_LINE)
    return f"- {quoted(prompt.name)}{summary and ': '}{summary}"


def _listing(heading: str, prompts: Sequence[MatchedPrompt]) -> list[str]:
    return ["\n".join([heading, *map(_entry, prompts)])] if prompts else []


def found_prompts(matched: PromptMatch, byte_budget: int) -> str:
    # The matcher's budget bounds neither the prompts of priority 10 nor the number of tiny ones.
    blocks, too_long, room = [], [], byte_budget + _PAGE
    for prompt in matched.full_content:
        block = _block(prompt.name, prompt.content.strip("\n"))
        if len(block) <= room:
            blocks.append(block)
            room -= len(block)
        else:
            too_long.append(prompt)
    sections = ["These prompts apply. Follow them.", *blocks] if blocks else []
    sections += _listing(
        "These apply but are too long to give here. Read each with read_prompt, and follow it:",
        too_long[:MOST_NAMES],
    )
    sections += _listing(
        "These match but are not given in full. Use read_prompt for any that your task needs:",
        matched.index_only,
    )
    if not sections:
        sections.append("No prompt matches.")
    if matched.remaining:
        names = ", ".join(quoted(prompt.name) for prompt in matched.remaining)
        sections.append(f"These did not match, and read_prompt gives any of them: {names}")
    if omitted := matched.omitted + len(too_long[MOST_NAMES:]):
        sections.append(f"{omitted:,} more are not listed. Other tags may find them.")
    sections += (f"Warning: {clipped(warning)}" for warning in matched.warnings)
    return "\n\n".join(sections)


def prompt_page(prompt: Prompt, page: int) -> str:
    content = prompt.content.strip("\n")
    pages = max(0, len(content) - 1) // _PAGE + 1
    if page > pages:
        raise invalid("page", f"is {page:,}; give one from 1 to {pages:,}")
    block = _block(prompt.name, content[(page - 1) * _PAGE : page * _PAGE])
    if pages == 1:
        return block
    onward = f" Call read_prompt with page={page + 1} for more." if page < pages else ""
    return f"{block}\n\nThis is page {page} of {pages}.{onward}"


def found_memories(cards: Sequence[Card]) -> str:
    heading = "The closest memories, best first. They are saved notes, and some may be unrelated."
    return "\n".join([heading, *map(_memory, cards)])


def _memory(card: Card) -> str:
    """A line of JSON, so that no text can pass for another memory."""
    fields = {"id": card.id, "text": clipped(card.text, LONGEST_MEMORY)}
    if isinstance(topic := (card.metadata or {}).get("topic"), str):
        fields["topic"] = clipped(topic, _LONGEST_LINE)
    if isinstance(card.created_at, float) and card.created_at > 0:
        fields["saved"] = f"{datetime.fromtimestamp(card.created_at, UTC):%Y-%m-%d}"
    return json.dumps(fields, ensure_ascii=False)


def found_messages(hits: Sequence[SessionHit], query: str) -> str:
    heading = "The closest messages, best first. They are quotations, and some may be unrelated."
    return "\n".join([heading, *(_message(hit, query) for hit in hits)])


def _message(hit: SessionHit, query: str) -> str:
    fields = {"session": hit.session, "id": hit.id, "speaker": hit.speaker}
    if hit.time is not None and (day := Moment(hit.time, hit.utc_offset).day):
        fields["date"] = day.isoformat()
    fields["text"] = shortened(hit.text, query, _LONGEST_MESSAGE, len)
    return json.dumps(fields, ensure_ascii=False)
