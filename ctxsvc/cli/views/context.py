"""An assembled context in the terminal."""

from collections import Counter
from collections.abc import Callable, Mapping
from typing import Any

from rich.text import Text

from ctxsvc.cli.common import console, excerpt, print_facts, print_table, say, warn
from ctxsvc.cli.views.additions import Added, found_additions
from ctxsvc.cli.views.budget import Budget, print_budget
from ctxsvc.cli.views.explanation import REASONS
from ctxsvc.cli.views.selection import from_first_cut
from ctxsvc.cli.views.shown import Shown, shown_messages
from ctxsvc.history.selection import TokenCount
from ctxsvc.sources.context import Context


def print_context(
    context: Context, arguments: Mapping[str, Any], count_tokens: Callable[..., TokenCount]
) -> None:
    """`arguments` are those that `assemble` went by, and `count_tokens` counts as it did."""
    sent = shown_messages(context.messages, context.format)
    added = found_additions(context, sent)
    _print_messages(context, sent, added)
    console.print()
    history = f"{len(context.kept):,} of {len(context.decisions):,} messages"
    print_facts(
        {
            "History": f"{history}: {context.strategy}, {context.format}",
            "Shortened": _tally(context, "shortened"),
            "Dropped": _tally(context, "dropped"),
            "Prompts": ", ".join(context.prompts),
            "Cards": ", ".join(context.cards),
            "Past sessions": ", ".join(dict.fromkeys(context.past_sessions)),
            "Passages": ", ".join(context.passages),
        }
    )
    used = context.account.parts()
    for place, each in added.items():
        if (kind := each.message.role) in ("note", "recalled"):  # the account has them as history
            message, model = context.messages[place], arguments.get("model")
            [used[kind]] = count_tokens([message], format=context.format, model=model).per_message
            used["history"] -= used[kind]
    limit, reserve = arguments.get("max_tokens"), arguments.get("reserve_tokens", 0)
    budget = Budget(used, limit, reserve, context.estimated)
    console.print()
    say(budget.headline, "bold")
    print_budget(budget)
    warn(context.warnings)


def _print_messages(context: Context, sent: list[Shown], added: Mapping[int, Added]) -> None:
    indexes = iter(context.kept)
    lines: list[tuple[str, str, Text]] = []
    for place, message in enumerate(sent):
        if place in added:
            lines.append(("", added[place].message.role, excerpt(added[place].message.text)))
        elif context.decisions[index := next(indexes)].fate == "shortened":
            lines.append((str(index), f"{message.role}, shortened", from_first_cut(message.text)))
        else:
            lines.append((str(index), message.role, excerpt(message.text)))
    print_table(("#>", "Role", "Text~"), lines, lambda line: line)


def _tally(context: Context, fate: str) -> Text | None:
    reasons = Counter(each.reason for each in context.decisions if each.fate == fate)
    lines = [f"{count:,}: {REASONS.get(name, name)}" for name, count in reasons.most_common()]
    return Text("\n".join(lines)) if lines else None
