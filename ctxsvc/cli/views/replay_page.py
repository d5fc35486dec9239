"""A replay as one web page, with no script and nothing to fetch."""

import html
from collections.abc import Callable, Iterator, Mapping, Sequence
from typing import TypeVar

from ctxsvc.cli.common import MOST_ROWS, counted, excerpt, printable
from ctxsvc.cli.views import page_style, replay
from ctxsvc.cli.views.page_frame import framed
from ctxsvc.cli.views.replay_chart import Line, chart
from ctxsvc.replay.comparison import EVERYTHING, Comparison, Losses, Replayed
from ctxsvc.replay.levels import Priced
from ctxsvc.replay.run import Outcome

T = TypeVar("T")

MOST_CHARTS, MOST_LOSSES, _MOST_WARNINGS = 8, 3, 10
_TALLEST = 2  # budgets. Any higher, and the lines that fit the budget could not be told apart.

STYLE = f"""{page_style.STYLE}
.line0 {{ --colour: var(--slate); }}
.line1 {{ --colour: var(--amber); }}
.line2, .line5, .line8 {{ --colour: var(--blue); }}
.line3, .line6, .line9 {{ --colour: var(--green); }}
.line4, .line7, .line10 {{ --colour: var(--violet); }}
.line5, .line6, .line7 {{ stroke-dasharray: 7 5; }}
.line8, .line9, .line10 {{ stroke-dasharray: 1 4; }}
path {{ fill: none; stroke: var(--colour); stroke-width: 1.8; stroke-linecap: round; }}
path {{ stroke-linejoin: round; }}
.grid {{ stroke: var(--line); stroke-width: 1; }}
.limit {{ stroke: var(--ink); stroke-width: 1; stroke-dasharray: 4 4; }}
.marks {{ stroke-dasharray: none; }}
text {{ fill: var(--soft); font-size: 12px; dominant-baseline: middle; }}
.end {{ text-anchor: end; }}
.middle {{ text-anchor: middle; }}
.chart {{ display: block; width: 100%; min-width: 40rem; }}
.key {{ width: 28px; height: 10px; margin-right: .4rem; }}
figure {{
  margin: .6rem 0; padding: .6rem .8rem; background: var(--card); break-inside: avoid;
  border: 1px solid var(--line); border-radius: 6px;
}}
figcaption small {{ display: block; }}
h2 {{ margin-top: 2.5rem; font-size: 1.25rem; }}
h3 {{ margin: 1.5rem 0 .3rem; font-size: 1rem; }}
.wide {{ overflow-x: auto; }}
table {{ width: 100%; border-collapse: collapse; }}
th, td {{ padding: .3rem .6rem; border-bottom: 1px solid var(--line); text-align: left; }}
th {{ color: var(--soft); font-size: .85rem; font-weight: 400; white-space: nowrap; }}
td {{ min-width: 5.5rem; vertical-align: top; unicode-bidi: isolate; }}
.numbers :is(th, td):not(:first-child) {{ text-align: right; white-space: nowrap; }}
.losses td:nth-child(4) {{ min-width: 14rem; font: .85rem/1.75 ui-monospace, monospace; }}
.losses td:nth-child(5) {{ min-width: 18rem; color: var(--soft); font-size: .85rem; }}
.meanings {{ display: grid; grid-template-columns: auto 1fr; gap: .1rem 1rem; font-size: .85rem; }}
pre {{
  margin: .6rem 0; padding: .6rem .8rem; background: var(--empty); border-radius: 6px;
  font: 1rem/1.5 ui-monospace, monospace; white-space: pre-wrap;
}}
details {{ margin: 1rem 0; }}
summary::after {{ margin-left: .5rem; }}
"""


def replay_page(comparison: Comparison, warnings: list[str]) -> str:
    sections = [part for budget in comparison.budgets for part in _section(comparison, budget)]
    body = "\n".join([*notices(warnings), *sections])
    headline = replay.headline(comparison)
    return framed(headline, STYLE, f"<h1>{headline}</h1>\n<p>{replay.CAVEAT}</p>\n{body}")


def notices(warnings: list[str]) -> list[str]:
    shown = [f'<p class="warning">{_text(each)}</p>' for each in warnings[:_MOST_WARNINGS]]
    if len(warnings) > _MOST_WARNINGS:
        shown.append(f"<p>{counted(len(warnings) - _MOST_WARNINGS, 'more warning')}.</p>")
    return shown


def meanings(legend: Mapping[str, str]) -> str:
    terms = "".join(f"<dt>{word}</dt><dd>{meaning}</dd>" for word, meaning in legend.items())
    return f'<dl class="meanings">{terms}</dl>'


def keys(lines: Sequence[str]) -> str:
    spans = "".join(
        f'<span><svg class="key"><path class="line{number}" d="M1 5H27"/></svg>{line}</span>'
        for number, line in enumerate(lines)
    )
    return f'<p class="legend">{spans}</p>'


