import math
import random
from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxsvc import Prompt, PromptIndex, load_prompts, match_prompts
from ctxsvc.prompts.result import MatchedPrompt
from tests.kernels.reference import matched
from tests.shared_data import DATA, needs_samples


def prompt(name, summary="", size=10, **fields):
    return Prompt(name, "x" * size, summary=summary, **fields)


def names(entries):
    return [entry.name for entry in entries]


def matches(tag, summary, **options):
    return bool(match_prompts([tag], [prompt("a", summary)], **options).full_content)


def outline(match):
    scored = [
        [(entry.name, entry.score, entry.matched_tags) for entry in entries]
        for entries in (match.full_content, match.index_only)
    ]
    return (*scored, names(match.remaining))


def test_priority_ten_is_included_whatever_the_tags():
    match = match_prompts(["db"], [prompt("a", "db", priority=9), prompt("b", priority=10)])
    assert outline(match) == ([("b", math.inf, ()), ("a", 9, ("db",))], [], [])


def test_the_score_is_matching_tags_times_priority():
    (entry,) = match_prompts(["db", "web", "sql"], [prompt("a", "sql db", priority=7)]).full_content
    assert (entry.score, entry.matched_tags) == (14, ("db", "sql"))


def test_case_is_ignored():
    assert matches("ZigBee", "zIGBEE pairing")


def test_a_tag_matches_inside_the_summary_or_chapters_and_nowhere_else():
    prompts = [
        prompt("summary", "repairing"),
        prompt("chapter", chapters=["Setup", "Pairing"]),
        Prompt("pair", "pair"),
    ]
    assert names(match_prompts(["pair"], prompts).full_content) == ["summary", "chapter"]
    assert names(match_prompts(["setup pair"], prompts).full_content) == ["chapter"]


def test_a_spent_budget_admits_no_more_content():
    match = match_prompts(["db"], [prompt(name, "db", 50) for name in "abc"], byte_budget=100)
    assert names(match.full_content) == ["a", "b"]
    assert (match.bytes_used, match.over_budget) == (100, False)


def test_a_match_beyond_the_budget_becomes_an_index_entry():
    match = match_prompts(["db"], [prompt("a", "db", 8193)])
    assert match.index_only == [
        MatchedPrompt(name="a", score=5, matched_tags=("db",), summary="db")
    ]


def test_an_unmatched_prompt_is_only_named():
    assert match_prompts(["db"], [prompt("a", "web")]).remaining == [MatchedPrompt(name="a")]


def test_the_order_is_by_score_with_ties_in_input_order():
    prompts = [prompt("a", "db", priority=2), prompt("b", "db sql", priority=3)]
    prompts += [prompt("c", "db", priority=9), prompt("d", "sql", priority=6)]
    assert names(match_prompts(["db", "sql"], prompts).full_content) == ["c", "b", "d", "a"]


@pytest.mark.parametrize("tags", [[], ["", " \t\u3000"]])
def test_no_tags_give_only_priority_ten(tags):
    match = match_prompts(tags, [prompt("a", "any text"), prompt("b", priority=10)])
    assert outline(match) == ([("b", math.inf, ())], [], ["a"])


def test_no_prompts_give_an_empty_result():
    assert outline(match_prompts(["db"], [])) == ([], [], [])


def test_a_prompt_that_does_not_fit_is_passed_over():
    prompts = [
        prompt(name, "db", size) for name, size in zip("abcd", (20, 95, 30, 30), strict=True)
    ]
    match = match_prompts(["db"], prompts, byte_budget=100)
    assert (names(match.full_content), names(match.index_only)) == (["a", "c", "d"], ["b"])


def test_priority_ten_counts_against_the_budget_and_may_overrun_it():
    prompts = [prompt("a", "db", 1), prompt("b", size=60, priority=10), prompt("c", priority=10)]
    for budget, over in ((70, False), (69, True)):
        match = match_prompts(["db"], prompts, byte_budget=budget)
        assert (names(match.full_content), names(match.index_only)) == (["b", "c"], ["a"])
        assert (match.bytes_used, match.over_budget) == (70, over)


def test_the_budget_is_in_utf8_bytes():
    index = PromptIndex([Prompt("a", "é中🙂", summary="db")])
    assert index.match(["db"], byte_budget=9).full_content[0].content == "é中🙂"
    assert not index.match(["db"], byte_budget=8).full_content


