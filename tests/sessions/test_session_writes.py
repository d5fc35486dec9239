"""What each write does to a session, and what it refuses."""

import json
import time

import grpc
import pytest

import ctxsvc
from ctxsvc import Message
from ctxsvc.testing import Server
from ctxsvc.v1 import session_pb2 as pb
from tests.sessions.talk import eventually, first, reply, turns, user


def test_defaults_apply_until_a_call_or_an_update_replaces_them(client, name):
    chat, messages = client.session(name), turns(5)
    chat.create(strategy="sliding_window", options={"sliding_window": {"window_size": 3}})
    chat.append(messages)
    assert chat.select().messages == messages[-3:]
    assert chat.select(strategy="stable").messages == messages
    chat.update(max_tokens=12)
    assert chat.select().messages == messages[-1:]
    assert chat.info().settings["strategy"] == "sliding_window"
    with pytest.raises(ctxsvc.AlreadyExists):
        chat.create()


def test_a_retry_gets_the_first_answer_and_a_reused_id_is_refused(client, name):
    chat = client.session(name)
    appended = chat.append(turns(3), request_id="a", expected_revision=0)
    removed = chat.remove(appended.ids[0], request_id="b")
    assert chat.append(turns(3), request_id="a", expected_revision=0) == appended
    assert chat.remove(appended.ids[0], request_id="b") == removed
    for misuse in (
        lambda: chat.append(turns(1), request_id="a"),
        lambda: chat.delete(request_id="b"),
    ):
        with pytest.raises(ctxsvc.InvalidArgument, match="request_id: was used for another"):
            misuse()
    assert chat.messages() == turns(3)[1:]


def test_a_late_retry_does_not_bring_a_deleted_session_back(client, name):
    chat = client.session(name)
    appended = chat.append(turns(1), request_id="a")
    deleted = chat.delete()
    assert chat.append(turns(1), request_id="a") == appended
    with pytest.raises(ctxsvc.NotFound):
        chat.messages()
    assert chat.append(turns(1), expected_revision=0).revision == deleted + 1


def test_a_stale_revision_is_aborted(client, stub, name):
    chat = client.session(name)
    stale, current = chat.append(turns(1)).revision, chat.append(turns(1)).revision
    with pytest.raises(ctxsvc.RevisionConflict) as conflict:
        chat.rewind(None, expected_revision=stale)
    assert conflict.value.details["revision"] == current
    with pytest.raises(grpc.RpcError) as failure:
        stub.DeleteSession(pb.DeleteSessionRequest(session=name, guard={"expected_revision": 0}))
    assert failure.value.code() is grpc.StatusCode.ABORTED
    assert chat.info().message_count == 2


@pytest.mark.parametrize(
    ("write", "error", "text"),
    [
        (lambda c: c.append([]), ctxsvc.InvalidArgument, "messages: is empty"),
        (lambda c: c.append([user("a"), {"role": "x"}]), ctxsvc.InvalidArgument, r"messages\[1\]"),
        (lambda c: c.append([user("a"), 7]), ctxsvc.InvalidArgument, r"messages\[1\]"),
        (lambda c: c.append(Message("user", "a")), ctxsvc.InvalidArgument, "are typed"),
        (lambda c: c.append(turns(2), ids=["x"]), ctxsvc.InvalidArgument, "ids: has 1 for 2"),
        (lambda c: c.append(turns(2), ids=["x", "x"]), ctxsvc.InvalidArgument, r"ids\[1\]"),
        (lambda c: c.append(turns(2), ids=["x", "a"]), ctxsvc.AlreadyExists, r"ids\[1\]"),
        (lambda c: c.edit("x", user("a")), ctxsvc.NotFound, "no message 'x'"),
        (lambda c: c.edit("a", {"role": "x"}), ctxsvc.InvalidArgument, "role"),
        (lambda c: c.remove(["a", "x"]), ctxsvc.NotFound, "no message 'x'"),
        (lambda c: c.pin(["a", "x"]), ctxsvc.NotFound, "no message 'x'"),
        (lambda c: c.rewind("x"), ctxsvc.NotFound, "last_id"),
        (lambda c: c.update(tools=7), ctxsvc.InvalidArgument, "tools"),
        (
            lambda c: c.compress(summary=ctxsvc.Summary("So far.", covers=3)),
            ctxsvc.InvalidArgument,
            "covers 3",
        ),
    ],
)
def test_a_bad_write_changes_nothing(client, name, write, error, text):
    chat = client.session(name)
    chat.append(turns(2), ids=["a", "b"])
    with pytest.raises(error, match=text):
        write(chat)
    assert (chat.info().revision, chat.select().messages) == (1, turns(2))


