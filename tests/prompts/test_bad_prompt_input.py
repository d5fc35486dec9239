import re

import pytest

from ctxsvc import InvalidArgument, LimitExceeded, Prompt, match_prompts

GOOD = {"tags": ["db"], "prompts": [Prompt("a", "text", summary="db")]}


def refusal(place, kind=InvalidArgument):
    return pytest.raises(kind, match=rf"^{re.escape(place)}: .*; \w+ ")


@pytest.mark.parametrize(
    ("field", "value", "row"),
    [
        ("tags", "db", None),
        ("tags", None, None),
        ("tags", ["db", 7], 1),
        ("tags", ["db", "", "\ud83d"], 2),
        ("prompts", GOOD["prompts"][0], None),
        ("prompts", [*GOOD["prompts"], {"name": "b"}], 1),
        ("exclude", "a", None),
        ("exclude", ["a", None], 1),
        ("byte_budget", -1, None),
        ("byte_budget", 1.5, None),
        ("byte_budget", None, None),
        ("max_names", -1, None),
        ("whole_words", "false", None),
        ("chapters", ["Setup"], None),
    ],
)
def test_a_bad_argument_names_its_field_row_and_mend(field, value, row):
    with refusal(field if row is None else f"{field}[{row}]") as raised:
        match_prompts(**GOOD | {field: value})
    assert (raised.value.field, raised.value.row) == (field, row)


@pytest.mark.parametrize(
    ("field", "value", "place"),
    [
        ("name", "", "name"),
        ("content", None, "content"),
        ("content", "\udc00", "content"),
        ("summary", 3, "summary"),
        ("chapters", "Setup", "chapters"),
        ("chapters", ["Setup", 2], "chapters[1]"),
        ("priority", 0, "priority"),
        ("priority", 11, "priority"),
        ("priority", True, "priority"),
    ],
)
def test_a_bad_prompt_is_refused_when_it_is_made(field, value, place):
    with refusal(place):
        Prompt(**{"name": "a", "content": "text", field: value})


def test_limits_admit_their_own_size_and_no_more():
    tags = [f"{number:03}" + "é" * 126 + "." for number in range(256)]
    prompts = [Prompt("a", "text", summary=" ".join(tags), priority=9)]
    assert match_prompts(tags, prompts).full_content[0].score == 256 * 9
    with refusal("tags", LimitExceeded):
        match_prompts([*tags, "db"], prompts)
    with refusal("tags[1]", LimitExceeded):
        match_prompts(["db", tags[0] + "."], prompts)
    with refusal("prompts", LimitExceeded):
        match_prompts(["db"], prompts * 100_001)
