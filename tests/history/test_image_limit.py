"""A request with more images than its model takes."""

import base64
import json
import struct

import pytest

import ctxsvc
from tests.history.guarantee import STRATEGIES, checked, cold
from tests.history.sketches import says, thinking, tool_result, tool_use

CLAUDE = "claude-sonnet-4-5"
PNG_START = "iVBORw0KGgo"


def png(side=280):
    header = b"\x89PNG\r\n\x1a\n\0\0\0\rIHDR" + struct.pack(">II", side, side) + bytes(9)
    return base64.b64encode(header).decode()


def image(side=280):
    source = {"type": "base64", "media_type": "image/png", "data": png(side)}
    return {"type": "image", "source": source}


def screenshots(count, side=280, opening=()):
    messages = [says("user", "Book the flight.")]
    for id in map(str, range(count)):
        messages.append(says("assistant", [*opening, tool_use(id)]))
        messages.append(says("user", [tool_result(id, [image(side)])]))
    return messages


def rows_with_images(messages):
    return [row for row, message in enumerate(messages) if PNG_START in str(message)]


def selected(messages, **asked):
    return checked(messages, **{"format": "anthropic", "model": CLAUDE} | asked)


@pytest.mark.parametrize("side", [1, 280])
@pytest.mark.parametrize("strategy", STRATEGIES)
def test_no_strategy_sends_more_than_the_limit(strategy, side):
    messages = screenshots(104, side)
    whole = ctxsvc.count_tokens(messages, model=CLAUDE).tokens
    options = {"sliding_window": {"window_size": 500}}
    sent = selected(messages, strategy=strategy, max_tokens=whole, options=options).messages
    assert len(rows_with_images(sent)) <= 100
    assert sent[-1] is messages[-1]


def test_the_oldest_go_in_steps_and_each_request_between_begins_as_the_last_did():
    previous, steps = [], []
    for count in range(99, 205):
        selection = selected(screenshots(count), strategy="agent")
        sent = selection.messages
        assert sent[: selection.unchanged_prefix] == previous[: selection.unchanged_prefix] or (
            not previous
        )
        if sent[: len(previous)] != previous:
            steps.append(count)
        elif previous:
            assert selection.unchanged_prefix == len(previous)
        previous = sent
    assert steps == [101, 151, 201]
    assert rows_with_images(sent) == [*range(302, 409, 2)]
    assert "the oldest 150 were left out" in selection.warnings[0]


def test_the_limit_holds_among_cuts_for_the_budget():
    asked = {"strategy": "stable", "max_tokens": 26_000, "format": "anthropic", "model": CLAUDE}
    previous = selected(screenshots(95), **asked).messages
    for count in range(96, 300):
        selection = selected(screenshots(count), **asked)
        sent, same = selection.messages, selection.unchanged_prefix
        assert len(rows_with_images(sent)) <= 100 and sent[:same] == previous[:same]
        previous = sent
    assert previous == ctxsvc.select(screenshots(299), **asked, **cold()).messages


def test_thinking_that_was_signed_over_the_images_goes_with_them():
    sent = selected(screenshots(104, opening=[thinking()]), model=CLAUDE).messages
    assert [row for row, each in enumerate(sent) if "signature" in str(each)] == [203, 205, 207]


@pytest.mark.parametrize(
    ("format", "block"),
    [
        ("anthropic", image()),
        (
            "openai_chat",
            {"type": "image_url", "image_url": {"url": f"data:image/png;base64,{png()}"}},
        ),
        (
            "openai_responses",
            {"type": "input_image", "image_url": f"data:image/png;base64,{png()}"},
        ),
        ("ai_sdk", {"type": "image", "image": png()}),
        ("bedrock", {"image": {"format": "png", "source": {"bytes": png()}}}),
    ],
)
def test_a_users_own_images_go_too_but_the_tasks_go_last(format, block):
    reply = says("assistant", [{"text": "Seen."}] if format == "bedrock" else "Seen.")
    messages = [says("user", [block]), reply] * 104
    sent = selected(messages[:-1], format=format).messages
    assert rows_with_images(sent) == [0, *range(102, 207, 2)]
    assert "media cut" in json.dumps(sent[2])


@pytest.mark.parametrize("model", ["claude-opus-4-6", "claude-opus-5", "gpt-4o", None])
def test_a_model_that_takes_them_all_is_sent_them_all(model):
    messages = screenshots(104)
    assert selected(messages, model=model).messages == messages
