"""What a caller in another language sees: generated stubs, statuses, health and reflection."""

import json
import math

import grpc
import pytest
from google.protobuf.descriptor_pb2 import FileDescriptorProto
from google.rpc.error_details_pb2 import BadRequest
from grpc_reflection.v1alpha import reflection_pb2, reflection_pb2_grpc

import ctxsvc
from ctxsvc.history.decisions import Mark
from ctxsvc.v1 import errors_pb2, history_pb2, history_pb2_grpc, memory_pb2, memory_pb2_grpc
from ctxsvc.v1.selection_pb2 import DecisionReason, Fate
from ctxsvc.wire.errors import from_item_error, item_error, status_of
from ctxsvc.wire.rpcs import SERVICES
from tests.conversations import generate
from tests.server.probes import ask, code_of, detail, health_of, start_call, user

CARDS = {"access_count": [5, 0, 2], "last_accessed": [0, math.nan, 50], "dwell": [1, 0, 0.5]}


def select(channel, **fields):
    stub = history_pb2_grpc.HistoryServiceStub(channel)
    return stub.Select(history_pb2.SelectRequest(**fields), timeout=30).selection


def test_untouched_messages_come_back_byte_for_byte(channel):
    old = json.dumps(user("word " * 200))
    odd = '{ "content" : "caf\\u00e9 é",\n"role":"user", "n": [1.50, 1e2, 123456789012345678901]}'
    reply = select(channel, messages={"json": f" [{old} ,\n{odd}] "}, settings={"max_tokens": 99})
    assert (reply.messages.json, reply.kept, reply.sources) == (f"[{odd}]", [1], [])


def test_typed_messages_come_back_with_zero_and_unset_apart(channel):
    call = {"id": "c", "name": "f"}
    typed = [
        {"role": "user", "token_count": 0, "importance": 0, "timestamp": 0, "name": ""},
        {"role": "assistant", "tool_calls": [call], "pinned": True},
        {"role": "tool", "content": "ok", "tool_call_id": "c"},
    ]
    sent = history_pb2.SelectRequest(messages={"typed": typed}).messages
    assert select(channel, messages=sent).messages == sent


@pytest.mark.parametrize("field", ["timestamp", "importance"])
def test_a_number_that_is_not_finite_is_refused_rather_than_dropped(channel, field):
    typed = [user("a"), user("b") | {field: math.nan}]
    error = ask(channel, "Select", {"messages": {"typed": typed}})
    assert error.details().startswith(f"messages[1].{field}: is nan")


def test_a_change_rebuilds_the_whole_reply(channel):
    messages = generate("openai_chat", 3, turns=20)
    settings = {"max_tokens": 1500, "strategy": {"stable": {"summarize": True}}}
    request = {"messages": {"json": json.dumps(messages)}, "settings": settings}
    whole, change = select(channel, **request), select(channel, **request, changes_only=True)
    new = json.loads(change.messages.json)
    assert 0 < len(new) == change.sources[:].count(-1) < len(change.sources)
    rebuilt = [new.pop(0) if source == -1 else messages[source] for source in change.sources]
    assert rebuilt == json.loads(whole.messages.json)
    decisions = ctxsvc.select(
        messages, max_tokens=1500, options=ctxsvc.StableOptions(summarize=True)
    ).decisions
    fates = [Fate.Name(run.fate) for run in whole.decisions for _ in range(run.count)]
    assert fates == [f"FATE_{decision.fate.upper()}" for decision in decisions]


def test_cards_alone_and_in_streams_whose_first_settings_hold(channel):
    stub = memory_pb2_grpc.MemoryServiceStub(channel)
    scores = ctxsvc.score_cards(**CARDS, now=100).tolist()
    assert stub.ScoreCards(memory_pb2.ScoreCardsRequest(cards=CARDS, now=100)).scores == scores
    assert stub.RankCards(memory_pb2.RankCardsRequest(cards=CARDS, now=100)).indexes == [1, 2, 0]
    chunks = [{"now": 100}, {"cards": CARDS, "now": 1e9}, {"cards": CARDS}]
    replies = stub.StreamScores(memory_pb2.StreamScoresRequest(**chunk) for chunk in chunks)
    assert [reply.scores for reply in replies] == [[], scores, scores]
    replies = stub.StreamRanking(memory_pb2.StreamRankingRequest(**c, limit=3) for c in chunks)
    assert [reply.indexes for reply in replies] == [[1, 4, 2]]


