"""Where each tool would have sent its requests, and what sends them to the proxy instead."""

import json
import shlex
from pathlib import Path

import pytest

from ctxsvc.errors import InvalidArgument
from ctxsvc.launch.tools import TOOLS, claude, codex

OWN, OTHER, PROXY = "https://own.example/v1", "https://other.example", "http://127.0.0.1:1"
CLAUDE_OWN = {"env": {"ANTHROPIC_BASE_URL": OWN}}
CODEX_OWN = f'model_provider = "own"\n[model_providers.own]\nbase_url = "{OWN}"'
OPENCODE_OWN = {"model": "own/m", "provider": {"own": {"options": {"baseURL": OWN}}}}


@pytest.fixture
def tool(home, monkeypatch):
    def made(command, given=None):
        """`given` has variables, in capitals, and files of the home."""
        for name, value in (given or {}).items():
            text = value if isinstance(value, str) else json.dumps(value)
            if name.isupper():
                monkeypatch.setenv(name, text)
            else:
                (home / name).parent.mkdir(parents=True, exist_ok=True)
                (home / name).write_text(text.replace("HOME", str(home)))
        name, *arguments = shlex.split(command)
        return TOOLS[name](arguments)

    return made


# fmt: off
UPSTREAMS = [
    ("claude", {}, "https://api.anthropic.com"),
    ("claude", {"ANTHROPIC_BASE_URL": OWN, "CLAUDE_CODE_USE_BEDROCK": "0"}, OWN),
    ("claude", {"ANTHROPIC_BASE_URL": OTHER, ".claude/settings.json": CLAUDE_OWN}, OWN),
    ("claude -p hi", {"project/.claude/settings.local.json": CLAUDE_OWN}, OWN),
    ("claude", {"project/.claude/settings.json": CLAUDE_OWN,
                ".claude.json": {"projects": {"HOME": {"hasTrustDialogAccepted": True}}}}, OWN),
    ("claude --setting-sources project", {".claude/settings.json": CLAUDE_OWN},
     "https://api.anthropic.com"),
    ("claude --settings=mine.json", {"project/mine.json": CLAUDE_OWN}, OWN),
    ("codex", {".codex/auth.json": {"OPENAI_API_KEY": "k"}}, "https://api.openai.com/v1"),
    ("codex", {".codex/auth.json": {"auth_mode": "chatgpt"}, "OPENAI_API_KEY": "k"},
     "https://chatgpt.com/backend-api/codex"),
    ("codex", {".codex/config.toml": CODEX_OWN}, OWN),
    ("codex exec -p work hi", {".codex/work.config.toml": CODEX_OWN}, OWN),
    (f"codex -c openai_base_url={OWN}", {".codex/config.toml": f'openai_base_url="{OTHER}"'}, OWN),
    ("gemini", {}, "https://generativelanguage.googleapis.com"),
    ("gemini", {"GOOGLE_GEMINI_BASE_URL": OWN}, OWN),
    ("gemini", {".gemini/.env": f"GOOGLE_GEMINI_BASE_URL={OWN}",
                ".gemini/trustedFolders.json": {"HOME/project": "TRUST_FOLDER"}}, OWN),
    ("gemini", {"project/.env": f"GOOGLE_GEMINI_BASE_URL={OTHER}"},
     "https://generativelanguage.googleapis.com"),
    ("opencode", {"ANTHROPIC_API_KEY": "k"}, "https://api.anthropic.com/v1"),
    ("opencode", {"project/opencode.jsonc": f"// mine\n{json.dumps(OPENCODE_OWN)[:-1]},}}"}, OWN),
    ("opencode run -m openai/gpt-5", {".config/opencode/opencode.json": OPENCODE_OWN},
     "https://api.openai.com/v1"),
    ("opencode", {"OPENCODE_CONFIG_CONTENT": json.dumps(OPENCODE_OWN).replace(OWN, "{env:URL}"),
                  "URL": OWN}, OWN),
    ("opencode", {".local/state/opencode/model.json": {"recent": [{"providerID": "openai"}]},
                  "OPENAI_BASE_URL": OWN}, OWN),
    ("aider", {"OPENAI_API_KEY": "k", "OPENAI_API_BASE": OWN}, OWN),
    ("aider --model sonnet", {"OPENAI_API_BASE": OTHER}, "https://api.anthropic.com"),
    ("aider --model gpt-5", {"OPENAI_API_BASE": OTHER, "project/.env": f"OPENAI_API_BASE={OWN}"},
     OWN),
    ("aider", {".aider.conf.yml": f"model: openai/m\nopenai-api-base: {OWN}"}, OWN),
]
REFUSALS = [
    ("claude", {"CLAUDE_CODE_USE_BEDROCK": "1"}, "Amazon Bedrock"),
    ("claude", {".claude/settings.json": {"env": {"CLAUDE_CODE_USE_VERTEX": 1}}}, "Vertex AI"),
    ("claude", {"project/.claude/settings.json": CLAUDE_OWN}, "does not yet trust"),
    ("claude --bg", {}, "outlives the proxy"),
    ("claude", {".claude/settings.json": '{"env": '}, r"settings\.json.* JSON"),
    ("claude", {".claude/settings.json": "[1]"}, r"settings\.json.* JSON"),
    ("codex", {}, "codex login"),
    ("codex", {".codex/config.toml": 'cli_auth_credentials_store = "keyring"'}, "--upstream"),
    ("codex -c model_provider=amazon-bedrock", {}, "Amazon Bedrock"),
    ("codex --oss", {}, "--oss"),
    ("codex", {".codex/config.toml": "model ="}, r"config\.toml.* TOML"),
    ("gemini", {".gemini/settings.json":
                {"security": {"auth": {"selectedType": "oauth-personal"}}}}, "login with Google"),
    ("gemini", {"GOOGLE_GENAI_USE_VERTEXAI": "true"}, "Vertex AI"),
    ("gemini -p hi", {"GEMINI_API_KEY": "k"}, "selectedType"),
    ("gemini", {"GEMINI_SANDBOX": "docker"}, "sandbox"),
    ("opencode -m amazon-bedrock/m", {}, "Amazon Bedrock"),
    ("opencode -m openai/m", {".local/share/opencode/auth.json": {"openai": {"type": "oauth"}}},
     "API key"),
    ("opencode", {"ANTHROPIC_API_KEY": "k", "OPENAI_API_KEY": "k"}, "--model"),
    ("opencode -m new/m", {}, "--upstream"),
    ("aider --model vertex_ai/m", {}, "Vertex AI"),
    ("aider --model ollama/m", {}, "openai/"),
    ("aider --model openai/m", {".aider.model.settings.yml":
     [{"name": "openai/m", "extra_params": {"api_base": OWN}}]}, "fixes"),
]
# fmt: on


