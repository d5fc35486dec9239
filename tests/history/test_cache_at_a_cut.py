"""With Claude's thinking, one cut writes the history to the provider's cache once."""

import json

import pytest

import ctxsvc
from tests.history.sketches import says, text, thinking, tool_result, tool_use, words

MARK = {"type": "ephemeral"}
MOST_BREAKPOINTS, LOOK_BACK = 4, 20


class PromptCache:
    """Anthropic's: an entry is written at each breakpoint, and sought up to 20 blocks before."""

    def __init__(self):
        self.entries = set()

    def send(self, body):
        """The blocks that this request writes."""
        blocks = list(body.get("system", ()))
        for message in body["messages"]:
            content = message["content"]
            blocks += [text(content)] if isinstance(content, str) else content
        marks = {n + 1: b["cache_control"] for n, b in enumerate(blocks) if "cache_control" in b}
        if "cache_control" in body:
            marks[len(blocks)] = body["cache_control"]
        assert len(marks) <= MOST_BREAKPOINTS
        lasting = [mark.get("ttl") == "1h" for mark in marks.values()]
        assert lasting == sorted(lasting, reverse=True)
        bare = [json.dumps({k: v for k, v in b.items() if k != "cache_control"}) for b in blocks]
        sought = [end - back for end in marks for back in range(min(end, LOOK_BACK))]
        read = max((end for end in sought if tuple(bare[:end]) in self.entries), default=0)
        self.entries |= {tuple(bare[:end]) for end in marks}
        return bare[read : max(marks, default=0)]


def with_marks(messages, count, mark):
    """As a coding tool marks its newest messages."""
    marked = [
        each | {"content": [*each["content"][:-1], each["content"][-1] | {"cache_control": mark}]}
        for each in messages[len(messages) - count :]
    ]
    return messages[: len(messages) - count] + marked


@pytest.mark.parametrize("strategy", ["agent", "stable"])
@pytest.mark.parametrize(
    ("own", "mark"), [(0, MARK), (1, MARK), (2, MARK), (1, MARK | {"ttl": "1h"})]
)
def test_what_a_cut_wrote_is_not_written_again(strategy, own, mark):
    cache, history = PromptCache(), [says("user", [text("Fix the build.")])]
    system = [text(name) | {"cache_control": mark} for name in ("one", "two")] if own else []
    written_at_cut, cuts = set(), 0
    for n in range(60):
        history += [
            says("assistant", [thinking(f"Thought {n}."), tool_use(f"c{n}")]),
            says("user", [tool_result(f"c{n}") | {"content": f"file_{n}.py {words(300)}"}]),
        ]
        body = {"model": "claude-opus-5", "max_tokens": 100, "system": system}
        body["messages"] = with_marks(history, own, mark)
        fitted = ctxsvc.fit(body, max_tokens=6000, strategy=strategy)
        written = cache.send(fitted.body)
        assert written_at_cut.isdisjoint(written)
        is_cut = "drop_block" in repr(fitted.warnings)
        assert is_cut or len(written) <= 6
        assert not own or {"cache_control": mark}.items() <= last_marked(fitted).items()
        written_at_cut, cuts = set(written) if is_cut else set(), cuts + is_cut
    assert cuts >= 3


@pytest.mark.parametrize("strategy", ["agent", "stable"])
@pytest.mark.parametrize("mark", [MARK, MARK | {"ttl": "1h"}])
def test_a_breakpoint_on_the_whole_request_writes_only_the_open_round_again(strategy, mark):
    cache, history = PromptCache(), [says("user", [text("Fix the build.")])]
    written_at_cut, cuts = set(), 0
    for n in range(60):
        history += [
            says("assistant", [thinking(f"Thought {n}."), tool_use(f"c{n}")]),
            says("user", [tool_result(f"c{n}") | {"content": f"file_{n}.py {words(300)}"}]),
        ]
        body = {"model": "claude-opus-5", "cache_control": mark, "messages": history}
        fitted = ctxsvc.fit(body, max_tokens=6000, strategy=strategy)
        written = cache.send(fitted.body)
        assert all(f'"c{n - 1}"' in block for block in written_at_cut.intersection(written))
        is_cut = "drop_block" in repr(fitted.warnings)
        written_at_cut, cuts = set(written) if is_cut else set(), cuts + is_cut
    assert cuts >= 3


def test_ours_last_as_long_as_the_callers_next_one():
    long, history = (
        MARK | {"ttl": "1h"},
        [says(role, [text()]) for role in ("user", "assistant") * 6],
    )
    history[4] = says("user", [text() | {"cache_control": long}])
    sent = ctxsvc.fit({"model": "claude-opus-5", "messages": history[:-1]}).messages
    marks = [each["content"][-1].get("cache_control") for each in sent]
    assert list(filter(None, marks)) == [long, long, MARK, MARK]


def last_marked(fitted):
    lists = [each["content"] for each in fitted.messages if isinstance(each["content"], list)]
    return [block for blocks in lists for block in blocks if "cache_control" in block][-1]


def test_the_callers_cache_point_moves_too_on_bedrock():
    point = {"cachePoint": {"type": "default"}}
    history = [says("user", [{"text": "Fix the build."}])]
    for n in range(30):
        thought = {"reasoningContent": {"reasoningText": {"text": "Hm.", "signature": "c2ln"}}}
        call = {"toolUse": {"toolUseId": f"c{n}", "name": "read", "input": {}}}
        result = {"toolResult": {"toolUseId": f"c{n}", "content": [{"text": words(300)}]}}
        history += [says("assistant", [thought, call]), says("user", [result])]
    body = {"modelId": "us.anthropic.claude-opus-5-v1:0"}
    body["messages"] = [*history[:-1], says("user", [result, point])]
    sent = ctxsvc.fit(body, max_tokens=3000, strategy="sliding_window").messages
    assert sent[-2:] == history[-2:]
    assert sent[-3]["content"][-1] == point


def test_the_callers_breakpoint_moves_too_in_the_ai_sdk():
    history, signed = [says("user", "Fix the build.")], {"anthropic": {"signature": "c2ln"}}
    for n in range(30):
        thought = {"type": "reasoning", "text": "Hm.", "providerOptions": signed}
        ids = {"toolCallId": f"c{n}", "toolName": "read"}
        result = {"type": "tool-result", **ids, "output": {"type": "text", "value": words(300)}}
        history.append(says("assistant", [thought, {"type": "tool-call", **ids, "input": {}}]))
        history.append(says("tool", [result]))
    options = {"anthropic": {"cacheControl": MARK | {"ttl": "1h"}}}
    history[-1] |= {"providerOptions": options}
    body = {"model": "claude-opus-5", "messages": history}
    sent = ctxsvc.fit(body, max_tokens=3000, strategy="sliding_window").messages
    assert sent[-3]["providerOptions"] == options
    assert "cacheControl" not in repr(sent[-2:])