def test_json_comes_back_byte_for_byte(stub, name):
    odd = '{ "role":"user", "content":"\\ud83d caf\\u00e9", "n":123456789012345678901234567890 }'
    stub.AppendMessages(pb.AppendMessagesRequest(session=name, messages={"json": f"[{odd}]"}))
    assert stub.ListMessages(pb.ListMessagesRequest(session=name)).messages[0].json == odd
    selection = stub.SelectSession(pb.SelectSessionRequest(session=name)).selection
    assert selection.messages.json == f"[{odd}]"


def test_a_typed_message_keeps_its_id_and_can_lose_its_pin(client, name):
    chat = client.session(name)
    chat.create(strategy="sliding_window", options={"sliding_window": {"window_size": 1}})
    ids = chat.append([Message("user", "a", id="own", pinned=True), Message("user", "b")]).ids
    assert (ids[0], chat.select().kept) == ("own", [0, 1])
    chat.pin("own", pinned=False)
    assert chat.select().kept == [1]


@pytest.mark.parametrize("cause", ["update", "remove"])
def test_a_model_that_does_not_suit_the_messages_can_be_put_right(client, name, cause):
    """Plain text shows no format, so it follows the model and the first message."""
    chat, aside = client.session(name), {"role": "developer", "content": "Be brief."}
    ids = chat.append([aside, user("a"), aside, user("b")]).ids
    steps = [lambda: chat.update(model="claude-sonnet-4-5"), lambda: chat.remove(ids[0])]
    for step in steps if cause == "remove" else reversed(steps):
        step()
    with pytest.raises(ctxsvc.InvalidArgument, match="developer"):
        chat.select()
    chat.remove(ids[2])
    assert chat.select().messages == [user("a"), user("b")]


def test_an_edit_need_not_suit_a_model_that_one_selection_named(client, name):
    chat, aside = client.session(name), {"role": "developer", "content": "Be brief."}
    ids = chat.append(turns(3)).ids
    assert chat.select(model="claude-sonnet-4-5").format == "anthropic"
    chat.edit(ids[1], aside)
    assert chat.select().messages[1] == aside


def test_a_session_expires_its_time_to_live_after_its_last_write():
    with Server(retention=0.2) as server, server.client() as client:
        brief, lasting = client.session("brief"), client.session("lasting")
        for chat in (brief, lasting):
            chat.create(ttl=60)
        lasting.update(ttl=0)
        server.clock.advance(59)
        revision = brief.append(turns(2)).revision
        server.clock.advance(59)
        assert brief.select().messages == turns(2)
        server.clock.advance(1)
        with pytest.raises(ctxsvc.NotFound):
            brief.select()
        assert [info.name for info in client.list_sessions()] == ["lasting"]
        assert [event.kind for event in brief.watch(after_revision=revision)] == ["deleted"]

        # The log has been pruned by the same sweeps.
        def is_gone():
            try:
                first(1, lasting.watch(after_revision=1))
            except ctxsvc.RevisionGone as gone:
                return gone.details["revision"] == lasting.info().revision

        eventually(is_gone)

        # It stays expired, though its deletion is long past the retention time.
        server.clock.advance(3600)
        server.restart()
        time.sleep(0.5)
        with pytest.raises(ctxsvc.NotFound, match="has expired"):
            brief.append(reply("anew"))
        brief.create()
        brief.append(reply("anew"))
        assert (brief.messages(), brief.info().ttl) == ([reply("anew")], None)


