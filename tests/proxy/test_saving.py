"""`--save` through the real proxy: rewritten results, cuts by the clock, and the cost."""

import json
import os
import re
from itertools import pairwise

import pytest
from aiohttp import web

from ctxsvc.proxy.prompt_cache import Accepted, CacheState, SharedCache
from tests.history.tool_runs import Run, holds, rules, source
from tests.proxy.histories import CHAT, chat
from tests.proxy.running import Proxy, eventually

MESSAGES = "/v1/messages"
SHORT, HOUR = {"type": "ephemeral"}, {"type": "ephemeral", "ttl": "1h"}
# Only the wall clock moves, as when the machine sleeps.
_SHIFTED_CLOCK = """
import os, time
real, path = time.time, os.path.join(os.path.dirname(__file__), "shift")
time.time = lambda: real() + os.stat(path).st_size
"""


class Clock:
    def __init__(self, folder):
        (folder / "sitecustomize.py").write_text(_SHIFTED_CLOCK)
        self._shift = folder / "shift"
        self._shift.touch()
        paths = filter(None, [str(folder), os.environ.get("PYTHONPATH")])
        self.environment = os.environ | {"PYTHONPATH": os.pathsep.join(paths)}

    def advance(self, seconds):
        os.truncate(self._shift, self._shift.stat().st_size + seconds)


@pytest.fixture(scope="module")
def clock(tmp_path_factory):
    return Clock(tmp_path_factory.mktemp("clock"))


@pytest.fixture(scope="module")
def bold(provider, clock):
    with Proxy(provider.url, "--save", "bold", environment=clock.environment) as running:
        yield running


@pytest.fixture(scope="module")
def lossless(provider):
    with Proxy(provider.url) as running:
        yield running


def padded(number):
    lines = source(f"file{number}").splitlines()
    return "\n".join(f"{n:6}\t{line}" for n, line in enumerate(lines, 1))


def reads(rounds):
    run = Run("anthropic")
    for number in range(rounds):
        run.call("Read", {"file_path": f"src/file{number}.py"}, padded(number))
    return run.messages


def builds(rounds):
    run = Run("anthropic")
    for number in range(rounds):
        log = "".join(f"compiled unit {number} {n} in {n * 3} ms\n" for n in range(60))
        run.call("Bash", {"command": f"make part{number}"}, log)
    return run.messages


def body(messages, mark=SHORT):
    """With a breakpoint on its last block, as a coding tool sends it."""
    *earlier, last = messages
    if mark and isinstance(last["content"], list):
        last = last | {"content": [last["content"][0] | {"cache_control": mark}]}
    return {"model": "claude-sonnet-4-5", "max_tokens": 100, "messages": [*earlier, last]}


def rewrites(account):
    """The requests that did not begin with the one before them."""
    pairs = enumerate(pairwise(account.served), 1)
    return [number for number, (before, after) in pairs if after.cached != before.tokens]


def cuts_logged(proxy):
    return [line for line in map(json.loads, proxy.log.splitlines()) if line["event"] == "cut"]


def last_words(proxy):
    proxy.stop()
    return proxy.process.stdout.read()


def dollars(summary):
    return [float(each) for each in re.findall(r"\$([\d.]*\d)", summary)]


def real_cost(served):
    return sum(0.3 * each.cached + 3.75 * (each.tokens - each.cached) for each in served) / 1e6


def test_a_rewritten_request_is_not_a_cut(lossless, auth, account):
    for rounds in range(1, 6):
        report = lossless.call(MESSAGES, body(reads(rounds)), auth).report
        assert report.startswith("rewritten; ") and "nothing was cut" in report
    assert rewrites(account) == [] and cuts_logged(lossless) == []
    eventually(lambda: lossless.metric('proxy_requests_total{action="rewritten"}') >= 5)
    assert lossless.metric('proxy_requests_total{action="fitted"}') == 0


