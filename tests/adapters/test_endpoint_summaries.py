import re

import pytest

import ctxsvc
from ctxsvc.adapters.models.summarizers import EndpointSummarizer
from ctxsvc.adapters.models.tokenizers import openai_encoding
from ctxsvc.base.outside_models import ModelFailure
from ctxsvc.errors import InvalidArgument
from tests.mock_endpoint import MockEndpoint, Reply, chat_reply

count = openai_encoding("o200k_base").count
LONG = ["The parcel was late again. " * 400]


def summarize(server, passages=("user: Where is my parcel?",), **options):
    return EndpointSummarizer(server.url, "gpt-4o", **options).summarize(passages, 50)


def sent(request):
    return request.json["messages"][1]["content"]


def test_short_input_is_one_request_with_the_prompt_kept_apart():
    with MockEndpoint(chat_reply(" Done.\n")) as server:
        assert summarize(server, ["a", "b\ud800"], prompt="Be {brief}.") == "Done."
    [request] = server.requests
    assert request.path == "/v1/chat/completions"
    assert request.json["messages"] == [
        {"role": "system", "content": "Be {brief}.\n\nUse at most 30 words."},
        {"role": "user", "content": "a\n\nb\ufffd"},
    ]


@pytest.mark.parametrize("filler", ["and so on ", "東京", "x", " " * 40, "🧠"])
def test_long_input_goes_in_pieces_that_fit_and_is_merged(filler):
    passages = ["Hello. ", "", " ".join(f"{filler * 500} ID{n}" for n in range(8)), "ID8"]

    def keep_identifiers(request):
        return chat_reply(" ".join(re.findall(r"ID\d", sent(request))) or "-")

    with MockEndpoint(keep_identifiers) as server:
        summary = summarize(server, passages, max_input_tokens=500)
    assert summary == " ".join(f"ID{n}" for n in range(9))
    assert len(server.requests) > 2
    for request in server.requests:
        assert sent(request).strip()
        assert sum(count(m["content"]) + 4 for m in request.json["messages"]) + 3 <= 500
    pieces = "".join(map(sent, server.requests))
    assert "".join(pieces.split()).startswith("".join("".join(passages).split()))


def test_wordy_partial_summaries_are_merged_in_rounds():
    with MockEndpoint(chat_reply("note " * 1000)) as server:
        summarize(server, LONG, max_input_tokens=300)
    merges = [request for request in server.requests if sent(request).startswith("note")]
    assert len(merges) > 1
    assert all(count(sent(request)) < 300 for request in merges)


def test_one_deadline_covers_all_pieces():
    with (
        MockEndpoint(chat_reply("Late.", delay=0.1)) as server,
        pytest.raises(ModelFailure, match="timeout"),
    ):
        summarize(server, LONG, max_input_tokens=300, timeout=0.4)


def test_one_empty_piece_fails_the_whole():
    with (
        MockEndpoint(chat_reply("Late."), chat_reply(""), chat_reply("Late.")) as server,
        pytest.raises(ModelFailure, match="empty"),
    ):
        summarize(server, LONG, max_input_tokens=500)


@pytest.mark.parametrize(
    "reply",
    [
        *map(chat_reply, ["", " \n", None, 7, [], ["text"], {"a": 1}, "<think>unfinished"]),
        *map(Reply, [b"", b"{", [], {}, {"choices": []}, {"choices": [{"message": None}]}]),
        chat_reply("", "length"),
        chat_reply("Only reasoning.</think>"),
        chat_reply("<thought>unfinished"),
    ],
)
def test_an_empty_or_malformed_reply_is_a_model_failure(reply):
    with MockEndpoint(reply) as server, pytest.raises(ModelFailure):
        summarize(server)
    assert len(server.requests) <= 2


