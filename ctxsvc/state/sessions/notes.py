"""What a session keeps beside its messages, and how that is stored."""

from collections.abc import Sequence
from dataclasses import dataclass, field
from typing import Any

from ctxsvc.base import jsontext
from ctxsvc.base.inline import spend_copying
from ctxsvc.base.records import check_known, from_record, to_record
from ctxsvc.history.calibration import Calibration
from ctxsvc.history.options import Options
from ctxsvc.history.selection import Summary
from ctxsvc.history.settings import UNSET, Settings, checked_settings
from ctxsvc.history.strategies import STRATEGIES
from ctxsvc.pipeline.held import Held
from ctxsvc.sources.block import Block
from ctxsvc.sources.source import Shown
from ctxsvc.state.store import Item

NOTES_KEY = ""  # no message has this id
_NESTED_SETTINGS: dict[str, Any] = {"options": Options, "calibration": Calibration}
_FORMAT_1_NOTES = {"summary": None, "refused_tokens": 0, "stale_before": 0, "held": None}


@dataclass(frozen=True, slots=True)
class Notes:
    settings: Settings = UNSET
    summary: Summary | None = None
    refused_tokens: int = 0  # the size of the source whose summary gained nothing
    stale_before: int = 0  # see Request
    held: Held | None = None
    learn_into: str = ""  # the collection that gains cards from its messages
    learned_through: int = 0  # the position of the last message that was read for that
    is_paused: bool = False  # it gains none for now, and will go on from there
    learned_into: list[str] = field(default_factory=list)  # collections that have had its cards
    edited: list[str] = field(default_factory=list)  # ids up to that position, to be read again
    set_aside: list[str] = field(default_factory=list)  # and ids that the model kept failing on
    forked_from: str = ""  # the session that had yet to learn some of the messages it gave
    forked_at: int = 0  # and its revision then
    undated_at: float | None = None  # what counts for a message with no time, if not the creation
    disturbed: list[int] = field(default_factory=list)  # the last `Change` by an edit or a pin

    @property
    def learning_into(self) -> str:
        return "" if self.is_paused else self.learn_into

    def item(self) -> Item:
        # Format 1 reads its five keys whether or not they are set.
        record = _FORMAT_1_NOTES | to_record(self) | {"settings": _settings_record(self.settings)}
        body = jsontext.dumps(record)
        spend_copying(len(body))
        return Item(NOTES_KEY, 0, body)

    @classmethod
    def read(cls, body: bytes) -> "Notes":
        record = jsontext.loads(body)
        summary, held = record["summary"], record["held"]
        members = {
            "settings": _settings_from(record["settings"]),
            "summary": summary and from_record(Summary, summary),
            "held": held and from_record(Held, held | {"block": _block_from(held["block"])}),
        }
        return from_record(cls, record | members)


def _block_from(record: dict[str, Any]) -> Block:
    record = record if "shown" in record else _by_source(**record)
    shown = {name: from_record(Shown, each) for name, each in record["shown"].items()}
    return from_record(Block, record | {"shown": shown})


def _by_source(
    prompts: Sequence[str] = (),
    cards: Sequence[str] = (),
    card_sources: Sequence[int] = (),
    card_tokens: int = 0,
    filler: int = 0,
    **record: Any,
) -> dict[str, Any]:
    """Older stores have a block's prompts and cards under keys of their own."""
    shown: dict[str, Any] = {}
    if "\n<prompt" in record.get("text", ""):  # a prompt's summary is not among `prompts`
        shown["prompts"] = {"ids": [*prompts], "origins": [0] * len(prompts)}
    if cards:
        origins = card_sources or [0] * len(cards)
        shown["cards"] = {"ids": cards, "origins": origins, "spare": filler, "tokens": card_tokens}
    return record | {"shown": shown}


def _settings_record(settings: Settings) -> dict[str, Any]:
    nested = {name: getattr(settings, name) for name in _NESTED_SETTINGS}
    record = settings._asdict() | {name: each and to_record(each) for name, each in nested.items()}
    return {name: value for name, value in record.items() if value is not None}


def _settings_from(record: dict[str, Any]) -> Settings:
    check_known(record, Settings._fields)
    check_known([record.get("strategy")], STRATEGIES)
    for name in record.keys() & _NESTED_SETTINGS.keys():
        record = record | {name: from_record(_NESTED_SETTINGS[name], record[name])}
    return checked_settings(**record) if record else UNSET
