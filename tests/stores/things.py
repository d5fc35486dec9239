"""Makes well-formed writes, as the service would."""

import asyncio

from ctxsvc.state.store import Head, Item, Key, Version, Write


def item(key, position=0, body=None):
    return Item(key, position, key.encode() if body is None else body)


class Thing:
    """Remembers the head of its last acknowledged write."""

    def __init__(self, name="chat", tenant="acme", kind="session"):
        self.key = Key(tenant, kind, name)
        self.head = Head()

    @property
    def version(self):
        return Version(self.head.id, self.head.revision)

    def next(self, *puts, removes=(), at=100.0, expires_at=None, event="put", **request):
        old, revision = self.head, self.head.revision + 1
        if event == "deleted":
            head = Head(old.id, revision, updated_at=at)
        else:
            first = old.first_revision or revision
            meta = b'{"n":%d}' % revision
            head = Head(old.id, revision, first, old.size + len(puts), 0.1, at, expires_at, meta)
        return Write(self.key, head, event, puts, removes, **request)

    async def write(self, store, *puts, **options):
        write = self.next(*puts, **options)
        self.head = write.head._replace(id=await store.commit(write))
        return self

    async def delete(self, store, **options):
        return await self.write(store, event="deleted", **options)

    async def keys(self, store):
        return [each.key for each in (await store.read(self.key, None)).items]

    async def logged(self, store):
        return [change.revision for change in await store.changes(self.key, 0, 10_000)]


async def together(*calls):
    return await asyncio.gather(*calls, return_exceptions=True)


async def eventually(condition):
    async with asyncio.timeout(120):
        while not await condition():
            await asyncio.sleep(0.01)