@pytest.mark.parametrize(
    "content",
    [
        "<think>\nHmm.\n</think>\n\nLate.",
        "Hmm, a parcel.\n</think>\n\nLate.",
        "Hmm.</think>Late.",
        "<thought>Hmm.</thought>Late.",
        "<thought>Hmm.</thought>\n<thought>And yet.</thought>\nLate.",
        "Hmm.\n</thought>\nLate.",
        "<thinking>Hmm.</thinking> Late.",
        "<reasoning>Hmm.</reasoning>Late.",
        "<seed:think>Hmm.</seed:think>Late.",
        "[THINK]Hmm.[/THINK]Late.",
        "◁think▷Hmm.◁/think▷Late.",
        "<|begin_of_thought|>Hmm.<|end_of_thought|>Late.",
        "<|channel>thought\nHmm.<channel|>Late.",
        "<|channel|>analysis<|message|>Hmm.<|end|><|channel|>final<|message|>Late.",
        [{"type": "thinking", "thinking": []}, {"type": "text", "text": "Late."}],
    ],
)
def test_reasoning_is_not_part_of_the_summary(content):
    with MockEndpoint(chat_reply(content)) as server:
        assert summarize(server) == "Late."


def test_a_server_that_refuses_max_tokens_gets_the_other_field_from_then_on():
    refusal = Reply({"error": "max_tokens is unsupported; use max_completion_tokens"}, status=400)
    with MockEndpoint(refusal, chat_reply("Late.")) as server:
        summarizer = EndpointSummarizer(server.url, "gpt-5")
        assert [summarizer.summarize(["text"], 50) for _ in range(2)] == ["Late."] * 2
    limits = [request.json.keys() - {"model", "messages"} for request in server.requests]
    assert limits == [{"max_tokens"}, {"max_completion_tokens"}, {"max_completion_tokens"}]


@pytest.mark.parametrize("starved", ["", "The par"])
def test_a_model_that_spent_its_limit_on_reasoning_is_given_room(starved):
    with MockEndpoint(chat_reply(starved, "length"), chat_reply("Late.")) as server:
        assert summarize(server) == "Late."
    first, second = (request.json["max_tokens"] for request in server.requests)
    assert first < 100 < 4000 < second


@pytest.mark.parametrize("summary", ["They asked why </think> leaks.", "Strip <think>x</think>"])
def test_a_summary_may_name_the_tags_that_its_source_does(summary):
    with MockEndpoint(chat_reply(summary), chat_reply(f"Hmm.\n</think>\n{summary}")) as server:
        assert [summarize(server, ["Why do I see </think>?"]) for _ in range(2)] == [summary] * 2


@pytest.mark.parametrize("ending", ["length", "content_filter", "model_length"])
@pytest.mark.parametrize("fragment", ["FRAGMENT", "FRAGMENT " * 2000], ids=["short", "long"])
def test_a_summary_cut_short_gives_way_to_the_extractive_one(fragment, ending):
    chat = [
        {"role": ("user", "assistant")[n % 2], "content": f"Parcel {n} was late again. " * 5}
        for n in range(41)
    ]
    options = {"max_tokens": 600, "strategy": "summary"}
    with MockEndpoint(chat_reply(fragment, ending)) as server:
        summarizer = EndpointSummarizer(server.url, "gpt-4o")
        selection = ctxsvc.select(chat, summarizer=summarizer, **options)
    assert selection.messages == ctxsvc.select(chat, **options).messages
    assert any(f"finish_reason: {ending}" in warning for warning in selection.warnings)
    assert len(server.requests) <= 2


@pytest.mark.parametrize(("whole", "remembered"), [("Hmm.</think>Late.", True), ("Late.", False)])
def test_room_is_kept_only_for_a_model_whose_long_fragment_was_reasoning(whole, remembered):
    with MockEndpoint(chat_reply("Hmm. " * 90, "length"), chat_reply(whole)) as server:
        summarizer = EndpointSummarizer(server.url, "local")
        assert [summarizer.summarize(["text"], 50) for _ in range(2)] == ["Late."] * 2
    assert [r.json["max_tokens"] > 4000 for r in server.requests] == [False, True, remembered]


def test_blank_input_is_not_sent():
    with MockEndpoint(chat_reply("Invented.")) as server, pytest.raises(ModelFailure):
        summarize(server, ["", " "])
    assert not server.requests


def test_a_limit_too_small_for_the_prompt_names_one_that_works():
    with MockEndpoint(chat_reply("Late.")) as server:
        with pytest.raises(InvalidArgument, match=r"^max_input_tokens: ") as fault:
            summarize(server, max_input_tokens=50)
        least = int(str(fault.value).split()[-1])
        assert summarize(server, LONG, max_input_tokens=least) == "Late."
