"""History selection beside LangChain: faults, the prompt cache, and speed."""

from collections import Counter, defaultdict
from functools import partial
from itertools import count, cycle, islice, takewhile

from langchain_core.messages import convert_to_messages

import ctxsvc
from benchmarks.report import Report
from benchmarks.samples import Json, joined, sample_path, tau_bench
from benchmarks.timing import Fresh, medians
from benchmarks.trimming import ExactTrimmer, trim
from ctxsvc.history.strategies import STRATEGIES
from tests import validity
from tests.conversations import Transcript, requests_sent, transcripts

BUDGET = 8000
PEER = "trim_messages"

# Of what a transcript's turns cost in all. Its system text and tools are added.
_BUDGET_SHARES = (0.25, 0.5, 0.8)
_FAULTS = ("Over budget", "Invalid", "Request lost or changed")
_CACHED_PRICE, _NEW_PRICE = 0.1, 1.25
_salts = count()


def run(report: Report) -> None:
    sample_path("transcripts")
    conversations = tau_bench()
    with report.table("faults"):
        _faults(report)
    with report.table(f"long chats at {BUDGET:,} tokens"):
        _prompt_cache(report, [joined(conversations[at : at + 10]) for at in range(0, 60, 10)])
    with report.table(f"selecting {BUDGET:,} tokens of 1,000 messages"):
        _speed(report, joined(conversations))


def _faults(report: Report) -> None:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for transcript in transcripts():
        _replay(transcript, tallies)
    peer = tallies.pop(PEER)
    ours = sum(tallies.values(), Counter[str]())
    for name, tally in (f"ctxsvc, {len(tallies)} strategies", ours), (PEER, peer):
        report.figures(name, {key: f"{tally[key]:,}" for key in ("Asked", "Refused", *_FAULTS)})


def _replay(transcript: Transcript, tallies: dict[str, Counter[str]]) -> None:
    format, settings, trimmer = transcript.format, transcript.settings, ExactTrimmer(transcript)
    priced = zip(transcript.messages, trimmer.costs, strict=True)
    turns = sum(cost for message, cost in priced if message.get("role") != "system")
    fixed = trimmer.overhead + sum(trimmer.costs) - turns

    def judge(name: str, given: list[Json], output: list[Json], budget: int) -> None:
        found = (
            ctxsvc.count_tokens(output, **settings).tokens > budget,
            bool(validity.faults(format, output, given=given)),
            not validity.keeps_request(format, given, output),
        )
        tallies[name].update(dict(zip(_FAULTS, found, strict=True)), Asked=1)

    for given in requests_sent(format, transcript.messages):
        if validity.faults(format, given):
            continue  # the peer does not claim to mend what was broken already
        select = partial(ctxsvc.select, given, query=_newest_words(given), **settings)
        for budget in (fixed + int(share * turns) for share in _BUDGET_SHARES):
            served = False
            for strategy in STRATEGIES:
                try:
                    output = select(max_tokens=budget, strategy=strategy).messages
                except ctxsvc.BudgetTooSmall:
                    tallies[strategy].update(Asked=1, Refused=1)
                else:
                    judge(strategy, given, output, budget)
                    served = True
            if served:
                judge(PEER, given, trimmer.trim(len(given), budget), budget)


def _newest_words(messages: list[Json]) -> str | None:
    said = (message.get("content") for message in messages[::-1] if message.get("role") == "user")
    return next((content for content in said if isinstance(content, str)), None)


def _prompt_cache(report: Report, histories: list[list[Json]]) -> None:
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for history in histories:
        trimmer = ExactTrimmer(Transcript("", "openai_chat", history))
        previous: dict[str, list[Json]] = defaultdict(list)
        for given in requests_sent("openai_chat", history):
            outputs = {
                "ctxsvc": _select(given).messages,
                PEER: trimmer.trim(len(given), BUDGET),
                "sending everything": given,
            }
            if trimmer.overhead + sum(trimmer.costs[: len(given)]) > BUDGET:
                for name, output in outputs.items():
                    counted = ctxsvc.count_tokens(output)
                    pairs = zip(output, previous[name], strict=False)
                    same = len(list(takewhile(lambda pair: pair[0] == pair[1], pairs)))
                    cached = sum(counted.per_message[:same])
                    totals[name].update(sent=counted.tokens, cached=cached, room=BUDGET)
            previous = outputs

    bills = {
        name: _CACHED_PRICE * total["cached"] + _NEW_PRICE * (total["sent"] - total["cached"])
        for name, total in totals.items()
    }
    for name in ("ctxsvc", PEER):
        columns = {
            "Cached": f"{totals[name]['cached'] / totals[name]['sent']:.1%}",
            "Budget used": f"{totals[name]['sent'] / totals[name]['room']:.1%}",
            "Bill": f"{bills[name] / bills['sending everything']:.1%}",
        }
        report.figures(name, columns)


def _unseen(history: list[Json], size: int) -> list[Json]:
    """About `size` messages that end on a request, each with a mark that no cache has met."""
    messages = [history[0], *islice(cycle(history[1:]), size - 1)]
    while messages[-1]["role"] != "user":
        messages.pop()
    return [old | {"content": _marked(old["content"] or "")} for old in messages]


def _marked(text: str) -> str:
    """JSON is marked with white space, so that it is still shortened as JSON, which is slower."""
    salt = next(_salts)
    if text.startswith(("{", "[")):
        return text + f"{salt:b}".replace("0", " ").replace("1", "\t")
    return f"{text} #{salt}"


def _select(messages: list[Json]) -> ctxsvc.Selection:
    return ctxsvc.select(messages, max_tokens=BUDGET)


def _speed(report: Report, history: list[Json]) -> None:
    unseen = partial(_unseen, history, 1000)
    objects = convert_to_messages(messages := unseen())
    assert _select(messages).messages[-1] == messages[-1]
    assert trim(objects, BUDGET)[-1] == objects[-1]

    def grown() -> list[Json]:
        _select(messages)
        return messages + _unseen(messages, 4)[2:]

    # Only a caller who has seen the messages before can have LangChain's objects ready.
    took = medians({"ours": Fresh(grown, _select), PEER: partial(trim, objects, BUDGET)})
    report.beside_fastest("With a new turn", took)
    peer = Fresh(unseen, lambda dicts: trim(dicts, BUDGET))
    report.beside_fastest("Never seen", medians({"ours": Fresh(unseen, _select), PEER: peer}))
