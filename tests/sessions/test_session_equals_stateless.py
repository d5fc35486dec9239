"""After any series of writes, reloads and restarts, a session selects as the plain call does."""

import json
import queue
import random
from dataclasses import fields, replace

import grpc
import pytest

import ctxsvc
from ctxsvc.history.strategies import STRATEGIES
from ctxsvc.testing import Server
from ctxsvc.v1 import session_pb2 as pb
from ctxsvc.v1.session_pb2_grpc import SessionServiceStub
from tests.conversations import WORDS, generate
from tests.sessions.talk import reply, turns, user
from tests.validity import FORMATS, THINKING, WITH_SIGNED_THINKING

# Small enough for a short conversation to pass every threshold.
OPTIONS = {
    "sliding_window": {"window_size": 4},
    "relevance": {"top_k": 4},
    "summary": {"summary_threshold": 10, "keep_recent": 3},
    "adaptive_threshold_low": 8,
    "adaptive_threshold_high": 16,
}


@pytest.fixture(scope="module")
def servers(tmp_path_factory):
    """Two on one file: each must catch up with the other, and the second keeps almost nothing."""
    store = f"sqlite:///{tmp_path_factory.mktemp('shared')}/store.db"
    with Server(store=store) as roomy, Server(store=store, resident_bytes=1024) as cramped:
        yield roomy, cramped
        assert "internal error" not in roomy.log + cramped.log


class History:
    """Makes random writes, and keeps in plain lists what the session should hold."""

    def __init__(self, format, seed, thinking):
        self.random = random.Random(f"{format} {seed}")
        self.format = "message" if format == "typed" else format
        self.coming = generate(format, seed, turns=40, thinking=thinking)
        self.ids, self.messages, self.pinned, self.summary = [], [], set(), None
        self.is_rewritten = False
        self.spare_ids = [f"id-{number}" for number in range(400)]

    def append(self, chat):
        count = self.random.randint(1, 6)
        messages, self.coming = self.coming[:count], self.coming[count:]
        ids = [self.spare_ids.pop() for _ in messages]
        assert chat.append(messages, ids=ids).ids == ids
        self.ids += ids
        self.messages += messages

    def edit(self, chat):
        index = self.random.randrange(len(self.ids))
        self.messages[index] = self.random.choice(self.coming)
        chat.edit(self.ids[index], self.messages[index])
        self._forget([], index)

    def remove(self, chat):
        gone = self.random.sample(self.ids, min(2, len(self.ids)))
        chat.remove(gone)
        self._forget(gone, min(map(self.ids.index, gone)))

    def rewind(self, chat):
        stay = max(0, len(self.ids) - self.random.randint(1, 5))
        chat.rewind(self.ids[stay - 1] if stay else None)
        self._forget(self.ids[stay:], stay)

    def pin(self, chat):
        key = self.random.choice(self.ids)
        self.pinned ^= {key}
        self.is_rewritten = True
        chat.pin(key, pinned=key in self.pinned)

    def compress(self, chat):
        self.summary = chat.compress(keep_recent=self.random.randint(0, 6)).summary

    def _forget(self, gone, first_changed):
        """The ids are used again, which a copy that is catching up must not take for an edit."""
        self.messages = [
            m for key, m in zip(self.ids, self.messages, strict=True) if key not in gone
        ]
        self.ids = [key for key in self.ids if key not in gone]
        self.pinned -= set(gone)
        self.is_rewritten = True
        self.spare_ids += gone
        if self.summary and first_changed < self.summary.covers:
            self.summary = None
        elif self.summary:
            self.summary = replace(self.summary, made_at=min(self.summary.made_at, len(self.ids)))

    def write(self, chat, rewrites=True):
        steps = [self.append] * 5 + [self.pin, self.compress]
        steps += [self.edit, self.remove, self.rewind] * rewrites
        (self.random.choice(steps) if self.ids else self.append)(chat)

    def settings(self):
        pick = self.random.choice
        return {
            "max_tokens": pick((None, 150, 700, 700, 2500)),
            "strategy": pick(STRATEGIES),
            "options": OPTIONS | {"stable": {"summarize": pick((False, False, True))}},
            "query": pick((None, " ".join(self.random.sample(WORDS.split(), 3)))),
            "model": pick((None, None, None, "gpt-4", "gpt-4o", "claude-sonnet-4-5")),
            "explain": True,
        }

    def expected(self, settings):
        pins = [self.ids.index(key) for key in self.pinned]
        stored = {"format": self.format, "pin": pins, "summary": self.summary}
        plain = outcome(ctxsvc.select, self.messages, **stored, **settings)
        if self.is_rewritten and isinstance(plain, dict):
            plain["unchanged_prefix"] = AtMost(plain["unchanged_prefix"])
        return plain


class AtMost(int):
    """After an edit or a pin, a session knows that less is unchanged than the messages show."""

    def __eq__(self, other):
        return other <= int(self)

    __hash__ = int.__hash__