def test_a_long_ranking_comes_in_replies_that_a_default_client_accepts(channel):
    chunk = {"cards": {name: [0] * 100_000 for name in CARDS}}
    replies = list(start_call(channel, "StreamRanking", [chunk] * 3))
    assert [index for reply in replies for index in reply.indexes] == list(range(300_000))


def test_a_bad_field_carries_error_info_and_bad_request(channel):
    error = ask(channel, "ScoreCards", {"cards": CARDS | {"dwell": [0, -1, 0]}})
    info, (violation,) = detail(error), detail(error, BadRequest).field_violations
    assert (code_of(error), info.reason, info.domain) == (
        "INVALID_ARGUMENT",
        "ERROR_REASON_INVALID_ARGUMENT",
        "ctxsvc",
    )
    assert dict(info.metadata) == {"field": "dwell", "row": "1"}
    assert (violation.field, violation.description) == ("dwell[1]", error.details())


def test_a_budget_that_is_too_small_says_what_is_needed(channel):
    request = {"messages": {"typed": [user("a") | {"token_count": 7}]}}
    error = ask(channel, "Select", request | {"settings": {"max_tokens": 0}})
    assert (code_of(error), detail(error).metadata["needed"]) == ("FAILED_PRECONDITION", "7")
    assert detail(error, BadRequest) is None


def test_an_error_that_quotes_a_long_name_still_fits_in_the_headers(channel):
    error = ask(channel, "GetSession", {"session": "\U000e0001" * 64})
    assert (code_of(error), detail(error).reason) == ("NOT_FOUND", "ERROR_REASON_NOT_FOUND")


def test_every_service_is_healthy(channel):
    assert {health_of(channel, service) for service in ["", *SERVICES]} == {"SERVING"}
    with pytest.raises(grpc.RpcError, match="NOT_FOUND"):
        health_of(channel, "ctxsvc.v1.Nothing")


def test_reflection_lists_and_describes_every_service(channel):
    questions = [{"list_services": ""}, *({"file_containing_symbol": each} for each in SERVICES)]
    listed, *described = reflection_pb2_grpc.ServerReflectionStub(channel).ServerReflectionInfo(
        reflection_pb2.ServerReflectionRequest(**question) for question in questions
    )
    assert {service.name for service in listed.list_services_response.service} > set(SERVICES)
    for service, reply in zip(SERVICES, described, strict=True):
        files = map(
            FileDescriptorProto.FromString, reply.file_descriptor_response.file_descriptor_proto
        )
        assert service in [f"{file.package}.{s.name}" for file in files for s in file.service]


def test_the_error_classes_are_the_reasons_of_the_contract():
    exported = [getattr(ctxsvc, name) for name in ctxsvc.__all__]
    kinds = [each for each in exported if isinstance(each, type) and issubclass(each, ctxsvc.Error)]
    reasons = sorted(errors_pb2.ErrorReason.keys()[1:])
    assert sorted(f"ERROR_REASON_{kind.reason}" for kind in kinds) == reasons
    for kind in kinds:
        error = kind("text", field="f", row=0, limit=3)
        copy = from_item_error(item_error(error))
        assert (type(copy), vars(copy)) == (kind, vars(error))
        assert (status_of(error)[0] is grpc.StatusCode.INTERNAL) == (kind is ctxsvc.Error)


def test_the_decision_marks_are_the_reasons_of_the_contract():
    marks = {f"DECISION_REASON_{mark.name}": mark.value for mark in Mark}
    assert marks == dict(DecisionReason.items()[1:])
