"""Aider gives the model no tools. Each step is a message from the user, and edits come as text."""

from clients import job
from clients.packages import Package
from clients.provider.api import Prompt, Reply
from clients.provider.openai_chat import OpenAIChat
from clients.tools.base import MADE_UP_KEY, Tool, Turn, request

_FILES_IN_CHAT = 16
_FLAGS = [
    "--yes-always",
    "--no-check-update",
    "--no-analytics",
    "--no-show-release-notes",
    "--no-pretty",
    "--no-fancy-input",
    "--no-auto-commits",
    "--no-dirty-commits",
    "--no-auto-lint",
    "--no-gitignore",
    "--map-tokens=0",
]


class Aider(Tool):
    name = "aider"
    title = "Aider"
    package = Package("pypi", "aider-chat", "0.86.2", "aider")
    api = OpenAIChat
    model = "gpt-4.1"
    window = 1_000_000
    skill_path = "CONVENTIONS.md"
    summary_phrase = "summarize this partial conversation"
    small_window = 16_000  # of past messages alone
    sends = ("task", "skill")

    def configure(self, url: str) -> dict[str, str]:
        return {
            "OPENAI_API_BASE": f"{url}/v1",
            "OPENAI_API_KEY": MADE_UP_KEY,
            "LITELLM_LOCAL_MODEL_COST_MAP": "True",
            "PYTHONHASHSEED": "0",  # It lists the files in the order of a set.
        }

    def turn(self, is_first: bool, steps: int) -> Turn:
        # By default it summarizes in a thread, so that no two runs would send the same requests.
        history = f"--max-chat-history-tokens={self.compact_at or self.window}"
        arguments = [*_FLAGS, history, "--model", self.model, "--read", self.skill_path]
        arguments += [job.module_path(number) for number in range(_FILES_IN_CHAT)]
        messages = [request(is_first), *(f"Take step {step + 1}" for step in range(1, steps))]
        resuming = [] if is_first else ["--restore-chat-history"]
        return Turn(arguments + resuming, "".join(f"{message}\n" for message in messages))

    def is_side_request(self, prompt: Prompt) -> bool:
        return False

    def read(self, path: str) -> Reply:
        """The model cannot ask for a file, so it quotes from one."""
        opening = self.job.files()[path].split("\n\n")[:12]
        return Reply("These functions matter most:\n\n" + "\n\n".join(opening))

    def write(self, path: str, text: str) -> Reply:
        return Reply(f"\n{path}\n```python\n<<<<<<< SEARCH\n=======\n{text}>>>>>>> REPLACE\n```")
