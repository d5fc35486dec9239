"""The log of a run through ctxsvc gives the figures that the log of the direct run gives."""

import pytest

import ctxsvc
from ctxsvc.adapters.files.logged_requests import LoggedRequest
from ctxsvc.adapters.files.logs.reading import read_saved
from ctxsvc.cli.views.replay_levels import answer, assumptions
from ctxsvc.history.usage import Usage
from ctxsvc.replay.levels import LevelComparison
from ctxsvc.replay.lowered_usage import baseline
from ctxsvc.replay.run import Recording
from tests.history.sketches import says, tool_result, tool_use
from tests.shared_data import DATA, needs_samples

MODEL, LEVELS = "claude-opus-4-5", ["off", "lossless", "careful", "bold"]
UNLOGGED, RATIO = 9000, 1.2  # the tools' tokens, and the provider's tokens for each of ours
PAUSE_AT = 101


def run():
    """Every third result repeats the one before it."""
    messages = [says("user", "Survey the modules.")]
    for n in range(70):
        output = "\n".join(f"job {n - (n % 3 == 2)}.{row} ended well" for row in range(100))
        messages += [says("assistant", [tool_use(f"c{n}")])]
        messages += [says("user", [tool_result(f"c{n}", output)])]
    return [*messages, says("assistant", "Done.")]


def replayed(level, cleared_at=None):
    """At `cleared_at` the tool itself leaves out 8,000 tokens, which its log still holds."""
    messages, requests, before = run(), [], 0
    for at in range(1, len(messages), 2):
        cold_at = [PAUSE_AT] * (at >= PAUSE_AT)
        body = {"model": MODEL, "messages": messages[:at]}
        fitted = ctxsvc.fit(body, save=level, cold_at=cold_at, cache_breakpoints=False)
        size = UNLOGGED + round(RATIO * fitted.tokens) - 8000 * (at >= (cleared_at or at + 1))
        read = 0 if at in (PAUSE_AT, cleared_at) else before
        usage, before = Usage(size, read, size - read), size
        requests.append(LoggedRequest(at, at + 4000 * len(cold_at), MODEL, usage))
    levels = LevelComparison(LEVELS)
    levels.add(Recording(messages, {}, requests=requests), "log", None, None, lambda _: None)
    return levels


def costs(levels):
    return [levels.total(level).cost for level in LEVELS]


@pytest.mark.parametrize("level", LEVELS[1:])
def test_a_launched_run_gives_the_direct_runs_figures_and_says_so(level):
    direct, launched = replayed("off"), replayed(level)
    assert costs(launched) == pytest.approx(costs(direct), rel=0.005)
    assert costs(direct)[2] < costs(direct)[1] < 0.9 * costs(direct)[0]
    assert (assumptions(direct), answer(direct).endswith("spent on input")) == ([], True)
    [note] = assumptions(launched)
    assert "ctxsvc was already in use" in note
    assert answer(launched).endswith("that input would have cost without ctxsvc")


def test_what_the_tool_left_out_is_not_put_back():
    direct, launched = replayed("off", cleared_at=33), replayed("lossless", cleared_at=33)
    assert costs(launched)[0] == pytest.approx(costs(direct)[0], rel=0.005)
    [note] = assumptions(direct)
    assert "The usage falls" in note and note in assumptions(launched)


@needs_samples
def test_no_real_direct_run_is_taken_for_a_launched_one():
    for each in read_saved(str(DATA / "billed_runs" / "claude-code.jsonl")).conversations:
        recording = Recording(each.messages, {}, requests=each.requests)
        found = baseline(recording, recording.cache())
        assert (found.was_lowered, found.requests) == (False, each.requests)
