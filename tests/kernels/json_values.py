"""Seeded JSON values, drawn from few leaves so that many are nearly alike."""

LEAVES = [
    *(None, True, False, 0, 1, -1, -2, 2**61 - 1, 2**61, 2**63 - 1, 2**63, -(2**63), 2**64, 10**30),
    *(0.0, -0.0, 1.0, -1.0, -2.0, 0.5, 2.0**-61, 2.0**-62, 1e300, float("inf"), float("nan")),
    *("", "a", "aa", "1", "null", "\u6161", hex(2**64), "\ud83d", "🙂"),
    *('"', "\\", '\\"', "\\\\", "],[", "}", ", "),
]


def random_value(chance, depth=3):
    kind, size = chance.randrange(3) if depth else 0, chance.randrange(4)
    if kind == 0:
        return chance.choice(LEAVES)
    items = [random_value(chance, depth - 1) for _ in range(size)]
    keys = chance.sample(["", "a", "b", '"]', "\\"], size)
    return items if kind == 1 else dict(zip(keys, items, strict=True))


def nesting(value):
    if not isinstance(value, list | dict):
        return 0
    return 1 + max(map(nesting, value.values() if isinstance(value, dict) else value), default=0)