def outcome(select, *messages, **settings):
    try:
        made = select(*messages, **settings)
    except ctxsvc.BudgetTooSmall as error:
        return error.needed
    whole = {field.name: getattr(made, field.name) for field in fields(made)}
    return whole | {"decisions": list(made.decisions)}


@pytest.mark.parametrize("seed", range(2))
@pytest.mark.parametrize("format", FORMATS)
def test_any_series_of_writes(servers, name, format, seed):
    # Signed thinking is where a session knows better after a rewrite, so it gets only one of them.
    signs = format in WITH_SIGNED_THINKING and seed == 0
    history = History(format, seed, thinking=0.5 * (signs or format not in WITH_SIGNED_THINKING))
    with servers[0].client() as roomy, servers[1].client() as cramped:
        chats = [roomy.session(name), cramped.session(name)]
        chats[0].create(format=history.format)
        with chats[0].stream() as stream:
            for _ in range(30):
                writer = history.random.choice(chats)
                for _ in range(history.random.choice((1, 1, 3))):
                    history.write(writer, rewrites=not signs)
                cramped.session(f"{name}-other").append({"role": "user", "content": "Make room."})
                settings = history.settings()
                expected = history.expected(settings)
                for reader in (*chats, stream):
                    assert outcome(reader.select, **settings) == expected
        for chat in chats:
            stored = [(each.id, each.message, each.pinned) for each in chat.records()]
            pins = [key in history.pinned for key in history.ids]
            assert stored == list(zip(history.ids, history.messages, pins, strict=True))
            assert chat.info().message_count == len(history.ids)


def test_a_crash_changes_nothing_even_for_an_open_stream():
    histories = [History(format, 7, thinking=0) for format in FORMATS]
    with Server() as server, server.client() as client:
        chats = [client.session(history.format) for history in histories]
        streams = [chat.stream() for chat in chats]
        for chat in chats:
            chat.create(format=chat.name)
        for is_first in (True, False):
            for history, chat, stream in zip(histories, chats, streams, strict=True):
                for _ in range(8):
                    settings = history.settings()
                    assert outcome(stream.select, **settings) == history.expected(settings)
                    history.write(chat)
            if is_first:
                server.kill()
                server.start()
        for stream in streams:
            stream.close()


@pytest.mark.parametrize(
    "format", ["openai_chat", "openai_responses", "anthropic", "gemini", "bedrock", "ai_sdk"]
)
def test_a_generated_stub_can_apply_the_changes(server, client, name, format):
    history, chat, context = History(format, 1, thinking=0), client.session(name), []
    chat.create(format=format, max_tokens=2500)
    requests = queue.SimpleQueue()
    with grpc.insecure_channel(server.address) as channel:
        responses = SessionServiceStub(channel).StreamSession(iter(requests.get, None))
        for _ in range(30):
            history.write(chat)
            requests.put(pb.StreamSessionRequest(items=[{"select": {"session": name}}]))
            [result] = next(responses).results
            change = result.selected.selection
            new = json.loads(change.messages.json or "[]")
            assert not any(message in context for message in new)
            arrivals = iter(new)
            context = [next(arrivals) if at < 0 else context[at] for at in change.sources] or new
            assert context == history.expected({"max_tokens": 2500})["messages"]
        requests.put(None)


@pytest.mark.parametrize("rewrite", ["edit", "remove"])
def test_thinking_from_before_a_rewrite_is_stripped_for_good(client, name, rewrite):
    def thinker(text):
        thought = {"type": "thinking", "thinking": "Hm.", "signature": text}
        return {"role": "assistant", "content": [thought, {"type": "text", "text": text}]}

    def signatures():
        blocks = [b for m in chat.select().messages if m["role"] != "user" for b in m["content"]]
        return [block["signature"] for block in blocks if block["type"] in THINKING]

    chat, ask = client.session(name), {"role": "user", "content": "Well?"}
    ids = chat.append([ask, ask, thinker("before"), ask]).ids
    assert signatures() == ["before"]
    if rewrite == "edit":
        chat.edit(ids[0], {"role": "user", "content": "So?"})
    else:
        chat.remove(ids[0])
    chat.append([thinker("after"), ask])
    assert signatures() == ["after"]


@pytest.mark.parametrize(("rewrite", "unchanged"), [("edit", 2), ("remove", 2), ("pin", 0)])
def test_the_unchanged_prefix_ends_at_a_rewrite_until_a_reply_has_seen_it(
    client, name, rewrite, unchanged
):
    chat = client.session(name)
    ids = chat.append(turns(7)).ids
    assert chat.select().unchanged_prefix == 5
    getattr(chat, rewrite)(ids[2], *[user("Changed.")] * (rewrite == "edit"))
    chat.append(user("And another thing."))
    chat.edit(ids[6], user("Changed too."))
    assert chat.select().unchanged_prefix == unchanged
    sent = len(chat.messages())
    chat.append([reply("Noted."), user("Go on.")])
    assert chat.select().unchanged_prefix == sent
