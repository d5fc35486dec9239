"""Erasure takes one user and nobody else, and nothing that was under way undoes it."""

import json
import queue
import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import grpc
import pytest

import ctxsvc
from ctxsvc import Card
from ctxsvc.testing import Server
from tests.mock_endpoint import MockEndpoint, chat_reply, embeddings_by
from tests.server.probes import MeteredServer, ask, channel_to, eventually, start_call, user
from tests.sessions.talk import turns
from tests.soak import IS_SOAK
from tests.stored.scripted_memory import facts_of, learning_server, say, told

ERASURES = 1000 if IS_SOAK else 60


def stored(client, prefix=""):
    listings = client.list_sessions, client.list_collections, client.list_libraries
    return sorted(info.name for listing in listings for info in listing(prefix=prefix))


PREFIXES = [
    ("user-8", ["user-8", "user-8/chat", "user-8:cards"], ["user-80", "user-800/a", "user-8é"]),
    ("user-8/", ["user-8/", "user-8/a-b"], ["user-8", "user-8-cards", "user-80/a"]),
    ("user-8-", ["user-8-cards"], ["user-8", "user-8/chat"]),
    ("जी", ["जी/chat"], ["जीत/chat", "जीं"]),
    ("ann🙂", ["ann🙂"], ["ann🙂2", "ann🙂🙂"]),
]


def test_a_prefix_takes_its_own_user(store_url):
    with Server(store=store_url) as server, server.client() as client:
        for prefix, taken, left in PREFIXES:
            for name in taken + left:
                client.session(name).create()
            assert client.erase(prefix, dry_run=True).sessions == sorted(taken)
            assert client.erase(prefix).sessions == sorted(taken)
            assert stored(client) == sorted(left)
            for name in left:
                client.session(name).delete()


@pytest.mark.parametrize("doubtful", ["-cards", ".lee", "_2", " Lee", "@example.com", "・リー"])
def test_a_name_that_leaves_doubt_refuses_the_call(client, name, doubtful):
    client.session(name).create()
    client.cards(name + doubtful).configure()
    for dry_run in True, False:
        with pytest.raises(ctxsvc.InvalidArgument, match="end the prefix with a separator"):
            client.erase(name, dry_run=dry_run)
    assert len(stored(client, name)) == 2
    client.erase(name, exact=True)
    assert stored(client, name) == [name + doubtful]


@pytest.mark.parametrize(
    "before",
    [
        *("used", "made again"),
        *(pytest.param(each, marks=pytest.mark.timed) for each in ("unused", "restarted")),
    ],
)
def test_a_stream_ends_and_does_not_make_the_session_again(learning, memory, name, before):
    chat = memory.session(f"{name}/chat")
    with chat.stream() as live:
        if before != "unused":
            live.append(user("Hello."))
        time.sleep(0.5)  # a write's age is out by as long as it takes to reach the server
        memory.erase(name)
        anew = [user("A new call.")] if before == "made again" else []
        if anew:
            chat.append(anew)
        if before == "restarted":
            learning[1].restart()
        for _ in range(2):
            with pytest.raises(ctxsvc.NotFound, match="was erased"):
                live.select(append=user("Still here."))
    assert (chat.messages() if anew else stored(memory, name)) == anew
    with chat.stream() as live:
        assert live.append(user("A new stream.")).revision == 1 + len(anew)


@pytest.mark.parametrize("rpc", ["StreamSession", "StreamCards"])
def test_a_generated_stubs_stream_ends_too(server, client, name, rpc):
    append = {"append": {"session": name, "messages": {"json": json.dumps([user("Hello.")])}}}
    put = {"collection": name, "cards": [{"id": "a", "text": "A fact."}]}
    request, requests = {"items": [append]} if rpc == "StreamSession" else put, queue.SimpleQueue()
    with channel_to(server.address) as channel:
        replies = start_call(channel, rpc, iter(requests.get, None))
        requests.put(request)
        next(replies)
        client.erase(name)
        requests.put(request)
        with pytest.raises(grpc.RpcError) as ended:
            next(replies)
        requests.put(None)
    assert (ended.value.code(), stored(client, name)) == (grpc.StatusCode.NOT_FOUND, [])


@pytest.mark.timed
def test_a_retry_of_a_write_from_before_the_erasure_is_refused(tmp_path):
    url = f"sqlite:///{tmp_path}/store.db"
    with (
        Server(store=url) as away,
        Server(store=url) as other,
        away.client() as client,
        ThreadPoolExecutor(1) as pool,
    ):
        client.session("ann/chat").append(user("Hello."))
        away.kill()
        write = pool.submit(client.session("ann/chat").append, user("Late."))
        time.sleep(0.3)
        with channel_to(other.address) as channel:
            assert ask(channel, "Erase", {"prefix": "ann"}).count == 1
        away.start()
        with pytest.raises(ctxsvc.NotFound, match="was erased"):
            write.result()
        assert stored(client) == []


