"""Access, search, compaction and eviction of stored cards."""

from dataclasses import replace

import grpc
import pytest

import ctxsvc
from ctxsvc import Card, Exposure
from ctxsvc.testing import Server
from ctxsvc.v1 import memory_pb2 as pb
from ctxsvc.v1.memory_pb2_grpc import MemoryServiceStub
from tests.mock_endpoint import MockEndpoint, Reply, embeddings_by

DAY = 86_400
ESSAY = "Notes on the Lisbon cluster\n" + " ".join(
    f"Shard {n} was moved on day {n}." for n in range(30)
)


@pytest.fixture
def cards(client, name):
    return client.cards(name)


@pytest.fixture
def ago(server):
    return lambda days: server.clock.now() - days * DAY


@pytest.fixture
def essays(cards, ago):
    """From the least exposed up: pinned, new, a, b, c, and loved, which alone scores above 1."""
    old = [Card(key, ESSAY, access_count=n + 1, created_at=ago(9)) for n, key in enumerate("abc")]
    pinned = Card("pinned", ESSAY, pinned=True, created_at=ago(9))
    loved = Card("loved", ESSAY, access_count=99, created_at=ago(9))
    cards.put([loved, *reversed(old), pinned, Card("new", ESSAY)])
    return cards


def levels(cards):
    return {card.id: card.level for card in cards.list() if card.level != "full"}


def shown_tokens(cards):
    bare = ctxsvc.count_tokens([ctxsvc.Message("user", "")]).tokens
    messages = [ctxsvc.Message("user", card.shown) for card in cards.list()]
    return ctxsvc.count_tokens(messages).tokens - bare * len(messages)


def test_an_access_counts_once_for_each_request_id_and_reading_does_not(cards, ago):
    cards.put([Card("a", "text")])
    for request_id in ("one", "one", "two"):
        cards.record_access("a", dwell=0.5, request_id=request_id)
    with pytest.raises(ctxsvc.NotFound, match="no card 'b'"):
        cards.record_access(["a", "b"])
    cards.search("text")
    card = cards.get("a")
    assert (card.access_count, card.dwell, card.last_accessed) == (2, 1.0, ago(0))


def test_the_largest_count_and_dwell_stay_readable(cards):
    cards.put([Card("a", "text", access_count=2**62, dwell=1e308)])
    cards.record_access("a", dwell=1e308)
    assert cards.get("a").access_count == 2**62
    assert cards.search("text")[0].exposure_bonus == 0.05


def test_compaction_steps_down_and_a_card_comes_back_whole(essays):
    for level in ("summary", "title"):
        done = essays.compact()
        assert (done.ids, levels(essays)) == (list("abc"), dict.fromkeys("abc", level))
        assert done.tokens_before > done.tokens_after == shown_tokens(essays)
    assert essays.compact().count == 0
    assert essays.get("a").shown == "Notes on the Lisbon cluster"
    assert len(essays.search("day 29")) == 6
    essays.record_access("a")
    assert essays.get("a").shown == ESSAY
    assert essays.compact(dry_run=True).tokens_before == shown_tokens(essays)


@pytest.mark.parametrize("steps", [1, 2])
def test_an_edit_discards_what_compaction_made_from_the_old_text(cards, steps):
    cards.put([Card("made", ESSAY, created_at=0), Card("own", ESSAY, summary="Mine", created_at=0)])
    for _ in range(steps):
        cards.compact()
    cards.put(cards.list())
    assert len(levels(cards)) == 2
    edited = ESSAY.replace("Lisbon", "Austin").replace("Shard", "Volume")
    cards.put([replace(card, text=edited) for card in cards.list()])
    made, own = cards.list()
    assert (made.title, made.summary, made.shown) == ("", "", edited)
    assert (own.title, own.summary) == ("", "Mine")
    cards.compact(target_tokens=0)
    assert cards.get("made").shown == "Notes on the Austin cluster"


