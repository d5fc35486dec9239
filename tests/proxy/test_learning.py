"""What the proxy learns from usage and refusals, and what it tries next."""

import json

import pytest
from aiohttp import web

from tests.proxy.histories import BUDGET, CHAT, TASK, chat, claude, gemini, responses

ROUTES = [
    (CHAT, chat),
    ("/v1/responses", responses),
    ("/v1/messages", claude),
    ("/v1beta/models/gemini-2.5-pro:streamGenerateContent", gemini),
]
each_route = pytest.mark.parametrize(
    ("target", "body"), ROUTES, ids=lambda x: x if isinstance(x, str) else ""
)


def refuse(message, status=400):
    return web.json_response({"error": {"message": message}}, status=status)


def cuts(account):
    return sum(each.cached < each.tokens // 2 for each in account.served[3:])


@each_route
def test_a_low_count_is_corrected_by_usage_before_it_overflows(post, account, target, body):
    account.window, account.bytes_per_token = BUDGET, 2.4
    for rounds in range(40):
        post(target, body(rounds))
    assert account.refusals == [] and len(account.served) == 40
    assert 0 < cuts(account) <= 5


@each_route
def test_a_refusal_for_length_is_mended_once_and_stays_mended(post, account, target, body):
    account.window = 4000
    reports = [post(target, body(rounds)).report for rounds in range(50)]
    assert len(account.served) == 50 and len(account.refusals) == 1
    assert sum("retry=tighter" in report for report in reports) == 1
    assert cuts(account) <= 8 and TASK in json.dumps(account.served[-1].messages)


def test_a_count_that_is_far_too_low_is_mended_by_the_refusals_numbers(post, account):
    account.window, account.bytes_per_token = BUDGET, 1
    assert post(CHAT, chat(25)).status == 200
    assert len(account.refusals) == 1


def test_a_second_refusal_goes_to_the_caller_and_teaches_too(post, account):
    account.window, account.gives_numbers = 2000, False
    reply = post(CHAT, chat(25))
    assert reply.status == 400 and len(account.received) == 2
    assert json.loads(reply.body)["error"]["message"] == account.refusals[1]
    assert "retry=tighter" in reply.report
    assert post(CHAT, chat(25)).status == 200


def test_a_budget_that_is_too_small_gives_way_to_what_the_upstream_takes(post, account):
    account.window, body = 14_000, chat(60)
    body["messages"].append({"role": "user", "content": "word " * 7000})
    reply = post(CHAT, body)
    assert reply.status == 200 and "retry=tighter" in reply.report


def test_a_refusal_that_no_cut_can_mend_lowers_no_budget(post, account):
    account.window = 1000
    assert post(CHAT, chat(20, max_tokens=990)).status == 400
    account.window = BUDGET
    assert "it fits the budget" in post(CHAT, chat(20)).report


def with_turn(body, content):
    return body | {"messages": [*body["messages"], {"role": "user", "content": content}]}


def refusing_over(account, most_bytes):
    async def script(request):
        return refuse("too large", 413) if len(account.received[-1].body) > most_bytes else None

    return script


IMAGE = [{"type": "image_url", "image_url": {"url": "data:image/png;base64," + "A" * 400_000}}]


def test_an_image_that_is_refused_for_its_bytes_lowers_no_budget(post, account):
    account.script, heavy = refusing_over(account, 300_000), with_turn(chat(20), IMAGE)
    assert [post(CHAT, heavy).status for _ in range(4)] == [413] * 4
    assert len({each.body for each in account.received}) == 2
    assert post(CHAT, with_turn(chat(20), "Never mind.")).report.startswith("unchanged")


def test_what_refusals_taught_goes_with_the_message_that_caused_them(post, account):
    async def script(request):
        return refuse("prompt is too long") if b"attached" in account.received[-1].body else None

    account.script, doomed = script, with_turn(chat(20), "Read the attached book.")
    assert [post(CHAT, doomed).status for _ in range(3)] == [400] * 3
    assert len(account.received[-1].body) < len(account.received[1].body)
    assert post(CHAT, with_turn(chat(20), "Never mind.")).report.startswith("unchanged")


def in_turn(*answers):
    """A script of functions that make replies. Once they are used up, the model answers."""
    left = list(answers)

    async def script(request):
        return left.pop(0)() if left else None

    return script


def too_long():
    return refuse("prompt is too long")


def too_long_in_the_stream():
    event = {"type": "error", "error": {"code": "context_length_exceeded"}}
    return web.Response(text=f"data: {json.dumps(event)}\n\n")


@pytest.mark.parametrize(
    "answers",
    [
        [too_long, lambda: refuse("slow down", 429)],
        [too_long, lambda: refuse("oops", 500)],
        [too_long, lambda: refuse("temperature is too high")],
        [too_long, too_long],
        [too_long_in_the_stream],
    ],
)
@pytest.mark.parametrize(
    "refused",
    [with_turn(chat(20), "Read the attached book."), chat(20, tools=[], max_tokens=10**6)],
    ids=["a message", "a field"],
)
def test_no_lesson_is_proven_but_by_an_accepted_request(post, account, answers, refused):
    account.script = in_turn(*answers * 2)
    for _ in range(2):
        post(CHAT, refused)
    assert post(CHAT, chat(20)).report.startswith("unchanged")


def test_a_budget_that_an_accepted_request_passes_is_dropped(post, account):
    account.script = in_turn(too_long_in_the_stream)
    body = with_turn(chat(0), "word " * 1000)
    assert [post(CHAT, body).report.split(";")[0] for _ in range(2)] == ["unchanged"] * 2
    body["messages"] += chat(10)["messages"][2:]
    assert "it fits the budget" in post(CHAT, body).report


def test_a_caller_who_goes_on_after_a_second_refusal_is_fitted_tighter_still(post, account):
    account.window, account.gives_numbers = 2000, False
    assert post(CHAT, chat(25)).status == 400
    assert post(CHAT, with_turn(chat(25), "Go on.")).status == 200


def test_a_short_conversation_teaches_nothing_to_another_that_opens_alike(post, account):
    account.window, short = 2000, chat(2)
    short["messages"][-1]["content"] *= 20
    assert "fitted" in (report := post(CHAT, short).report) and "retry=tighter" in report
    account.window = BUDGET
    assert post(CHAT, chat(20)).report.startswith("unchanged")


@pytest.mark.parametrize("cap", [7000, 8000])
def test_room_that_was_kept_for_a_long_reply_comes_back(post, account, cap):
    account.script = in_turn(lambda: refuse("maximum context length is 8000 tokens"))
    reply = post(CHAT, chat(20, max_tokens=cap))
    assert reply.status == 200 and "retry=tighter" in reply.report
    assert post(CHAT, chat(21, max_tokens=500)).report.startswith("unchanged")


def with_orphan(body, place):
    orphan = {"role": "tool", "tool_call_id": "none", "content": "It is 22 degrees."}
    return body | {"messages": [*body["messages"][:place], orphan, *body["messages"][place:]]}


@pytest.mark.parametrize(
    ("rounds", "place", "action"), [(2, 2, "unchanged"), (60, 122, "unchanged"), (60, 2, "fitted")]
)
def test_a_faulty_tool_round_is_left_for_a_server_that_takes_it(
    post, account, rounds, place, action
):
    async def takes_anything(request):
        return web.json_response({})

    account.script = takes_anything
    assert post(CHAT, with_orphan(chat(rounds), place)).report.startswith(action)
    assert (b"22 degrees" in account.received[0].body) == (action == "unchanged")


def test_a_faulty_tool_round_is_repaired_once_it_is_refused(post, account):
    first, second = (post(CHAT, with_orphan(chat(rounds), 2)) for rounds in (2, 3))
    assert (first.status, second.status, len(account.refusals)) == (200, 200, 1)
    assert "retry=repaired" in first.report and second.report.startswith("fitted")
    assert json.loads(account.received[-1].body) == chat(3)


def test_the_newest_message_is_never_repaired_away(post, account):
    assert "retry=repaired" in post(CHAT, with_orphan(chat(2), 2)).report
    body = with_orphan(with_orphan(chat(3), 8), 2)
    assert post(CHAT, body).status == 400
    assert [json.loads(each.body) for each in account.received[2:]] == [body]


def test_a_refusal_that_repair_did_not_mend_teaches_no_repair(post, account):
    async def minds_only_heat(request):
        is_hot = b"temperature" in account.received[-1].body
        return refuse("temperature is too high") if is_hot else web.json_response({})

    account.script = minds_only_heat
    assert post(CHAT, with_orphan(chat(2, temperature=9), 2)).status == 400
    assert post(CHAT, with_orphan(chat(2), 2)).report.startswith("unchanged")


def test_a_refusal_inside_a_stream_tightens_the_next_request(post, account):
    account.script = in_turn(too_long_in_the_stream)
    reports = [post("/v1/responses", responses(25)).report for _ in range(2)]
    assert [report.split(";")[0] for report in reports] == ["unchanged", "fitted"]


def test_what_is_learned_is_kept_to_its_key_model_and_conversation(proxy, post, account):
    account.window = 3000
    assert "retry=tighter" in post(CHAT, chat(25)).report
    account.window = 10**6
    other_talk, other_time = chat(25), chat(26)
    other_talk["messages"][3]["content"] = "An empty page."
    other_time["messages"][0]["content"] += " It is 12:01."
    assert post(CHAT, other_time).report.startswith("fitted")
    assert post(CHAT, other_talk).report.startswith("unchanged")
    assert post(CHAT, chat(25, model="gpt-4.1")).report.startswith("unchanged")
    assert proxy.call(CHAT, chat(25), {"x-api-key": "another"}).report.startswith("unchanged")


def test_a_request_that_is_refused_only_when_fitted_goes_as_it_came(post, account):
    async def is_strict(request):
        is_marked = b"cache_control" in account.received[-1].body
        return refuse("cache_control: extra inputs are not permitted") if is_marked else None

    account.script = is_strict
    first, second = post("/v1/messages", claude(2)), post("/v1/messages", claude(3))
    assert (first.status, second.status) == (200, 200)
    assert "retry=original" in first.report and "lately refused" in second.report
    assert [json.loads(each.body) for each in account.received[1:]] == [claude(2), claude(3)]


def test_the_callers_own_mistake_is_not_hidden_behind_a_refusal_for_length(post, account):
    async def checks_length_first(request):
        is_whole = len(account.received) > 1
        return refuse("prompt is too long" if is_whole else "temperature is too high")

    account.script = checks_length_first
    reply = post(CHAT, chat(60))
    assert reply.status == 400 and b"temperature" in reply.body


def test_a_refusal_of_an_unchanged_request_is_passed_on_whole_and_not_tried_again(post, account):
    async def at_length(request):
        return refuse("no " * 50_000, 422)

    account.script = at_length
    assert json.loads(post(CHAT, chat(2)).body)["error"]["message"] == "no " * 50_000
    assert len(account.received) == 1


def test_a_client_that_moves_its_own_breakpoints_keeps_its_cache_and_its_lessons(post, account):
    account.window = 4000
    for rounds in range(1, 50):
        body = claude(rounds)
        for message in body["messages"][-2:]:
            message["content"][-1]["cache_control"] = {"type": "ephemeral", "ttl": "1h"}
        assert post("/v1/messages", body).status == 200
        sent = account.received[-1].body
        assert json.loads(sent)["messages"][-2:] == body["messages"][-2:]
        assert sent.count(b'"1h"') == sent.count(b'"ephemeral"') <= 4
        assert rounds > 9 or json.loads(account.received[-1].body) == body
    assert len(account.refusals) == 1 and account.cached_share > 0.85
