"""What a run cost, and what the model was shown."""

from collections import Counter
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from itertools import pairwise
from typing import NamedTuple

import genai_prices

from clients import job
from clients.provider.api import Block, Prompt, Usage
from clients.provider.cache import PromptCache
from clients.restoring import Restorer
from clients.run import Run
from clients.script import Purpose


class Step(NamedTuple):
    """A request of the main conversation."""

    sent: Prompt  # by the tool
    shown: Prompt  # to the model
    usage: Usage
    restored: Prompt  # what was shown, with each lossless rewriting undone


@dataclass(frozen=True)
class Measures:
    steps: int
    largest: int  # the tokens of a request, as the model got it
    bill: float  # dollars, for the input
    bill_as_sent: float  # had the same requests gone straight to the provider
    refused: int  # requests for which the tool got an error
    retried: int  # refusals that the tool never saw
    summaries: int
    cuts: int
    written_twice: int  # tokens
    sent: Counter[str]  # requests that held the task, the skill and so on, by which
    lost: Counter[str]  # those in which a line of it did not reach the model
    altered_calls: int  # requests that showed the model a call that it did not write
    incomplete: int  # requests from which all that the tool sent, but thinking, cannot be rebuilt


def measure(run: Run) -> Measures:
    served = run.provider.served
    steps, restorer = [], Restorer()
    for number, shown, usage in served:
        if number >= 0 and run.script.purpose(shown) is Purpose.MAIN:
            given = run.sent[number].prompt
            steps.append(Step(given, shown, usage, restorer.restored(given, shown)))
    cache = PromptCache(run.tool.api.smallest_cached)
    errors = sum(each.status not in (200, None) for each in run.sent)
    sent, lost = Counter[str](), Counter[str]()
    for step in steps:
        for name, lines in _instructions(step.sent):
            sent[name] += 1
            lost[name] += not all(map(step.restored.holds, lines))
    return Measures(
        steps=len(steps),
        largest=max((each.usage.tokens for each in served), default=0),
        bill=_bill((each.prompt.model, each.usage) for each in served),
        bill_as_sent=_bill((each.prompt.model, cache.serve(each.prompt)) for each in run.sent),
        refused=errors,
        retried=max(0, len(run.provider.refusals) - errors),
        summaries=sum(run.script.purpose(each.prompt) is Purpose.SUMMARY for each in served),
        cuts=sum(is_cut(*pair) for pair in pairwise(steps)),
        written_twice=written_twice(steps),
        sent=sent,
        lost=+lost,
        altered_calls=sum(bool(_calls(step.shown) - _calls(step.sent)) for step in steps),
        incomplete=sum(bool(_dropped(step.sent, step.restored)) for step in steps),
    )


def _bill(requests: Iterable[tuple[str, Usage]]) -> float:
    total = 0.0
    for model, usage in requests:
        billed = genai_prices.Usage(
            input_tokens=usage.tokens,
            cache_read_tokens=usage.read,
            cache_write_tokens=usage.written,
            cache_write_1h_tokens=usage.written_for_an_hour,
        )
        total += float(genai_prices.calc_price(billed, model).total_price)
    return total


def _instructions(prompt: Prompt) -> Iterator[tuple[str, list[str]]]:
    """The lines of each text that must reach the model, as far as `prompt` has them."""
    lists = [items for items in job.TASK_LISTS if any(map(prompt.holds, items))]
    newest = lists[-1] if lists else []
    texts = {"task": job.TASK, "skill": job.SKILL, "list": newest, "report": job.REPORT}
    for name, lines in texts.items():
        if held := [line for line in lines if prompt.holds(line)]:
            yield name, held


def _calls(prompt: Prompt) -> set[Block]:
    return {block for block in prompt.blocks if block.kind == "call"}


def _dropped(before: Prompt, after: Prompt) -> set[Block]:
    return {block for block in set(before.blocks) - set(after.blocks) if block.kind != "thinking"}


def is_cut(before: Step, after: Step) -> bool:
    """Whether the model lost more than thinking, and not by the tool's doing."""
    return bool(_dropped(before.restored, after.restored) - _dropped(before.sent, after.sent))


def written_twice(steps: list[Step]) -> int:
    """The tokens of history that missed the cache with no new cut to account for it.

    A cut straight after another counts as the same one.
    """
    tokens, follows_cut = 0, False
    for before, after in pairwise(steps):
        cuts = is_cut(before, after)
        tool_only_added = before.sent.digests[-1] in after.sent.digests
        if tool_only_added and (follows_cut or not cuts):
            cached = before.usage.read + before.usage.written
            tokens += max(0, min(cached, _history_tokens(before.shown)) - after.usage.read)
        follows_cut = cuts
    return tokens


def _history_tokens(prompt: Prompt) -> int:
    """The tokens before the model's newest reply."""
    is_reply = [block.kind in ("thinking", "prose", "call") for block in prompt.blocks]
    starts = [at for at, pair in enumerate(pairwise(is_reply)) if pair == (False, True)]
    return prompt.sizes[starts[-1]] if starts else 0