def test_an_expired_session_takes_no_append_even_before_it_is_swept():
    with Server() as server, server.client() as client:
        chat = client.session("brief")
        chat.create(ttl=60, system="Be brief.")
        server.clock.advance(60)
        with chat.stream() as live:
            for append in chat.append, live.append:
                with pytest.raises(ctxsvc.NotFound, match="has expired"):
                    append(reply("late"))
        client.erase("brief")
        assert chat.append(reply("anew")).revision == 1


def test_pages_neither_skip_nor_repeat_while_the_session_changes(client, stub, name):
    chat, seen, token = client.session(name), [], ""
    ids = chat.append(turns(20)).ids
    while True:
        page = stub.ListMessages(
            pb.ListMessagesRequest(session=name, page={"size": 6, "token": token})
        )
        seen += [message.id for message in page.messages]
        if not (token := page.next_page_token):
            break
        chat.remove([seen[-2], ids.pop(len(seen))])  # one that was read, and the next to be
        ids += chat.append(user("later")).ids
    assert seen == ids


def test_sessions_are_listed_by_name_a_page_at_a_time(client, stub, name):
    names, seen, token = [f"{name}-{end}" for end in "aZé中b"], [], ""
    for each in names:
        client.session(each).create()
    while token or not seen:
        page = stub.ListSessions(pb.ListSessionsRequest(page={"size": 3, "token": token}))
        seen, token = seen + [each.name for each in page.sessions], page.next_page_token
    assert [each for each in seen if each.startswith(name)] == sorted(names)


@pytest.mark.parametrize(
    "page", [{"token": "?"}, {"token": "9" * 41}, {"size": -1}, {"size": 10_001}]
)
def test_a_bad_page_is_refused(client, stub, name, page):
    client.session(name).append(turns(1))
    for call, request in (
        (stub.ListMessages, pb.ListMessagesRequest(session=name, page=page)),
        (stub.ListSessions, pb.ListSessionsRequest(page=page)),
    ):
        with pytest.raises(grpc.RpcError, match=r"page\.") as failure:
            call(request)
        assert failure.value.code() is grpc.StatusCode.INVALID_ARGUMENT


def test_no_reply_is_too_large_for_a_default_client(client, stub, name):
    messages = turns(10, padding=" lengthening" * 40_000)
    ids = client.session(name).append(messages).ids
    page = stub.ListMessages(pb.ListMessagesRequest(session=name))
    rest = stub.ListMessages(
        pb.ListMessagesRequest(session=name, page={"token": page.next_page_token})
    )
    assert [json.loads(each.json) for each in (*page.messages, *rest.messages)] == messages

    watch = stub.WatchSession(pb.WatchSessionRequest(session=name, after_revision=0))
    [event] = [next(watch), next(watch)][1].events
    watch.cancel()
    assert event.ids == ids
    assert 0 < len(event.messages) < len(ids)

    select = {"select": {"session": name, "settings": {"max_tokens": 300_000}}, "whole": True}
    responses = list(stub.StreamSession(iter([pb.StreamSessionRequest(items=[select] * 12)])))
    assert len(responses) > 1
    assert [r.HasField("selected") for each in responses for r in each.results] == [True] * 12


def test_a_strategy_and_options_given_apart_keep_the_sessions_other_half(client, name):
    chat, system = client.session(name), {"role": "system", "content": "Be brief."}
    chat.create(strategy="sliding_window", options={"sliding_window": {"window_size": 30}})
    chat.append([system, *turns(41)])
    assert len(chat.select(strategy="sliding_window").kept) == 31
    assert chat.select(options={"preserve_system": False}).kept == list(range(12, 42))
    chat.update(options={"summary_max_tokens": 200})
    settings = chat.info().settings
    assert settings["strategy"] == "sliding_window"
    assert settings["options"] == ctxsvc.Options(
        sliding_window={"window_size": 30}, summary_max_tokens=200
    )
    assert len(chat.select(strategy="sliding_window", options={}).kept) == 11
