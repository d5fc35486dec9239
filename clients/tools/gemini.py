import json

from clients.job import SKILL_NAME
from clients.packages import Package
from clients.provider.api import Call, Json, Reply
from clients.provider.gemini import Gemini
from clients.tools.base import MADE_UP_KEY, Tool, Turn, request, write_file


class GeminiCli(Tool):
    name = "gemini"
    title = "Gemini CLI"
    package = Package("npm", "@google/gemini-cli", "0.72.0", "gemini")
    api = Gemini
    model = "gemini-3.1-pro-preview"
    window = 1_048_576
    skill_path = f".gemini/skills/{SKILL_NAME}/SKILL.md"
    summary_phrase = "<state_snapshot>"
    log_folder = ".gemini/tmp"
    sends = ("task", "skill", "report")  # It offers a task list only to Gemini 2.

    def configure(self, url: str) -> dict[str, str]:
        settings: Json = {
            "security": {"auth": {"selectedType": "gemini-api-key"}},
            "privacy": {"usageStatisticsEnabled": False},
            "telemetry": {"enabled": False},
            "general": {"enableAutoUpdate": False, "enableAutoUpdateNotification": False},
            # Its check for loops opens with a call, which the stand-in refuses by any route.
            "model": {"disableLoopDetection": True},
        }
        if self.compact_at:
            settings["model"]["compressionThreshold"] = self.compact_at / self.window
        write_file(self.home / ".gemini/settings.json", json.dumps(settings))
        return {
            "GOOGLE_GEMINI_BASE_URL": url,
            "GEMINI_API_KEY": MADE_UP_KEY,
            "GEMINI_CLI_TRUST_WORKSPACE": "true",
        }

    def turn(self, is_first: bool, steps: int) -> Turn:
        arguments = ["-p", request(is_first), "--model", self.model, "--approval-mode", "yolo"]
        return Turn(arguments if is_first else [*arguments, "--resume", "latest"])

    def read(self, path: str) -> Reply:
        return Reply(call=Call("read_file", {"file_path": path}))

    def write(self, path: str, text: str) -> Reply:
        return Reply(call=Call("write_file", {"file_path": path, "content": text}))

    def report(self, text: str) -> Reply:
        return Reply(call=Call("complete_task", {"result": {"response": text}}))

    def load_skill(self) -> list[Call]:
        return [Call("activate_skill", {"name": SKILL_NAME})]

    def delegate(self, brief: str) -> list[Call]:
        return [Call("invoke_agent", {"agent_name": "generalist", "prompt": brief})]