@pytest.mark.parametrize(("command", "given", "upstream"), UPSTREAMS)
def test_the_upstream_is_the_one_that_the_tool_would_use(tool, command, given, upstream):
    assert tool(command, given).upstream() == upstream


@pytest.mark.parametrize(("command", "given", "cause"), REFUSALS)
def test_what_cannot_be_proxied_is_refused_with_its_cause(tool, command, given, cause):
    with pytest.raises(InvalidArgument, match=cause):
        tool(command, given).upstream()


def test_a_base_url_that_an_administrator_fixed_is_refused(tool, home, monkeypatch):
    monkeypatch.setattr(claude, "MANAGED_FOLDER", home)
    monkeypatch.setattr(codex, "SYSTEM_FOLDER", home)
    given = {"managed-settings.json": CLAUDE_OWN, "managed_config.toml": CODEX_OWN}
    for name in "claude", "codex":
        with pytest.raises(InvalidArgument, match="managed settings"):
            tool(name, given)


def test_claude_gets_one_settings_file_with_the_users_own_in_it(tool, tmp_path):
    own = json.dumps({"model": "m", "env": {"ANTHROPIC_BASE_URL": OWN, "KEY": "k"}})
    made = tool(f"claude -p hi --settings '{own}' -- --settings x")
    flag, path, *rest = made.through(PROXY, tmp_path).arguments
    assert [flag, *rest] == ["--settings", "-p", "hi", "--", "--settings", "x"]
    assert Path(path).read_text() == own.replace(OWN, PROXY)


def test_codex_gets_its_override_beside_the_users_last(tool, tmp_path):
    made = tool("codex exec -c a=1 hi", {".codex/config.toml": CODEX_OWN})
    ours = f'model_providers.own.base_url="{PROXY}"'
    assert made.through(PROXY, tmp_path).arguments == ["exec", "-c", "a=1", "-c", ours, "hi"]


def test_opencode_keeps_the_users_inline_settings(tool, tmp_path):
    made = tool("opencode", {"OPENCODE_CONFIG_CONTENT": OPENCODE_OWN})
    inline = made.through(PROXY, tmp_path).variables["OPENCODE_CONFIG_CONTENT"]
    assert inline == json.dumps(OPENCODE_OWN).replace(OWN, PROXY)


def test_aiders_dotenv_is_overridden_and_its_other_assignments_stay(tool, tmp_path):
    given = {".env": f"ANTHROPIC_API_BASE={OWN}", ".aider.conf.yml": "set-env: [KEY=k]"}
    arguments, variables = tool("aider --sonnet -- a.py", given).through(PROXY, tmp_path)
    assert arguments == ["--sonnet", "--set-env", f"ANTHROPIC_API_BASE={PROXY}", "--", "a.py"]
    assert variables["KEY"] == "k"
