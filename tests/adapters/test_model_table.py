import pytest

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models, load_models, window_of
from ctxsvc.adapters.models.tokenizers import openai_encoding
from ctxsvc.errors import InvalidArgument
from tests.adapters.word_tokenizer import write_word_tokenizer

MODELS = builtin_models()


@pytest.mark.parametrize(
    ("name", "plain"),
    [
        ("anthropic/claude-sonnet-4.6", "claude-sonnet-4-6"),
        ("us.anthropic.claude-sonnet-4-5-20250929-v1:0", "claude-sonnet-4-5"),
        ("claude-sonnet-4-20250514", "claude-sonnet-4-0"),
        ("claude-3-7-sonnet@20250219", "claude-3.7-sonnet"),
        ("claude-opus-4-8@default", "claude-opus-4.8"),
        ("claude-4.7-opus", "claude-opus-4-7"),
        ("openai.gpt-5.6-luna", "gpt-5.6"),
        ("openai:GPT-5.5", "gpt-5.5"),
        ("gpt-5.4-mini", "gpt-5.4"),
        ("gpt-5-2025-08-07", "gpt-5"),
        ("gpt-4-1106-preview", "gpt-4"),
        ("gpt-4o-mini-2024-07-18", "gpt-4o-mini"),
        ("ft:gpt-4o:acme:claude-like:7p4l", "gpt-4o"),
        ("models/gemini-2.5-pro-preview-05-06", "gemini-2.5-flash"),
        ("gemini/gemini-3.1-pro", "gemini-flash-latest"),
    ],
)
def test_prefixes_and_variants_find_the_same_model(name, plain):
    assert MODELS.find(name) is MODELS.find(plain) is not None


@pytest.mark.parametrize(
    ("name", "encoding"),
    [
        ("gpt-3.5-turbo", "cl100k_base"),
        ("gpt-4-turbo", "cl100k_base"),
        ("gpt-4.1", "o200k_base"),
        ("gpt-4o", "o200k_base"),
        ("o4-mini", "o200k_base"),
        ("gpt-oss:20b", "o200k_harmony"),
    ],
)
def test_openai_models_count_exactly(name, encoding):
    assert MODELS.find(name).tokenizer is openai_encoding(encoding)
    assert MODELS.find(name).format == "openai_chat"


@pytest.mark.parametrize(
    "name", ["", "command-a", "acme/House-5.2", "gpt-4all", "marco-o1", "a." * 10_000]
)
def test_other_models_are_unknown(name):
    assert MODELS.find(name) is None


def test_estimates_lie_between_o200k_and_the_cautious_one():
    names = ("gemini-3-pro", "claude-haiku-4-5", "claude-sonnet-5")
    models = [*map(MODELS.find, names), MODELS.cautious]
    text = "Order 123456 was sent to the wrong address. " * 10
    counts = [model.tokenizer.count(text) for model in [MODELS.openai_default, *models]]
    assert counts[0] < counts[1] < counts[4]
    assert counts[0] < counts[2] < counts[3] < counts[4]
    assert not any(model.tokenizer.exact for model in models)
    assert [model.format for model in models] == ["gemini", "anthropic", "anthropic", None]


def table(folder, text, encoding="utf-8"):
    (folder / "mine.toml").write_text(text, encoding)
    return load_models(folder / "mine.toml")


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_users_rows_take_precedence_and_inherit(tmp_path, encoding):
    rows = """
        [[model]]
        names = ["gpt-4o", "house-*-chat"]
        like = "gpt-4o"
        page_tokens = 7
        [[model]]
        names = "other"
        like = "house-7b-chat"
        tool_prompt_tokens = 9
    """
    mine = table(tmp_path, rows, encoding)
    assert mine.find("azure/gpt-4o").page_tokens == 7
    other = mine.find("other")
    assert (other.page_tokens, other.tool_prompt_tokens, other.tokenizer.exact) == (7, 9, True)
    assert mine.find("claude-opus-5") is MODELS.find("claude-opus-5")
    assert MODELS.find("gpt-4o").page_tokens != 7


def test_a_rows_tables_add_to_those_that_it_inherits(tmp_path):
    rows = """
        [[model]]
        names = "ours"
        like = "claude-haiku-4-5"
        framing = { message = 11 }
        builtin_tools = { bash = 12 }
    """
    ours, parent = table(tmp_path, rows).find("ours"), MODELS.find("claude-haiku-4-5")
    assert (ours.framing.message, ours.framing.call) == (11, parent.framing.call)
    assert ours.builtin_tool_tokens("bash_20250124") == 12
    assert ours.builtin_tool_tokens("text_editor_20250728") == 700


