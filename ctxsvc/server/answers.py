"""From the bytes of an RPC's request to those of its reply, whichever transport they come by."""

from functools import partial
from typing import Any

from google.protobuf.message import DecodeError

from ctxsvc.base.inline import INLINE_BYTES, is_bulky
from ctxsvc.base.limits import Limits
from ctxsvc.server.handlers import HANDLERS
from ctxsvc.service.call import Call
from ctxsvc.wire.counts import CountCheck
from ctxsvc.wire.rpcs import RPCS, Rpc, malformed

# Counting is quicker than parsing, and a chunk of columns this large needs no parsing.
_SCANNED_INLINE = 2**20


def will_write(rpc: Rpc) -> bool:
    """Whether a token that only reads can be refused before the request is read."""
    return not (rpc.only_reads or HANDLERS[rpc.name].may_only_read)


class RpcRunner:
    def __init__(self, limits: Limits) -> None:
        self._counts = {
            name: CountCheck(rpc.request.DESCRIPTOR, limits, bool(HANDLERS[name].carries))
            for name, rpc in RPCS.items()
        }

    async def answer(self, rpc: Rpc, call: Call, data: bytes) -> bytes:
        """For a unary RPC."""
        serving = HANDLERS[rpc.name].serve(call, await self.request(rpc, call, data))
        del data  # and callers keep no name for it, so it is freed before the work
        return await encoded(call, await serving)

    async def request(self, rpc: Rpc, call: Call, data: bytes) -> Any:
        """A small one cannot hold enough to matter, and the service checks its counts anyway."""
        if len(data) <= INLINE_BYTES:
            return _decoded(rpc, data)
        run = partial(call.tenant.workers.run, len(data) > _SCANNED_INLINE, is_bulk=True)
        call.admit_items(await run(partial(self._counts[rpc.name].check, data)))
        return await run(partial(_decoded, rpc, data))


async def encoded(call: Call, reply: Any) -> bytes:
    if isinstance(reply, bytes):
        return reply
    if call.has_bulky_reply or (call.size > INLINE_BYTES and is_bulky(0, call.size)):
        call.has_bulky_reply = False
        return bytes(await call.run(True, reply.SerializeToString))
    return bytes(reply.SerializeToString())


def _decoded(rpc: Rpc, data: bytes) -> Any:
    try:
        return HANDLERS[rpc.name].decode(data, rpc.request)
    except DecodeError:
        raise malformed(f"{rpc.name}Request") from None