@pytest.mark.parametrize(
    ("opening", "title"),
    [
        ("# Diet", "Diet"),
        ("---\ntopic: what Ann eats\n---", "topic: what Ann eats"),
        ("```sh\nrsync -a one two\n```", "rsync -a one two"),
        ('{\n  "name": "Ann",\n  "allergy": "nuts"\n}', '"name": "Ann", "allergy":'),
    ],
)
def test_a_title_says_something(cards, opening, title):
    cards.put([Card("a", f"{opening}\n{ESSAY}", created_at=0)])
    cards.compact(target_tokens=0)
    assert cards.get("a").shown.startswith(title)


def test_a_sentence_that_is_cut_says_so(cards):
    text = "Ann is happy to fly with any airline in any class at any hour of the day except one."
    cards.put([Card("a", text, created_at=0)])
    cards.compact()
    shown = cards.get("a").shown
    assert shown.endswith("…") and text.startswith(shown[:-1])


def test_a_put_keeps_the_pin_unless_it_says_otherwise(cards):
    pins = []
    for pinned in (None, True, None, False):
        cards.put([Card("a", "text", pinned=pinned)])
        pins.append(cards.get("a").pinned)
    assert pins == [False, True, True, False]


def test_a_cards_own_title_and_summary_are_searched(cards):
    cards.put([Card("a", "text", title="Diet"), Card("b", "text", summary="Seating")])
    assert [cards.search(query)[0].card.id for query in ("diet", "seating")] == ["a", "b"]


def test_trimming_says_when_the_grace_period_spared_everything(cards):
    cards.put([Card("a", "text")])
    assert "grace period" in cards.evict(below=1).warnings[0]


def test_a_ranking_says_whether_its_limit_left_cards_out(server, cards):
    cards.put([Card(str(n), "text", access_count=n) for n in range(3)])
    with grpc.insecure_channel(server.address) as channel:
        rank = MemoryServiceStub(channel).RankCollection
        replies = [rank(pb.RankCollectionRequest(collection=cards.name, limit=n)) for n in range(5)]
    found = [(len(reply.ids), len(reply.scores), reply.truncated) for reply in replies]
    assert found == [(0, 0, True), (1, 1, True), (2, 2, True), (3, 3, False), (3, 3, False)]


@pytest.mark.parametrize("action", ["compact", "evict"])
def test_a_token_target_stops_as_soon_as_it_is_met(essays, action):
    target = shown_tokens(essays) * 3 // 4
    done = getattr(essays, action)(target_tokens=target)
    assert (done.ids, done.warnings) == (["a", "b"], [])
    assert done.tokens_after == shown_tokens(essays) <= target


@pytest.mark.parametrize("action", ["compact", "evict"])
def test_a_dry_run_tells_what_would_happen_and_changes_nothing(essays, action):
    trim, before = getattr(essays, action), (essays.list(), essays.info())
    told = trim(target_tokens=0, dry_run=True)
    assert (essays.list(), essays.info()) == before
    done = trim(target_tokens=0)
    assert told.ids == done.ids == ["a", "b", "c", "loved"]
    assert (told.tokens_after, told.warnings) == (done.tokens_after, done.warnings)
    assert "out of reach" in done.warnings[0]


def test_eviction_needs_a_bound_and_is_not_repeated_by_a_retry(essays):
    with pytest.raises(ctxsvc.InvalidArgument, match="no bound"):
        essays.evict()
    assert essays.evict(limit=1, request_id="once") == essays.evict(limit=1, request_id="once")
    assert essays.evict(below=1.0).ids == ["b", "c"]
    essays.configure(grace_period=0)
    assert essays.evict(below=1.0).ids == ["new"]


def test_old_hits_do_not_outlast_a_new_card(cards, ago):
    a = Card("a", "text", access_count=50, last_accessed=ago(365), created_at=ago(400))
    cards.put([a, Card("b", "text", created_at=ago(1 / 1440), last_accessed=ago(1 / 1440))])
    assert cards.evict(limit=1, dry_run=True).ids == ["a"]
    assert cards.rank().ids == ["b", "a"]
    cards.configure(exposure=Exposure(frequency_half_life=30 * DAY), grace_period=0)
    assert cards.evict(limit=1).ids == ["a"]