@pytest.mark.parametrize("place", ["result", "inner", "gateway"])
def test_the_callers_breakpoint_survives_on_a_rewritten_result(lossless, auth, account, place):
    text = [{"type": "text", "text": padded(1), "cache_control": HOUR}]
    run = Run("openai_chat" if place == "gateway" else "anthropic")
    run.call("Read", {"file_path": "a.py"}, padded(1) if place == "result" else text)
    asked, path = body(run.messages, HOUR if place == "result" else None), MESSAGES
    if place == "gateway":
        asked["model"], path = "anthropic/claude-sonnet-4.5", CHAT
    assert lossless.call(path, asked, auth).report.startswith("rewritten")
    sent = json.dumps(account.served[0].messages)
    assert sent.count("cache_control") == 1 and f'"cache_control": {json.dumps(HOUR)}' in sent


def test_a_refused_rewrite_goes_again_as_it_came(lossless, auth, account):
    async def refuses_rewrites(request):
        if b"     1\\t" not in account.received[-1].body:
            return web.json_response({"error": {"message": "no"}}, status=400)
        return None

    account.script = refuses_rewrites
    reply = lossless.call(MESSAGES, body(reads(3)), auth)
    assert reply.status == 200 and re.match("unchanged.*retry=original", reply.report)
    assert lossless.call(MESSAGES, body(reads(4)), auth).report.startswith("unchanged")
    assert len(account.received) == 3


def test_a_session_with_thinking_that_began_without_the_proxy_goes_on(lossless, auth, account):
    account.thinks, messages = True, reads(0)
    for number in range(10):
        call, result = reads(number + 1)[-2:]
        thinking = {"type": "thinking", "thinking": f"File {number} is next.", "signature": ""}
        call["content"].insert(0, thinking)
        if number > 4:  # signed by the provider, over what the proxy sent
            call = account.signer.sign(account.served[-1].messages, call)
        else:
            call = account.signer.sign(messages, call)
        messages += [call, result]
        if number >= 4:
            assert lossless.call(MESSAGES, body(messages, None), auth).status == 200
    assert len(account.refusals) == 1
    assert json.dumps(account.served[-1].messages).count("signature") == 5


