"""What the runs need to know of a coding tool: how to start it, and how a model drives it."""

import shutil
import subprocess
from abc import ABC, abstractmethod
from pathlib import Path
from typing import ClassVar, NamedTuple

from clients import job
from clients.packages import Package
from clients.provider.api import Api, Call, Prompt, Reply

MADE_UP_KEY = "made-up-key"
HELPERS = ("node", "git", "rg")  # programs that the tools run


class Turn(NamedTuple):
    arguments: list[str]
    typed: str = ""  # on standard input


class Tool(ABC):
    name: ClassVar[str]
    title: ClassVar[str]
    package: ClassVar[Package]
    api: ClassVar[type[Api]]
    model: ClassVar[str]
    window: ClassVar[int]  # the most input that the model takes
    skill_path: ClassVar[str]
    summary_phrase: ClassVar[str]  # a few words that only its request to compact has
    small_window: ClassVar[int] = 60_000  # tokens at which it compacts, in a job that outgrows them
    log_folder: ClassVar[str | None] = None  # in its home, if `ctxsvc replay` reads its logs
    sends: ClassVar[tuple[str, ...]] = ("task", "skill", "list", "report")
    background_notice: ClassVar[str | None] = None  # a few words of it

    def __init__(self, work: job.Job, scratch: Path, folder: Path) -> None:
        self.job, self.scratch, self.folder = work, scratch, folder
        self.home, self.project = folder / "home", folder / "project"
        self.compact_at = self.small_window if work.compacts else None

    def prepare(self, url: str) -> dict[str, str]:
        """Makes the project and an empty home, and gives the tool's whole environment."""
        for path, text in (self.job.files() | {self.skill_path: job.skill_file()}).items():
            write_file(self.project / path, text)
        temporary = self.folder / "tmp"
        self.home.mkdir()
        temporary.mkdir()
        helpers = [str(Path(found).parent) for name in HELPERS if (found := shutil.which(name))]
        path = ":".join([*helpers, "/usr/bin", "/bin"])
        bare = {"HOME": str(self.home), "TMPDIR": str(temporary), "PATH": path}
        # A repository of its own keeps the tool from looking at one that holds the scratch folder.
        subprocess.run(["git", "init", "--quiet"], cwd=self.project, env=bare, check=True)
        return bare | self.configure(url)

    @abstractmethod
    def configure(self, url: str) -> dict[str, str]:
        """Writes the tool's settings, and gives its own environment variables."""

    @abstractmethod
    def turn(self, is_first: bool, steps: int) -> Turn: ...

    def asks_for_summary(self, prompt: Prompt) -> bool:
        return prompt.holds(self.summary_phrase)

    def is_side_request(self, prompt: Prompt) -> bool:
        return not prompt.has_tools

    @abstractmethod
    def read(self, path: str) -> Reply: ...

    @abstractmethod
    def write(self, path: str, text: str) -> Reply: ...

    def report(self, text: str) -> Reply:
        """How a sub-agent ends."""
        return Reply(text)

    # Each call below is one step. A tool that lacks the feature has none.

    def load_skill(self) -> list[Call]:
        return []

    def list_tasks(self, items: list[str]) -> list[Call]:
        return []

    def delegate(self, brief: str) -> list[Call]:
        return []

    def run_in_background(self, command: str) -> list[Call]:
        return []


def request(is_first: bool) -> str:
    """What the user says at the start of a turn."""
    return ". ".join(job.TASK) if is_first else job.FOLLOW_UP


def write_file(path: Path, text: str) -> None:
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(text)
