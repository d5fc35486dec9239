"""A selection in the terminal."""

from rich.text import Text

from ctxsvc.cli.common import console, excerpt, plain, print_table, say
from ctxsvc.cli.views.additions import Added
from ctxsvc.cli.views.budget import print_budget
from ctxsvc.cli.views.explanation import Explanation, Row
from ctxsvc.cli.views.shown import Shown

_FATE_STYLES = {
    "kept": "green",
    "shortened": "yellow",
    "summarized": "cyan",
    "dropped": "dim",
    "added": "magenta",
}
_MARKER_OPENING = "[…"
_BEFORE_MARKER = 12  # characters


def print_selection(explanation: Explanation) -> None:
    """The messages that would be sent."""
    lines: list[tuple[str, Shown, str]] = []
    for entry in explanation.in_order:
        if isinstance(entry, Added):
            lines.append(("", entry.message, f"{entry.message.tokens:,}"))
        elif entry.sent:
            whole = f" of {entry.given.tokens:,}" if entry.decision.fate == "shortened" else ""
            lines.append((str(entry.decision.index), entry.sent, f"{entry.sent.tokens:,}{whole}"))
    print_table(
        ("#>", "Role", "Tokens>", "Text~"),
        lines,
        lambda line: (line[0], line[1].role, line[2], excerpt(line[1].text)),
    )
    _print_headline(explanation)


def print_explanation(explanation: Explanation) -> None:
    """Every message. Lines are printed one by one, since a table of thousands is slow."""
    _print_headline(explanation)
    print_budget(explanation.budget)
    console.print()
    digits = len(str(len(explanation.rows)))
    indent = " " * (digits + 13)

    def print_entry(label: object, fate: str, why: str, message: Shown, cost: str) -> None:
        head = Text.assemble(f"{label:>{digits}}  ", (f"{fate:<11}", _FATE_STYLES[fate]))
        body = Text.assemble((f"{message.role}: ", "bold"), excerpt(message.text))
        body.stylize("dim" if fate == "dropped" else "")
        console.print(head + body, no_wrap=True, overflow="ellipsis")
        arrow = "->" if console.options.ascii_only else "→"
        say(f"{indent}{cost.replace('→', arrow)} tokens, {why}", "dim")

    def print_row(row: Row) -> None:
        print_entry(row.decision.index, row.decision.fate, row.reason, row.given, row.cost)
        if row.sent and row.sent.text != row.given.text:
            sent = Text(f"{indent}sent: ", "dim") + from_first_cut(row.sent.text)
            console.print(sent, no_wrap=True, overflow="ellipsis")
        if row.decision.score:
            for line in plain(row.score, "dim").wrap(console, max(20, console.width - len(indent))):
                console.print(Text(indent) + line, soft_wrap=True)

    for entry in explanation.in_order:
        if isinstance(entry, Added):
            print_entry("+", "added", entry.reason, entry.message, f"{entry.message.tokens:,}")
        else:
            print_row(entry)


def from_first_cut(text: str) -> Text:
    """A shortened text begins as the original does, so one line of it is best spent on a marker."""
    start = text.find(_MARKER_OPENING) - _BEFORE_MARKER
    return excerpt(f"…{text[start:]}" if start > 0 else text)


def _print_headline(explanation: Explanation) -> None:
    selection = explanation.selection
    how = f"{selection.strategy}, {selection.format}"
    console.print(f"{explanation.headline} in {explanation.budget.headline}: {how}", style="bold")
