"""Recovers the status of an asyncio call that the server ended while a request was being written.

grpc.aio answers the failed write by setting the call's status to INTERNAL, before or after the
server's own arrives. Each of the two runs the call's callbacks, so the true one is caught there.
"""

import asyncio
from collections.abc import Coroutine
from typing import Any

import grpc

_PATIENCE_SECONDS = 1.0


class TrueStatus:
    def __init__(self, call: Any) -> None:
        self._seen: asyncio.Future[grpc.RpcError] = asyncio.get_running_loop().create_future()
        call.add_done_callback(self._note)

    def _note(self, call: Any) -> None:
        code, trailing = _at_once(call.code()), _at_once(call.trailing_metadata())
        if not self._seen.done() and (trailing or code is not grpc.StatusCode.INTERNAL):
            details = _at_once(call.details())
            self._seen.set_result(grpc.aio.AioRpcError(code, trailing, trailing, details))

    async def behind(self, failure: grpc.RpcError) -> grpc.RpcError:
        if failure.code() is not grpc.StatusCode.INTERNAL:
            return failure
        await asyncio.wait([self._seen], timeout=_PATIENCE_SECONDS)
        return self._seen.result() if self._seen.done() else failure


def _at_once(getter: Coroutine[Any, Any, Any]) -> Any:
    """A finished call's getters never wait, and by the loop's next turn it may be too late."""
    try:
        getter.send(None)
    except StopIteration as finished:
        return finished.value
    raise AssertionError("the call has not finished")
