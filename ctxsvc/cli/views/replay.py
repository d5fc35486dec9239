"""A replay in the terminal and as JSON, and the words and figures that its page shares."""

from dataclasses import asdict
from typing import Any

from rich.text import Text

from ctxsvc.cli.common import console, counted, excerpt, print_facts, say, table
from ctxsvc.history.prices import USUAL_PRICES
from ctxsvc.replay.comparison import EVERYTHING, WINDOW, Comparison, Loss, Losses, Replayed
from ctxsvc.replay.run import Outcome, Tally

CAVEAT = (
    "These figures measure what is present in a request, and not whether the task would have "
    "succeeded. A list of names, such as the note that agent writes, meets the measure of names "
    "partly by construction."
)
_RATES = USUAL_PRICES.rates(0)
_LEGEND = {
    EVERYTHING: "Sends the whole history, and so goes over the budget.",
    WINDOW: "A sliding window: as many of the newest messages as fit.",
    "Tokens": "The mean size of a request.",
    "Cached": "Tokens at the start of a request that are as in the one before.",
    "Bill": (
        f"The cost of input, against sending everything. A cached token costs {_RATES.read}, "
        f"and any other {_RATES.write}."
    ),
    "Task": "Requests that still held the user's first message.",
    "Names": "Of the earlier paths and identifiers that the model's next message used, those sent.",
    "Lines": "Of the lines that its next tool call copied from a result, those sent.",
    "Whole": "Requests that lacked no such name or line.",
    "Refused": "Requests whose required messages did not fit. The other columns leave them out.",
}
MOST_LOSSES_PRINTED, MOST_LOSSES_IN_JSON = 3, 100


def headline(comparison: Comparison) -> str:
    conversations = counted(len(comparison.conversations), "conversation")
    estimate = any(each.estimated for each in comparison.conversations)
    requests = counted(comparison.requests, "request")
    return f"Replayed {requests} of {conversations}{', with estimated tokens' if estimate else ''}"


def budget_title(comparison: Comparison, budget: int) -> str:
    reserve = comparison.reserve_tokens
    title = f"At {budget:,} tokens" + (f", less {reserve:,} for the reply" if reserve else "")
    return title + (f", with --save {comparison.save}" if comparison.save else "")


def overflow_sentence(comparison: Comparison, budget: int) -> str:
    if not comparison.requests:
        return "Nothing overflowed: there is no reply of a model, and so no request to replay."
    if overflows := comparison.tally(budget, EVERYTHING).steps:
        if all(
            comparison.tally(budget, each).refused == overflows for each in comparison.strategies
        ):
            return (
                f"{counted(overflows, 'request')} overflowed, and none could be cut to fit. The "
                "system text, tools and newest messages need more; give a larger --max-tokens."
            )
        among = counted(
            sum(bool(c.overflows(budget)) for c in comparison.conversations), "conversation"
        )
        return f"{counted(overflows, 'request')} overflowed, in {among}. The figures are for those."
    largest = max(each.largest for each in comparison.conversations)
    return (
        f"Nothing overflowed, so nothing had to be cut. The largest request has {largest:,} "
        "tokens; give a smaller --max-tokens to compare the strategies."
    )


def figures(comparison: Comparison, budget: int) -> list[dict[str, str]]:
    """A row for each rival, by column. There is none if nothing overflowed."""
    tallies = {rival: comparison.tally(budget, rival) for rival in comparison.rivals}
    if not tallies[EVERYTHING].steps:
        return []
    any_refused = any(tally.refused for tally in tallies.values())
    rows = []
    for rival, tally in tallies.items():
        sent = tally.steps - tally.refused
        row = {"Strategy": rival, "Tokens": f"{tally.tokens / sent:,.0f}" if sent else "-"}
        row |= {name.title(): percentage(share) for name, share in tally.shares().items()}
        rows.append(row | ({"Refused": f"{tally.refused:,}"} if any_refused else {}))
    return rows


def percentage(share: float | None) -> str:
    """A share that falls short of all is never rounded up to 100%."""
    if share is None:
        return "-"
    return "99.9%" if 0.999 < share < 1 else f"{share:.1%}"


def legend(comparison: Comparison) -> dict[str, str]:
    """Of the rows and columns that the tables have."""
    rows = [row for budget in comparison.budgets for row in figures(comparison, budget)]
    shown = {word for row in rows for word in (row["Strategy"], *row)}
    meanings = {word: meaning for word, meaning in _LEGEND.items() if word in shown}
    if any("-" in row.values() for row in rows):
        meanings["-"] = "There was nothing to measure."
    return meanings


def print_replay(comparison: Comparison) -> None:
    console.print(headline(comparison), style="bold")
    for budget in comparison.budgets:
        console.print(f"\n{budget_title(comparison, budget)}", style="bold")
        console.print(overflow_sentence(comparison, budget))
        if rows := figures(comparison, budget):
            print_figures(rows)
            for strategy in comparison.strategies:
                print_losses(strategy, comparison.losses(budget, strategy, MOST_LOSSES_PRINTED))
    if meanings := legend(comparison):
        console.print()
        print_facts(meanings)
        console.print(f"\n{CAVEAT}")


def print_figures(rows: list[dict[str, str]]) -> None:
    first, *others = rows[0]
    grid = table(first, *(f"{name}>" for name in others))
    grid.padding = 0, 1, 0, 0  # so that every column fits a terminal of 80
    for row in rows:
        grid.add_row(*row.values())
    console.print("", grid)


def print_losses(rival: str, losses: Losses) -> None:
    if losses.names or losses.lines:
        console.print(f"\nMost often lost by {rival}")
    for kind, found in zip(("name", "line"), losses, strict=True):
        for loss in found:
            times = Text(f"{loss.times:>5,}x {kind}  ", "dim")
            console.print(times + excerpt(loss.text), no_wrap=True, overflow="ellipsis")
            say(f"{'':13}first in {place(loss)}", "dim")


def place(loss: Loss) -> str:
    return f"{loss.source}, turn {loss.turn:,}"


def replay_fields(comparison: Comparison) -> dict[str, Any]:
    results = [
        {"max_tokens": budget, "strategy": rival}
        | _tally_fields(comparison.tally(budget, rival))
        | {"most_lost": comparison.losses(budget, rival, MOST_LOSSES_IN_JSON)._asdict()}
        for budget in comparison.budgets
        for rival in comparison.rivals
    ]
    return {
        "note": CAVEAT,
        "requests": comparison.requests,
        "reserve_tokens": comparison.reserve_tokens,
        "results": results,
        "conversations": list(map(_conversation_fields, comparison.conversations)),
    }


def _tally_fields(tally: Tally) -> dict[str, Any]:
    totals = asdict(tally)
    return {"overflowed": totals.pop("steps"), "shares": tally.shares(), "totals": totals}


def _conversation_fields(conversation: Replayed) -> dict[str, Any]:
    facts = "source", "id", "format", "estimated", "warnings"
    results = [
        {"max_tokens": budget, "strategy": rival}
        | _tally_fields(outcome.tally)
        | {"turns": _turns(outcome)}
        for budget, outcomes in conversation.outcomes.items()
        for rival, outcome in outcomes.items()
    ]
    return {name: getattr(conversation, name) for name in facts} | {"results": results}


def _turns(outcome: Outcome) -> list[dict[str, Any]]:
    return [
        {"turn": turn, **step._asdict(), "lost": step.lost._asdict()}
        for turn, step in enumerate(outcome.steps, 1)
    ]
