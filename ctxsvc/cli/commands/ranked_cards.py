"""`--from`: removes or compacts the cards that a ranking lists."""

from collections.abc import Callable
from dataclasses import dataclass, field
from typing import Annotated, Any

from ctxsvc.adapters.files.text import quoted
from ctxsvc.base.limits import LARGEST_BATCH
from ctxsvc.cli.common import connect, counted, report, warn
from ctxsvc.cli.options import option
from ctxsvc.cli.transfer.rankings import RankedIds
from ctxsvc.client.results import Trimmed
from ctxsvc.errors import NotFound

RankingFile = Annotated[
    str | None,
    option("--from", "FILE", "Only a ranking's cards. NAME may hold its columns: {user_id}/cards."),
]
OneCollection = Annotated[
    bool, option("--one-collection", None, "All of the ranking is of NAME, whatever its columns.")
]

# Each card that is compacted may wait on a model, and the call must end within its deadline.
COMPACTED_AT_ONCE = 50
EVICTED_AT_ONCE = LARGEST_BATCH

_DONE = {"remove": "Removed", "evict": "Evicted", "compact": "Compacted"}


@dataclass(slots=True)
class _Outcome:
    ids: dict[str, list[str]] = field(default_factory=dict)  # by collection
    tokens_saved: int = 0
    warnings: list[str] = field(default_factory=list)

    def add(self, collection: str, trimmed: Trimmed) -> None:
        self.ids.setdefault(collection, []).extend(trimmed.ids)
        self.tokens_saved += trimmed.tokens_before - trimmed.tokens_after
        self.warnings += [each for each in trimmed.warnings if each not in self.warnings]


def trim_ranked(
    verb: str, ranked: RankedIds, options: dict[str, Any], server: str, as_json: bool
) -> None:
    """Even `remove` goes through `evict`, so that the server spares what it should by now."""
    outcome, missing = _Outcome(), []
    size = COMPACTED_AT_ONCE if verb == "compact" else EVICTED_AT_ONCE
    with connect(server) as client:
        for name, ids in ranked.by_collection.items():
            cards = client.cards(name)
            trim: Callable[..., Trimmed] = cards.compact if verb == "compact" else cards.evict
            try:
                for start in range(0, len(ids), size):
                    outcome.add(name, trim(ids=ids[start : start + size], **options))
            except NotFound:
                # One user of many may have been erased since.
                if not ranked.is_template:
                    raise
                missing.append(name)
    if missing:
        passed = f"passed over {counted(len(missing), 'collection')} that cannot be found"
        outcome.warnings.append(f"{passed}, such as {quoted(missing[0])}")
    if ranked.unplaced:
        passed = f"passed over {counted(ranked.unplaced, 'card')}"
        outcome.warnings.append(f"{passed} with no value for the collection's name")
    listed = ranked.unplaced + sum(map(len, ranked.by_collection.values()))
    _report(verb, outcome, listed, options["dry_run"], as_json)


def _report(verb: str, outcome: _Outcome, listed: int, is_dry_run: bool, as_json: bool) -> None:
    count = sum(map(len, outcome.ids.values()))
    result = {
        "listed": listed,
        "count": count,
        "ids": outcome.ids,
        "tokens_saved": outcome.tokens_saved,
        "warnings": outcome.warnings,
    }
    done = f"Would {verb}" if is_dry_run else _DONE[verb]
    saving = f"saving {counted(outcome.tokens_saved, 'token')}"
    sentence = f"{done} {count:,} of {counted(listed, 'ranked card')}, {saving}"
    others = "spared, gone or as short as they get" if verb == "compact" else "spared or gone"
    report(as_json, result, sentence + (f". The others are {others}" if count < listed else ""))
    if not as_json:
        warn(outcome.warnings)
