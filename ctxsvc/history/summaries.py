"""Makes a summary of the start of a conversation, reusing and rolling an earlier one."""

from collections.abc import Sequence
from typing import Any, NamedTuple

from ctxsvc._core.marks import between, fill_blanks
from ctxsvc.base import tallies
from ctxsvc.base.inline import spend
from ctxsvc.base.outside_models import Summarizer, failure_text
from ctxsvc.base.sizes import footprint
from ctxsvc.history.choice import BY_PLACE, Addition, Change, Choice
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.conversation.entry import SUMMARY_LABEL, USER, Entry
from ctxsvc.history.decisions import UNDECIDED, Mark
from ctxsvc.history.extractive import ExtractiveSummarizer
from ctxsvc.history.format import Format
from ctxsvc.history.options import Options
from ctxsvc.history.quoting import quotations
from ctxsvc.history.request import Request
from ctxsvc.history.selection import Summary

_FEWEST_TOKENS = 8  # of text; less says nothing
_SMALL_SOURCE = 48  # tokens that a summary may take however short its source is


class Summarized(NamedTuple):
    """A summary if one could be made, and its cost as a message."""

    summary: Summary | None = None
    tokens: int = 0
    warnings: Sequence[str] = ()


NO_SUMMARY = Summarized()


def summary_tokens(format: Format, text: str) -> int:
    return format.message_tokens(SUMMARY_LABEL + text)


def allowance(options: Options, free: int) -> int:
    """The tokens that a new summary may take, with its label and overhead."""
    return min(options.summary_max_tokens, int(free * options.summary_share))


def reuse_allowance(conversation: Conversation, request: Request, free: int) -> int:
    """A summary that is given may go past the usual share, rather than be cut again."""
    if request.summary is None:
        return 0
    most = int(free * max(0.5, request.options.summary_share))
    return min(most, cost_of(conversation, request.summary))


def cost_of(conversation: Conversation, summary: Summary) -> int:
    key = "summary cost", summary.text
    cost: int | None = conversation.memo.get(key)
    if cost is None:
        cost = summary_tokens(conversation.format, summary.text)
        conversation.memo.put(key, cost, rests_on=0)
    return cost


def passages(earlier: Summary | None, entries: Sequence[Entry]) -> list[str]:
    spend(sum([len(entry.text) for entry in entries]))
    found = earlier.text.splitlines() if earlier else []
    for entry in entries:
        if entry.role is USER and not entry.results and entry.text.startswith(SUMMARY_LABEL):
            found += entry.text.removeprefix(SUMMARY_LABEL).splitlines()
        elif entry.text.strip():
            found += quotations(entry)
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
            tallies.fallbacks["extractive"] += 1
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
    conversation: Conversation, request: Request, covers: int, most: int, made_at: int
) -> Summarized:
    """A summary of at least the first `covers` messages that costs at most `most`."""
    earlier, summarizer = request.summary, request.summarizer
    start = earlier.covers if earlier else 0
    if earlier and start >= covers:
        if (tokens := cost_of(conversation, earlier)) <= most:
            return Summarized(earlier, tokens)
        covers, made_at, summarizer = start, earlier.made_at, None
    key: Any = "summary", covers, most, made_at, earlier, summarizer
    made: Summarized | None = conversation.memo.get(key)
    if made is None:
        entries = [conversation.entries[i] for i in between(conversation.non_system, start, covers)]
        if earlier is None:
            most = min(most, max(_SMALL_SOURCE, sum(entry.tokens for entry in entries) // 2))
        text, warnings = write(conversation.format, passages(earlier, entries), most, summarizer)
        summary = Summary(text, covers=covers, made_at=made_at) if text else None
        made = Summarized(summary, cost_of(conversation, summary) if summary else 0, warnings)
        conversation.memo.put(key, made, rests_on=covers, nbytes=footprint(made))
    return made


def with_summary(conversation: Conversation, choice: Choice, made: Summarized) -> Choice:
    """Puts the summary at the first message it replaces, and marks those that it stands for.

    What the choice drops must still be undecided. If the summary covers none of it, it is unused.
    """
    if made.warnings:
        choice = choice._replace(warnings=[*choice.warnings, *made.warnings])
    if (summary := made.summary) is None:
        return choice
    covered = choice.marks[: summary.covers]
    for index in between(conversation.systems, 0, summary.covers):
        covered[index] = covered[index] or Mark.NOT_CANDIDATE
    if (place := covered.find(UNDECIDED)) < 0:
        return choice
    place = conversation.place_at_gap(place)
    choice.marks[: summary.covers] = fill_blanks(covered, Mark.IN_SUMMARY)
    message = conversation.format.user_message(SUMMARY_LABEL + summary.text)
    return choice._replace(
        additions=sorted([*choice.additions, Addition(place, message, made.tokens)], key=BY_PLACE),
        summary=summary,
        changes=[*choice.changes, Change(place, summary.made_at)],
    )
