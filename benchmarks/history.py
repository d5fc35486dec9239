"""History selection beside LangChain: faults, the prompt cache, and speed."""

import json
import tracemalloc
from collections import Counter, defaultdict
from collections.abc import Callable
from functools import partial
from itertools import count, cycle, islice, takewhile

from langchain_core.messages import convert_to_messages

import ctxsvc
from benchmarks.report import Report, duration
from benchmarks.samples import Json, joined, sample_path, tau_bench
from benchmarks.timing import Fresh, Work, medians, seconds_of
from benchmarks.trimming import ExactTrimmer, trim
from ctxsvc.history.strategies import STRATEGIES
from tests import validity
from tests.conversations import Transcript, requests_sent, transcripts

BUDGET = 8000
PEER = "trim_messages"

# Of what a transcript's turns cost in all. Its system text and tools are added.
_BUDGET_SHARES = (0.25, 0.5, 0.8)
_FAULTS = ("Over budget", "Invalid", "Without its request")
_CACHED_PRICE, _NEW_PRICE = 0.1, 1.25
_salts = count()


def run(report: Report) -> None:
    sample_path("transcripts")
    conversations = tau_bench()
    with report.table("every sample transcript, turn by turn, at three budgets"):
        _faults(report)
    with report.table("six runs of ten joined conversations, turns that overflow 8,000 tokens"):
        _prompt_cache(report, [joined(conversations[at : at + 10]) for at in range(0, 60, 10)])
    history = joined(conversations)
    with report.table("1,000 dicts at 8,000 tokens; the peer only estimates its counts"):
        _speed(report, _unseen(history, 1000))
    with report.table("1,000 dicts never seen, at 8,000 tokens"):
        _never_seen(report, history)
    with report.table("cost for each message, at 100,000 beside 1,000"):
        _growth(report, history)


def _faults(report: Report) -> None:
    tallies: dict[str, Counter[str]] = defaultdict(Counter)
    for transcript in transcripts():
        _replay(transcript, tallies)
    peer = tallies.pop(PEER)
    ours = sum(tallies.values(), Counter[str]())
    for fault in (*_FAULTS, "Refused as too small, and so not asked of the peer"):
        key = fault if fault in _FAULTS else "refused"
        report.add(
            fault,
            ours[key],
            ours=f"{ours[key]:,} of {ours['asked']:,}, {len(tallies)} strategies",
            peer=f"{PEER}: {peer[key]:,} of {peer['asked']:,}" if fault in _FAULTS else "",
            at_most=0 if fault in _FAULTS else None,
        )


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
        tallies[name].update(dict(zip(_FAULTS, found, strict=True)), asked=1)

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
                    tallies[strategy].update(asked=1, refused=1)
                else:
                    judge(strategy, given, output, budget)
                    served = True
            if served:
                judge(PEER, given, trimmer.trim(len(given), budget), budget)


def _newest_words(messages: list[Json]) -> str | None:
    said = (message.get("content") for message in messages[::-1] if message.get("role") == "user")
    return next((content for content in said if isinstance(content, str)), None)


