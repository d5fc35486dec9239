"""Ways to call and observe a server that do not go through our own clients."""

import os
import socket
import time
import urllib.request

import grpc
from google.rpc import error_details_pb2, status_pb2
from grpc_health.v1 import health_pb2, health_pb2_grpc
from prometheus_client.parser import text_string_to_metric_families

from ctxsvc.testing import Server
from ctxsvc.wire.rpcs import RPCS

MIB = 2**20


def user(text):
    return {"role": "user", "content": text}


def channel_to(address):
    options = [("grpc.enable_http_proxy", 0), ("grpc.use_local_subchannel_pool", 1)]
    return grpc.insecure_channel(address, options)


def start_call(channel, name, requests, token=None, timeout=30):
    """On the wire every RPC is a stream each way. A request is bytes or a dict of fields."""
    rpc = RPCS[name]

    def encoded(request):
        return request if isinstance(request, bytes) else rpc.request(**request).SerializeToString()

    stub = channel.stream_stream(rpc.path, encoded, rpc.response.FromString)
    metadata = [("authorization", f"Bearer {token}")] if token else None
    return stub(iter(requests), timeout=timeout, metadata=metadata)


def ask(channel, name, request, token=None):
    """The first reply, None if there is none, or the `grpc.RpcError`."""
    call = start_call(channel, name, [request], token)
    try:
        return next(call, None)
    except grpc.RpcError as error:
        return error
    finally:
        call.cancel()


def code_of(outcome):
    return outcome.code().name if isinstance(outcome, grpc.RpcError) else "OK"


def detail(error, kind=error_details_pb2.ErrorInfo):
    status = status_pb2.Status.FromString(
        dict(error.trailing_metadata())["grpc-status-details-bin"]
    )
    found = kind()
    return found if any(each.Unpack(found) for each in status.details) else None


def health_of(channel, service=""):
    request = health_pb2.HealthCheckRequest(service=service)
    reply = health_pb2_grpc.HealthStub(channel).Check(request, timeout=30)
    return health_pb2.HealthCheckResponse.ServingStatus.Name(reply.status)


def eventually(condition, seconds=120):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it never came true"
        time.sleep(0.02)
    return result


def free_address():
    with socket.create_server(("127.0.0.1", 0)) as probe:
        return f"127.0.0.1:{probe.getsockname()[1]}"


class MeteredServer(Server):
    def __init__(self, **settings):
        self._metrics = free_address()
        super().__init__(metrics=self._metrics, **settings)

    def metrics_page(self):
        direct = urllib.request.build_opener(urllib.request.ProxyHandler({}))
        with direct.open(f"http://{self._metrics}/metrics") as page:
            return page.read().decode()

    def metric(self, name, **labels):
        return sum(
            sample.value
            for family in text_string_to_metric_families(self.metrics_page())
            for sample in family.samples
            if sample.name == f"ctxsvc_{name}" and labels.items() <= sample.labels.items()
        )

    def is_idle(self):
        work = "calls_in_progress", "streams_open", "bytes_in_flight", "jobs_in_progress"
        return not any(map(self.metric, work))


def memory_of(server, name):
    """A figure of /proc/PID/status, in bytes."""
    with open(f"/proc/{server.pid}/status") as status:
        return next(int(line.split()[1]) * 1024 for line in status if line.startswith(f"{name}:"))


def loop_seconds(server):
    """The CPU time of the event loop, which is on the process's first thread."""
    with open(f"/proc/{server.pid}/task/{server.pid}/schedstat") as figures:
        return int(figures.read().split()[0]) / 1e9


def process_seconds(server):
    with open(f"/proc/{server.pid}/stat") as figures:
        user_ticks, system_ticks = figures.read().rpartition(")")[2].split()[11:13]
    return (int(user_ticks) + int(system_ticks)) / os.sysconf("SC_CLK_TCK")


def reset_peak(server):
    """Makes VmHWM start again from the memory now in use, and gives that."""
    with open(f"/proc/{server.pid}/clear_refs", "w") as peak:
        peak.write("5")
    return memory_of(server, "VmHWM")
