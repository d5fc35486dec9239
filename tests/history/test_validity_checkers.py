"""The checkers that judge selections accept what providers accept, and can fail."""

import pytest

from tests import conversations
from tests.shared_data import needs_samples
from tests.validity import FORMATS, ThinkingSigner, faults, has_request, is_request, keeps_request

USER = {"role": "user", "content": "Hello."}
REPLY = {"role": "assistant", "content": "Hi."}
SYSTEM = {"role": "system", "content": "Be brief."}
CALL = {"role": "assistant", "content": [{"type": "tool_use", "id": "x"}]}
RESULT = {"type": "tool_result", "tool_use_id": "x"}
GEMINI_CALL = {"role": "model", "parts": [{"functionCall": {"name": "f"}}]}
REASONING = {"type": "reasoning", "id": "rs_1"}


@needs_samples
def test_requests_that_providers_accepted_have_no_faults():
    accepted = [sample for sample in conversations.transcripts() if sample.accepted]
    assert len(accepted) > 300
    for sample in accepted:
        assert faults(sample.format, sample.messages, given=sample.messages) == [], sample.source


@pytest.mark.parametrize("format", FORMATS)
def test_generated_conversations_are_valid_and_repeatable(format):
    for seed in range(20):
        messages = conversations.generate(format, seed)
        assert faults(format, messages, given=messages) == []
        assert messages == conversations.generate(format, seed)


@pytest.mark.parametrize("format", FORMATS)
def test_losing_a_call_or_a_result_is_a_fault(format):
    writer = conversations.WRITERS[format](0, 0)
    before, step = writer.request(), writer.step(["done"])
    after = writer.answer() + writer.request()
    assert faults(format, before + step + after) == []
    assert faults(format, before + step[:-1] + after)
    assert faults(format, before + step[-1:] + after)


@pytest.mark.parametrize(
    ("format", "messages"),
    [
        ("openai_chat", [USER, REPLY | {"tool_calls": []}]),
        ("openai_chat", [{"role": "user", "content": None}]),
        ("openai_responses", [USER, REASONING, USER]),
        ("anthropic", [SYSTEM, USER]),
        ("anthropic", [USER, SYSTEM, USER]),
        ("anthropic", [USER, REPLY, SYSTEM]),
        ("anthropic", [USER, {"role": "assistant", "content": []}, USER]),
        ("anthropic", [USER, CALL, USER, {"role": "user", "content": [RESULT]}]),
        ("gemini", [GEMINI_CALL]),
        ("gemini", [{"role": "model", "parts": [{"text": "Hi."}]}, GEMINI_CALL]),
        ("gemini", [{"role": "user", "parts": []}]),
    ],
)
def test_each_rule_can_fail(format, messages):
    assert faults(format, messages)


def test_responses_items_parted_from_those_they_need_are_faults():
    call = {"type": "function_call", "id": "fc_1", "call_id": "x"}
    output = {"type": "function_call_output", "call_id": "x"}
    given = [USER, REASONING, call, output, REPLY]
    for kept in ([USER, call, output], [USER, REASONING, REPLY], [output], given[:3]):
        assert faults("openai_responses", kept) == []
        assert faults("openai_responses", kept, given=given)


@pytest.mark.parametrize("format", FORMATS)
def test_an_older_request_does_not_pass_for_the_newest(format):
    given = conversations.generate(format, 1)
    *older, newest = [message for message in given if is_request(format, message)]
    assert keeps_request(format, given, [newest])
    assert not keeps_request(format, given, older)
    assert not has_request(format, [m for m in given if not is_request(format, m)])


def test_thinking_goes_stale_when_what_came_before_it_changes():
    signer = ThinkingSigner()
    text = {"type": "text", "text": "Hi."}
    reply = {"role": "assistant", "content": [{"type": "thinking", "thinking": "Hm."}, text]}
    history = [USER]
    for _ in range(3):
        history += [signer.sign(history, reply), USER]

    def stripped(*rows):
        return [REPLY if row in rows else message for row, message in enumerate(history)]

    assert signer.stale(history) == []
    assert signer.stale(stripped(1)) == signer.stale(stripped(5)) == []
    assert signer.stale(stripped(3)) == [5]
    assert signer.stale(history[2:]) == [1, 3]
    made_without_the_first = signer.sign(stripped(1), reply)
    assert signer.stale([*stripped(1), made_without_the_first]) == []
    assert signer.stale([*history, made_without_the_first]) == [7]