def _prompt_cache(report: Report, histories: list[list[Json]]) -> None:
    unbounded = ctxsvc.SlidingWindowOptions(window_size=10**6)
    window = partial(ctxsvc.select, max_tokens=BUDGET, strategy="sliding_window", options=unbounded)
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for history in histories:
        trimmer = ExactTrimmer(Transcript("", "openai_chat", history))
        previous: dict[str, list[Json]] = defaultdict(list)
        for given in requests_sent("openai_chat", history):
            outputs = {
                "stable": _select(given).messages,
                "a sliding window": window(given).messages,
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

    shares = (
        ("Input in an unchanged prefix", "cached", "sent", 91),
        ("Budget used", "sent", "room", 75),
    )
    for work, part, whole, target in shares:
        share = {name: 100 * total[part] / total[whole] for name, total in totals.items()}
        peers = ", ".join(f"{name}: {share[name]:.1f}%" for name in (PEER, "a sliding window"))
        report.add(work, share["stable"], "%", ours="stable", peer=peers, at_least=target)
    bills = {
        name: _CACHED_PRICE * total["cached"] + _NEW_PRICE * (total["sent"] - total["cached"])
        for name, total in totals.items()
    }
    bill = bills.pop("stable")
    for name, other in bills.items():
        work = f"Bill at {_CACHED_PRICE}× cached, {_NEW_PRICE}× new"
        ours, peer = f"{bill:,.0f}", f"{name}: {other:,.0f}"
        report.add(work, bill / other, "× as much", ours=ours, peer=peer)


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


def _speed(report: Report, messages: list[Json]) -> None:
    objects, text = convert_to_messages(messages), json.dumps(messages)
    selection, trimmed = _select(messages), trim(objects, BUDGET)
    assert _select(json.loads(text)) == selection
    assert trim(messages, BUDGET) == trimmed
    assert (selection.messages[-1], trimmed[-1]) == (messages[-1], objects[-1])

    def grown() -> list[Json]:
        _select(messages)
        return messages + _unseen(messages, 4)[2:]

    cases: dict[str, Work] = {
        "The same list again": partial(_select, messages),
        "The list with a new turn": Fresh(grown, _select),
        "Parsed again from JSON": Fresh(partial(json.loads, text), _select),
    }
    peers = {
        f"{PEER}, prebuilt objects": partial(trim, objects, BUDGET),
        f"{PEER}, dicts": partial(trim, messages, BUDGET),
    }
    took = medians({**cases, **peers})
    for number, (work, peer) in enumerate((work, peer) for work in cases for peer in peers):
        report.faster(work, took[work], peer, took[peer], 3 if number == 0 else None)


def _never_seen(report: Report, history: list[Json]) -> None:
    turns = [
        {"role": message["role"], "content": message["content"]}
        for message in history
        if message["role"] in ("user", "assistant") and not message.get("tool_calls")
    ]
    kinds = {
        "Plain turns": (turns, None),
        "Plain turns, for Claude": (turns, "claude-sonnet-4-5"),
        "Tool transcripts": (history, None),
    }
    for work, (messages, model) in kinds.items():
        unseen = partial(_unseen, messages, 1000)
        select = partial(ctxsvc.select, max_tokens=BUDGET, model=model)
        assert select(given := unseen()).messages[-1] == given[-1]
        assert trim(given, BUDGET)[-1].content == given[-1]["content"]
        peer = Fresh(unseen, lambda dicts: trim(dicts, BUDGET))
        took = medians({"ours": Fresh(unseen, select), "peer": peer})
        report.faster(work, took["ours"], f"{PEER}, dicts", took["peer"], 1.4)


def _growth(report: Report, history: list[Json]) -> None:
    def first_call(messages: list[Json]) -> float:
        return seconds_of(partial(_select, messages))

    def repeated_call(messages: list[Json]) -> float:
        return medians({"": partial(_select, messages)}, rounds=3)[""]

    def peak_bytes(messages: list[Json]) -> float:
        tracemalloc.start()
        try:
            _select(messages)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    measures: list[tuple[str, Callable[[list[Json]], float], Callable[[float], str]]] = [
        ("Time, never seen", first_call, duration),
        ("Time, repeated", repeated_call, duration),
        ("Peak memory that Python traces", peak_bytes, "{:,.0f} B".format),
    ]
    for work, measure, shown in measures:
        smalls = sorted(measure(_unseen(history, 1000)) for _ in range(5))
        small, large = smalls[2] / 1000, measure(_unseen(history, 100_000)) / 100_000
        ours, peer = shown(large), f"at 1,000: {shown(small)}"
        # Quadratic growth would give 100. The margin is for leaving the processor's caches.
        report.add(work, large / small, "× as much", ours=ours, peer=peer, at_most=3)
