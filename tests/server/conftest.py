import asyncio
import inspect

import pytest

import ctxsvc
from tests.server.gated_models import GatedEndpoint
from tests.server.probes import channel_to, eventually


@pytest.fixture
def channel(server):
    with channel_to(server.address) as opened:
        yield opened


@pytest.fixture(scope="module")
def endpoint():
    with GatedEndpoint() as running:
        yield running


@pytest.fixture
def counters_return_to_zero(server, endpoint):
    endpoint.gate.clear()
    endpoint.requests.clear()
    yield
    endpoint.gate.set()
    eventually(server.is_idle)


class _Awaited:
    """An `AsyncClient` whose calls are run to their end, so that one test serves both clients."""

    def __init__(self, client, runner):
        self._client, self._runner = client, runner

    def __getattr__(self, name):
        method = getattr(self._client, name)
        assert inspect.iscoroutinefunction(method)
        return lambda *args, **kwargs: self._runner.run(method(*args, **kwargs))


@pytest.fixture(params=["blocking", "asyncio"])
def either_client(request, server, client):
    if request.param == "blocking":
        yield client
        return
    with asyncio.Runner(loop_factory=asyncio.new_event_loop) as runner:
        awaited = _Awaited(ctxsvc.AsyncClient(server.address), runner)
        yield awaited
        awaited.close()
