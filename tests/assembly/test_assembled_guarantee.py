"""What holds of every assembled context, in every format, from a list or a session."""

import random
import re
from dataclasses import astuple, replace

import pytest

import ctxsvc
from ctxsvc.history.conversation.entry import BLOCK_LABEL
from ctxsvc.history.strategies import STRATEGIES
from tests import validity
from tests.conversations import WORDS, broken, generate, is_reply, requests_sent
from tests.validity import FORMATS, ThinkingSigner

RESULT = re.compile("'tool'|function_call_output|tool_result|functionResponse")
SCHEMA = {"type": "object", "properties": {"query": {"type": "string"}}}
TOOLS = {
    "openai_chat": [{"type": "function", "function": {"name": "search", "parameters": SCHEMA}}],
    "openai_responses": [{"type": "function", "name": "search", "parameters": SCHEMA}],
    "anthropic": [{"name": "search", "input_schema": SCHEMA}],
    "gemini": [{"functionDeclarations": [{"name": "search", "parameters": SCHEMA}]}],
    "bedrock": [{"toolSpec": {"name": "search", "inputSchema": {"json": SCHEMA}}}],
    "ai_sdk": [{"type": "function", "name": "search", "inputSchema": SCHEMA}],
}


def wire_name(format):
    return "message" if format == "typed" else format


def blocks_in(context):
    return [row for row, each in enumerate(context.messages) if BLOCK_LABEL.strip() in repr(each)]


def comparable(context):
    return replace(context, decisions=list(context.decisions))


def check(format, given, context, max_tokens, reserve_tokens=0, model=None, **_):
    messages, sent = context.messages, {"system": context.system, "tools": context.tools}
    recount = ctxsvc.count_tokens(messages, format=wire_name(format), model=model, **sent).tokens
    assert recount == context.tokens == sum(astuple(context.account))
    assert max_tokens is None or recount <= max_tokens - reserve_tokens
    assert min(astuple(context.account)) >= 0
    is_sound = not validity.faults(format, given)  # repairs may part an item from its neighbour
    assert validity.faults(format, messages, given=given if is_sound else None) == []
    assert validity.keeps_request(format, given, messages)
    assert len(context.decisions) == len(given)
    # Only priority 10 has system authority.
    others = messages
    if format in ("typed", "openai_chat"):
        others = [m for m in messages if "Never guess" not in repr(m)]
        assert len(others) == len(messages) - ("rules" in context.prompts)
    assert ("Never guess" in repr([context.system, messages])) == ("rules" in context.prompts)
    assert "<card" not in repr(context.system)
    if context.cards or context.prompts[1:]:
        [row] = blocks_in(context)
        assert validity.is_request(format, messages[row])
        assert validity.keeps_request(format, given, messages[row + 1 :])
        # Only a tool round whose results share a message with the request may come between.
        requests = [m for m in given if validity.is_request(format, m)]
        if requests and "toolResult" not in repr(requests[-1]) and format != "anthropic":
            assert messages[row + 1] == requests[-1]


@pytest.mark.parametrize("in_session", [False, True])
@pytest.mark.parametrize("format", FORMATS)
def test_it_fits_is_valid_adds_up_and_repeats(client, name, sources, format, in_session):
    chance, refused, with_block = random.Random(f"{format} {in_session}"), 0, 0
    pick = chance.choice
    for seed in range(20):
        given = pick((generate, generate, broken))(format, seed, turns=pick((1, 3, 8)))
        history = {"messages": given, "format": wire_name(format), "read_only": True}
        if in_session:
            client.session(f"{name}{seed}").create(format=wire_name(format))
            client.session(f"{name}{seed}").append(given)
            history = {"session": f"{name}{seed}", "read_only": pick((False, False, True))}
        arguments = {
            "max_tokens": pick((None, 0, *(chance.randint(60, 10**n) for n in (2, 3, 3, 3, 3, 4)))),
            "reserve_tokens": pick((0, 40)),
            "strategy": pick(STRATEGIES),
            "query": pick((None, " ".join(chance.sample(WORDS.split(), 3)))),
            "model": pick((None, None, "gpt-4")),
            "system": pick((None, "Be brief.")),
            "tools": pick((None, TOOLS.get(format))),
            "chapters": pick((False, True)),
            "shares": pick((None, ctxsvc.Shares(history=0.01), ctxsvc.Shares(prompts=0, cards=0))),
            **pick((sources, sources, {"cards": name}, sources | {"cards": None})),
        }
        try:
            context = client.assemble(**history, **arguments)
        except ctxsvc.BudgetTooSmall as error:
            refused += 1
            with pytest.raises(ctxsvc.BudgetTooSmall):
                client.assemble(**history, **arguments | {"max_tokens": error.needed - 1})
            arguments["max_tokens"] = error.needed
            context = client.assemble(**history, **arguments)
        check(format, given, context, **arguments)
        assert comparable(client.assemble(**history, **arguments)) == comparable(context)
        with_block += len(blocks_in(context))
    assert refused and with_block


