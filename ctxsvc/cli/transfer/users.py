"""All that is stored under a prefix, out of a server and into one, as a folder of exports."""

import re
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any, NamedTuple

from ctxsvc.adapters.files.text import file_error, file_name
from ctxsvc.base import checks, prefixes
from ctxsvc.cli.transfer import cards, libraries, sessions
from ctxsvc.cli.transfer.exports import at_one_revision, faults_of, read_any_export
from ctxsvc.client.blocking_client import Client, Collection
from ctxsvc.errors import AlreadyExists, NotFound
from ctxsvc.memory.card import Card, time_of

_LONGEST_STEM = 80


class Export(NamedTuple):
    kind: str
    name: str
    fields: dict[str, Any]


def exports(client: Client, prefix: str, exact: bool) -> Iterator[Export]:
    """All that `erase` would take, and nothing of anybody else's."""

    def covered(listing: Callable[..., list[Any]]) -> list[str]:
        return [info.name for info in listing(prefix=prefix) if prefixes.covers(prefix, info.name)]

    taught = client.erase(prefix, exact=exact, dry_run=True).cards
    for name in covered(client.list_sessions):
        yield Export("session", name, sessions.exported(client.session(name)))
    for name in covered(client.list_collections):
        info, listed = at_one_revision(client.cards(name).info, client.cards(name).list)
        yield Export("collection", name, cards.export_fields(info, listed))
    for name in covered(client.list_libraries):
        yield Export("library", name, libraries.exported(client.library(name)))
    for name in taught:
        listed = client.cards(name).list()
        own = {c.id: c for card in listed if (c := _as_stated_under(prefix, card)).sources}
        replaced = {c.id: c.replaced_by for c in listed if c.replaced_by in own and c.id not in own}
        yield Export("collection", name, {"cards": list(own.values()), "replaced": replaced})


def _as_stated_under(prefix: str, card: Card) -> Card:
    """Without the names of the others who stated it too."""
    own = [source for source in card.sources if prefixes.covers(prefix, source.session)]
    metadata = dict(card.metadata or {})
    if own and metadata.get("source") in {each.session for each in card.sources}:
        metadata |= own[0].as_metadata
    stated_at = card.stated_at if len(own) == len(card.sources) else None
    return replace(card, sources=own, metadata=metadata, stated_at=stated_at)


def file_stem(name: str) -> str:
    """Safe on any file system, and so not unique."""
    return re.sub(r"[^A-Za-z0-9_]+", "-", name).strip("-")[:_LONGEST_STEM]


def restore(client: Client, folder: Path, encoding: str | None) -> list[Export]:
    """Every file is checked before any is sent. Sessions go last, since they may start to learn."""
    files = sorted(file for file in folder.glob("*.json") if not file.name.startswith("."))
    if not files:
        problem = "holds no exports; give a folder that `ctxsvc export` wrote"
        raise file_error(file_name(folder), problem)
    steps = [_step(client, file, encoding) for file in files]
    steps.sort(key=lambda step: step[0].kind == "session")
    for _, file, send in steps:
        with faults_of(file):
            send()
    return [export for export, _, _ in steps]


def _merge(collection: Collection, own: list[Card], replaced: dict[str, str]) -> int:
    """Into a shared collection, where others may have stated or changed the same facts since."""
    merged = {card.id: card for card in own}
    with suppress(NotFound):
        for card in collection.list():
            merged[card.id] = replace(card, sources=merged.get(card.id, card).sources)
    changed = {card.id for card in own}
    links = {**replaced, **{card.id: card.replaced_by for card in own if card.replaced_by}}
    for key in changed:
        if merged[key].replaced_by not in merged:  # whatever replaced it has since been taken back
            merged[key] = replace(merged[key], replaced_by="")
    for pair in links.items():
        if merged.keys() >= set(pair):
            older, newer = sorted((_newest_in_line(merged, key) for key in pair), key=time_of)
            if older.id != newer.id:
                merged[older.id] = replace(older, replaced_by=newer.id)
                changed.add(older.id)
    return collection.put([card for card in merged.values() if card.id in changed])


def _newest_in_line(cards: dict[str, Card], key: str) -> Card:
    seen = {key}
    while (successor := cards[key].replaced_by) in cards and successor not in seen:
        seen.add(key := successor)
    return cards[key]


def _step(
    client: Client, file: Path, encoding: str | None
) -> tuple[Export, Path, Callable[[], int]]:
    kind, fields = read_any_export(file, encoding) or (None, {})
    if kind not in ("session", "collection", "library") or "name" not in fields:
        raise file_error(file_name(file), "is not from `ctxsvc export`; move it out of the folder")
    with faults_of(file):
        export = Export(kind, name := checks.name("name", fields["name"]), fields)
        if kind == "collection" and isinstance(replaced := fields.get("replaced"), dict):
            own = cards.from_export(fields).cards
            return export, file, partial(_merge, client.cards(name), own, replaced)
        if kind == "collection":
            return (
                export,
                file,
                partial(cards.restore, client.cards(name), cards.from_export(fields)),
            )
        if kind == "library":
            return export, file, partial(client.library(name).put, libraries.from_export(fields))
        copy = sessions.from_export(fields, has_cards=True)
    if any(info.name == name for info in client.list_sessions(prefix=name)):
        text = f"session: {name!r} exists; delete it, or move {file_name(file)} out of the folder"
        raise AlreadyExists(text, field="session")
    return export, file, partial(sessions.restore, client.session(name), copy)
