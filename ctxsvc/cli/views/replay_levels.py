"""The levels of `save` in the terminal and as JSON, and the words that their page shares."""

from typing import Any

from ctxsvc.cli.common import console, counted, print_facts, say
from ctxsvc.cli.views.replay import (
    MOST_LOSSES_IN_JSON,
    MOST_LOSSES_PRINTED,
    print_figures,
    print_losses,
)
from ctxsvc.replay.levels import LevelComparison, Priced

CAVEAT = (
    "Task success is not measured. The replies are those of the log, and a model that saw less "
    "might have taken more steps. Costs are of input alone, at list prices."
)
NO_REQUESTS = "There is no reply of a model, and so no request to replay."
LEGEND = {
    "off": "Sends everything, as without ctxsvc.",
    "lossless": "Writes tool results more briefly, and leaves nothing out.",
    "careful": "As lossless, and cuts pieces of old results that are seldom needed.",
    "bold": "As lossless, and cuts more of old results than careful does.",
    "Bill": "The cost of input, against sending everything.",
    "Worst": "The highest such bill of any one conversation.",
    "Misses": "Requests that lacked a name or a line that the real reply used.",
}


def headline(levels: LevelComparison) -> str:
    conversations = counted(len(levels.conversations), "conversation")
    return f"Replayed {counted(levels.requests, 'request')} of {conversations}"


def dollars(amount: float, whole: float) -> str:
    """As finely as the whole that it is part of needs."""
    return f"${amount:,.{4 if whole < 1 else 2}f}"


def answer(levels: LevelComparison) -> str:
    level = levels.recommended()
    total, direct = levels.total(level), levels.total("off").cost
    whole = "the cost of input"
    if levels.has_prices:
        is_estimate = any(each.was_lowered for each in levels.costed)
        what = "that input would have cost without ctxsvc" if is_estimate else "spent on input"
        whole = f"the {dollars(direct, direct)} {what}"
    if abs(1 - total.bill) < 0.0005:
        return f"{level} would have saved nothing of {whole}"
    change = f"{abs(1 - total.bill):.1%}"
    if levels.has_prices:
        change = f"{dollars(abs(direct - total.cost), direct)} ({change})"
    if total.bill > 1:
        return f"{level} would have added {change} to {whole}"
    return f"{level} would have saved {change} of {whole}"


def reasons(levels: LevelComparison) -> str:
    level = levels.recommended()
    misses = levels.total(level).misses
    lacking = f"{misses:,} of {counted(levels.requests, 'request')}" if misses else "No request"
    said = f"{lacking} would have lacked a name or a line that the reply used."
    if level == "careful":
        return f"{said} To leave nothing out, run it without --save."
    if level == "lossless" and "careful" in levels.levels:
        return f"{said} The next level, careful, {levels.doubt_about_careful()}."
    return said


def commands(levels: LevelComparison) -> list[str]:
    """One for each tool whose logs these are, if that is known."""
    level = levels.recommended()
    option = "" if level == "lossless" else f" --save {level}"
    tools = sorted({each.tool for each in levels.conversations if each.tool})
    launches = [f"ctxsvc launch{option} {tool}" for tool in tools or ["TOOL"]]
    return launches if tools else [f"ctxsvc proxy{option} --upstream URL", *launches]


def invitation(levels: LevelComparison) -> str:
    level = levels.recommended()
    if any(each.tool for each in levels.conversations):
        return f"To use {level}, run:"
    return f"To use {level}, run the proxy for your own program, or launch your coding tool:"


def assumptions(levels: LevelComparison) -> list[str]:
    every = [each for each in levels.conversations if each.charges["off"]]
    unpriced = "the costs leave that out" if levels.has_prices else "costs are shown as shares"
    put_back = "off is not what was billed, but an estimate of the cost without it"
    taken = "the tool or a budget left old text out, and off does not put it back"
    gaps = (
        ("has_prices", False, "No price is known", f"{unpriced}; name the model with --model"),
        ("has_usage", False, "There is no usage", "sizes and caching are our own estimate"),
        ("has_times", False, "There are no times", "the cache never expires, and cuts gain less"),
        ("was_lowered", True, "The usage shows that ctxsvc was already in use", put_back),
        ("has_falls", True, "The usage falls where the history grows", taken),
    )
    notes = []
    for fact, value, gap, outcome in gaps:
        if count := sum(getattr(each, fact) is value for each in every):
            among = "" if count == len(every) else f" for {counted(count, 'conversation')}"
            notes.append(f"{gap}{among}, so {outcome}.")
    return notes


def figures(levels: LevelComparison) -> list[dict[str, str]]:
    """A row for each level, by column."""
    rows, direct = [], levels.total("off").cost
    for level in levels.levels:
        total, row = levels.total(level), {"Level": level}
        if levels.has_prices:
            sign = "-" if total.cost > direct else ""
            row |= {
                "Cost": dollars(total.cost, direct),
                "Saved": sign + dollars(abs(direct - total.cost), direct),
            }
        row["Bill"] = f"{total.bill:.1%}"
        if len(levels.conversations) > 1:
            row["Worst"] = f"{total.worst:.1%}"
        rows.append(row | {"Misses": f"{total.misses:,} ({total.miss_rate:.1%})"})
    return rows


def legend(levels: LevelComparison) -> dict[str, str]:
    shown = {*levels.levels, *figures(levels)[0]}
    return {word: meaning for word, meaning in LEGEND.items() if word in shown}


def print_levels(levels: LevelComparison) -> None:
    console.print(headline(levels), style="bold")
    if not levels.requests:
        console.print(NO_REQUESTS)
        return
    print_figures(figures(levels))
    console.print()
    print_facts(legend(levels))
    level = levels.recommended()
    print_losses(level, levels.losses(level, MOST_LOSSES_PRINTED))
    console.print("", *assumptions(levels), CAVEAT, "", sep="\n")
    console.print(f"{answer(levels)}.", style="bold")
    console.print(f"{reasons(levels)}\n\n{invitation(levels)}")
    for command in commands(levels):
        say(f"  {command}", "bold")


def levels_fields(levels: LevelComparison) -> dict[str, Any]:
    results = [
        {"level": level, **levels.total(level)._asdict()}
        | {"most_lost": levels.losses(level, MOST_LOSSES_IN_JSON)._asdict()}
        for level in levels.levels
    ]
    return {
        "note": " ".join([*assumptions(levels), CAVEAT]),
        "requests": levels.requests,
        "unit": _unit(levels.has_prices),
        "recommended": levels.recommended(),
        "commands": commands(levels),
        "levels": results,
        "conversations": list(map(_conversation_fields, levels.conversations)),
    }


def _unit(has_prices: bool) -> str:
    return "USD" if has_prices else "tokens"


def _conversation_fields(conversation: Priced) -> dict[str, Any]:
    facts = {name: getattr(conversation, name) for name in ("source", "id", "tool", "was_lowered")}
    results = [
        {
            "level": level,
            "cost": conversation.cost(level),
            "bill": conversation.bill(level),
            "misses": conversation.misses(level),
            "turns": [
                {"turn": turn, **charge._asdict(), "lost": charge.lost._asdict()}
                for turn, charge in enumerate(charges, 1)
            ],
        }
        for level, charges in conversation.charges.items()
    ]
    return facts | {"unit": _unit(conversation.has_prices), "levels": results}
