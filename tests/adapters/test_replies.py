"""Replies in every form, cut into chunks at every place."""

import json
import tracemalloc
import zlib

import brotli
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxsvc._core.json_pick import Picker
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.adapters.providers.refusals import Refusal, refusal_of
from ctxsvc.adapters.providers.replies import ParsedReply
from ctxsvc.adapters.providers.reply_parser import ReplyParser
from ctxsvc.base.codings import zstd
from ctxsvc.history.usage import Usage
from tests.proxy import replies
from tests.proxy.test_relaying import COMPRESSORS

TURN = replies.Turn(1, 1234, 1000)
USAGES = {
    "openai_chat": Usage(1234, 1000, 0, 0, 9, 1234),
    "openai_responses": Usage(1234, 1000, 0, 0, 0, 1234),
    "anthropic": Usage(1234, 1000, 234, 0, 9, 0),
    "gemini": Usage(1234, 1000, 0, 0, 0, 1234),
}
each_format = pytest.mark.parametrize("format", USAGES)
each_coding = pytest.mark.parametrize("coding", ["", *COMPRESSORS])


def parsed(format, chunks, coding=""):
    parser = ReplyParser(FORMATS[format].reply(), coding)
    for chunk in chunks:
        parser.feed(chunk)
    return parser.result()


def however_cut(format, text, coding=""):
    data = COMPRESSORS.get(coding, bytes)(text.encode())
    cuts = [[data[:at], data[at:]] for at in range(len(data))]
    cuts.append([data[at : at + 1] for at in range(len(data))])
    [result] = {parsed(format, chunks, coding) for chunks in cuts}
    return result


def of_events(format, *events):
    return however_cut(format, "".join(replies.as_events(format, events)))


@pytest.fixture(autouse=True)
def _no_internal_error(caplog):
    yield
    assert not caplog.get_records("call")


@each_coding
@each_format
def test_usage_is_the_same_in_every_form(format, coding):
    whole, events = replies.WRITERS[format](TURN)
    whole.get("usage", {})["output_tokens"] = USAGES[format].output_tokens
    for chunks in [json.dumps(whole)], replies.as_events(format, events), replies.as_array(events):
        assert however_cut(format, "".join(chunks), coding) == ParsedReply(USAGES[format])


@pytest.mark.parametrize("line_end", ["\n", "\r\n", "\r"])
def test_every_spelling_of_events(line_end):
    lines = [
        '\ufeff: {"usage": {"prompt_tokens": 1}}',
        "",
        'data: {"choices": "an event that breaks off',
        "",
        'data:{"usage":',
        'id: "7',
        'data: {"prompt_tokens": 5}}',
        "",
        'event: {"usage": {"prompt_tokens": 2}}',
        "data: [DONE]",
    ]
    assert however_cut("openai_chat", line_end.join(lines)).usage.input_tokens == 5


DECOY = {
    "usage": {"input_tokens": 9, "prompt_tokens": 9},
    "usageMetadata": {"promptTokenCount": 9},
    "type": "server_tool_use",
    "error": {"code": "context_length_exceeded"},
    "text": 'é\\"}],\n\ndata: {"usage": {"input_tokens": 9}}\\',
}


@each_format
def test_what_a_call_or_a_text_holds_is_not_the_replys(format):
    class Turn(replies.Turn):
        arguments = DECOY

    whole, events = replies.WRITERS[format](Turn(*TURN))
    for result in however_cut(format, json.dumps(whole)), of_events(format, *events):
        assert (result.usage.input_tokens, *result[1:]) == (1234, False, None)


