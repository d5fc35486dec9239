"""The levels of `save` as a web page, which opens with the answer."""

from collections.abc import Iterator, Sequence
from itertools import accumulate, zip_longest

from ctxsvc.cli.common import counted
from ctxsvc.cli.views import replay_levels
from ctxsvc.cli.views import replay_page as page
from ctxsvc.cli.views.page_frame import framed
from ctxsvc.cli.views.replay_chart import Line, chart
from ctxsvc.replay.levels import LevelComparison, Priced


def levels_page(levels: LevelComparison, warnings: list[str]) -> str:
    if levels.requests:
        title, parts = replay_levels.answer(levels), list(_sections(levels, warnings))
    else:
        title, parts = replay_levels.NO_REQUESTS, page.notices(warnings)
    return framed(title, page.STYLE, "\n".join([f"<h1>{title}</h1>", *parts]))


def _sections(levels: LevelComparison, warnings: list[str]) -> Iterator[str]:
    commands = "\n".join(replay_levels.commands(levels))
    yield f"<p>{replay_levels.reasons(levels)} {replay_levels.invitation(levels)}</p>"
    yield f"<pre>{commands}</pre>"
    yield f"<p>{' '.join([*replay_levels.assumptions(levels), replay_levels.CAVEAT])}</p>"
    yield f"<h2>Cost by turn</h2>{page.keys(levels.levels)}"
    facts = "The cost of input so far."
    if len(levels.costed) > 1:
        facts = "The cost of input up to each turn, added over the conversations."
    yield page.figure(replay_levels.headline(levels), facts, _chart(levels, levels.costed))
    yield page.table("numbers", replay_levels.figures(levels))
    yield page.meanings(replay_levels.legend(levels))
    yield from page.notices(warnings)
    losses = {level: levels.losses(level, page.MOST_LOSSES) for level in levels.levels}
    yield page.losses_table("Level", losses)
    ranked = sorted(
        (each for each in levels.costed if each.charges["off"]), key=lambda each: -each.cost("off")
    )
    if len(ranked) > 1:
        yield f"<h2>The conversations that cost most</h2>{page.keys(levels.levels)}"
        for each in ranked[: page.MOST_CHARTS]:
            facts = (
                f"The cost of input so far, over {counted(len(each.charges['off']), 'request')}."
            )
            yield page.figure(page.name_of(each), facts, _chart(levels, [each]))
        yield page.every_conversation(ranked, lambda each: _summary_row(levels, each))


def _chart(levels: LevelComparison, conversations: Sequence[Priced]) -> str:
    direct = sum(each.cost("off") for each in conversations)
    unit = 1 if levels.has_prices else 100 / (direct or 1)
    lines = []
    for level in levels.levels:
        by_turn = zip_longest(*(each.charges[level] for each in conversations))
        turns = [[charge for charge in turn if charge is not None] for turn in by_turn]
        costs = accumulate(unit * sum(charge.cost for charge in turn) for turn in turns)
        misses = [n for n, turn in enumerate(turns, 1) if any(any(each.lost) for each in turn)]
        lines.append(Line(level, list(costs), misses or None))
    top = 1.05 * max(line.values[-1] or 0 for line in lines) or 1
    label = "${:,g}" if levels.has_prices else "{:g}%"
    return chart("Cost by turn", lines, top, label.format, lane_label="{} misses")


def _summary_row(levels: LevelComparison, conversation: Priced) -> dict[str, str]:
    requests = len(conversation.charges["off"])
    row = {"Conversation": page.name_of(conversation), "Requests": f"{requests:,}"}
    if levels.has_prices:
        cost = conversation.cost("off")
        row["Cost"] = replay_levels.dollars(cost, cost)
    return row | {
        f"Bill, {level}": f"{conversation.bill(level):.1%}" for level in levels.levels[1:]
    }
