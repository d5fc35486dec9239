"""PromptService."""

from typing import Any

from ctxsvc.assembly.prompts import Shelf
from ctxsvc.base import checks
from ctxsvc.prompts.matcher import DEFAULT_BYTE_BUDGET, Matcher
from ctxsvc.server.app import Call
from ctxsvc.server.grpc.handlers import stored
from ctxsvc.server.grpc.handlers.registry import serves
from ctxsvc.state.libraries.library import Library
from ctxsvc.state.store import Head
from ctxsvc.v1 import prompt_pb2 as pb
from ctxsvc.wire.prompts import prompt_fields, read_prompts, read_query, write_match
from ctxsvc.wire.rpcs import given

INLINE_PROMPTS = 1000


def _match(call: Call, request: Any, matcher: Matcher, into: pb.PromptMatch) -> None:
    budget, max_names = given(request, "byte_budget"), given(request, "max_names")
    match = matcher.match(
        read_query(request.query, call.scope.limits),
        DEFAULT_BYTE_BUDGET if budget is None else checks.whole("byte_budget", budget),
        max_names and checks.whole("max_names", max_names),
    )
    into.SetInParent()
    write_match(into, match, is_capped=max_names is not None)


@serves("MatchPrompts")
async def match_prompts(call: Call, request: pb.MatchPromptsRequest) -> Any:
    reply = pb.MatchPromptsResponse()

    def work() -> None:
        _match(
            call, request, Matcher(read_prompts(request.prompts, call.scope.limits)), reply.match
        )

    await call.app.workers.run(call.is_large or request.query.chapters, work)
    return reply


async def shelf_of(call: Call, name: str) -> tuple[Shelf, int]:
    async with call.app.residents.open(call.scope, Library, name) as library:
        shelf = await call.app.workers.run(not library.is_indexed, library.shelf, stoppable=False)
        return shelf, library.head.revision


@serves("MatchLibrary")
async def match_library(call: Call, request: pb.MatchLibraryRequest) -> Any:
    shelf, revision = await shelf_of(call, request.library)
    reply = pb.MatchLibraryResponse(revision=revision)
    is_slow = len(shelf.matcher.prompts) > INLINE_PROMPTS or request.query.chapters or call.is_large
    await call.app.workers.run(is_slow, lambda: _match(call, request, shelf.matcher, reply.match))
    return reply


@serves("PutPrompts")
async def put_prompts(call: Call, request: pb.PutPromptsRequest) -> Any:
    done = await stored.write(
        call,
        Library,
        request,
        lambda library: library.put(read_prompts(request.prompts, call.scope.limits)),
        creates=True,
    )
    return pb.PutPromptsResponse(revision=done.revision)


@serves("SyncLibrary")
async def sync_library(call: Call, request: pb.SyncLibraryRequest) -> Any:
    done = await stored.write(
        call,
        Library,
        request,
        lambda library: library.sync(read_prompts(request.prompts, call.scope.limits)),
        creates=True,
        is_large=True,
    )
    return pb.SyncLibraryResponse(revision=done.revision, **done.result)


@serves("GetPrompt")
async def get_prompt(call: Call, request: pb.GetPromptRequest) -> Any:
    async with call.app.residents.open(call.scope, Library, request.library) as library:
        if request.name not in library.entries:
            raise library.missing("name", "prompt", request.name)
        prompt = prompt_fields(library.entries[request.name][1])
        return pb.GetPromptResponse(revision=library.head.revision, prompt=prompt)


@serves("ListPrompts")
async def list_prompts(call: Call, request: pb.ListPromptsRequest) -> Any:
    first = stored.first_position(request.page)

    def work() -> str:
        later = ((at, prompt_fields(prompt)) for at, prompt in library.in_order() if at >= first)
        return stored.fill_page(reply.prompts, request.page, later)

    async with call.app.residents.open(call.scope, Library, request.library) as library:
        reply = pb.ListPromptsResponse(revision=library.head.revision)
        reply.next_page_token = await call.app.workers.run(True, work)
    return reply


@serves("DeletePrompts")
async def delete_prompts(call: Call, request: pb.DeletePromptsRequest) -> Any:
    done = await stored.write(call, Library, request, lambda library: library.delete(request.names))
    return pb.DeletePromptsResponse(revision=done.revision)


def _described(name: str, head: Head) -> pb.Library:
    return pb.Library(**stored.head_fields(name, head), prompt_count=head.size)


@serves("GetLibrary")
async def get_library(call: Call, request: pb.GetLibraryRequest) -> Any:
    async with call.app.residents.open(call.scope, Library, request.library) as library:
        return pb.GetLibraryResponse(library=_described(library.name, library.head))


@serves("ListLibraries")
async def list_libraries(call: Call, request: pb.ListLibrariesRequest) -> Any:
    heads, token = await stored.page_of_heads(call, Library, request.page)
    return pb.ListLibrariesResponse(
        libraries=[_described(*h) for h in heads], next_page_token=token
    )


@serves("DeleteLibrary")
async def delete_library(call: Call, request: pb.DeleteLibraryRequest) -> Any:
    return pb.DeleteLibraryResponse(revision=await stored.delete(call, Library, request))
