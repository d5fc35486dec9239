"""The kernel that shortens JSON, against the rule in Python. The first byte is the size."""

import random

from tests.kernels.pruned_json import NOT_JSON, assert_shortened_by_the_rule, parsed_json
from tests.kernels.test_json_shortening import ODD_TEXTS, written

DEEPEST = 254


def seeds():
    chance = random.Random(0)
    for text in [*ODD_TEXTS, *(written(chance) for _ in range(40))]:
        yield chance.randbytes(1) + text[:4000].encode(errors="replace")


def repeats_our_key(value):
    if isinstance(value, dict):
        return list(map(str, value)).count("…") > 1 or repeats_our_key(list(value.values()))
    return isinstance(value, list) and any(map(repeats_our_key, value))


def check(data):
    size = int.from_bytes(data[:1])
    text = data[1:].decode(errors="replace")
    if text.count("[") + text.count("{") > DEEPEST and parsed_json(text) is NOT_JSON:
        return  # the kernel stops reading at that depth, and may wrap it as it does deep JSON
    if repeats_our_key(parsed_json(text)):
        return  # the rule does not say which of the two a marker takes the place of
    assert_shortened_by_the_rule(text, [size, 0, 8 * size], "cut:3fa9" if size % 2 else "")
