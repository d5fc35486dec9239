"""The compiled reader of common messages gives what each format's own reader does."""

import json
import math
import random

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from ctxsvc._core.escapes import readable
from ctxsvc._core.messages import Entry, Role
from ctxsvc._core.plain_turns import open_plain_turns
from ctxsvc._core.shortening import Shortener
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers import FORMATS
from ctxsvc.adapters.providers.foreign_messages import refuse_foreign_message
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.conversation.conversation import Conversation
from tests.fuzz import escapes

READER = Reader(builtin_models(), ByteCache(0), DEFAULT_LIMITS)
MODELS = [None, "gpt-5", "claude-sonnet-4-5", "gemini-2.5-pro"]

texts = st.text(max_size=12) | st.sampled_from(['{"a": "b\\n\\u00e9"}', "\ud83d", "word " * 130])
odd = st.sampled_from([None, 0, "", [], {}, True])
mostly_text = st.one_of(texts, texts, texts, odd)
calls = st.fixed_dictionaries(
    {
        "id": mostly_text,
        "type": st.just("function"),
        "function": st.fixed_dictionaries({"name": mostly_text, "arguments": mostly_text}),
    }
)
usual = st.one_of(
    st.fixed_dictionaries(
        {"role": st.sampled_from(["user", "assistant", "system", "tool"]), "content": mostly_text}
    ),
    st.fixed_dictionaries(
        {"role": st.just("tool"), "content": mostly_text, "tool_call_id": mostly_text},
        optional={"name": mostly_text},
    ),
    st.fixed_dictionaries(
        {"role": st.just("assistant"), "tool_calls": st.lists(calls | odd, max_size=2)},
        optional={"content": mostly_text},
    ),
)
more = st.dictionaries(st.sampled_from(["name", "pinned", "refusal", "id"]), texts, max_size=1)
messages = usual | st.builds(dict.__or__, usual, more)


def described(value):
    if isinstance(value, tuple):
        return list(map(described, value))
    if type(value).__module__ != Entry.__module__ or isinstance(value, Role):
        return None if isinstance(value, float) and math.isnan(value) else value
    fields = {name: getattr(value, name) for name in dir(value) if name[0] != "_"}
    return {name: described(field) for name, field in fields.items() if not callable(field)}


@settings(max_examples=400, derandomize=True, deadline=None)
@given(messages, st.sampled_from(MODELS))
def test_it_reads_as_the_format_does_or_not_at_all(message, model):
    for name in FORMATS:
        format = READER.format(name, model)
        if (entry := format.plain.read(message)) is not None:
            refuse_foreign_message(name, message)
            assert described(entry) == described(format.read(message))
            from_text = format.plain.read(json.dumps(message).encode())
            assert from_text is None or described(from_text) == described(entry)


def test_it_takes_plain_turns_and_leaves_long_ones_to_the_cache():
    call = {"id": "1", "type": "function", "function": {"name": "f", "arguments": "{}"}}
    given = [
        {"role": "user", "content": "hi"},
        {"role": "assistant", "content": None, "tool_calls": [call]},
        {"role": "tool", "tool_call_id": "1", "name": "f", "content": "ok"},
        {"role": "user", "content": "x" * 50},
        b"{}",
    ]
    chat = READER.format("openai_chat", None)
    assert chat.plain.read_each(given, 50)[1] == [1, 2, 3, 4]
    assert [entry.text for entry in READER.entries(chat, given[:3])] == ["hi", "f {}", "ok"]
    assert READER.format("anthropic", None).plain.read_each(given, 51)[1] == [1, 2, 4]
    assert [open_plain_turns(given, start, 5) for start in (0, 3, 5)] == [1, 4, 5]


def test_linking_refuses_what_would_take_it_out_of_bounds():
    def two_turns():
        conversation = Conversation(READER.borrow([], None, None, None).conversation.format)
        conversation.extend([Entry(Role.USER, 1), Entry(Role.MODEL, 1)])
        return conversation

    with pytest.raises(TypeError):
        two_turns().extend(["no entry"])
    for column in ("needs_before", "needs_after", "running_costs"):
        conversation = two_turns()
        del getattr(conversation, column)[:]
        with pytest.raises((ValueError, IndexError)):
            conversation.extend([Entry(Role.USER, 1)])


@settings(max_examples=200, derandomize=True, deadline=None)
@given(st.text("a \u0301\u200d😀🇩\ud83d", max_size=30), st.integers(-3, 40))
def test_shortened_text_keeps_both_ends(text, size):
    shorter = Shortener(text, "", None).in_characters(size)
    head, _, rest = shorter.partition("[… ")
    count, _, tail = rest.partition(" chars cut …]")
    assert text.startswith(head)
    assert text.endswith(tail)
    assert len(head) + int(count or 0) + len(tail) == len(text)


@given(st.text('\\"/\n\r\tnrt é😀', max_size=12), st.booleans(), st.booleans())
def test_a_json_string_is_searched_as_its_value(text, as_ascii, with_slashes):
    written = json.dumps(text, ensure_ascii=as_ascii and "\\" not in text)
    assert readable(written.replace("/", "\\/") if with_slashes else written) == f'"{text}"'


def test_whole_and_broken_escapes_are_undone_as_the_reference_does():
    units = b"0000 007f 0080 07FF 0800 d7ff D800 dbff dc00 DFFF e000 ffff 00g0 0e9".split()
    pieces = [rb"\u" + unit for unit in units] + [b"\\"] * 6 + 'u n r t b " / é 😀'.encode().split()
    chance = random.Random(0)
    for _ in range(20_000):
        escapes.check(b"".join(chance.choices([*pieces, b"\xff", b"\0"], k=chance.randrange(7))))
