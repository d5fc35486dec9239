"""What launching needs to know of a coding tool."""

from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from ctxsvc.errors import InvalidArgument
from ctxsvc.launch.arguments import first_used

ANTHROPIC = "https://api.anthropic.com"
OPENAI = "https://api.openai.com/v1"
GEMINI = "https://generativelanguage.googleapis.com"
OPENROUTER = "https://openrouter.ai/api/v1"


class Invocation(NamedTuple):
    arguments: list[str]
    variables: dict[str, str]  # on top of the user's environment


class Tool(ABC):
    """Making one reads the tool's settings, and refuses a set-up that would bypass the proxy."""

    title: ClassVar[str]
    install_command: ClassVar[str]
    # The path that its base URL needs, if --upstream names only a host.
    api_path: str = ""

    def __init__(self, arguments: list[str]) -> None:
        self.arguments = arguments

    @abstractmethod
    def upstream(self) -> str:
        """The base URL that it would use by itself. Not asked if the user names one."""

    @abstractmethod
    def through(self, url: str, scratch: Path) -> Invocation:
        """How to run it with `url` as its base URL. `scratch` is a private, temporary folder."""

    def refusal(self, why: str, mend: str = "run it without ctxsvc launch") -> InvalidArgument:
        return InvalidArgument(f"{self.title} cannot go through the proxy, since {why}; {mend}")

    def refuse_options(self, why: str, *names: str) -> None:
        if name := first_used(self.arguments, *names):
            raise self.refusal(f"with {name} {why}", "leave that out")

    def unknown_upstream(self, why: str) -> InvalidArgument:
        return self.refusal(why, "put --upstream URL before the tool's name")
