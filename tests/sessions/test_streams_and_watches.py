import asyncio
import json
from concurrent.futures import ThreadPoolExecutor

import grpc
import pytest

import ctxsvc
from ctxsvc.testing import Server
from ctxsvc.v1 import errors_pb2
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.v1.session_pb2_grpc import SessionServiceStub
from tests.sessions.talk import first, turns, user


def appending(name, messages):
    return {"append": {"session": name, "messages": {"json": json.dumps(messages)}}}


def results(stub, *requests):
    responses = stub.StreamSession(pb.StreamSessionRequest(items=items) for items in requests)
    return [result for response in responses for result in response.results]


def test_a_bad_item_fails_alone(stub, name):
    bad = [
        ({}, "INVALID_ARGUMENT"),
        ({"append": {"session": name, "messages": {"json": "[{"}}}, "INVALID_ARGUMENT"),
        ({"append": {"session": name, "messages": {"json": "[{'a'}]"}}}, "INVALID_ARGUMENT"),
        (appending("", turns(1)), "INVALID_ARGUMENT"),
        ({"select": {"session": f"{name}?"}}, "NOT_FOUND"),
        ({"select": {"session": name, "settings": {"max_tokens": -1}}}, "INVALID_ARGUMENT"),
        ({"select": {"session": name, "settings": {"max_tokens": 1}}}, "BUDGET_TOO_SMALL"),
    ]
    items = [
        each for n, (item, _) in enumerate(bad) for each in (appending(name, turns(1, n)), item)
    ]
    *answers, last = results(stub, items, [{"select": {"session": name}}])
    assert [answer.appended.revision for answer in answers[::2]] == list(range(1, len(bad) + 1))
    reasons = [errors_pb2.ErrorReason.Name(answer.error.reason) for answer in answers[1::2]]
    assert reasons == [f"ERROR_REASON_{reason}" for _, reason in bad]
    assert json.loads(last.selected.selection.messages.json) == turns(len(bad))


def test_many_items_are_answered_in_order_and_only_changes_travel(stub, name):
    select = {"select": {"session": name}}
    items = [item for n in range(200) for item in (appending(name, turns(1, n)), select)]
    *answers, whole = results(stub, items, [select | {"whole": True}])
    assert [answer.selected.revision for answer in answers[1::2]] == list(range(1, 201))
    changes = [json.loads(answer.selected.selection.messages.json) for answer in answers[1::2]]
    assert changes == [[message] for message in turns(200)]
    assert json.loads(whole.selected.selection.messages.json) == turns(200)


def test_a_stream_handle_keeps_its_place_past_failures_and_callers_changes(client, name):
    with client.session(name).stream() as stream:
        stream.select(append=turns(1)).messages[0]["content"] = "scribbled on"
        with pytest.raises(ctxsvc.BudgetTooSmall):
            stream.select(append=turns(1, 1), max_tokens=1)
        with pytest.raises(ctxsvc.InvalidArgument):
            stream.select(append={"role": "nobody"})
        assert stream.select(append=turns(1, 2)).messages == turns(3)


def test_a_watch_tells_of_every_kind_of_change_until_the_end(client, name):
    chat = client.session(name)
    with ThreadPoolExecutor() as pool:
        chat.create()
        events = chat.watch()
        created = next(events)
        later = pool.submit(list, events)
        chat.append(turns(3), ids=["a", "b", "c"])
        chat.pin("a")
        chat.pin("a", pinned=False)
        chat.edit("b", user("edited"))
        chat.compress(summary=ctxsvc.Summary("So far.", covers=1))
        chat.update(max_tokens=100)
        chat.rewind("a")
        chat.delete()
        seen = [created, *later.result(120)]
    assert [event.revision for event in seen] == list(range(1, 10))
    assert [(event.kind, "".join(event.ids)) for event in seen] == [
        ("created", ""),
        ("appended", "abc"),
        ("pinned", "a"),
        ("unpinned", "a"),
        ("edited", "b"),
        ("compressed", ""),
        ("updated", ""),
        ("removed", "bc"),
        ("deleted", ""),
    ]


def test_a_watch_resumes_from_any_revision(client, name):
    chat = client.session(name)
    with chat.stream() as stream:
        for message in turns(150):
            stream.append(message)
    for after in (0, 1, 63, 64, 149):
        events = first(150 - after, chat.watch(after_revision=after))
        assert [event.messages[0].message for event in events] == turns(150)[after:]
    with pytest.raises(ctxsvc.RevisionGone) as gone:
        next(chat.watch(after_revision=151))
    assert gone.value.details["revision"] == 150


def test_an_event_of_many_ids_comes_in_parts_that_suit_a_default_client(stub, client, name):
    chat, ids = client.session(name), [f"{n:0250}" for n in range(18_000)]
    chat.append(turns(len(ids)), ids=ids)
    watch = stub.WatchSession(pb.WatchSessionRequest(session=name, after_revision=0))
    seen = []
    for reply in watch:
        seen += [key for event in reply.events for key in event.ids]
        assert reply.revision == (len(seen) == len(ids))
        if reply.revision:
            break
    assert seen == ids
    [event] = first(1, chat.watch())
    assert (event.revision, event.ids) == (1, ids)


def test_a_stalled_reader_holds_up_no_writer_and_misses_nothing(server, client, name):
    chat, messages = client.session(name), turns(40, padding=" lengthening" * 4000)
    # Without probing, the window stays far smaller than what is written.
    with grpc.insecure_channel(server.address, [("grpc.http2.bdp_probe", 0)]) as channel:
        watch = SessionServiceStub(channel).WatchSession(pb.WatchSessionRequest(session=name))
        assert not next(watch).events
        for message in messages:
            chat.append(message)
        seen = []
        while len(seen) < len(messages):
            seen += [json.loads(event.messages[0].json) for event in next(watch).events]
    assert seen == messages


async def test_handles_resume_and_request_ids_hold_after_a_crash_and_a_stop():
    async def follow(events):
        return [event.revision async for event in events]

    with Server() as server, server.client() as blocking:
        async with ctxsvc.AsyncClient(server.address) as client:
            chat = client.session("chat")
            await chat.create(request_id="once")
            # Both must have begun: a watch that first connects after the deletion waits for more.
            watch, async_watch = blocking.session("chat").watch(), chat.watch()
            assert next(watch).revision == (await anext(async_watch)).revision == 1
            readers = asyncio.gather(
                follow(async_watch), asyncio.to_thread(lambda: [e.revision for e in watch])
            )
            async with chat.stream() as stream:
                for count, stop in enumerate((server.kill, server.stop)):
                    assert (await stream.select(append=turns(1, count))).messages == turns(
                        count + 1
                    )
                    await asyncio.to_thread(stop)
                    await asyncio.to_thread(server.start)
                assert (await stream.select(append=turns(1, 2))).messages == turns(3)
            assert await chat.create(request_id="once") == 1
            with pytest.raises(ctxsvc.InvalidArgument, match="request_id"):
                await chat.append(turns(1), request_id="once")
            await chat.delete()
            assert await asyncio.wait_for(readers, 120) == [[2, 3, 4, 5]] * 2
