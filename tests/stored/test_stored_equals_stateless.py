"""After any writes and restarts, stored things answer as the plain calls or a fresh copy do."""

import math
import random
from dataclasses import fields, replace

import pytest

import ctxsvc
from ctxsvc import Card, Exposure, Prompt
from ctxsvc.testing import Server
from tests.conversations import WORDS

NOW, DAY = 1.8e9, 86_400


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    """Two servers on one file, so that each must catch up with the other's writes."""
    settings = {"store": f"sqlite:///{tmp_path_factory.mktemp('shared')}/store.db", "now": NOW}
    with Server(**settings) as one, Server(**settings) as other:
        yield one, other
        assert "internal error" not in one.log + other.log


class Chance(random.Random):
    def words(self, most):
        return self.choices(WORDS.split(), k=self.randint(1, most))

    def text(self, most):
        return " ".join(self.words(most))

    def some(self, items, *sizes):
        return self.sample(list(items), min(len(items), self.choice(sizes)))


class Cards:
    """Makes random writes, and keeps in a dict what the collection should hold."""

    def __init__(self, seed):
        self.chance, self.cards, self.exposure = Chance(seed), {}, Exposure()

    def put(self, stored):
        pick, given = self.chance.choice, []
        for number in self.chance.some(range(150), 1, 5, 80):
            usage = {
                "access_count": pick((None, 0, 3, 5000)),
                "last_accessed": pick((None, NOW - DAY, NOW - 40 * DAY)),
                "dwell": pick((None, 0.5)),
                "created_at": pick((None, NOW - 90 * DAY)),
            }
            card = Card(f"c{number}", self.chance.text(40), pinned=number % 9 == 0, **usage)
            old = self.cards.get(card.id, Card("new", "", access_count=0, dwell=0, created_at=NOW))
            kept = {name: getattr(old, name) for name, value in usage.items() if value is None}
            self.cards[card.id] = replace(card, **kept)
            given.append(card)
        stored.put(given)

    def remove(self, stored):
        stored.remove(ids := self.chance.some(self.cards, 1, 3, 40))
        for key in ids:
            del self.cards[key]

    def access(self, stored):
        ids, at = self.chance.some(self.cards, 1, 9), NOW - self.chance.choice((0, 9)) * DAY
        stored.record_access(ids + ids[:1], dwell=0.25, at=at)
        for card in map(self.cards.get, ids):
            self.cards[card.id] = replace(
                card,
                access_count=card.access_count + 1,
                dwell=card.dwell + 0.25,
                last_accessed=max(at, card.last_accessed or 0),
                level="full",
            )

    def configure(self, stored):
        pick = self.chance.choice
        self.exposure = Exposure(dwell_weight=pick((0, 1)), frequency_half_life=pick((None, DAY)))
        stored.configure(exposure=self.exposure)

    def evict(self, stored):
        old = [card for card in self.cards.values() if card.created_at < NOW and not card.pinned]
        ids, _ = self.ranked(old, limit=3)
        assert stored.evict(limit=3).ids == ids
        for key in ids:
            del self.cards[key]

    def compact(self, stored):
        for card in map(stored.get, stored.compact(limit=4).ids):
            shorter = {name: getattr(card, name) for name in ("level", "title", "summary")}
            self.cards[card.id] = replace(self.cards[card.id], **shorter)

    def write(self, stored):
        steps = [self.put, self.put, self.remove, self.access, self.configure]
        (self.chance.choice([*steps, self.evict, self.compact]) if self.cards else self.put)(stored)

    def ranked(self, cards, **bounds):
        ranking = ctxsvc.rank_cards(
            [card.access_count for card in cards],
            [card.last_accessed or math.nan for card in cards],
            [card.dwell for card in cards],
            now=NOW,
            exposure=self.exposure,
            **bounds,
        )
        return [cards[index].id for index in ranking.indexes], ranking.scores.tolist()

    def check(self, client, name):
        stored, cards, pick = client.cards(name), list(self.cards.values()), self.chance.choice
        assert (stored.list(), stored.info().card_count) == (cards, len(cards))
        bounds = {"limit": pick((None, 0, 7)), "below": pick((None, ctxsvc.LOW_EXPOSURE))}
        ranking = stored.rank(**bounds)
        assert (ranking.ids, ranking.scores.tolist()) == self.ranked(cards, **bounds)
        fresh, query = client.cards(f"{name}-fresh"), self.chance.text(3)
        fresh.configure(exposure=self.exposure)
        fresh.put(cards)
        assert stored.search(query) == fresh.search(query)
        fresh.delete()


class Prompts:
    def __init__(self, seed):
        self.chance, self.prompts = Chance(seed), {}

    def new(self, number):
        chapters = self.chance.words(3)
        return Prompt(
            name=f"p{number}",
            content="".join(f"# {heading}\n{self.chance.text(30)}\n" for heading in chapters),
            summary=self.chance.text(6),
            chapters=chapters,
            priority=self.chance.randint(1, 10),
        )

    def put(self, stored):
        stored.put(given := list(map(self.new, self.chance.some(range(30), 1, 8))))
        self.prompts |= {prompt.name: prompt for prompt in given}

    def remove(self, stored):
        stored.remove(names := self.chance.some(self.prompts, 1, 3))
        self.prompts = {key: each for key, each in self.prompts.items() if key not in names}

    def sync(self, stored):
        old = self.prompts
        given = [p for p in old.values() if self.chance.random() < 0.8]
        for prompt in map(self.new, self.chance.some(range(30), 0, 4)):
            given = [each for each in given if each.name != prompt.name]
            given.insert(self.chance.randint(0, len(given)), prompt)
        self.prompts = new = {prompt.name: prompt for prompt in given}
        synced = stored.sync(given)
        assert (synced.added, synced.removed) == (len(new.keys() - old), len(old.keys() - new))
        assert synced.changed == sum(old[key] != new[key] for key in old.keys() & new)

    def write(self, stored):
        (self.chance.choice((self.put, self.remove, self.sync)) if self.prompts else self.put)(
            stored
        )

    def check(self, client, name):
        stored, prompts, pick = (
            client.library(name),
            list(self.prompts.values()),
            self.chance.choice,
        )
        assert (stored.list(), stored.info().prompt_count) == (prompts, len(prompts))
        tags = self.chance.words(4)
        options = {
            "byte_budget": pick((0, 600, 8192)),
            "whole_words": pick((False, True)),
            "chapters": pick((False, True)),
            "exclude": self.chance.some(self.prompts, 0, 2),
            "max_names": pick((None, 0, 3)),
        }
        matches = stored.match(tags, **options), ctxsvc.match_prompts(tags, prompts, **options)
        for field in fields(ctxsvc.PromptMatch):
            got, expected = (getattr(match, field.name) for match in matches)
            assert got == expected if isinstance(got, int) else list(got) == list(expected)


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize(("kind", "handle"), [(Cards, "cards"), (Prompts, "library")])
def test_any_series_of_writes(replicas, name, kind, handle, seed):
    model = kind(seed)
    with replicas[0].client() as one, replicas[1].client() as other:
        for step in range(16):
            writer = getattr(model.chance.choice((one, other)), handle)(name)
            for _ in range(model.chance.choice((1, 2, 4))):
                model.write(writer)
            if (seed, step) == (0, 8):
                replicas[0].kill()
                replicas[0].start()
            model.check(one, name)
            model.check(other, name)
