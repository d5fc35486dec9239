"""A program that fills the small disk it is given, and prints what the store then did."""

import asyncio
import json
import sys
from pathlib import Path

from ctxsvc.adapters.stores import open_store
from ctxsvc.adapters.stores.transfer import backup
from tests.stores.things import Thing, item, together


async def main(folder):
    ballast, url = folder / "ballast", f"sqlite:///{folder}/store.db"
    ballast.write_bytes(bytes(2**20))
    store = await open_store(url)
    things, failures = [Thing(str(number)) for number in range(8)], []
    for turn in range(40):
        message = item(str(turn), turn, bytes(20_000))
        outcomes = await together(*(thing.write(store, message) for thing in things))
        failures += [outcome for outcome in outcomes if outcome not in things]
    failures += await together(backup(url, folder / "backup.db"))
    ballast.unlink()
    for thing in things:
        await thing.write(store, item("after", 99))
    await store.close()
    store = await open_store(url)
    report = {
        "failures": sorted({type(failure).__name__ for failure in failures}),
        "acknowledged": [thing.head.revision for thing in things],
        "stored": [len(await thing.keys(store)) for thing in things],
    }
    await store.close()
    print(json.dumps(report | {"files": [file.name for file in folder.iterdir()]}))


if __name__ == "__main__":
    asyncio.run(main(Path(sys.argv[1])))
