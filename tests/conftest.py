import gc
import os
import uuid

import pytest

from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, facts_reply
from tests.postgres_server import postgres, postgres_url  # noqa: F401

# As root, PostgreSQL's programs start by a real fork, and grpc's handlers for one can abort the
# child while calls are in progress. grpc reads this when its first channel opens.
os.environ["GRPC_ENABLE_FORK_SUPPORT"] = "0"
# Otherwise NumPy's threads spin for a sixth of the CPU time that it takes to start a server.
os.environ["OPENBLAS_NUM_THREADS"] = "1"

# These spend much of their time waiting. Run first, they overlap with the rest.
_WAITING = "stored", "server", "sessions", "stores"


@pytest.hookimpl(wrapper=True)
def pytest_collection():
    """Keeps the garbage collector from going over the imported frameworks again and again."""
    gc.disable()
    try:
        return (yield)
    finally:
        gc.freeze()
        gc.enable()


def pytest_collection_modifyitems(items):
    items.sort(key=lambda item: item.path.parent.name not in _WAITING)


@pytest.fixture(scope="session")
def server():
    """One server for every test that neither stops it nor moves its clock."""
    with Server() as running:
        yield running
        assert "internal error" not in running.log


@pytest.fixture
def client(server):
    with server.client() as connected:
        yield connected


@pytest.fixture
def name():
    """For a session, collection or library on the shared server."""
    return uuid.uuid4().hex


@pytest.fixture(scope="module")
def chat_settings():
    """For a server whose chat model finds one fact in anything."""
    with MockEndpoint(facts_reply("Wants a refund."), records=False) as endpoint:
        yield {"summarizer_url": endpoint.url, "summarizer_model": "gpt-4o"}