def figure(name: str, facts: str, drawn: str) -> str:
    caption = f"<figcaption><bdi>{_text(name)}</bdi> <small>{facts}</small></figcaption>"
    return f'<figure>{caption}<div class="wide">{drawn}</div></figure>'


def every_conversation(ranked: Sequence[T], row: Callable[[T], Mapping[str, str]]) -> str:
    title, shown = "Every conversation", list(map(row, ranked[:MOST_ROWS]))
    if len(ranked) > MOST_ROWS:
        title = f"The first {MOST_ROWS:,} of {len(ranked):,} conversations"
    return f"<details><summary><b>{title}</b></summary>{table('numbers', shown)}</details>"


def _text(text: str) -> str:
    return html.escape(printable(text))


def table(kind: str, rows: Sequence[Mapping[str, str]]) -> str:
    head = "".join(f"<th>{_text(name)}</th>" for name in rows[0])
    cells = ("".join(f"<td>{_text(cell)}</td>" for cell in row.values()) for row in rows)
    body = "\n".join(f"<tr>{row}</tr>" for row in cells)
    return f'<div class="wide"><table class="{kind}"><tr>{head}</tr>\n{body}</table></div>'


def _section(comparison: Comparison, budget: int) -> Iterator[str]:
    yield f"<h2>{replay.budget_title(comparison, budget)}</h2>"
    yield f"<p>{replay.overflow_sentence(comparison, budget)}</p>"
    if rows := replay.figures(comparison, budget):
        yield table("numbers", rows)
        yield meanings(replay.legend(comparison))
    losses = {name: comparison.losses(budget, name, MOST_LOSSES) for name in comparison.strategies}
    yield losses_table("Strategy", losses)
    ranked = sorted(
        (each for each in comparison.conversations if each.requests),
        key=lambda each: (-each.overflows(budget), -each.largest),
    )
    if ranked:
        yield from _charts(comparison, budget, ranked)
    if len(ranked) > 1:
        yield every_conversation(ranked, lambda each: _summary_row(comparison, budget, each))


def _charts(comparison: Comparison, budget: int, ranked: list[Replayed]) -> Iterator[str]:
    overflowing = [each for each in ranked if each.overflows(budget)]
    shown = (overflowing or ranked)[:MOST_CHARTS]
    notes = []
    if len(shown) < len(ranked):
        how = "overflowed most often" if overflowing else "grew largest"
        notes.append(f"Of {len(ranked):,} conversations, the {len(shown)} that {how}.")
    if overflowing:
        notes.append("A mark under a chart is a turn at which that strategy lost a name or a line.")
    yield f"<h3>Tokens by turn</h3><small>{' '.join(notes)}</small>"
    yield keys(comparison.rivals)
    for each in shown:
        facts = f"{each.overflows(budget):,} of {counted(len(each.requests), 'request')} overflowed"
        facts += f", and everything reaches {each.largest:,} tokens"
        room = budget - comparison.reserve_tokens
        lines = [_line(rival, outcome) for rival, outcome in each.outcomes[budget].items()]
        top = max(1.15 * room, min(1.05 * each.largest, _TALLEST * room))
        yield figure(name_of(each), facts, chart("Tokens by turn", lines, top, _tokens, room))


def _line(rival: str, outcome: Outcome) -> Line:
    marks = [
        turn for turn, step in enumerate(outcome.steps, 1) if step.overflows and any(step.lost)
    ]
    has_lane = rival != EVERYTHING and outcome.tally.steps
    return Line(rival, [step.tokens for step in outcome.steps], marks if has_lane else None)


def _tokens(count: float) -> str:
    return f"{count:,.0f}" if count else "0 tokens"


def name_of(conversation: Replayed | Priced) -> str:
    called = f" ({excerpt(conversation.id, 60).plain})" if conversation.id else ""
    return conversation.source + called


def losses_table(heading: str, by_rival: Mapping[str, Losses]) -> str:
    rows = [
        {
            heading: rival,
            "Times": f"{loss.times:,}",
            "Kind": kind,
            "Text": excerpt(loss.text).plain,
            "First in": replay.place(loss),
        }
        for rival, losses in by_rival.items()
        for kind, found in zip(("name", "line"), losses, strict=True)
        for loss in found
    ]
    return f"<h3>Most often lost</h3>{table('losses', rows)}" if rows else ""


def _summary_row(comparison: Comparison, budget: int, conversation: Replayed) -> dict[str, str]:
    row = {
        "Conversation": name_of(conversation),
        "Requests": f"{len(conversation.requests):,}",
        "Overflowed": f"{conversation.overflows(budget):,}",
        "Largest": f"{conversation.largest:,}",
    }
    for strategy in comparison.strategies:
        whole = conversation.outcomes[budget][strategy].tally.shares()["whole"]
        row[f"Whole, {strategy}"] = replay.percentage(whole)
    return row