@pytest.mark.parametrize("source", ["list", "session"])
def test_a_call_to_learn_that_is_under_way_stores_nothing(memory, model, name, source):
    def erase_first(asked):
        memory.erase(name)
        return facts_of(asked)

    memory.session(f"{name}/chat").append(user("pet=cat"))
    model.answer = erase_first
    with pytest.raises(ctxsvc.NotFound):
        if source == "list":
            memory.cards(f"{name}/cards").learn([user("pet=cat")])
        else:
            memory.cards(f"shared-{name}").learn(session=f"{name}/chat")
    assert stored(memory, name) + stored(memory, f"shared-{name}") == []


def test_what_a_shared_collection_learned_from_the_user_goes_with_every_byte(tmp_path):
    def traces():
        held = b"".join(file.read_bytes() for file in tmp_path.iterdir())
        return [trace for trace in (b"SECRET", b"user-8/", b"PUBLIC") if trace in held]

    with (
        learning_server(store=f"sqlite:///{tmp_path}/store.db") as (_, server),
        server.client() as client,
    ):
        ann, bob, gone = map(client.session, ("user-8/chat", "user-80/chat", "user-8/deleted"))
        for chat in ann, bob, gone:
            chat.create(learn_into="team")
        say(ann, "both=PUBLIC")
        say(bob, "both=PUBLIC home=PUBLIC")
        say(ann, "home=SECRET")
        say(gone, "pet=SECRET")
        gone.delete()
        assert "SECRET" in str(client.assemble(session=bob.name, cards="team").messages)
        say(ann, "job=SECRET", "taken back")
        client.session("cy/chat").append(user("Whose job?"))
        client.assemble(session="cy/chat", cards="team", max_cards=1)
        ann.remove("taken back")
        assert client.erase("user-8", dry_run=True).cards == {"team": 3}
        assert client.erase("user-8").cards == {"team": 3}
        assert told(client, "team") == ["both=PUBLIC", "home=PUBLIC"]
        eventually(lambda: traces() == [b"PUBLIC"], 60)


def test_the_bytes_go_at_the_next_start_if_the_server_is_killed_first(tmp_path):
    def is_there():
        return any(b"SECRET" in file.read_bytes() for file in tmp_path.iterdir())

    with Server(store=f"sqlite:///{tmp_path}/store.db") as server, server.client() as client:
        for _ in range(20):  # until the kill comes before the rewriting
            client.cards("ann").put([Card("a", "SECRET")])
            client.erase("ann")
            server.kill()
            was_there = is_there()
            server.start()
            if was_there:
                break
        assert was_there
        eventually(lambda: not is_there())


@pytest.mark.soak
def test_erasures_that_race_background_work_bring_nothing_back(store_url):
    def answer(request):
        time.sleep(random.random() * 0.03)
        if "input" in request.json:
            return embeddings_by(lambda text: [1, 0])(request)
        asked = request.json["messages"][1]["content"]
        return facts_of(json.loads(asked)) if asked.startswith('{"today"') else chat_reply("Short.")

    def race(number):
        chance, name = random.Random(number), f"user-{number}"
        writer, eraser = chance.choice(clients), chance.choice(clients)
        chat = writer.session(f"{name}/chat")
        options = {"summary": {"summary_threshold": 4, "keep_recent": 2}}
        target = chance.choice([f"{name}/cards", "team"])
        chat.create(learn_into=target, strategy="summary", options=options)
        with suppress(ctxsvc.NotFound):
            chat.select(strategy="recall", query="pet", max_tokens=50)  # so that it gets vectors
        chat.append([*turns(8, padding=" and so on" * 20), user(f"pet{number}=cat")])
        time.sleep(chance.random() * 0.08)
        eraser.erase(name)

    with MockEndpoint(answer) as endpoint:
        models = {"summarizer_url": endpoint.url, "summarizer_model": "gpt-4o"}
        models |= {"embedder_url": endpoint.url, "embedder_model": "small"}
        with (
            MeteredServer(store=store_url, **models) as one,
            MeteredServer(store=store_url, **models) as other,
            one.client() as first,
            other.client() as second,
            ThreadPoolExecutor(4) as pool,
        ):
            clients = first, second
            first.cards("team").put([Card("rule", "Be kind.")])
            list(pool.map(race, range(ERASURES)))
            eventually(lambda: one.is_idle() and other.is_idle())
            assert second.erase("user-", dry_run=True) == ctxsvc.Erased(
                sessions=[], collections=[], libraries=[], count=0
            )
            assert [card.id for card in first.cards("team").list()] == ["rule"]
            eventually(lambda: one.metric("learning_backlog") == 0)
            assert "Traceback" not in one.log + other.log
    asked = [str(request.json) for request in endpoint.requests]
    for work in "'input'", "today", "and so on":
        assert sum(work in each for each in asked) > ERASURES // 10
