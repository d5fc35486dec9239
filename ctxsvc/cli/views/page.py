"""A selection as one web page, with no script and nothing to fetch."""

import html
from collections.abc import Iterable, Iterator
from itertools import groupby

from ctxsvc.cli.common import printable_lines
from ctxsvc.cli.views.additions import Added
from ctxsvc.cli.views.budget import FREE, RESERVE, Budget, percent
from ctxsvc.cli.views.explanation import Explanation, Row
from ctxsvc.cli.views.page_frame import framed
from ctxsvc.cli.views.page_style import STYLE
from ctxsvc.cli.views.shown import Shown

_OPENING_CHARACTERS = 240
_MOST_CHARACTERS = 20_000
_COLOURS = {
    "required": "required",
    "chosen": "kept",
    "shortened": "shortened",
    "summary": "summarized",
    "note": "note",
    "recalled": "recalled",
    FREE: "free",
    RESERVE: "reserve",
}


def page(explanation: Explanation, origin: dict[str, str], query: str | None) -> str:
    """`origin` says where the messages came from. Its first value is in the title."""
    selection, source = explanation.selection, next(iter(origin.values()))
    facts = origin | {"Strategy": selection.strategy, "Format": selection.format}
    facts |= {"Query": query} if query else {}
    described = "".join(f"<div><dt>{k}</dt><dd>{_text(v)}</dd></div>" for k, v in facts.items())
    warnings = "".join(f'<p class="warning">{_text(each)}</p>' for each in selection.warnings)
    filters = "".join(
        f'<label class="{fate}"><input type="checkbox" id="{fate}" checked>{count:,} {fate}</label>'
        for fate, count in explanation.fates.items()
    )
    entries = "\n".join(_entries(explanation))
    body = f"""<h1>{explanation.headline}</h1>
<dl>{described}</dl>
{warnings}
<h2>Budget <small>{explanation.budget.headline}</small></h2>
{_budget(explanation.budget)}
<h2>Conversation <small>{sum(row.given.tokens for row in explanation.rows):,} tokens as given,
oldest first</small></h2>
{_bar(_runs(explanation.rows))}
<p class="filters">{filters}</p>
<ol>
{entries}
</ol>"""
    return framed(f"Selection from {_text(source)}", STYLE, body)


def _text(text: str) -> str:
    return html.escape(printable_lines(text))


def _bar(parts: Iterable[tuple[str, str, int]]) -> str:
    """Each part is a colour, a title and a size. It is SVG as the policy allows no inline style."""
    listed = list(parts)
    shapes, start, total = [], 0, sum(size for *_, size in listed) or 1
    for colour, title, size in listed:
        place = f'x="{100 * start / total:.3f}%" width="{100 * size / total:.3f}%" height="100%"'
        shapes.append(f'<rect class="{colour}" {place}><title>{title}</title></rect>')
        start += size
    return f'<svg class="bar" aria-hidden="true">{"".join(shapes)}</svg>'


def _budget(budget: Budget) -> str:
    parts = [(_COLOURS.get(k, "fixed"), k, size) for k, size in budget.parts.items() if size > 0]
    total = sum(size for *_, size in parts)
    legend = "".join(
        f'<li class="{colour}">{label} <b>{size:,}</b> '
        f"<small>{_text(percent(size / total))}</small></li>"
        for colour, label, size in parts
    )
    return f'{_bar(parts)}\n<ul class="legend">{legend}</ul>'


def _runs(rows: list[Row]) -> Iterator[tuple[str, str, int]]:
    for fate, run in groupby(rows, lambda row: row.decision.fate):
        members = list(run)
        first, last = members[0].decision.index, members[-1].decision.index
        span = f"{first}" if first == last else f"{first} to {last}"
        yield fate, f"{span}: {fate}", sum(row.given.tokens for row in members)


def _entries(explanation: Explanation) -> Iterator[str]:
    for entry in explanation.in_order:
        yield _added_entry(entry) if isinstance(entry, Added) else _given_entry(entry)


def _added_entry(added: Added) -> str:
    message, why = added.message, f"<b>added</b> {added.reason}"
    colour = f"added {message.role}"
    return _entry(colour, "+", message, f"{message.tokens:,}", why, _body(message.text))


def _given_entry(row: Row) -> str:
    decision, body = row.decision, _body(row.given.text)
    if row.sent and row.sent.text != row.given.text:
        body += f"<h3>Sent as</h3>{_body(row.sent.text)}"
    if row.score:
        body += f'<p class="score">{_text(row.score)}</p>'
    why = f"<b>{decision.fate}</b> {_text(row.reason)}"
    colour = "dropped recalled" if decision.reason == "recalled" else decision.fate
    return _entry(colour, str(decision.index), row.given, row.cost, why, body)


def _entry(colour: str, label: str, message: Shown, cost: str, why: str, body: str) -> str:
    return (
        f'<li class="{colour}"><header><span class="index">{label}</span>'
        f'<span class="role">{message.role}</span><span class="why">{why}</span>'
        f'<span class="cost">{cost} tokens</span></header>{body}</li>'
    )


def _body(text: str) -> str:
    if len(text) <= _OPENING_CHARACTERS and text.count("\n") < 4:
        return f'<p class="text">{_text(text)}</p>'
    opening, whole = " ".join(text[:_OPENING_CHARACTERS].split()), _text(text[:_MOST_CHARACTERS])
    if len(text) > _MOST_CHARACTERS:
        whole += f"\n<i>{len(text) - _MOST_CHARACTERS:,} more characters are not shown here.</i>"
    return (
        f'<details><summary><span class="text">{_text(opening)}…</span></summary>'
        f'<p class="text">{whole}</p></details>'
    )
