"""Stored cards in the terminal."""

from rich.text import Text

from ctxsvc.cli.common import (
    console,
    counted,
    excerpt,
    print_facts,
    print_table,
    printable_lines,
    say,
    warn,
    when,
)
from ctxsvc.cli.options import span_text
from ctxsvc.client.results import CardRanking, CollectionInfo, Trimmed
from ctxsvc.memory.card import Card, CardHit, Learned
from ctxsvc.memory.metadata import metadata_json

_IDS_NAMED = 20


def print_settings(info: CollectionInfo) -> None:
    exposure = info.exposure
    print_facts(
        {
            "Collection": info.name,
            "Cards": f"{info.card_count:,}",
            "Revision": info.revision,
            "Weights": f"frequency {exposure.frequency_weight:g}, "
            f"recency {exposure.recency_weight:g}, dwell {exposure.dwell_weight:g}",
            "Half-life": span_text(exposure.half_life),
            "Frequency half-life": span_text(exposure.frequency_half_life),
            "Grace period": span_text(info.grace_period),
        }
    )


def print_collection(info: CollectionInfo, cards: list[Card]) -> None:
    def cells(card: Card) -> list[str | Text]:
        uses, last = f"{card.access_count:,}", when(card.last_accessed).split()[0]
        return [card.id, _level(card), uses, last, excerpt(card.shown)]

    print_settings(info)
    console.print()
    print_table(("Id", "Level", "Uses>", "Last used", "Text~"), cards, cells)


def print_card(card: Card) -> None:
    print_facts(
        {
            "Card": card.id,
            "Title": card.title,
            "Summary": card.summary,
            "Level": _level(card),
            "Uses": f"{card.access_count:,}",
            "Last used (UTC)": when(card.last_accessed),
            "Created (UTC)": when(card.created_at),
            "Stated (UTC)": card.stated_at and when(card.stated_at),
            "Learned from": ", ".join(dict.fromkeys(s.session for s in card.sources if s.session)),
            "Dwell": f"{card.dwell:g}",
            "Replaced by": card.replaced_by,
            "Metadata": metadata_json("metadata", card.metadata) if card.metadata else "",
        }
    )
    print(f"\n{printable_lines(card.text)}")


def _level(card: Card) -> str:
    marks = {"pinned": card.pinned, "always": card.always, "replaced": card.replaced_by}
    return ", ".join([card.level, *(name for name in marks if marks[name])])


def print_ranking(ranking: CardRanking) -> None:
    rows = range(len(ranking))
    print_table(
        ("Id", "Score>"), rows, lambda row: (ranking.ids[row], f"{ranking.scores[row]:.4f}")
    )
    if not rows:
        say("No cards.", "dim")


def print_hits(hits: list[CardHit]) -> None:
    print_table(
        ("Id", "Score>", "Text~"),
        hits,
        lambda hit: (hit.card.id, f"{hit.score:.2f}", excerpt(hit.card.shown)),
    )
    if not hits:
        say("No card matches.", "dim")


def print_trimmed(trimmed: Trimmed, verb: str, is_dry_run: bool) -> None:
    done = f"Would {verb}" if is_dry_run else f"{verb.title()}ed"
    saving = f"{trimmed.tokens_before:,} to {trimmed.tokens_after:,} tokens"
    say(f"{done} {counted(trimmed.count, 'card')}, taking the collection from {saving}")
    if trimmed.ids:
        more = f" and {trimmed.count - _IDS_NAMED:,} more" if trimmed.count > _IDS_NAMED else ""
        say(", ".join(trimmed.ids[:_IDS_NAMED]) + more, "dim")
    warn(trimmed.warnings)


def print_learned(learned: Learned, is_dry_run: bool) -> None:
    rows = [("add", card) for card in learned.added]
    rows += [("retire", card) for card in learned.replaced]
    print_table(
        ("Change", "Id", "Text~"), rows, lambda row: (row[0], row[1].id, excerpt(row[1].text))
    )
    say(
        f"{'Would add' if is_dry_run else 'Added'} {counted(len(learned.added), 'card')}, "
        f"replacing {len(learned.replaced):,}; {len(learned.known):,} already known"
    )
    warn(learned.warnings)
