"""Matching by request and by name."""

import numpy as np
import pytest

import ctxsvc
from ctxsvc import Prompt, PromptIndex, match_prompts
from tests.shared_data import DATA, needs_samples

PROMPTS = [
    Prompt("refunds", "Within 30 days.", summary="Refunds and failed payments"),
    Prompt("docker", "Pin images.", summary="Building container images"),
    Prompt("pets", "Feed daily.", summary="Caring for a cat", chapters=["Vaccinations"]),
    Prompt("release", "Tag it.", summary="Ship a release with docker", manual=True),
    Prompt("発送", "三日以内。", summary="商品の配送と返品について"),
]


def names(entries):
    return [entry.name for entry in entries]


def found(query, prompts=PROMPTS, tags=(), **more):
    match = match_prompts(tags, prompts, query, **more)
    return names([*match.full_content, *match.index_only])


class Felines:
    """Knows that a kitten is a cat. `shared` is a direction that all its vectors have."""

    def __init__(self, shared=0.0):
        self.asked, self.shared = [], shared

    def embed(self, texts):
        self.asked.append(list(texts))
        feline = np.array([bool({"kitten", "cat"} & {*text.split()}) for text in texts])
        return np.column_stack([feline, ~feline, np.full(len(texts), self.shared)])


@pytest.mark.parametrize(
    ("query", "name"),
    [
        ("My payment failed, can I be refunded?", "refunds"),
        ("Write a Dockerfile", "docker"),
        ("When is the vaccination due?", "pets"),
        ("返品したいです", "発送"),
        ("A refund, please:\n" + "...\n" * 100_000, "refunds"),
    ],
    ids=["summary", "name", "chapter", "unspaced", "long"],
)
def test_a_request_finds_its_prompt_in_a_library_of_any_size(query, name):
    assert found(query) == [name]
    assert found(query, [prompt for prompt in PROMPTS if prompt.name == name]) == [name]
    assert found(query, [], embedder=Felines()) == []


@pytest.mark.parametrize("query", ["thanks!", "what is the capital of France", " ", "", "🙂"])
def test_an_unrelated_request_brings_none(query):
    assert found(query) == found(query, embedder=Felines()) == []


def test_tags_paths_and_the_request_add_up():
    prompts = [
        Prompt("path", "x", globs=["*.py"]),
        Prompt("all", "x", summary="billing refunds", globs=["*.py"], priority=4),
        Prompt("tag", "x", summary="billing", priority=6),
        Prompt("voice", "x", priority=10),
        Prompt("other", "x"),
    ]
    match = match_prompts(["billing"], prompts, "a refund", ["app.py"])
    scores = [(entry.name, entry.score) for entry in match.full_content]
    assert scores == [("voice", np.inf), ("all", 16), ("tag", 6), ("path", 5)]
    assert names(match.remaining) == ["other"]


def test_a_weak_match_does_not_take_the_room_that_a_good_one_left():
    prompts = [Prompt("rails", "x" * 100, globs=["*.rb"]), Prompt("any", "x", globs=["**"])]
    match = match_prompts([], prompts, paths=["a.rb"], byte_budget=50)
    assert (names(match.full_content), names(match.index_only)) == ([], ["rails", "any"])
    assert names(match_prompts([], prompts, paths=["a.rb"]).full_content) == ["rails", "any"]


def test_a_match_by_both_request_and_path_keeps_out_one_by_part_of_the_request():
    rails = Prompt("rails", "x" * 100, summary="Rails apps", globs=["*.rb"])
    prompts = [*PROMPTS, rails, Prompt("canvas", "x", summary="Canvas apps and guard rails")]
    asked = {"query": "my rails app", "byte_budget": 50}
    assert names(match_prompts([], prompts, **asked).full_content) == ["canvas"]
    assert names(match_prompts([], prompts, paths=["a.rb"], **asked).full_content) == []


