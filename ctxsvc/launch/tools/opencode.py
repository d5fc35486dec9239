"""OpenCode. OPENCODE_CONFIG_CONTENT overrides all of its settings but an administrator's."""

import json
import os
import re
import sys
from pathlib import Path
from urllib.parse import urlsplit

from ctxsvc.launch import settings_files as files
from ctxsvc.launch.arguments import last_value
from ctxsvc.launch.settings_files import Settings
from ctxsvc.launch.tools.base import ANTHROPIC, GEMINI, OPENAI, OPENROUTER, Invocation, Tool

_INLINE = "OPENCODE_CONFIG_CONTENT"
# Each provider's base URL, and the variable that holds its key.
_PROVIDERS = {
    "anthropic": (f"{ANTHROPIC}/v1", "ANTHROPIC_API_KEY"),
    "openai": (OPENAI, "OPENAI_API_KEY"),
    "google": (f"{GEMINI}/v1beta", "GOOGLE_GENERATIVE_AI_API_KEY"),
    "openrouter": (OPENROUTER, "OPENROUTER_API_KEY"),
    "opencode": ("https://opencode.ai/zen/v1", "OPENCODE_API_KEY"),
}
_URL_VARIABLES = {"anthropic": "ANTHROPIC_BASE_URL", "openai": "OPENAI_BASE_URL"}
_CLOUDS = {"amazon-bedrock": "Amazon Bedrock", "google-vertex": "Vertex AI"}
_MANAGED_FOLDER = Path(
    "/Library/Application Support/opencode" if sys.platform == "darwin" else "/etc/opencode"
)


class OpenCode(Tool):
    title = "OpenCode"
    install_command = "npm install -g opencode-ai"

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        self.refuse_options("another process calls the model", "attach", "--attach")
        self._inline = files.parse_json(os.environ.get(_INLINE, ""), _INLINE)
        managed = _settings_in(_MANAGED_FOLDER)
        self._settings = files.merged(*self._layers(), self._inline, managed)
        logins = files.read_json(_xdg("DATA", ".local/share") / "auth.json")
        self._provider = name = self._first_provider(logins)
        self._key = "provider", name, "options", "baseURL"
        self._usual = _PROVIDERS[name][0] if name in _PROVIDERS else ""
        self.api_path = urlsplit(self._usual).path
        for prefix, cloud in _CLOUDS.items():
            if name.startswith(prefix):
                raise self.refusal(f"it uses {cloud}")
        if name != "anthropic" and files.text_at(logins, name, "type") == "oauth":
            raise self.refusal(f"its login to {name} chooses its own host", "use an API key")
        if files.value_at(managed, *self._key):
            raise self.refusal(f"the managed settings in {_MANAGED_FOLDER} fix its base URL")

    def upstream(self) -> str:
        url = (
            _expanded(files.text_at(self._settings, *self._key))
            or _expanded(files.text_at(self._settings, "provider", self._provider, "api"))
            or os.environ.get(_URL_VARIABLES.get(self._provider, ""))
            or self._usual
        )
        if not url:
            raise self.unknown_upstream(f"the base URL of {self._provider} is not known")
        return url

    def through(self, url: str, scratch: Path) -> Invocation:
        ours = {"provider": {self._provider: {"options": {"baseURL": url}}}}
        return Invocation(self.arguments, {_INLINE: json.dumps(files.merged(self._inline, ours))})

    def _layers(self) -> list[Settings]:
        home = _xdg("CONFIG", ".config")
        layers = [files.read_json(home / "config.json"), _settings_in(home)]
        if named := os.environ.get("OPENCODE_CONFIG"):
            layers.append(files.read_json(Path(named)))
        project = self._project_folders()
        folders = [*reversed(project), *(each / ".opencode" for each in (*project, Path.home()))]
        if named := os.environ.get("OPENCODE_CONFIG_DIR"):
            folders.append(Path(named))
        return [*layers, *map(_settings_in, folders)]

    def _project_folders(self) -> list[Path]:
        """From the one that it works in up to the root of its repository."""
        if files.is_on(os.environ.get("OPENCODE_DISABLE_PROJECT_CONFIG")):
            return []
        named = last_value(self.arguments, "--dir") or next(
            filter(os.path.isdir, self.arguments[:1]), "."
        )
        start, folders = Path(named).resolve(), []
        for folder in (start, *start.parents):
            folders.append(folder)
            if os.path.exists(folder / ".git"):
                break
        return folders

    def _first_provider(self, logins: Settings) -> str:
        """That of the model with which it starts."""
        agent = last_value(self.arguments, "--agent") or self._settings.get("default_agent")
        model = (
            last_value(self.arguments, "-m", "--model")
            or files.text_at(self._settings, "agent", str(agent or "build"), "model")
            or files.text_at(self._settings, "model")
        )
        if model:
            return _expanded(model).partition("/")[0]
        state = files.read_json(_xdg("STATE", ".local/state") / "model.json")
        if recent := files.text_at(state, "recent", 0, "providerID"):
            return recent
        with_keys = {name for name, (_, key) in _PROVIDERS.items() if os.environ.get(key)}
        ready = set(files.table_at(self._settings, "provider")) or {*logins, *with_keys}
        if len(ready) != 1:
            raise self.refusal("its provider cannot be told", "give it --model PROVIDER/MODEL")
        return ready.pop()


def _xdg(kind: str, default: str) -> Path:
    return files.path_in(f"XDG_{kind}_HOME", Path.home() / default) / "opencode"


def _settings_in(folder: Path) -> Settings:
    names = "opencode.json", "opencode.jsonc"
    return files.merged(*(files.read_json(folder / name) for name in names))


def _expanded(text: str) -> str:
    return re.sub(r"\{env:(\w+)\}", lambda found: os.environ.get(found[1], ""), text)