def test_relevance_leads_and_exposure_breaks_only_near_ties(cards, ago):
    loved = {"access_count": 10**6, "last_accessed": ago(0)}
    text = "Refunds for cancelled flights take a week."
    cards.put(
        [
            Card("b", "The flight deck has a coffee machine and a view of the sea.", **loved),
            Card("a", text, last_accessed=ago(300)),
            Card("twin", text, access_count=1, last_accessed=ago(300)),
            Card("unrelated", "Oslo", **loved),
        ]
    )
    hits = cards.search("refund of a cancelled flight")
    assert [hit.card.id for hit in hits] == ["twin", "a", "b"]
    assert (
        hits[1].relevance
        > hits[2].relevance + 0.05
        > hits[2].exposure_bonus
        > hits[1].exposure_bonus
    )
    assert cards.search("refund of a cancelled flight", limit=1) == hits[:1]


def test_an_embedder_adds_meaning_and_may_fail():
    def vector(text):
        return [1.0, 0.0] if text in ("a hound", "puppy") else [0.0, 1.0]

    def answer(request):
        return (
            Reply(status=400) if "tax" in request.json["input"] else embeddings_by(vector)(request)
        )

    with MockEndpoint(answer) as endpoint:
        settings = {"embedder_url": endpoint.url, "embedder_model": "model"}
        with Server(**settings) as server, server.client() as client:
            cards = client.cards("cards")
            cards.put([Card("gone", "a hound"), Card("dog", "a hound"), Card("tax", "tax forms")])
            cards.remove("gone")
            assert [hit.card.id for hit in cards.search("puppy")] == ["dog"]
            with pytest.warns(RuntimeWarning, match="embedder failed"):
                assert [hit.card.id for hit in cards.search("tax")] == ["tax"]


async def test_a_bulk_put_is_streamed_and_its_retry_applies_once(server, name):
    many = [Card(f"{number:0250}", "", access_count=number % 7) for number in range(17_000)]
    async with ctxsvc.AsyncClient(server.address) as client:
        cards = client.cards(name)
        assert await cards.put(many, request_id="r" * 256) == 2
        assert await cards.put(many, request_id="r" * 256) == 2
    with grpc.insecure_channel(server.address) as channel:
        chunks = MemoryServiceStub(channel).StreamCollectionRanking(
            pb.StreamCollectionRankingRequest(collection=name)
        )
        ranked = [key for chunk in chunks for key in chunk.ids]
    assert ranked == [card.id for card in sorted(many, key=lambda card: card.access_count)]


def test_pages_of_cards_hold_under_change_and_suit_a_default_client(server, cards):
    cards.put([Card(str(number), " lengthening" * 40_000) for number in range(10)])
    with grpc.insecure_channel(server.address) as channel:
        request = pb.ListCardsRequest(collection=cards.name)
        page = MemoryServiceStub(channel).ListCards(request)
        cards.remove(["0", "6"])
        cards.put([Card("1", "replaced"), Card("0", "back")])
        request.page.token = page.next_page_token
        rest = MemoryServiceStub(channel).ListCards(request)
    assert "".join(card.id for card in (*page.cards, *rest.cards)) == "0123457890"


def test_a_bad_card_is_named_and_none_of_its_write_applies(server, cards):
    given = [{"id": "a"}, {"id": "b", "dwell": float("nan")}]
    with grpc.insecure_channel(server.address) as channel, pytest.raises(grpc.RpcError) as failure:
        MemoryServiceStub(channel).PutCards(pb.PutCardsRequest(collection=cards.name, cards=given))
    assert failure.value.details().startswith("cards[1].dwell")
    with pytest.raises(ctxsvc.NotFound):
        cards.info()