def test_having_the_best_prompt_does_not_promote_a_poor_one():
    prompts = [*PROMPTS, Prompt("misc", "x", summary="Lunch, parking, badges, desks and payments")]
    assert "misc" not in found("refunds of failed payments", prompts)
    assert found("refunds of failed payments", prompts, exclude=["refunds"]) == []


def test_a_request_picks_chapters():
    content = "# Refunds\nIn 30 days.\n\n# Invoices\n" + "Long. " * 50
    prompt = Prompt("billing", content, chapters=["Refunds", "Invoices"])
    match = match_prompts([], [prompt], "I want a refund", byte_budget=50, chapters=True)
    assert [entry.content for entry in match.excerpts] == ["# Refunds\nIn 30 days."]


def test_a_manual_prompt_comes_only_by_name():
    prompts = [*PROMPTS, Prompt("wipe", "x", priority=10, globs=["*.py"], manual=True)]
    for match in (
        match_prompts(["ship"], prompts),
        match_prompts([], prompts, "ship a release", ["a.py"]),
    ):
        assert not match.full_content and not {"release", "wipe"} & {*names(match.remaining)}
    assert found("a refund", prompts, ["refund"], names=["release"]) == ["release", "refunds"]
    assert PromptIndex(prompts).get("wipe") is prompts[-1]


def test_an_unknown_name_is_not_found():
    with pytest.raises(ctxsvc.NotFound, match="names: no prompt is named 'gone'"):
        found(None, names=["gone"])
    with pytest.raises(ctxsvc.NotFound, match="'gone'"):
        PromptIndex(PROMPTS).get("gone")


@pytest.mark.parametrize("shared", [0, 3])
def test_an_embedder_finds_by_meaning_and_sees_the_prompts_once(shared):
    index, embedder = PromptIndex(PROMPTS), Felines(shared)
    assert not index.match(query="my kitten").full_content
    assert names(index.match(query="my kitten", embedder=embedder).full_content) == ["pets"]
    assert not index.match(query="thanks!", embedder=embedder).full_content
    index.match(["refund"], embedder=embedder)
    assert embedder.asked[1:] == [["thanks!"]]


def test_supplied_vectors_stand_for_the_prompts_in_order():
    index, vectors = PromptIndex(PROMPTS), ctxsvc.SuppliedVectors(np.eye(5), np.eye(5)[1])
    for _ in range(2):
        assert names(index.match(query="boxes", embedder=vectors).full_content) == ["docker"]


def test_a_failed_embedder_leaves_keywords_and_a_warning():
    match = match_prompts([], PROMPTS, "a refund", embedder=Felines(np.nan))
    assert names(match.full_content) == ["refunds"]
    assert "the embedder failed" in match.warnings[0]


@needs_samples
def test_real_rules_are_found():
    index = PromptIndex(ctxsvc.load_prompts(DATA / "prompts"))
    for asked, name in [
        ({"query": "Write a Dockerfile"}, "docker"),
        ({"query": "Add a Rails migration"}, "ruby-on-rails"),
        ({"paths": ["api/Dockerfile"]}, "docker"),
    ]:
        match = index.match(**asked)
        best = max([*match.full_content, *match.index_only], key=lambda entry: entry.score)
        assert name in best.name and names(match.full_content) in ([], [best.name])
    for query in "thanks!", "what is the capital of France", "yes, go on":
        assert len(index.match(query=query).remaining) == len(index)


@pytest.mark.parametrize(
    ("asked", "is_matched"),
    [
        ({"query": "Before lunch, tidy the billing code and open a Pull\nRequest, please"}, True),
        ({"query": "use git."}, True),
        ({"query": "a digital watch"}, False),
        ({"tags": ["git"]}, True),
    ],
)
def test_a_trigger_calls_for_its_prompt(asked, is_matched):
    prompts = [
        Prompt("ship", "Text", triggers=["git", "pull request"]),
        Prompt("secret", "Text", triggers=["git"], manual=True),
        Prompt("billing", "Text", summary="Billing code"),
    ]
    names = {entry.name for entry in PromptIndex(prompts).match(**asked).full_content}
    assert names - {"billing"} == ({"ship"} if is_matched else set())
