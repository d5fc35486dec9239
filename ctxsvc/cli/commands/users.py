"""`ctxsvc erase`, `export` and `import`: all that is stored under one prefix."""

import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Annotated

from ctxsvc.adapters.files.text import file_error, file_name
from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.cli.common import JsonFlag, StoreServer, connect, counted, print_json, print_table, say
from ctxsvc.cli.options import DryRun, Encoding, argument, option
from ctxsvc.cli.saving import save
from ctxsvc.cli.transfer import users
from ctxsvc.cli.transfer.exports import export_text
from ctxsvc.errors import NotFound

Prefix = Annotated[str, argument("PREFIX", "A user's name, as in user-7 or user-7/.")]
Exact = Annotated[bool, option("--exact", None, "Leave names such as user-7-cards alone.")]


def erase(
    prefix: Prefix,
    exact: Exact = False,
    dry_run: DryRun = False,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Remove for good every session, collection and library under PREFIX, and what was learned
    from them."""
    with connect(server) as client:
        erased = client.erase(prefix, exact=exact, dry_run=dry_run)
    if as_json:
        print_json(erased)
        return
    kinds = {
        "session": erased.sessions,
        "collection": erased.collections,
        "library": erased.libraries,
    }
    rows = [(kind, name) for kind, names in kinds.items() for name in names]
    rows += [(f"{counted(count, 'card')} in", name) for name, count in erased.cards.items()]
    print_table(("Kind", "Name"), rows, list)
    say(f"{'Would erase' if dry_run else 'Erased'} {counted(erased.count, 'stored thing')}")


def export(
    prefix: Prefix,
    folder: Annotated[
        str | None, argument("FOLDER", "A new or empty folder. By default, export-PREFIX.")
    ] = None,
    exact: Exact = False,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Write all that `erase` would take to a folder, as one JSON file for each thing."""
    target = Path(folder or f"export-{users.file_stem(prefix)}")
    if target.exists() and (not target.is_dir() or any(target.iterdir())):
        raise file_error(file_name(target), "exists; give a new or empty folder")
    # So that an export which failed part of the way is never taken for the whole.
    unfinished = target.resolve().with_name(f".ctxsvc-{os.getpid()}.tmp")
    unfinished.mkdir(mode=0o700, parents=True)
    try:
        with connect(server) as client:
            written = _write(users.exports(client, prefix, exact), unfinished)
        if not written:
            raise NotFound(f"prefix: nothing is stored under {prefix!r}", field="prefix")
        target.mkdir(mode=0o700, exist_ok=True)
        for file in unfinished.iterdir():
            shutil.move(file, target)
    finally:
        shutil.rmtree(unfinished)
    if as_json:
        print_json({"folder": str(target), "files": written})
        return
    print_table(("Kind", "Name", "File"), written, lambda row: list(row.values()))
    say(f"Wrote {counted(len(written), 'file')} to {file_name(target)}")


def _write(exports: Iterable[users.Export], folder: Path) -> list[dict[str, str]]:
    written = []
    for number, (kind, name, fields) in enumerate(exports, 1):
        file = f"{number:04}-{kind}-{users.file_stem(name)}.json"
        save(str(folder / file), export_text(kind, {"name": name} | fields))
        written.append({"kind": kind, "name": name, "file": file})
    return written


def import_folder(
    folder: Annotated[str, argument("FOLDER", "One that `ctxsvc export` wrote.")],
    encoding: Encoding = None,
    as_json: JsonFlag = False,
    server: StoreServer = DEFAULT_ADDRESS,
) -> None:
    """Store again what `export` wrote, under the same names."""
    with connect(server) as client:
        restored = users.restore(client, Path(folder), encoding)
    if as_json:
        print_json({"imported": [{"kind": kind, "name": name} for kind, name, _ in restored]})
        return
    print_table(("Kind", "Name"), restored, lambda export: [export.kind, export.name])
    say(f"Imported {counted(len(restored), 'file')}")
