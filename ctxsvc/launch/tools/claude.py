"""Claude Code. The `env` of its settings overrides the environment, and --settings overrides all
of them but an administrator's."""

import json
import os
import sys
from pathlib import Path

from ctxsvc.adapters.files.text import read_text
from ctxsvc.launch import settings_files as files
from ctxsvc.launch.arguments import first_used, last_value, options
from ctxsvc.launch.settings_files import Settings
from ctxsvc.launch.tools.base import ANTHROPIC, Invocation, Tool

_BASE_URL = "ANTHROPIC_BASE_URL"
_CLOUDS = {
    "CLAUDE_CODE_USE_BEDROCK": "Amazon Bedrock",
    "CLAUDE_CODE_USE_MANTLE": "Amazon Bedrock",
    "CLAUDE_CODE_USE_ANTHROPIC_AWS": "Claude on AWS",
    "CLAUDE_CODE_USE_VERTEX": "Vertex AI",
    "CLAUDE_CODE_USE_ANTHROPIC_GOOGLE_CLOUD": "Claude on Google Cloud",
    "CLAUDE_CODE_USE_FOUNDRY": "Microsoft Foundry",
    "CLAUDE_CODE_USE_GATEWAY": "a gateway's login",
}
MANAGED_FOLDER = Path(
    "/Library/Application Support/ClaudeCode" if sys.platform == "darwin" else "/etc/claude-code"
)


class ClaudeCode(Tool):
    title = "Claude Code"
    install_command = "npm install -g @anthropic-ai/claude-code"

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        self.refuse_options("its session outlives the proxy", "--bg", "--background")
        self.refuse_options("it runs on another machine", "--remote", "--cloud")
        self._given = _given_settings(last_value(arguments, "--settings"))
        self._state = files.read_json(
            files.path_in("CLAUDE_CONFIG_DIR", Path.home()) / ".claude.json"
        )
        self._variables = self._variables_from("user", "project", "local")
        for name, cloud in _CLOUDS.items():
            if files.is_on(self._variables.get(name)):
                raise self.refusal(f"{name} has it use {cloud}")
        if self._variables.get("ANTHROPIC_UNIX_SOCKET"):
            raise self.refusal("ANTHROPIC_UNIX_SOCKET has it use a socket")
        if _BASE_URL in files.table_at(_managed_settings(), "env"):
            raise self.refusal(f"the managed settings in {MANAGED_FOLDER} fix {_BASE_URL}")

    def upstream(self) -> str:
        url = files.text_at(self._variables, _BASE_URL)
        # Or else a repository that was only just cloned could have the key sent to its own host.
        if url != files.text_at(self._variables_from("user"), _BASE_URL) and not self._is_trusted():
            raise self.unknown_upstream(f"a folder that it does not yet trust sets {_BASE_URL}")
        return url or ANTHROPIC

    def through(self, url: str, scratch: Path) -> Invocation:
        # It takes only one --settings. That may hold keys, so it stays off the command line.
        path = scratch / "settings.json"
        path.write_text(json.dumps(files.merged(self._given, {"env": {_BASE_URL: url}})))
        rest = list(self.arguments)
        for option in reversed(list(options(rest, "--settings"))):
            del rest[option.start : option.stop]
        return Invocation(["--settings", str(path), *rest], {_BASE_URL: url})

    def _variables_from(self, *sources: str) -> Settings:
        home = files.path_in("CLAUDE_CONFIG_DIR", Path.home() / ".claude")
        here = Path.cwd()
        paths = [
            ("user", home / "settings.json"),
            ("project", here / ".claude/settings.json"),
            ("local", here / ".claude/settings.local.json"),
            ("local", (files.repository_root() or here) / ".claude/settings.local.json"),
        ]
        chosen = last_value(self.arguments, "--setting-sources")
        layers = [
            files.read_json(path)
            for source, path in paths
            if source in sources and (chosen is None or source in chosen)
        ]
        settings = files.merged(self._state, *layers, self._given, _managed_settings())
        return {**os.environ, **files.table_at(settings, "env")}

    def _is_trusted(self) -> bool:
        """With --print it trusts any folder."""
        return bool(first_used(self.arguments, "-p", "--print")) or any(
            files.value_at(self._state, "projects", str(folder), "hasTrustDialogAccepted")
            for folder in files.folders_upward()
        )


def _given_settings(value: str | None) -> Settings:
    if value is None:
        return {}
    is_inline = value.lstrip().startswith("{")
    return files.parse_json(value if is_inline else read_text(value), "--settings")


def _managed_settings() -> Settings:
    parts = sorted(MANAGED_FOLDER.glob("managed-settings.d/*.json"))
    return files.merged(*map(files.read_json, [MANAGED_FOLDER / "managed-settings.json", *parts]))
