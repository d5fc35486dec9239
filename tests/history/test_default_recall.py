"""With no query, what a budget cut is searched for the newest request, at no harm to the bill."""

import json
import random

import pytest

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.adapters.providers.reader import Reader
from ctxsvc.base.cache import ByteCache
from ctxsvc.base.limits import DEFAULT_LIMITS
from ctxsvc.history.conversation.conversation import Conversation
from ctxsvc.history.excerpts import searchable
from tests.history.guarantee import RECALL_LABEL, cold
from tests.history.tool_runs import FORMATS, Run
from tests.validity import faults

every_format = pytest.mark.parametrize("format", FORMATS)
FACT, QUESTION = "We sleep at the Harbour Hotel, booking HB4471.", "Which hotel did we book?"
KEYS = {"openai_responses": "input", "gemini": "contents"}
TOPICS = ["trains", "museums", "beaches", "markets", "bridges", "gardens", "castles", "ferries"]


def chat(format="openai_chat", turns=400):
    run = Run(format, "Help me plan a trip.").say("assistant", "Gladly.")
    for turn in range(turns):
        topic = TOPICS[turn % len(TOPICS)]
        run.say("user", FACT if turn == 3 else f"Tell me about the {topic} on day {turn}.")
        run.say("assistant", f"The {topic} are open all day, and worth the walk.")
    return run


def fit(run, end=None, max_tokens=3000, **asked):
    key = KEYS.get(run.format, "messages")
    body = {key: run.messages[:end]}
    fitted = ctxsvc.fit(body, max_tokens, format=run.format, cache_breakpoints=False, **asked)
    assert fitted.tokens <= max_tokens and not faults(run.format, fitted.body[key])
    return fitted.body[key]


def blocks(messages):
    return [message for message in messages if RECALL_LABEL.strip() in json.dumps(message)]


@every_format
@pytest.mark.parametrize("strategy", [None, "auto"])
def test_fit_finds_an_old_fact_with_only_a_budget(format, strategy):
    asked = {"strategy": strategy} if strategy else {}
    [block] = blocks(fit(chat(format).say("user", QUESTION), **asked))
    assert FACT in json.dumps(block)


@pytest.mark.parametrize("request_", ["Thanks, that is great!", "Explain photosynthesis.", "day"])
def test_nothing_is_added_when_nothing_matches_well(request_):
    assert not blocks(fit(chat().say("user", request_)))


def test_select_and_stable_keep_their_shape_and_it_can_be_turned_off():
    run = chat().say("user", QUESTION)
    assert not blocks(ctxsvc.select(run.messages, max_tokens=3000, strategy="agent").messages)
    assert not blocks(fit(run, strategy="stable"))
    assert not blocks(fit(run, options=ctxsvc.AgentOptions(recall_share=0)))


def test_no_block_where_it_would_cost_more_than_the_cut_saves():
    run = chat(turns=100).say("user", QUESTION)
    assert FACT not in json.dumps(sent := fit(run)) and not blocks(sent)


def test_one_long_task_is_cut_just_as_select_cuts_it():
    run = Run("openai_chat").reads(range(40))
    assert (
        fit(run, max_tokens=8000)
        == ctxsvc.select(run.messages, max_tokens=8000, strategy="agent").messages
    )


def test_the_cuts_of_save_do_not_set_it_off():
    run = Run("openai_chat").call("hotel", {}, "x " * 900 + FACT + " y" * 900).reads(range(30))
    run.say("assistant", "Done.").say("user", QUESTION)
    sent = fit(run, max_tokens=100_000, save="bold", cold_at=[len(run.messages)])
    assert "cut:" in json.dumps(sent) and not blocks(sent)


@every_format
def test_the_block_of_a_turn_with_tool_calls_stays(format):
    run = chat(format, 1500)
    while len(fit(run.say("user", "And then?"), max_tokens=6000)) > 200:  # until just after a cut
        run.say("assistant", "We walk on. " * 30)
    before = fit(run.say("assistant", "We rest.").say("user", QUESTION), max_tokens=6000)
    assert blocks(before)
    run.call("look_up", {"hotel": "Harbour"}, "It has a pool.")
    for _ in range(2):
        sent = fit(run, max_tokens=6000)
        assert sent[: len(before)] == before
        before = sent
        run.say("assistant", "It has a pool.").say("user", "What was that booking again, HB4471?")


@every_format
def test_it_is_a_function_of_its_arguments_and_knows_its_prefix(format):
    chance, run, before, found = random.Random(format), chat(format, 300), [], 0
    options = ctxsvc.AgentOptions(recall_by_default=True)
    asked = {"format": format, "max_tokens": 4000, "strategy": "agent", "options": options}
    for _ in range(60):
        run.say("user", chance.choice([QUESTION, "Go on.", f"And day {chance.randrange(200)}?"]))
        for _ in range(chance.choice((1, 1, 1, 3))):
            selection = ctxsvc.select(run.messages, **asked)
            shared = selection.unchanged_prefix
            assert not before or selection.messages[:shared] == before[:shared]
            assert selection.tokens <= 4000 and not faults(format, selection.messages)
            if chance.random() < 0.15:
                assert ctxsvc.select(run.messages, **asked, **cold()).messages == selection.messages
            before, found = selection.messages, found + len(blocks(selection.messages))
            run.call("look_up", {}, "Nothing new. " * 20)
        del run.messages[-2:]
        run.say("assistant", "So it is.")
    assert found > 5


def test_searching_inside_many_results_leaves_the_cut_remembered():
    reader = Reader(builtin_models(), ByteCache(2**20), DEFAULT_LIMITS)
    conversation = Conversation(reader.format("openai_chat", None))
    conversation.memo.put("cut", "the cut", rests_on=0)
    newest = [searchable(conversation, f"result {number}\n" * 90) for number in range(40)][-1]
    assert conversation.memo.get("cut") == "the cut"
    assert searchable(conversation, "result 39\n" * 90) is newest
