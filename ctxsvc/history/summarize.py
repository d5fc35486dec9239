"""Makes a summary of the start of a conversation, reusing and rolling an earlier one."""

from collections.abc import Sequence
from typing import Any

from ctxsvc._core.window import fill_blanks
from ctxsvc.history.budget import between
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import SUMMARY_LABEL, Entry
from ctxsvc.history.decisions import Mark
from ctxsvc.history.extractive import ExtractiveSummarizer
from ctxsvc.history.format import Format
from ctxsvc.history.options import Options
from ctxsvc.history.outside_models import Summarizer, failure_text
from ctxsvc.history.selection import Ask, Plan, Summary

_FEWEST_TOKENS = 8  # of text; less says nothing
_SMALL_SOURCE = 48  # tokens that a summary may take however short its source is


def summary_tokens(format: Format, text: str) -> int:
    return format.read(format.user_message(SUMMARY_LABEL + text)).tokens


def allowance(options: Options, free: int) -> int:
    """The tokens that a new summary may take, with its label and overhead."""
    return min(options.summary_max_tokens, int(free * options.summary_share))


def reuse_allowance(conversation: Conversation, ask: Ask, free: int) -> int:
    """A summary that is given may go past the usual share, rather than be cut again."""
    if ask.summary is None:
        return 0
    most = int(free * max(0.5, ask.options.summary_share))
    return min(most, cost_of(conversation, ask.summary))


def cost_of(conversation: Conversation, summary: Summary) -> int:
    key = "summary cost", summary.text
    cost: int | None = conversation.recall(key)
    if cost is None:
        cost = summary_tokens(conversation.format, summary.text)
        conversation.remember(key, 0, cost)
    return cost


def passages(earlier: Summary | None, entries: Sequence[Entry]) -> list[str]:
    found = earlier.text.splitlines() if earlier else []
    for entry in entries:
        if entry.text.startswith(SUMMARY_LABEL):
            found += entry.text.removeprefix(SUMMARY_LABEL).splitlines()
        elif entry.text.strip():
            is_result = entry.results and not entry.has_own_content
            role = "tool" if is_result else entry.role.value
            named = f"{role} ({entry.name[:32]})" if entry.name and not is_result else role
            found.append(f"{named}: {entry.text}")
    return found


def write(
    format: Format, source: list[str], most: int, summarizer: Summarizer | None
) -> tuple[str, list[str]]:
    """Text that costs at most `most` as a summary message, or "". Also gives any warning."""
    room = most - summary_tokens(format, "")
    if not source or room < _FEWEST_TOKENS:
        return "", []
    extractive = ExtractiveSummarizer(format.count)
    text, warnings = "", []
    if summarizer is not None:
        try:
            text = summarizer.summarize(source, room).strip()
            problem = "its reply was empty"
            if len(text) >= sum(map(len, source)):
                text, problem = "", "its reply was no shorter than the source"
        except Exception as error:
            problem = failure_text(error)
        if not text:
            warnings.append(f"the summarizer failed ({problem}); the summary is extractive")
        elif format.count(text) > room:
            text = extractive.summarize(text.splitlines(), room)
    text = text or extractive.summarize(source, room)
    text = text.encode(errors="replace").decode()
    # Tokens can merge across the label's end, so the whole message is what is measured.
    while text and summary_tokens(format, text) > most:
        text = text[:-4].rstrip()
    return text, warnings


def summary_of(
    conversation: Conversation, ask: Ask, covers: int, most: int, made_at: int
) -> tuple[Summary | None, list[str]]:
    """A summary of at least the first `covers` messages that costs at most `most`."""
    earlier, summarizer = ask.summary, ask.summarizer
    start = earlier.covers if earlier else 0
    if earlier and start >= covers:
        if cost_of(conversation, earlier) <= most:
            return earlier, []
        covers, made_at, summarizer = start, earlier.made_at, None
    key: Any = "summary", covers, most, made_at, earlier, summarizer
    if (held := conversation.recall(key)) is None:
        entries = [conversation.entries[i] for i in between(conversation.others, start, covers)]
        if earlier is None:
            most = min(most, max(_SMALL_SOURCE, sum(entry.tokens for entry in entries) // 2))
        text, warnings = write(conversation.format, passages(earlier, entries), most, summarizer)
        summary = Summary(text, covers=covers, made_at=made_at) if text else None
        held = summary, warnings
        conversation.remember(key, covers, held)
    return held[0], list(held[1])


def place(conversation: Conversation, plan: Plan, summary: Summary | None) -> None:
    """Puts the summary at the first message it replaces. Call it before blanks are marked."""
    if summary is None:
        return
    covered = plan.marks[: summary.covers]
    for index in between(conversation.systems, 0, summary.covers):
        covered[index] = covered[index] or Mark.NOT_CANDIDATE
    if (first := covered.find(0)) >= 0:
        plan.summary, plan.summary_place = summary, first
        plan.marks[: summary.covers] = fill_blanks(covered, Mark.IN_SUMMARY)