@pytest.mark.parametrize(
    ("format", "report", "usage"),
    [
        (
            "anthropic",
            '{"input_tokens": 5, "cache_read_input_tokens": 70, "cache_creation_input_tokens": 30, '
            '"cache_creation": {"ephemeral_1h_input_tokens": 20}, "output_tokens": 4}',
            Usage(105, 70, 10, 20, 4, 5),
        ),
        (
            "anthropic",  # a gateway's, with the cached part in both
            '{"input_tokens": 100, "cache_read_input_tokens": 90}',
            Usage(190, 90, 0, 0, 0, 100),
        ),
        (
            "openai_responses",
            '{"input_tokens": 100, "output_tokens": 4, "input_tokens_details": {"cached_tokens": '
            '60, "cache_write_tokens": 30, "cache_write_tokens_details": {"ttl_12h_tokens": 20}}}',
            Usage(100, 60, 10, 20, 4, 100),
        ),
        (
            "openai_chat",
            '{"prompt_tokens": 100, "prompt_cache_hit_tokens": 64, "completion_tokens": "some"}',
            Usage(100, 64, 0, 0, 0, 100),
        ),
        (
            "gemini",
            '{"promptTokenCount": 100, "candidatesTokenCount": 4, "thoughtsTokenCount": 30}',
            Usage(100, 0, 0, 0, 34, 100),
        ),
        *[("openai_chat", f'{{"prompt_tokens": {n}}}', None) for n in (0, -1, '"many"', "1e400")],
        *[("openai_chat", report, None) for report in ("null", "7", "{oops}", "[" * 2000)],
    ],
)
def test_the_parts_of_a_bill(format, report, usage):
    key = "usageMetadata" if format == "gemini" else "usage"
    assert however_cut(format, f'{{"{key}": {report}}}').usage == usage


@pytest.mark.parametrize(
    ("first", "last"),
    [
        ((10, 90), (None, None)),
        ((10, 90), (0, 0)),
        ((10, 90), (10, None)),
        ((0, 0), (10, 90)),
        ((120, 0), (10, 90)),
    ],
)
def test_a_stream_may_give_its_input_at_either_end(first, last):
    keys = "input_tokens", "cache_read_input_tokens"
    first, last = (dict(zip(keys, counts, strict=True)) for counts in (first, last))
    events = {"message": {"usage": first}}, {"usage": last | {"output_tokens": 7}}
    assert of_events("anthropic", *events).usage == Usage(100, 90, 0, 0, 7, 10)


@pytest.mark.parametrize(
    ("format", "event", "is_shown"),
    [
        ("anthropic", {"content": [{"type": "text"}, {"type": "server_tool_use"}]}, True),
        ("anthropic", {"content_block": {"type": "compaction"}}, True),
        ("anthropic", {"content_block": {"type": "a_kind_yet_to_come"}}, True),
        ("anthropic", {"context_management": {"applied_edits": [{"type": "clear"}]}}, True),
        ("anthropic", {"context_management": {"applied_edits": []}}, False),
        ("anthropic", {"input_transformations": [{"type": "thinking_dropped"}]}, True),
        ("anthropic", {"usage": {"server_tool_use": {"web_search_requests": 1}}}, True),
        ("anthropic", {"usage": {"server_tool_use": {"web_search_requests": 0}}}, False),
        ("anthropic", {"usage": {"iterations": [{"type": "compaction"}, {}]}}, True),
        ("anthropic", {"usage": {"iterations": [{"type": "message"}]}}, False),
        ("openai_responses", {"output": [{"type": "web_search_call"}]}, True),
        ("openai_responses", {"item": {"type": "tool_search_output"}}, True),
        ("openai_responses", {"response": {"output": [{"type": "compaction"}]}}, True),
        ("openai_responses", {"response": {"tools": [{"type": "web_search"}]}}, False),
        ("openai_chat", {"choices": [{"delta": {"annotations": [{"url_citation": DECOY}]}}]}, True),
        ("openai_chat", {"choices": [{"message": {"annotations": []}}]}, False),
        ("gemini", {"candidates": [{"groundingMetadata": {"webSearchQueries": ["a"]}}]}, True),
        ("gemini", {"candidates": [{"groundingMetadata": {}}]}, False),
        ("gemini", {"usageMetadata": {"toolUsePromptTokenCount": 80}}, True),
    ],
)
def test_input_of_the_providers_own(format, event, is_shown):
    first, *rest = replies.WRITERS[format](TURN)[1]
    assert however_cut(format, json.dumps(event)).has_provider_input is is_shown
    result = of_events(format, first, event, *rest)
    assert (result.has_provider_input, result.usage.input_tokens) == (is_shown, 1234)


CODE = {"code": "context_length_exceeded"}


