import pytest

from ctxsvc import Prompt, PromptIndex, load_prompts, match_prompts
from tests.shared_data import DATA, needs_samples

UNIT = "### Unit testing\n\nOne behaviour each."
TESTING = f"## Testing\n\n{'Run them all. ' * 10}\n\n{UNIT}"
DEPLOY = "## Deploy and rollback\n\n```sh\n# testing first\nship – now\n```"
CONTENT = f"# Guide\n\n{'Preamble. ' * 100}\n\n{TESTING}\n\n## Style\n\nShort.\n\n{DEPLOY}\n"
GUIDE = Prompt("guide", CONTENT, summary="handbook on testing, deploy and rollback", priority=9)


def size(text):
    return len(text.encode())


def excerpts(tags, budget, **options):
    match = match_prompts(tags, [GUIDE], byte_budget=budget, chapters=True, **options)
    assert len(match.full_content) + len(match.excerpts) + len(match.index_only) == 1
    return [entry.content for entry in match.excerpts]


def test_excerpts_come_only_on_request_and_only_for_what_does_not_fit():
    assert not match_prompts(["testing"], [GUIDE], byte_budget=500).excerpts
    assert excerpts(["testing"], size(CONTENT)) == []


def test_matching_chapters_come_once_each_in_the_order_of_the_prompt():
    assert excerpts(["rollback", "deploy", "testing", "unit"], 500) == [f"{TESTING}\n\n{DEPLOY}"]


def test_a_chapter_that_is_too_big_still_gives_those_inside_it():
    assert excerpts(["testing"], size(TESTING)) == [TESTING]
    assert excerpts(["testing"], size(TESTING) - 1) == [UNIT]


def test_the_chapter_with_the_most_tags_gets_the_room():
    assert excerpts(["testing", "deploy", "rollback"], size(DEPLOY)) == [DEPLOY]


@pytest.mark.parametrize(("tag", "budget"), [("handbook", 500), ("deploy", size(DEPLOY) - 1)])
def test_with_no_chapter_that_matches_and_fits_it_is_an_index_entry(tag, budget):
    assert excerpts([tag], budget) == []


def test_whole_words_applies_to_headings():
    assert excerpts(["handbook", "roll"], 500) == [DEPLOY]
    assert excerpts(["handbook", "roll"], 500, whole_words=True) == []


def test_an_excerpt_is_charged_before_the_prompts_behind_it():
    prompts = [GUIDE, Prompt("a", "x" * 11, summary="deploy"), Prompt("b", "x", summary="deploy")]
    match = match_prompts(["deploy"], prompts, byte_budget=size(DEPLOY) + 10, chapters=True)
    assert [entry.name for entry in (*match.full_content, *match.index_only)] == ["b", "a"]
    assert match.bytes_used == size(DEPLOY) + 1


@needs_samples
@pytest.mark.parametrize("budget", [300, 2000, 8192])
def test_excerpts_of_real_prompts_are_their_own_lines_within_the_budget(budget):
    prompts = {prompt.name: prompt for prompt in load_prompts(DATA / "prompts")}
    match = PromptIndex(prompts.values()).match(
        ["test", "error"], byte_budget=budget, chapters=True
    )
    taken = [*match.full_content, *match.excerpts]
    assert match.excerpts
    assert sum(size(entry.content) for entry in taken) == match.bytes_used <= budget
    listed = [*taken, *match.index_only, *match.remaining]
    assert sorted(entry.name for entry in listed) == sorted(prompts)
    for entry in match.excerpts:
        assert all(line in prompts[entry.name].content for line in entry.content.splitlines())