def test_a_tokenizer_path_is_relative_to_the_file_and_the_rest_is_cautious(tmp_path):
    write_word_tokenizer(tmp_path / "llama" / "tokenizer.json")
    rows = '[[model]]\nnames = ["llama"]\ntokenizer = "llama/tokenizer.json"'
    model = table(tmp_path, rows).find("meta-llama/Llama-4-Scout")
    assert model.tokenizer.count("antidisestablishmentarianism") == 1
    assert model.page_tokens == MODELS.cautious.page_tokens


@pytest.mark.parametrize(
    ("line", "key"),
    [
        ("tokeniser = 1", "tokeniser"),
        ('like = "nothing"', "like"),
        ("like = 3", "like"),
        ('format = ["gemini"]', "format"),
        ("page_tokens = -1", "page_tokens"),
        ("framing = 3", "framing"),
        ("framing = { calls = 3 }", "framing.calls"),
        ("framing = { call = true }", "framing.call"),
        ("framing = { exact = 1 }", "framing.exact"),
        ('framing = { style = "xml" }', "framing.style"),
        ("builtin_tools = 3", "builtin_tools"),
        ("builtin_tools = { bash = -1 }", "builtin_tools.bash"),
        ('tokenizer = "o300k"', "tokenizer"),
        ('tokenizer = "absent.json"', "tokenizer"),
        ("tokenizer = { factor = nan }", "tokenizer.factor"),
        ("tokenizer = { factor = 2, digits = true }", "tokenizer.digits"),
        ("image = []", "image.rule"),
        ('image = { rule = "openai_tiles", base = 1 }', "image.tile"),
        ('image = { rule = "gemini_tiles", tile = 1, base = 1 }', "image.base"),
        ("[[model.names]]", "names"),
    ],
)
def test_a_fault_names_the_file_row_and_key(tmp_path, line, key):
    names = "" if key == "names" else 'names = ["b"]'
    with pytest.raises(InvalidArgument, match=rf"mine\.toml: \[\[model\]\] row 2: {key}: "):
        table(tmp_path, f'[[model]]\nnames = ["a"]\n[[model]]\n{names}\n{line}')


@pytest.mark.parametrize("text", ["[[model", "[model]\nnames = []", "[[models]]", "model = [1]"])
def test_a_file_of_the_wrong_shape_is_named(tmp_path, text):
    with pytest.raises(InvalidArgument, match=r"mine\.toml"):
        table(tmp_path, text)


def test_a_missing_file_is_named(tmp_path):
    with pytest.raises(InvalidArgument, match=r"absent\.toml: does not exist"):
        load_models(tmp_path / "absent.toml")


@pytest.mark.parametrize(
    "name",
    [
        "moonshotai/kimi-k2.5",
        "Qwen/Qwen3-Coder-480B-A35B-Instruct",
        "qwen3:8b",
        "qwen3.5:9b",
        "z-ai/glm-4.7",
        "deepseek-chat",
        "x-ai/grok-4",
        "mistralai/Devstral-Small-2507",
        "gemma3:27b",
    ],
)
def test_open_families_are_counted_by_their_own_rows(name):
    messages = [{"role": "user", "content": "The refund for the flight has not arrived. " * 100}]
    count = ctxsvc.count_tokens(messages, model=name)
    assert not count.warnings
    assert 0.95 < count.tokens / ctxsvc.count_tokens(messages).tokens < 1.2


def test_only_qwen_3_5_and_later_have_its_vocabulary():
    tokenizer = builtin_models().find("qwen/qwen3.5-397b-a17b").tokenizer
    assert tokenizer.exact
    assert tokenizer.count("12345") == 5
    assert tokenizer.count("cafe\u0301") == tokenizer.count("caf\u00e9")
    assert not builtin_models().find("qwen3-8b").tokenizer.exact


@pytest.mark.parametrize(
    ("name", "tokens"),
    [
        ("gpt-5-chat-latest", 128_000),
        ("openai/gpt-5.1-chat", 128_000),
        ("gpt-5.2-chat-latest", 128_000),
        ("gemini-2.5-flash-image", 32_768),
        ("gemini-3-pro-image-preview", 65_536),
        ("gemini-2.5-flash-preview-tts", 8192),
        ("gemini-2.5-computer-use-preview-10-2025", 128_000),
        ("gemini-2.5-flash-lite", 1_048_576),
    ],
)
def test_small_variants_have_their_own_windows(name, tokens):
    assert window_of(name, builtin_models().find(name)) == (tokens, tokens)
