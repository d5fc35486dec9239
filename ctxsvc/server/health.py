"""Whether the server should be sent calls, for gRPC's health service and for HTTP probes."""

import grpc
from grpc_health.v1 import health, health_pb2, health_pb2_grpc

from ctxsvc.server.admission import Admission
from ctxsvc.wire.rpcs import SERVICES

SERVICE_NAME = health.SERVICE_NAME


class Health:
    def __init__(self, server: grpc.aio.Server, admission: Admission) -> None:
        self._admission = admission
        self._problem: str | None = "starting"
        self._checks = health.aio.HealthServicer()
        health_pb2_grpc.add_HealthServicer_to_server(self._checks, server)

    @property
    def problem(self) -> str | None:
        return self._problem or ("at its limit of calls" if self._admission.is_full else None)

    async def report_store(self, is_up: bool) -> None:
        self._problem = None if is_up else "the store is not answering"
        statuses = health_pb2.HealthCheckResponse
        for name in ("", *SERVICES):
            serves = is_up or name.endswith("HistoryService")  # which needs no store
            await self._checks.set(name, statuses.SERVING if serves else statuses.NOT_SERVING)

    async def report_stopping(self) -> None:
        self._problem = "stopping"
        await self._checks.enter_graceful_shutdown()