def calls_made(format, messages):
    """An agent calls the model with its tool results, even if the user then cuts in."""
    ends = {len(request) for request in requests_sent(format, messages)}
    for row in range(1, len(messages)):
        is_result = not is_reply(format, messages[row - 1]) and RESULT.search(
            repr(messages[row - 1])
        )
        if is_result and validity.is_request(format, messages[row]):
            ends.add(row)
    return [messages[:end] for end in sorted(ends)]


def run_agent(client, name, format, seed, mode, **arguments):
    """Gives each request's history and context. Thinking is signed over what was sent."""
    signer, history, chat = ThinkingSigner(), [], client.session(f"{name}{seed}")
    chat.create(format=wire_name(format))
    sent, chance = [], random.Random(seed)
    for request in calls_made(format, generate(format, seed, turns=7, steps=(0, 2), thinking=0.6)):
        new = request[len(history) :]
        if format == "anthropic":
            new = [signer.sign(sent, m) if is_reply(format, m) else m for m in new]
        history = history + new
        chat.append(new)
        given = (
            {"messages": history, "format": wire_name(format)}
            if mode == "list"
            else {"session": chat.name}
        )
        # Now and then nothing matches, and the block goes.
        limit = chance.choice((0, 3, 3))
        context = client.assemble(
            **given, **arguments, max_cards=limit, read_only=mode == "read-only"
        )
        check(format, history, context, **arguments)
        if format == "anthropic" and (stale := signer.stale(context.messages)):
            # The one exception: the latest reply is in an open tool round, and cannot be edited.
            replies = [row for row, m in enumerate(context.messages) if is_reply(format, m)]
            assert stale == replies[-1:]
            assert any("drop_block" in warning for warning in context.warnings)
        sent = context.messages
        yield history, context


@pytest.mark.parametrize("mode", ["session", "read-only", "list"])
@pytest.mark.parametrize("strategy", ["stable", "recall"])
def test_thinking_stays_valid_over_a_run(client, name, sources, mode, strategy):
    kept = 0
    for seed, max_tokens in enumerate((1200, 2500, 50_000, 50_000)):
        parts = sources if seed % 2 else {"cards": name}
        run = run_agent(
            client, name, "anthropic", seed, mode, max_tokens=max_tokens, strategy=strategy, **parts
        )
        kept += sum("signed-" in repr(context.messages) for _, context in run)
    assert kept


@pytest.mark.parametrize("mode", ["session", "read-only", "list"])
@pytest.mark.parametrize("format", FORMATS)
def test_the_unchanged_prefix_is_unchanged(client, name, sources, format, mode):
    claimed = 0
    for seed, parts in enumerate((sources, {"cards": name})):
        before = []
        for _, context in run_agent(client, name, format, seed, mode, max_tokens=1800, **parts):
            size = context.unchanged_prefix
            assert context.messages[:size] == before[:size]
            before, claimed = context.messages, claimed + size
    assert claimed or (format in validity.WITH_SIGNED_THINKING and mode != "session")


@pytest.mark.parametrize("format", FORMATS)
def test_under_stable_the_cuts_do_not_depend_on_the_block(client, name, sources, format):
    for given in requests_sent(format, generate(format, 3, turns=6)):
        arguments = {"format": wire_name(format), "max_tokens": 1500, "read_only": True}
        full = client.assemble(given, **arguments, **sources)
        empty = client.assemble(given, **arguments, **sources | {"tags": []}, max_cards=0)
        [row] = blocks_in(full)
        # A history that is whole beside no block may have to be cut for one.
        is_whole = all(decision.fate == "kept" for decision in empty.decisions)
        assert is_whole or full.messages[:row] + full.messages[row + 1 :] == empty.messages
    assert len(empty.kept) < len(given)


@pytest.mark.parametrize("format", FORMATS)
def test_a_context_that_is_fed_back_does_no_harm(client, sources, format):
    messages, system, known, costs = [], "Be brief.", 0, set()
    arguments = {"format": wire_name(format), "max_tokens": 2500, **sources}
    for request in requests_sent(format, generate(format, 5, turns=6, thinking=0)):
        context = client.assemble(messages + request[known:], system=system, **arguments)
        again = client.assemble(context.messages, system=context.system, **arguments)
        for each in (context, again):
            sent = repr([each.system, each.messages])
            assert (sent.count("Never guess"), sent.count("Be brief")) == (1, 1)
            assert validity.faults(format, each.messages) == []
            assert validity.keeps_request(format, request, each.messages)
            costs.add(
                ctxsvc.count_tokens(
                    each.messages, format=wire_name(format), system=each.system
                ).tokens
            )
        messages, system, known = context.messages, context.system or system, len(request)
    assert max(costs) <= 2500
