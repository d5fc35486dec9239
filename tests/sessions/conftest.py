import grpc
import pytest

from ctxsvc.v1.session_pb2_grpc import SessionServiceStub


@pytest.fixture
def stub(server):
    """Generated stubs on a channel with grpc's defaults, as any other language would have."""
    with grpc.insecure_channel(server.address) as channel:
        yield SessionServiceStub(channel)
