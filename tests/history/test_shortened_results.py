"""A tool result that is too big keeps its head and tail around a marker, and JSON stays JSON."""

import json
import random
import re

import pytest

from ctxsvc import Message
from tests.history import sketches
from tests.history.guarantee import checked, checked_or_least, o200k
from tests.history.sketches import calls, gemini, result, says, text, tool_result, window, words

USER = says("user")


def shortened(content, max_tokens):
    messages = [USER, calls("x"), result("x", content)]
    selection = checked_or_least(messages, format="openai_chat", max_tokens=max_tokens, **window(1))
    return selection.messages[-1]["content"]


def random_json(chance, depth=3):
    size = chance.choice((0, 1, 3, 12))
    match chance.randrange(5 if depth else 3):
        case 0:
            return chance.choice((None, True, -1.5, 10**30, 7))
        case 1 | 2:
            return "".join(chance.choices('ab "\\\n北🙂', k=chance.choice((0, 5, 300))))
        case 3:
            return [random_json(chance, depth - 1) for _ in range(size)]
        case _:
            return {f'key "{n}"': random_json(chance, depth - 1) for n in range(size)}


def test_json_stays_json_of_the_same_type():
    chance = random.Random(1)
    for _ in range(200):
        value = random_json(chance)
        source = json.dumps(
            value, indent=chance.choice((None, 2)), ensure_ascii=chance.random() < 0.5
        )
        if isinstance(value, str | list | dict):
            assert type(json.loads(shortened(source, chance.randrange(400)))) is type(value)


def test_a_gemini_response_stays_an_object():
    chance = random.Random(2)
    for _ in range(100):
        response = {"output": random_json(chance), "more": random_json(chance)}
        messages = [gemini("user", "Go."), gemini("model", sketches.function_call("f"))]
        messages.append(gemini("user", sketches.function_response("f", response)))
        last = checked_or_least(messages, format="gemini", max_tokens=chance.randrange(400))
        assert isinstance(last.messages[-1]["parts"][0]["functionResponse"]["response"], dict)


@pytest.mark.parametrize("source", ["[" * 3000 + "]" * 3000, '["\\ud83d' + words(900) + '"]'])
def test_json_that_is_hard_to_rewrite_stays_json(source):
    assert json.loads(shortened(source, 100))


def test_text_keeps_its_head_and_tail_and_says_how_much_went():
    source = f"START {words(2000)} END"
    head, gone, tail = re.fullmatch(
        r"(.*)\[… (\d+) chars cut …\](.*)", shortened(source, 200)
    ).groups()
    assert head.startswith("START word")
    assert tail.endswith("word END")
    assert len(head) + int(gone) + len(tail) == len(source)


@pytest.mark.parametrize("character", ["e\u0301", "👩\u200d🚀", "👍🏽", "🇳🇴", "कि"])
def test_a_cut_is_never_inside_a_character(character):
    for budget in range(60, 80):
        body = re.sub(r"\[….*…\]", "", shortened(f"{character} " * 400, budget))
        assert body.replace(character, "").strip() == ""


def test_a_small_result_stays_whole_while_large_ones_share_the_room():
    results = [result("x", words(3000)), result("y", words(20)), result("z", words(900))]
    messages = [USER, calls("x", "y", "z"), *results]
    selection = checked(messages, format="openai_chat", max_tokens=500, **window(1))
    x, y, z = (o200k(message["content"]) for message in selection.messages[2:])
    assert y == 20
    assert min(x, z) > 180


def test_media_in_a_result_gives_way_to_a_marker_and_the_users_text_stays():
    image = {"type": "image", "source": {"type": "url", "url": "https://example.com/a.png"}}
    document = {
        "type": "document",
        "title": words(9),
        "source": {"type": "url", "url": "https://example.com/a.pdf"},
    }
    answer = says("user", [tool_result("x", [text("Here."), image, document]), text(words(40))])
    messages = [USER, says("assistant", [sketches.tool_use("x")]), answer]
    blocks = checked(messages, format="anthropic", max_tokens=300).messages[-1]["content"]
    assert blocks == [
        tool_result("x", [text("Here."), *[text("[… media cut …]")] * 2]),
        text(words(40)),
    ]


def test_a_typed_result_loses_its_stated_cost_when_it_is_shortened():
    call, _ = sketches.priced_round(10, 0)
    answer = Message("tool", words(900), tool_call_id="x", id="m2", token_count=2000)
    last = checked([Message("user", "Go."), call, answer], format="typed", max_tokens=200).messages[
        -1
    ]
    assert (last.id, last.tool_call_id, last.token_count) == ("m2", "x", None)
