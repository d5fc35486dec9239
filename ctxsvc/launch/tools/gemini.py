"""Gemini CLI. The environment overrides its .env file, and only a key uses the base URL."""

import os
import sys
from pathlib import Path

from ctxsvc.launch import settings_files as files
from ctxsvc.launch.arguments import first_used
from ctxsvc.launch.settings_files import Settings
from ctxsvc.launch.tools.base import GEMINI, Invocation, Tool

_BASE_URL = "GOOGLE_GEMINI_BASE_URL"
_USE_A_KEY = "choose a Gemini API key with its /auth command"
_OTHER_LOGINS = {
    "oauth-personal": "a login with Google",
    "vertex-ai": "Vertex AI",
    "cloud-shell": "Cloud Shell's login",
    "compute-default-credentials": "Google Cloud's login",
}
_LOGIN_SWITCHES = {
    "GOOGLE_GENAI_USE_GCA": "oauth-personal",
    "GOOGLE_GENAI_USE_VERTEXAI": "vertex-ai",
}
_SYSTEM_FOLDER = Path(
    "/Library/Application Support/GeminiCli" if sys.platform == "darwin" else "/etc/gemini-cli"
)


class GeminiCli(Tool):
    title = "Gemini CLI"
    install_command = "npm install -g @google/gemini-cli"

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        self._home = files.path_in("GEMINI_CLI_HOME", Path.home())
        # It takes nothing that concerns us from a folder that it does not trust.
        is_trusted = self._is_trusted(self._settings(with_project=False))
        settings = self._settings(with_project=is_trusted)
        self._variables = {**(self._dotenv(settings) if is_trusted else {}), **os.environ}
        switched = (kind for name, kind in _LOGIN_SWITCHES.items() if self._is_true(name))
        login = files.text_at(settings, "security", "auth", "selectedType")
        login = login or files.text_at(settings, "selectedAuthType") or next(switched, "")
        if login in _OTHER_LOGINS:
            why = f"it uses {_OTHER_LOGINS[login]}, which ignores {_BASE_URL}"
            raise self.refusal(why, _USE_A_KEY)
        if not (login or files.value_at(settings, "security", "auth", "useExternal")):
            self._refuse_implied_login()
        if self._uses_container(settings):
            raise self.refusal("its sandbox cannot reach loopback", "set GEMINI_SANDBOX=false")

    def upstream(self) -> str:
        return self._variables.get(_BASE_URL) or GEMINI

    def through(self, url: str, scratch: Path) -> Invocation:
        return Invocation(self.arguments, {_BASE_URL: url})

    def _refuse_implied_login(self) -> None:
        """Unattended, it takes a lone key for a login, but not once it has a base URL."""
        is_unattended = first_used(self.arguments, "-p", "--prompt") or not os.isatty(0)
        if (
            is_unattended
            and "GEMINI_API_KEY" in self._variables
            and _BASE_URL not in self._variables
        ):
            mend = "set security.auth.selectedType to gemini-api-key in ~/.gemini/settings.json"
            raise self.refusal("with a base URL it needs a login to be chosen", mend)

    def _is_true(self, name: str) -> bool:
        return self._variables.get(name) == "true"

    def _settings(self, with_project: bool) -> Settings:
        system = files.path_in("GEMINI_CLI_SYSTEM_SETTINGS_PATH", _SYSTEM_FOLDER / "settings.json")
        defaults = system.with_name("system-defaults.json")
        paths = [
            files.path_in("GEMINI_CLI_SYSTEM_DEFAULTS_PATH", defaults),
            self._home / ".gemini/settings.json",
            *([Path(".gemini/settings.json")] if with_project else []),
            system,
        ]
        return files.merged(*map(files.read_json, paths))

    def _is_trusted(self, settings: Settings) -> bool:
        if (
            os.environ.get("GEMINI_CLI_TRUST_WORKSPACE") == "true"
            or first_used(self.arguments, "--skip-trust")
            or files.value_at(settings, "security", "folderTrust", "enabled") is False
        ):
            return True
        rules = {
            Path(path).parent if rule == "TRUST_PARENT" else Path(path): rule
            for path, rule in files.read_json(self._home / ".gemini/trustedFolders.json").items()
        }
        nearest = next((rules[each] for each in files.folders_upward() if each in rules), None)
        return nearest in ("TRUST_FOLDER", "TRUST_PARENT")

    def _dotenv(self, settings: Settings) -> dict[str, str]:
        """It reads only the nearest one."""
        skips_local = first_used(self.arguments, "--ignore-env") or files.value_at(
            settings, "advanced", "ignoreLocalEnv"
        )
        for folder in (*files.folders_upward(), self._home):
            plain = [] if skips_local and folder != self._home else [folder / ".env"]
            for path in filter(os.path.exists, [folder / ".gemini/.env", *plain]):
                return files.read_dotenv(path)
        return {}

    def _uses_container(self, settings: Settings) -> bool:
        asked = files.value_at(settings, "tools", "sandbox")
        if isinstance(asked, dict):
            asked = asked.get("enabled") and (asked.get("command") or True)
        has_flag = bool(first_used(self.arguments, "-s", "--sandbox"))
        asked = self._variables.get("GEMINI_SANDBOX") or asked or has_flag
        if files.is_on(asked):
            return sys.platform != "darwin"  # There it is no container.
        return asked in ("docker", "podman", "runsc", "lxc")
