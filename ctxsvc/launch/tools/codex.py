"""Codex. It takes its base URL from its settings, which -c overrides. A project's have no say."""

import json
import os
import tomllib
from pathlib import Path

from ctxsvc.launch import settings_files as files
from ctxsvc.launch.arguments import first_used, last_value, options
from ctxsvc.launch.settings_files import Settings
from ctxsvc.launch.tools.base import OPENAI, Invocation, Tool

_CHATGPT = "https://chatgpt.com/backend-api/codex"
_OVERRIDE = "-c", "--config"
SYSTEM_FOLDER = Path("/etc/codex")


class Codex(Tool):
    title = "Codex"
    install_command = "npm install -g @openai/codex"
    api_path = "/v1"

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        self.refuse_options("another process calls the model", "--remote")
        self.refuse_options("it finds a local server by itself", "--oss")
        self._home = files.path_in("CODEX_HOME", Path.home() / ".codex")
        managed = files.read_toml(SYSTEM_FOLDER / "managed_config.toml")
        self._settings = files.merged(self._own_settings(), managed)
        self._provider = name = files.text_at(self._settings, "model_provider") or "openai"
        self._key = ["openai_base_url"]
        if name != "openai":
            self._key = ["model_providers", name, "base_url"]
            if "bedrock" in name and not files.text_at(self._settings, *self._key):
                raise self.refusal("it uses Amazon Bedrock")
            if files.value_at(self._settings, "model_providers", name, "aws"):
                raise self.refusal("it signs its requests for AWS")
            if "." in name or not files.table_at(self._settings, "model_providers", name):
                mend = "give it an entry in model_providers, with no dot in its name"
                raise self.refusal(f"the base URL of its provider {name} cannot be set", mend)
        if files.value_at(managed, *self._key):
            raise self.refusal(f"the managed settings in {SYSTEM_FOLDER} fix its base URL")

    def upstream(self) -> str:
        if url := files.text_at(self._settings, *self._key):
            return url
        needs_login = self._provider == "openai" or files.value_at(
            self._settings, "model_providers", self._provider, "requires_openai_auth"
        )
        if needs_login and self._uses_chatgpt():
            return _CHATGPT
        return os.environ.get("OPENAI_BASE_URL") or OPENAI

    def through(self, url: str, scratch: Path) -> Invocation:
        # Beside the user's last -c, since those after a subcommand displace those before it.
        at = max((option.stop for option in options(self.arguments, *_OVERRIDE)), default=0)
        override = ["-c", f"{'.'.join(self._key)}={json.dumps(url)}"]
        return Invocation([*self.arguments[:at], *override, *self.arguments[at:]], {})

    def _own_settings(self) -> Settings:
        settings = files.read_toml(SYSTEM_FOLDER / "config.toml")
        if not first_used(self.arguments, "--ignore-user-config"):
            settings = files.merged(settings, files.read_toml(self._home / "config.toml"))
        profile = last_value(self.arguments, "-p", "--profile") or files.text_at(
            settings, "profile"
        )
        if profile:
            in_file = files.read_toml(self._home / f"{profile}.config.toml")
            settings = files.merged(
                settings, files.table_at(settings, "profiles", profile), in_file
            )
        overrides = (_override(option.value) for option in options(self.arguments, *_OVERRIDE))
        return files.merged(settings, *overrides)

    def _uses_chatgpt(self) -> bool:
        """A login with ChatGPT and one with a key go to different hosts."""
        if os.environ.get("CODEX_API_KEY") and first_used(self.arguments, "exec", "e"):
            return False
        if login := files.read_json(self._home / "auth.json"):
            mode = files.text_at(login, "auth_mode").lower()
            return mode != "apikey" if mode else not login.get("OPENAI_API_KEY")
        if self._settings.get("cli_auth_credentials_store") in ("keyring", "auto"):
            hosts = f"{_CHATGPT} for ChatGPT, and {OPENAI} for a key"
            raise self.unknown_upstream(f"its login is in a keyring, and the host is {hosts}")
        if not (os.environ.get("OPENAI_API_KEY") or os.environ.get("OPENAI_BASE_URL")):
            raise self.refusal("its login decides the host, and it has none", "run codex login")
        return False


def _override(text: str) -> Settings:
    """As Codex reads it: a value that is not TOML is text."""
    key, _, raw = (part.strip() for part in text.partition("="))
    try:
        value = tomllib.loads(f"value = {raw}")["value"]
    except tomllib.TOMLDecodeError:
        value = raw.strip("\"'")
    first, *inner = key.split(".")
    for name in reversed(inner):
        value = {name: value}
    return {first: value}
