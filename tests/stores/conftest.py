import pytest

from ctxsvc.adapters.stores import open_store


@pytest.fixture
def path(tmp_path):
    return tmp_path / "store.db"


@pytest.fixture(params=["sqlite", "postgres"])
def url(request, path):
    if request.param == "sqlite":
        return f"sqlite:///{path}"
    return request.getfixturevalue("postgres_url")


@pytest.fixture
async def opened():
    """Opens stores, from a URL or a path, and closes them after the test."""
    stores = []

    async def open_one(place):
        stores.append(await open_store(place if isinstance(place, str) else f"sqlite:///{place}"))
        return stores[-1]

    yield open_one
    for store in stores:
        await store.close()


@pytest.fixture
async def store(url, opened):
    return await opened(url)
