import asyncio

import grpc
import pytest

import ctxsvc
from ctxsvc import Prompt
from ctxsvc.v1 import prompt_pb2 as pb
from ctxsvc.v1.prompt_pb2_grpc import PromptServiceStub


def edition(number):
    """Each has some of the names of the one before."""
    return [
        Prompt(name=f"p{n}", content=str(number), summary="tag") for n in range(number, number + 90)
    ]


async def test_a_reader_never_sees_half_of_a_sync(server, name):
    async def publish():
        for number in range(1, 12):
            await library.sync(edition(number))

    async with ctxsvc.AsyncClient(server.address) as client:
        library, seen = client.library(name), set()
        await library.sync(edition(0))
        publishing = asyncio.create_task(publish())
        while not publishing.done():
            whole = (await library.match(["tag"])).full_content
            seen.add(number := int(whole[0].content))
            assert [(p.name, p.content) for p in whole] == [
                (p.name, p.content) for p in edition(number)
            ]
        await publishing
    assert len(seen) > 1


def test_a_sync_that_is_refused_changes_nothing(client, name):
    library = client.library(name)
    synced = library.sync(edition(0), request_id="once")
    with pytest.raises(ctxsvc.InvalidArgument, match=r"prompts\[90\]"):
        library.sync([*edition(1), edition(1)[0]])
    with pytest.raises(ctxsvc.RevisionConflict):
        library.sync([], expected_revision=0)
    with pytest.raises(ctxsvc.NotFound, match="no prompt 'absent'"):
        library.remove(["p0", "absent"])
    assert library.sync(edition(0), request_id="once") == synced
    assert library.list() == edition(0)


def test_a_folder_is_synced_and_the_library_deleted(client, name, tmp_path):
    library = client.library(name)
    for stem in "ab":
        (tmp_path / f"{stem}.md").write_text(f"# Billing\n{stem}\n")
    library.sync(ctxsvc.load_prompts(tmp_path))
    (tmp_path / "a.md").unlink()
    synced = library.sync(prompts := ctxsvc.load_prompts(tmp_path))
    assert (synced.added, synced.changed, synced.removed) == (0, 0, 1)
    assert library.get(prompts[0].name) == prompts[0]
    library.delete()
    assert name not in [info.name for info in client.list_libraries()]
    with pytest.raises(ctxsvc.NotFound):
        library.match(["billing"])


def test_a_large_library_suits_a_default_client(server, client, name):
    client.library(name).put([Prompt(name=f"{n:0256}", content="") for n in range(17_000)])
    with grpc.insecure_channel(server.address) as channel:
        stub = PromptServiceStub(channel)
        match = stub.MatchLibrary(pb.MatchLibraryRequest(library=name)).match
    assert 0 < match.omitted == 17_000 - len(match.remaining)