@pytest.mark.parametrize(
    ("format", "event", "refusal"),
    [
        ("openai_responses", {"type": "error", "message": "No.", **CODE}, Refusal(True)),
        ("openai_responses", {"type": "error", "error": CODE}, Refusal(True)),
        ("openai_responses", {"response": {"error": CODE}}, Refusal(True)),
        ("openai_responses", {"type": "response.code_interpreter_call_code.done", **CODE}, None),
        ("openai_responses", {"response": {"error": None}}, None),
        ("anthropic", {"error": {"type": "overloaded_error"}}, Refusal()),
        *[
            (
                format,
                {"error": replies.too_long(format, (900, 800))},
                Refusal(True, False, 800, 900),
            )
            for format in ("anthropic", "openai_chat", "gemini")
        ],
    ],
)
def test_a_refusal_in_a_stream(format, event, refusal):
    assert of_events(format, event).refusal == refusal


@pytest.mark.parametrize(
    ("message", "limit", "tokens"),
    [
        ("prompt is too long: 213462 tokens \\u003e 200000 maximum", 200_000, 213_462),
        ("input length and `max_tokens` exceed context limit: 1882 + 213 > 2000", 2000, 1882),
        ("maximum context length is 8192 tokens. However, you requested 9000 tokens", 8192, None),
        ("maximum prompt length is 131072 but the request contains 537812 tokens", 131072, 537812),
        ('exceeds the available context size","n_prompt_tokens":5000,"n_ctx":4096', 4096, 5000),
        ("Input is too long for requested model.", None, None),
        ("tokens to keep from the initial prompt is greater than the context length", None, None),
        (
            "keep the first 9857 tokens when context overflows. Has context length of only 4096",
            4096,
            None,
        ),
        ("greater than the context length (n_keep: 5000>= n_ctx: 4096)", 4096, None),
        ("prompt too long; exceeded max context length by 1200 tokens", None, None),
        ("the input length exceeds the context length", None, None),
        (
            "The input (9000 tokens) is longer than the model's context length (8192 tokens).",
            8192,
            9000,
        ),
        ("Input length (265330) exceeds model's maximum context length (262144).", 262144, 265330),
        ("Input length 9,000 exceeds the maximum allowed input length of 8,192 tokens", 8192, 9000),
        ("Your request exceeded model token limit: 262144 (requested: 291351)", 262144, None),
        ("invalid params, context window exceeds limit (2013)", None, None),
        ('{"code":"1261","message":"Prompt exceeds max length"}', None, None),
        ("Range of input length should be [1, 30720]", 30720, None),
        ("prompt token count of 131835 exceeds the limit of 128000", 128000, 131835),
        (
            "Prompt contains 40000 tokens, too large for model with 32768 maximum context length",
            32768,
            40000,
        ),
        ("Prompt has 9000 tokens, but the configured context size is 8192 tokens", 8192, 9000),
        ("Please reduce the length of the messages or completion.", None, None),
        ("`inputs` tokens + `max_new_tokens` must be <= 4096. Given: 5000", 4096, None),
        ("Request exceeds the maximum size of 1048576 bytes", None, None),
    ],
)
def test_refusals_in_other_words(message, limit, tokens):
    assert refusal_of(400, message.encode()) == Refusal(True, False, limit, tokens)


def test_a_request_that_is_over_a_whole_minutes_allowance_is_fitted_to_it():
    message = b"Request too large on tokens per minute (TPM): Limit 6000, Requested 9000, please"
    assert refusal_of(413, message) == Refusal(True, False, 6000)


@pytest.mark.parametrize(
    "message",
    [
        "max_tokens: 99999 > 64000, which is the maximum allowed number of output tokens",
        "max_tokens is too large: 99999. This model supports at most 16384 completion tokens",
        "max_tokens exceeds the output token limit of 8192",
        "Invalid 'messages[1].tool_calls[0].id': string too long. Expected maximum length 40",
        "Invalid 'tools': array too long. Expected an array with maximum length 128",
        "messages.0.content.1.image.source.base64: image exceeds 5 MB maximum",
        "Rate limit reached: too many tokens",
        '{"detail": [{"msg": "Field required", "input": {"content": "My prompt is too long"}}]}',
    ],
)
def test_other_excesses_are_not_a_long_input(message):
    assert refusal_of(400, message.encode()) == Refusal()


