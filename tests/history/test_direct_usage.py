"""The estimate of what requests would have been billed without the proxy."""

import json

import pytest

from ctxsvc.adapters.models.table import builtin_models, published_for
from ctxsvc.history.direct_usage import Difference, direct_usage
from ctxsvc.history.usage import Usage
from tests.shared_data import DATA, needs_samples

# The history grew by 1,500 tokens, of which 500 were left out.
GROWN = Difference(11_000, 2500, fixed=2000, earlier_tokens=10_000, earlier_left_out=2000)
CUT = GROWN._replace(tokens=6000, left_out=7500, lost_the_cache=True)


@pytest.mark.parametrize(
    ("usage", "change", "direct"),
    [
        (Usage(11_000, 10_000, 1000), GROWN, Usage(13_500, 12_000, 1500)),
        (Usage(11_000, 10_000, 0, 1000), GROWN, Usage(13_500, 12_000, 0, 1500)),
        (Usage(11_000, 10_000), GROWN, Usage(13_500, 12_000)),
        (Usage(11_000, 2000, 9000), GROWN, Usage(13_500, 2000, 11_500)),
        (Usage(6000, 2000, 4000), CUT, Usage(13_500, 12_000, 1500)),
        (Usage(11_000, 10_000, 1000), GROWN._replace(cacheable=0), Usage(13_500)),
        (Usage(11_000, 10_000, 1000), GROWN._replace(cacheable=2000), Usage(13_500, 2000)),
        (Usage(11_000, 10_000, 1000), GROWN._replace(window=12_000), Usage(11_000, 10_000, 1000)),
        (Usage(6000, 2000, 4000), CUT._replace(window=12_000), Usage(6000, 4500, 1500)),
    ],
    ids=[
        "warm",
        "hour",
        "no-writes",
        "cold",
        "cut",
        "unmarked",
        "system-marked",
        "past-window",
        "cut-past-window",
    ],
)
def test_what_was_left_out_is_put_back(usage, change, direct):
    assert direct_usage(usage, change, ratio=1) == direct


def billed_and_estimated(requests, changed_every):
    """Where a request counts as changed by us, the estimate is not told what it read."""
    billed = estimated = earlier = expires = 0
    fixed = requests[0]["read"]
    for number, each in enumerate(requests):
        size, long = each["input"] + each["read"] + each["write"], each["write_1h"]
        usage = seen = Usage(size, each["read"], each["write"] - long, long)
        is_changed = bool(changed_every and number and number % changed_every == 0)
        is_lost = is_changed and each["t"] <= expires
        if is_changed:
            read = min(fixed, each["read"])
            written = size - each["input"] - read
            seen = Usage(size, read, *((0, written) if long else (written, 0)))
        change = Difference(size, 0, fixed, earlier, lost_the_cache=is_lost)
        prices = published_for(each["model"]).prices
        billed += prices.of_usage(usage)
        estimated += prices.of_usage(direct_usage(seen, change, ratio=1))
        lifetime = builtin_models().find(each["model"]).cache_seconds[long > 0]
        earlier, expires = size, each["t"] + lifetime
    return billed, estimated


@needs_samples
def test_the_estimate_is_within_a_twentieth_of_real_bills():
    with (DATA / "billed_runs" / "claude-code.jsonl").open(encoding="utf-8") as lines:
        runs = [json.loads(line)["requests"] for line in lines]
    for requests in runs:
        billed, estimated = billed_and_estimated(requests, changed_every=0)
        assert estimated == pytest.approx(billed)
    billed, estimated = map(sum, zip(*(billed_and_estimated(r, 5) for r in runs), strict=True))
    assert estimated == pytest.approx(billed, rel=0.05)
