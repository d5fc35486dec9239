"""ContextService."""

from functools import partial
from itertools import islice
from typing import Any

from ctxsvc.errors import InvalidArgument, check_limit, invalid
from ctxsvc.memory.metadata import parsed_filter
from ctxsvc.server.handlers.fields import ask_of, history_of
from ctxsvc.server.handlers.registry import serves
from ctxsvc.service import assembly, erasing
from ctxsvc.service.additions import MOST_PASSAGES, Additions
from ctxsvc.service.call import Call
from ctxsvc.service.history import History
from ctxsvc.sources.cards import CardSource
from ctxsvc.sources.context import Shares
from ctxsvc.sources.passages import Passage
from ctxsvc.sources.past import Citation, PastSource
from ctxsvc.v1 import context_pb2 as pb
from ctxsvc.wire import messages, selection
from ctxsvc.wire.prompts import read_query
from ctxsvc.wire.rpcs import given, set_fields

_NAMES_REPORTED = 3000
_LISTS = {"session": "sessions", "collection": "collections", "library": "libraries"}


def _passages(request: pb.AssembleRequest) -> list[Passage] | None:
    check_limit("passages", len(request.passages), MOST_PASSAGES, "passages", "give the best")
    passages = []
    for row, each in enumerate(request.passages):
        try:
            passages.append(Passage(each.id, each.text, given(each, "score")))
        except InvalidArgument as error:
            raise error.at("passages", row) from None
    return passages if passages or request.expects_passages else None


def _additions(call: Call, request: pb.AssembleRequest) -> Additions:
    optional: dict[str, Any] = {
        name: getattr(request, name) for name in ("max_cards", "dwell") if request.HasField(name)
    }
    if request.HasField("shares"):
        optional["shares"] = Shares(**set_fields(request.shares))
    return Additions(
        tags=read_query(request.tags, call.tenant.limits),
        library=request.library,
        collections=[*filter(None, [request.collection]), *request.collections],
        where=parsed_filter(request.where_json),
        past=request.past,
        passages=_passages(request),
        missing_ok=request.missing_ok,
        match_request=request.match_request,
        read_only=request.read_only,
        request_id=request.request_id,
        **optional,
    )


def _history(call: Call, request: pb.AssembleRequest) -> History | str:
    if not request.HasField("session"):
        return history_of(call, request)
    if request.format or request.pin or request.HasField("summary"):
        raise invalid("session", "has its own format, pins and summary; leave those fields unset")
    if request.cold_at:
        raise invalid("cold_at", "is not for a session, which goes by its messages' times; omit it")
    return request.session


@serves("Assemble", may_only_read=True)
async def assemble(call: Call, request: pb.AssembleRequest) -> pb.AssembleResponse:
    history, ask, wanted = await call.convert(
        lambda: (_history(call, request), ask_of(call, request), _additions(call, request))
    )
    context = await assembly.assemble(call, history, ask, wanted)
    done, output, typed = context
    # The system text and the tools are in no message, and a token of spaces is many bytes.
    nbytes = sum(map(len, output)) + 32 * (done.account["system"] + done.account["tools"])
    items = selection.items_in(done.plan, typed) + sum(
        [len(used.ids) for used in done.used.values()]
    )
    return await call.encode(items, nbytes, partial(_reply, context, wanted))


def _reply(context: assembly.Context, wanted: Additions) -> pb.AssembleResponse:
    done, output, typed = context
    # The reply lists what was used of each source in a field of that source's name.
    used: dict[str, Any] = {name: each.ids for name, each in done.used.items()}
    cited = list(map(Citation.of, used.pop(PastSource.name, ())))
    reply = pb.AssembleResponse(
        account=done.account,
        past=[each.id for each in cited],
        past_sessions=[each.session for each in cited],
        **used,
    )
    if cards := done.used.get(CardSource.name):
        reply.card_collections.extend([wanted.collections[place] for place in cards.origins])
    selection.write_plan(reply.selection, done.plan)
    messages.write_transcript(reply.selection.messages, output, typed)
    if done.system:
        messages.write_system(reply.system, done.system)
    if done.tools:
        reply.tools_json = messages.json_text("tools", done.tools)
    return reply


@serves("Erase", may_only_read=True)
async def erase(call: Call, request: pb.EraseRequest) -> pb.EraseResponse:
    erased, cards = await erasing.erase(
        call, request.prefix, exact=request.exact, dry_run=request.dry_run
    )

    def encoded() -> pb.EraseResponse:
        counts = {name: len(ids) for name, ids in islice(cards.items(), _NAMES_REPORTED)}
        reply = pb.EraseResponse(count=len(erased), cards=counts)
        for kind, field in _LISTS.items():
            names = [key.name for key in erased if key.kind == kind]
            getattr(reply, field).extend(names[:_NAMES_REPORTED])
        return reply

    return await call.encode(len(erased) + len(cards), 0, encoded)