def test_a_server_that_drops_input_is_noticed_while_results_are_rewritten(lossless, auth, account):
    async def truncates(request):
        billed = min(4000, len(account.received[-1].body) // 3)
        return web.json_response({"usage": {"input_tokens": billed}})

    account.script = truncates
    reports = [lossless.call(MESSAGES, body(reads(n)), auth).report for n in range(1, 12)]
    assert reports[0].startswith("rewritten") and "over the budget of 3880" in reports[-1]


@pytest.mark.parametrize(
    ("mark", "pause", "is_cold"),
    [
        (SHORT, 240, False),
        (SHORT, 310, True),
        (None, 310, True),
        (HOUR, 3000, False),
        (HOUR, 3610, True),
    ],
)
def test_old_results_are_cut_once_the_cache_has_expired(
    bold, clock, auth, account, mark, pause, is_cold
):
    logged = len(cuts_logged(bold))
    for rounds in (30, 31):  # a conversation that is new here is not taken to be cold
        assert not bold.call(MESSAGES, body(builds(rounds), mark), auth).report.startswith("fitted")
        clock.advance(240)
    clock.advance(pause - 240)
    reports = [bold.call(MESSAGES, body(builds(n), mark), auth).report for n in (32, 33, 34)]
    assert ["cut by --save bold" in each for each in reports] == [is_cold] * 3
    assert rewrites(account) == [2] * is_cold
    lines = cuts_logged(bold)[logged:]
    assert [(each["cold"], each["after"] < each["before"]) for each in lines] == [
        (True, True)
    ] * is_cold
    assert "compiled" not in bold.log


def test_a_rewind_forgets_later_pauses_and_is_no_pause_itself(bold, clock, auth, account):
    for rounds in range(20, 31):
        bold.call(MESSAGES, body(builds(rounds)), auth)
    clock.advance(400)
    assert bold.call(MESSAGES, body(builds(31)), auth).report.startswith("fitted")
    other = builds(32)
    other[45]["content"][0]["input"] = {"command": "make clean"}
    for length in (45, 47, 63, 65):
        assert bold.call(MESSAGES, body(other[:length]), auth).report.startswith("unchanged")


def test_what_was_taken_back_no_longer_applies():
    state = CacheState(SharedCache(expires=300), (5, 9), Accepted(9, 100, 0))
    assert state.at(7, now=10)[1:3] == ((5,), None)


def test_a_restart_moves_the_cuts_at_most_once(provider, bold, clock, auth, account):
    for rounds in range(30, 36):
        clock.advance(400 if rounds == 32 else 5)
        bold.call(MESSAGES, body(builds(rounds)), auth)
    with Proxy(provider.url, "--save", "bold") as restarted:
        for rounds in range(36, 48):
            restarted.call(MESSAGES, body(builds(rounds)), auth)
    assert rewrites(account) == [2, 6]


def test_keep_tool_keeps_that_tools_result(provider, proxy, auth, account):
    policy = rules("refunds")
    run = (
        Run("anthropic").reads(range(2)).call("lookup", {"topic": "x"}, policy).reads(range(2, 30))
    )
    with Proxy(provider.url, "--max-tokens", 6000, "--keep-tool", "lookup") as keeping:
        for each in (proxy, keeping):
            assert each.call(MESSAGES, body(run.messages), auth).report.startswith("fitted")
    assert [holds(each.messages, policy) for each in account.served] == [False, True]


@pytest.mark.parametrize(
    ("flags", "history", "mark", "words"),
    [
        ((), reads, SHORT, "so ctxsvc saved"),
        ((), builds, None, "so ctxsvc saved"),
        (("--save", "off"), reads, SHORT, "made no difference"),
        (("--save", "bold"), builds, SHORT, "so ctxsvc saved"),
        (
            ("--max-tokens", 18_000),
            reads,
            SHORT,
            r"cost you \d+% more\. .* raise or drop --max-tokens",
        ),
    ],
)
def test_the_estimate_is_near_a_direct_runs_bill(provider, clock, key, flags, history, mark, words):
    through, direct = provider.accounts[key], provider.accounts[f"{key}-direct"]
    with Proxy(provider.url, *flags, environment=clock.environment) as proxy:
        for rounds in range(1, 25):
            if rounds == 16:
                clock.advance(400)
                through.cache.clear()
                direct.cache.clear()
            asked = body(history(rounds), mark)
            proxy.call(MESSAGES, asked, {"x-api-key": key})
            provider.post(MESSAGES, asked, f"{key}-direct")
        eventually(
            lambda: proxy.metric('call_seconds_count{method="anthropic",outcome="OK"}') == 24
        )
        kinds = "billed", "direct"
        metrics = [proxy.metric(f'proxy_input_dollars_total{{kind="{kind}"}}') for kind in kinds]
        summary = last_words(proxy)
    assert re.search(words, summary), summary
    assert dollars(summary) == pytest.approx(metrics, abs=0.005)
    assert metrics[0] == pytest.approx(real_cost(through.served))
    # With no breakpoint nothing is written, which this stand-in's usage does not show.
    wanted = real_cost(direct.served) if mark else sum(s.tokens for s in direct.served) * 3e-6
    assert metrics[1] == pytest.approx(wanted, rel=0.05)


def test_it_says_when_there_is_no_price_or_no_usage(provider, auth, account):
    async def silent(request):
        return web.json_response({"choices": []})

    with Proxy(provider.url) as proxy:
        proxy.call(CHAT, chat(2, model="home-made"), auth)
        account.script = silent
        proxy.call(CHAT, chat(2), auth)
        eventually(lambda: proxy.metric('proxy_unpriced_requests_total{reason="no_usage"}') == 1)
        summary = last_words(proxy)
    assert "$" not in summary
    assert "1 request, since the model's price is not known" in summary
    assert "1 request, since the provider reported no usage" in summary


def test_one_stale_block_does_not_take_the_later_thinking_with_it(lossless, auth, account):
    account.thinks, messages, seen = True, reads(0), reads(0)
    for number in range(4):
        thinking = {"type": "thinking", "thinking": f"Step {number} is next.", "signature": ""}
        said = {"role": "assistant", "content": [{"type": "text", "text": f"Step {number}."}]}
        reply = said | {"content": [thinking, *said["content"]]}
        if number:  # signed after the first block had been taken out
            said = reply = account.signer.sign(seen, reply)
        else:  # signed before a compaction
            reply = account.signer.sign(reads(2), reply)
        request = {"role": "user", "content": "Go on."}
        messages, seen = [*messages, reply, request], [*seen, said, request]
    assert lossless.call(MESSAGES, body(messages, None), auth).status == 200
    assert json.dumps(account.served[-1].messages).count("signature") == 3
