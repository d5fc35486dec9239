"""Every RPC of the contract with no token, a read-only token and another tenant's token."""

import json
from functools import partial

import pytest

import ctxsvc
from ctxsvc.server.token_file import add_token
from ctxsvc.v1.errors_pb2 import ERROR_REASON_PERMISSION_DENIED
from ctxsvc.wire.rpcs import RPCS
from tests.mock_endpoint import MockEndpoint, chat_reply, embeddings_by, facts_reply
from tests.server.connect import ask_connect
from tests.server.probes import MeteredServer, code_of, detail, eventually, health_of, user
from tests.server.probes import ask as ask_grpc
from tests.server.random_requests import stock, valid_request

SECRET = "the-vault-code"


@pytest.fixture(scope="module")
def token_file(tmp_path_factory):
    return tmp_path_factory.mktemp("access") / "tokens.toml"


@pytest.fixture(scope="module")
def tokens(token_file):
    grants = {"owner": ("acme", "write"), "reader": ("acme", "read"), "other": ('b"é', "write")}
    return {who: add_token(token_file, *grant) for who, grant in grants.items()}


@pytest.fixture(scope="module")
def endpoint():
    def answer(request):
        if "input" in request.json:
            return embeddings_by(lambda text: [len(text), 1])(request)
        return (
            facts_reply("Wants a refund.")
            if "facts" in str(request.json)
            else chat_reply("A summary.")
        )

    with MockEndpoint(answer) as running:
        yield running


@pytest.fixture(scope="module")
def server(token_file, tokens, endpoint):
    models = {f"{kind}_url": endpoint.url for kind in ("embedder", "summarizer")}
    models |= {"embedder_model": "m", "summarizer_model": "m"}
    with MeteredServer(tokens=token_file, http="127.0.0.1:0", **models) as running:
        yield running


@pytest.fixture
def owner(server, tokens):
    with server.client(token=tokens["owner"]) as client:
        yield client


def revisions(client, name):
    return [kind(name).info().revision for kind in (client.session, client.cards, client.library)]


UNARY = [name for name, rpc in RPCS.items() if not (rpc.takes_stream or rpc.gives_stream)]


@pytest.mark.parametrize(
    ("door", "rpc"), [*(("grpc", rpc) for rpc in RPCS), *(("http", rpc) for rpc in UNARY)]
)
def test_who_may_call(server, channel, tokens, owner, name, door, rpc):
    ask = partial(ask_grpc, channel) if door == "grpc" else partial(ask_connect, server.url)
    stock(owner, name, f"refund {SECRET}")
    request = valid_request(rpc, f"{name}-new" if rpc == "CreateSession" else name)

    for token in (None, "ctx_unknown", tokens["owner"][:-1]):
        refusal = ask(rpc, request, token)
        assert code_of(refusal) == "UNAUTHENTICATED"
        assert detail(refusal).reason == "ERROR_REASON_UNAUTHENTICATED"

    read = ask(rpc, request, tokens["reader"])
    if rpc == "StreamSession":
        assert read.results[0].error.reason == ERROR_REASON_PERMISSION_DENIED
    else:
        assert code_of(read) == ("OK" if RPCS[rpc].only_reads else "PERMISSION_DENIED")

    # To another tenant, the name is like one that nobody has used.
    unused = name[::-1]
    seen = [ask(rpc, fields, tokens["other"]) for fields in (request, valid_request(rpc, unused))]
    assert code_of(seen[0]) == code_of(seen[1]) in ("OK", "NOT_FOUND")
    texts = [str(each) if code_of(each) == "OK" else each.details() for each in seen]
    assert texts[0].replace(name, unused) == texts[1]
    assert SECRET not in texts[0]

    assert revisions(owner, name) == [1, 1, 1]
    assert code_of(ask(rpc, request, tokens["owner"])) == "OK"
    assert not RPCS[rpc].only_reads or revisions(owner, name) == [1, 1, 1]


def test_a_reader_may_make_the_calls_that_say_they_change_nothing(server, tokens, owner, name):
    stock(owner, name)
    with server.client(token=tokens["reader"]) as reader:
        assert reader.assemble(session=name, cards=name, query="refund", read_only=True).cards
        assert reader.cards(name).evict(below=9, dry_run=True).count == 1
        assert reader.cards(name).compact(below=9, dry_run=True).revision == 1
        with reader.session(name).stream() as stream:
            assert stream.select().kept == [0, 1, 2]
    assert revisions(owner, name) == [1, 1, 1]


def test_a_request_id_belongs_to_its_tenant(server, tokens, owner, name):
    owner.session(name).append(user("ours"), request_id="same")
    with server.client(token=tokens["other"]) as other:
        other.session(name).append(user("theirs"), request_id="same")
        assert other.session(name).messages() == [user("theirs")]


@pytest.mark.parametrize("how", [{}, {"query": "line"}, {"strategy": "summary"}])
def test_no_tenant_is_served_from_what_another_left_in_a_cache(server, tokens, endpoint, name, how):
    roles = ("assistant", "user") * 15
    messages = [{"role": role, "content": f"{name} line {n} " * 9} for n, role in enumerate(roles)]

    def cost_for(who):
        before = server.metric("cache_bytes"), len(endpoint.requests)
        with server.client(token=tokens[who]) as client:
            assert not client.select(messages, max_tokens=3000, **how).warnings
        return server.metric("cache_bytes") - before[0], len(endpoint.requests) - before[1]

    eventually(server.is_idle)  # an earlier test's job would ask the model too
    first, again, others = cost_for("owner"), cost_for("reader"), cost_for("other")
    assert again == (0, 0)
    assert others[1] == first[1] == len(how)
    assert others[0] == pytest.approx(first[0], abs=5000) and others[0] > 10_000


async def test_an_asyncio_stream_is_told_that_its_token_is_wrong(server):
    async with ctxsvc.AsyncClient(server.address, token="ctx_unknown") as client:
        for _ in range(30):
            with pytest.raises(ctxsvc.Unauthenticated):
                await client.session("s").stream().append(user("x" * 100_000))
            with pytest.raises(ctxsvc.Unauthenticated):
                await client.rank_chunks([([0], [0], [0])] * 50)


def test_health_needs_no_token(channel):
    assert health_of(channel) == "SERVING"


def test_the_file_holds_no_token_and_only_its_owner_reads_it(token_file, tokens):
    assert not any(token in token_file.read_text() for token in tokens.values())
    assert token_file.stat().st_mode & 0o077 == 0


def test_metrics_count_outcomes_and_name_nothing_of_a_tenants(server, channel, owner, name):
    def counts():
        outcomes = "OK", "UNAUTHENTICATED", "INVALID_ARGUMENT"
        return [server.metric("call_seconds_count", method="Select", outcome=o) for o in outcomes]

    stock(owner, name)
    before = counts()
    owner.select([user("a")])
    ask_grpc(channel, "Select", {"messages": {"json": json.dumps([user("a")])}})
    with pytest.raises(ctxsvc.InvalidArgument):
        owner.select([7])
    assert counts() == [count + 1 for count in before]
    assert server.metric("resident_bytes") > 0
    assert not any(word in server.metrics_page() for word in ("acme", name))
