"""Aider. Its .env files override the environment, and --set-env overrides them."""

import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import urlsplit

from ctxsvc.launch import settings_files as files
from ctxsvc.launch.arguments import before_dashes, first_used, last_value, options
from ctxsvc.launch.tools.base import ANTHROPIC, GEMINI, OPENAI, OPENROUTER, Invocation, Tool


class _Provider(NamedTuple):
    url: str
    url_variables: tuple[str, ...]  # The first that is set wins.
    models: tuple[str, ...] = ()  # how the names and aliases that lack the provider's name begin


# In the order in which Aider looks for a key, when no model is named.
_PROVIDERS = {
    "openrouter": _Provider(OPENROUTER, ("OPENROUTER_API_BASE",), ("quasar", "optimus")),
    "anthropic": _Provider(
        ANTHROPIC,
        ("ANTHROPIC_API_BASE", "ANTHROPIC_BASE_URL"),
        ("claude", "sonnet", "haiku", "opus"),
    ),
    "deepseek": _Provider(
        "https://api.deepseek.com/beta", ("DEEPSEEK_API_BASE",), ("deepseek", "r1")
    ),
    "openai": _Provider(
        OPENAI,
        ("OPENAI_BASE_URL", "OPENAI_API_BASE"),
        ("gpt", "chatgpt", "o1", "o3", "o4", "3", "4"),
    ),
    "gemini": _Provider(f"{GEMINI}/v1beta", ("GEMINI_API_BASE",), ("gemini", "flash")),
}
_CLOUDS = {"bedrock": "Amazon Bedrock", "vertex_ai": "Vertex AI"}
_MODEL_SWITCHES = ("--opus", "--sonnet", "--haiku", "--4", "--4o", "--4-turbo", "--deepseek")


class Aider(Tool):
    title = "Aider"
    install_command = "pip install aider-chat"

    def __init__(self, arguments: list[str]) -> None:
        super().__init__(arguments)
        named = last_value(arguments, "-c", "--config")
        paths = [Path(named)] if named else _search_path(".aider.conf.yml")
        self._settings = files.merged(*map(files.read_yaml, paths))
        self._variables = dict(os.environ)
        keys = Path.home() / ".aider/oauth-keys.env"
        self._from_files: dict[str, str] = {}
        for path in (keys, *_search_path(".env", self._option("env-file"))):
            self._from_files |= files.read_dotenv(path)
        self._variables |= self._from_files
        self._assigned = self._pairs("set-env", "=")
        self._variables |= self._assigned
        if url := self._option("openai-api-base"):
            self._variables["OPENAI_API_BASE"] = url
        model = self._model()
        self._provider = self._provider_of(model)
        self.api_path = urlsplit(self._provider.url).path
        self._refuse_fixed_url(model)

    def upstream(self) -> str:
        urls = map(self._variables.get, self._provider.url_variables)
        return next(filter(None, urls), self._provider.url)

    def through(self, url: str, scratch: Path) -> Invocation:
        variables = dict.fromkeys(self._provider.url_variables, url)
        deciding = self._provider.url_variables[0]
        if deciding not in self._from_files | self._assigned:
            return Invocation(self.arguments, variables)
        # A --set-env displaces those of its settings, so they go by the environment.
        at = len(before_dashes(self.arguments))
        arguments = [*self.arguments[:at], "--set-env", f"{deciding}={url}", *self.arguments[at:]]
        return Invocation(arguments, self._assigned | variables)

    def _values(self, name: str) -> list[str]:
        if given := [option.value for option in options(self.arguments, f"--{name}")]:
            return given
        variable = "AIDER_" + name.upper().replace("-", "_")
        value = self._variables.get(variable) or self._settings.get(name) or []
        return [str(each) for each in (value if isinstance(value, list) else [value])]

    def _option(self, name: str) -> str:
        return "".join(self._values(name)[-1:])

    def _pairs(self, name: str, separator: str) -> dict[str, str]:
        pairs = (each.partition(separator) for each in self._values(name))
        return {key.strip(): value.strip() for key, _, value in pairs if key.strip()}

    def _model(self) -> str:
        switch = first_used(self.arguments, *_MODEL_SWITCHES) or ""
        if model := self._option("model") or switch.removeprefix("--"):
            return self._pairs("alias", ":").get(model, model)
        keys = self._pairs("api-key", "=")
        for name in _PROVIDERS:
            has_key = self._variables.get(f"{name.upper()}_API_KEY")
            if has_key or name in keys or self._option(f"{name}-api-key"):
                return f"{name}/"
        raise self.refusal("its provider cannot be told", "give it --model")

    def _provider_of(self, model: str) -> _Provider:
        prefix, is_prefixed, _ = model.partition("/")
        for name, provider in _PROVIDERS.items():
            if prefix == name if is_prefixed else model.startswith(provider.models):
                return provider
        if prefix in _CLOUDS:
            raise self.refusal(f"it uses {_CLOUDS[prefix]}")
        mend = f"begin its name with one of {', '.join(f'{name}/' for name in _PROVIDERS)}"
        raise self.refusal(f"the base URL of the model {model} cannot be set", mend)

    def _refuse_fixed_url(self, model: str) -> None:
        for path in _search_path(".aider.model.settings.yml", self._option("model-settings-file")):
            for entry in files.read_yaml_list(path):
                applies = files.text_at(entry, "name") in (model, "aider/extra_params")
                if applies and {"api_base", "base_url"} & set(
                    files.table_at(entry, "extra_params")
                ):
                    mend = f"set {self._provider.url_variables[0]} instead"
                    raise self.refusal(f"{path} fixes the model's base URL", mend)


def _search_path(name: str, named: str = "") -> list[Path]:
    """Later files win."""
    root = files.repository_root()
    return [Path.home() / name, *([root / name] if root else []), Path(named or name)]
