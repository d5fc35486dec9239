"""The cache against a list in order of use."""

import gc
import random
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxsvc.base.cache import ByteCache

CAPACITY = 30


@pytest.mark.parametrize("seed", range(10))
def test_it_keeps_the_most_recently_used_that_fit(seed):
    chance, cache, held = random.Random(seed), ByteCache(CAPACITY), []
    for step in range(500):
        key, action = chance.randrange(12), chance.choice(["get", "pop", "put", "put"])
        found = [item for item in held if item[0] == key]
        held = [item for item in held if item[0] != key]
        if action == "put":
            size = chance.choice([1, 5, 9, CAPACITY, CAPACITY + 1])
            cache.put(key, step, size)
            held += [(key, step, size)] if size <= CAPACITY else []
        else:
            assert getattr(cache, action)(key) == (found[0][1] if found else None)
            held += found if action == "get" else []
        while sum(size for *_, size in held) > CAPACITY:
            del held[0]
        assert cache.size == sum(size for *_, size in held)
        assert [key for key in range(12) if key in cache] == sorted(key for key, *_ in held)


class Yielding:
    """Lets other threads run whenever it is hashed, compared or freed."""

    def __init__(self, number):
        self.number = number

    def __hash__(self):
        time.sleep(0)
        return self.number % 3

    def __eq__(self, other):
        time.sleep(0)
        return self.number == other.number

    def __del__(self):
        time.sleep(0)


def test_threads_that_meet_inside_it_leave_it_whole():
    cache = ByteCache(CAPACITY)

    def use(seed):
        chance = random.Random(seed)
        for _ in range(300):
            number = chance.randrange(8)
            cache.put(Yielding(number), Yielding(number), chance.choice([1, 9, CAPACITY + 1]))
            found = chance.choice([cache.get, cache.pop])(Yielding(number := chance.randrange(8)))
            assert found is None or found.number == number

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(use, range(4)))
    assert cache.size == sum(cache.sizes().values()) <= CAPACITY
    cache.put(Yielding(9), "whole", CAPACITY)
    assert (len(cache), cache.size) == (1, CAPACITY)


def test_a_full_one_is_collected_though_its_values_refer_to_it():
    cache = ByteCache(10**6)
    for key in range(100_000):
        cache.put(key, cache, 1)
    alive = weakref.ref(cache)
    del cache
    gc.collect()
    assert alive() is None


def test_a_value_that_is_dropped_may_use_the_cache_as_it_goes():
    cache, seen = ByteCache(1), []
    for key in ("replaced", "evicted"):
        cache.put(key, value := Yielding(0), 1)
        weakref.finalize(value, lambda: seen.append(cache.get("replaced")))
        del value
        cache.put("replaced", key, 1)
    assert seen == ["replaced", "evicted"]
