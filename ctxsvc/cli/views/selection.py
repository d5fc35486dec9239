"""A selection in the terminal."""

from rich.text import Text

from ctxsvc.cli.common import console, excerpt, plain, print_table, say
from ctxsvc.cli.views.budget import print_budget
from ctxsvc.cli.views.explanation import Explanation, Shown

_FATE_STYLES = {"kept": "green", "shortened": "yellow", "summarized": "cyan", "dropped": "dim"}


def print_selection(explanation: Explanation) -> None:
    """The messages that would be sent."""
    sent = [(row.decision.index, row.sent) for row in explanation.rows if row.sent]
    labelled = [(str(index), message) for index, message in sent]
    if explanation.summary:
        place = sum(index < explanation.summary_before for index, _ in sent)
        labelled.insert(place, ("", explanation.summary))
    print_table(
        ("#>", "Role", "Tokens>", "Text~"),
        labelled,
        lambda item: (item[0], item[1].role, f"{item[1].tokens:,}", excerpt(item[1].text)),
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

    for row in explanation.rows:
        if (summary := explanation.summary) and row.decision.index == explanation.summary_before:
            print_entry("+", "kept", "for what is summarized", summary, f"{summary.tokens:,}")
        print_entry(row.decision.index, row.decision.fate, row.reason, row.given, row.cost)
        if row.decision.score:
            for line in plain(row.score, "dim").wrap(console, max(20, console.width - len(indent))):
                console.print(Text(indent) + line, soft_wrap=True)


def _print_headline(explanation: Explanation) -> None:
    selection = explanation.selection
    how = f"{selection.strategy}, {selection.format}"
    console.print(f"{explanation.headline} in {explanation.budget.headline}: {how}", style="bold")