def test_tags_are_trimmed_and_repeats_count_once():
    (entry,) = match_prompts([" Straße ", "STRASSE"], [prompt("a", "strasse")]).full_content
    assert (entry.score, entry.matched_tags) == (5, ("Straße",))


@pytest.mark.parametrize(
    ("one", "other"),
    [
        ("STRASSE", "straße"),
        ("ΟΔΟΣ", "οδος"),
        ("caf\u00e9", "CAFE\u0301"),
        ("file", "\ufb01le"),
        ("\u212a", "k"),
        ("\ud55c", "\u1112\u1161\u11ab"),
        ("\u1fb4", "\u03b1\u0345\u0301"),
        ("\U00010400", "\U00010428"),
    ],
)
def test_case_and_composition_are_folded_on_both_sides(one, other):
    assert matches(one, other, whole_words=True)
    assert matches(other, one, whole_words=True)


def test_an_accent_is_part_of_its_letter():
    assert not matches("cafe", "cafe\u0301")


@pytest.mark.parametrize(
    ("tag", "summary", "is_whole"),
    [
        ("art", "restart the server", False),
        ("art", "art direction", True),
        ("art", "restart,art", True),
        ("art", "(state-of-the-art)", True),
        ("art", "art_direction", True),
        ("art", "art2", False),
        ("art", "éart", False),
        ("c++", "c++, c#", True),
        ("code review", "barcode review", False),
        ("code review", "barcode review or code review", True),
        ("api", "使用api接口", True),
        ("数据", "大数据库", True),
        ("कम", "कमी", False),
    ],
)
def test_whole_words_touch_no_letter_or_digit(tag, summary, is_whole):
    assert matches(tag, summary)
    assert matches(tag, summary, whole_words=True) == is_whole


def test_excluded_prompts_are_in_no_list_and_cost_nothing():
    index = PromptIndex(
        [prompt("a", priority=10), prompt("b", "db"), prompt("c", "db"), prompt("d")]
    )
    before = index.match(["db"], byte_budget=10)
    match = index.match(["db"], byte_budget=10, exclude={"a", "b", "d", "unknown"})
    assert outline(match) == ([("c", 5, ("db",))], [], [])
    assert index.match(["db"], byte_budget=10) == before


@pytest.mark.parametrize("most", range(6))
def test_max_names_keeps_index_entries_before_bare_names(most):
    prompts = [prompt("d"), prompt("a", "db"), prompt("b", "db"), prompt("c", "db"), prompt("e")]
    match = match_prompts(["db"], prompts, byte_budget=10, max_names=most)
    assert names(match.full_content) == ["a"]
    assert names(match.index_only) + names(match.remaining) == list("bcde")[:most]
    assert match.omitted == max(0, 4 - most)


@pytest.mark.parametrize("seed", range(20))
def test_random_libraries_agree_with_the_plain_rules(seed):
    chance = random.Random(seed)

    def text(most):
        pieces = ["art", "Re", "É", "e\u0301", "ß", "SS", "中", "7", "-", " ", " "]
        return "".join(chance.choices(pieces, k=chance.randrange(most)))

    prompts = [
        Prompt(
            f"p{chance.randrange(60)}",
            text(30),
            summary=text(12),
            chapters=[text(5) for _ in range(chance.randrange(3))],
            priority=chance.randint(1, 10),
        )
        for _ in range(40)
    ]
    index = PromptIndex(prompts)
    for _ in range(10):
        tags = [text(4) for _ in range(chance.randrange(7))]
        options = {
            "byte_budget": chance.randrange(600),
            "whole_words": chance.random() < 0.5,
            "exclude": names(chance.sample(prompts, chance.randrange(4))),
        }
        assert outline(index.match(tags, **options)) == matched(tags, prompts, **options)


def test_threads_may_share_an_index():
    index = PromptIndex(prompt(f"p{row}", f"word{row} group{row % 7}") for row in range(1000))
    queries = [[f"word{row}", f"group{row % 7}"] for row in range(20)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(index.match, queries)) == list(map(index.match, queries))


@needs_samples
def test_every_real_prompt_is_found_by_its_own_words():
    prompts = load_prompts(DATA / "prompts")
    index = PromptIndex(prompts)
    assert len(index) == 184
    for real in prompts:
        match = index.match([real.summary[:60]])
        assert real.name in names(match.full_content) + names(match.index_only)
    tags = ["Python", "test", "C#", "best practices", "go", "✅"]
    for whole_words in (False, True):
        match = index.match(tags, whole_words=whole_words)
        assert outline(match) == matched(tags, prompts, 8192, whole_words)