def test_an_empty_error_is_none_and_llama_cpps_timings_are_a_bill():
    reply = of_events("openai_chat", {"error": None, "timings": {"cache_n": 24, "prompt_n": 697}})
    assert (reply.refusal, reply.usage[:2]) == (None, (721, 24))


@each_coding
@pytest.mark.parametrize("opening", [b"", b"data: "])
@pytest.mark.parametrize(
    ("start", "unit", "end"),
    [
        (b'{"output": [{"result": "', b"A", b'"}]'),
        (b'{"output": [', b'{"type": "message", "id": "%b"},' % (b"1" * 500), b"{}]"),
        (b'{"error": "', b"A", b'"'),
        (b'{"', b"A", b'": 1'),
    ],
    ids=["a string", "items", "an error", "a key"],
)
def test_a_long_reply_is_not_held(coding, opening, start, unit, end):
    text = opening + start + unit * (2**23 // len(unit)) + end + b', "usage": {"input_tokens": 5}}'
    data = COMPRESSORS.get(coding, bytes)(text)
    tracemalloc.start()
    try:
        result = parsed("openai_responses", [data], coding)
        peak = tracemalloc.get_traced_memory()[1]
    finally:
        tracemalloc.stop()
    assert result.usage.input_tokens == 5
    assert peak < 2**20


def flushed(coding, pieces):
    """As a server compresses a stream, with no end to it."""
    if coding == "gzip":
        stream = zlib.compressobj(wbits=31)
        return [stream.compress(each) + stream.flush(zlib.Z_SYNC_FLUSH) for each in pieces]
    if coding == "br":
        stream = brotli.Compressor()
        return [stream.process(each) + stream.flush() for each in pieces]
    stream = zstd.ZstdCompressor()
    return [stream.compress(each, stream.FLUSH_BLOCK) for each in pieces]


@pytest.mark.parametrize("coding", ["gzip", "br", "zstd"])
def test_a_compressed_stream_is_read_before_it_ends(coding):
    events = replies.as_events("anthropic", replies.WRITERS["anthropic"](TURN)[1])
    chunks = flushed(coding, map(str.encode, events))
    assert parsed("anthropic", chunks, coding).usage == USAGES["anthropic"]


@pytest.mark.parametrize("coding", ["gzip", "zstd"])
def test_a_stream_of_several_frames(coding):
    events = replies.as_events("gemini", replies.WRITERS["gemini"](TURN)[1])
    frames = [COMPRESSORS[coding](each.encode()) for each in events]
    for chunks in frames, [b"".join(frames)]:
        assert parsed("gemini", chunks, coding).usage == USAGES["gemini"]


def test_a_reply_that_cannot_be_read_to_its_end_gives_nothing():
    start = b'{"usage": {"prompt_tokens": 5}, "choices": '
    assert parsed("openai_chat", [start]).usage
    for data, coding in [
        (start + b"[" * 100, ""),
        (start, "gzip"),
        (start, "compress"),
        (zstd.compress(start + b'"' + b"A" * 2**25), "zstd"),
    ]:
        assert parsed("openai_chat", [data], coding) == ParsedReply()


KEYS = st.sampled_from(["a", "b", "c", 'a"', ""])
VALUES = st.recursive(
    st.none() | st.integers() | st.text('ab"\\{}[],: é'),
    lambda inner: st.lists(inner, max_size=4) | st.dictionaries(KEYS, inner),
)


def walked(value, wanted):
    if isinstance(value, list):
        for item in value:
            yield from walked(item, wanted)
    for key, item in value.items() if isinstance(value, dict) else ():
        if isinstance(below := wanted.get(key.encode()), dict):
            yield from walked(item, below)
        elif below and item is not None:
            yield below, item


@settings(derandomize=True, max_examples=300, deadline=None)
@given(st.lists(st.dictionaries(KEYS, VALUES)), st.integers(1, 40), st.sampled_from([None, 1]))
def test_picking_agrees_with_parsing(value, size, indent):
    wanted = {b"a": {b"a": {b"b": "a.a.b"}, b"c": "a.c"}, b"b": "b"}
    picker, text = Picker(wanted, 10**6), json.dumps(value, indent=indent).encode()
    found = [each for at in range(0, len(text), size) for each in picker.feed(text[at : at + size])]
    assert [(label, json.loads(raw)) for label, raw in found] == list(walked(value, wanted))
