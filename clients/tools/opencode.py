import json

from clients.job import SKILL_NAME
from clients.packages import Package
from clients.provider.anthropic import Anthropic
from clients.provider.api import Call, Json, Reply
from clients.tools.base import MADE_UP_KEY, Tool, Turn, request, write_file

_TURNED_OFF = ("AUTOUPDATE", "MODELS_FETCH", "DEFAULT_PLUGINS", "LSP_DOWNLOAD")


class OpenCode(Tool):
    name = "opencode"
    title = "OpenCode"
    package = Package("npm", "opencode-ai", "1.19.5", "opencode")
    api = Anthropic
    model = "claude-sonnet-5-5"
    window = 1_000_000
    skill_path = f".opencode/skills/{SKILL_NAME}/SKILL.md"
    summary_phrase = "anchored summary"

    def configure(self, url: str) -> dict[str, str]:
        provider: Json = {"options": {"baseURL": f"{url}/v1"}}
        if self.compact_at:
            limit = {"context": self.compact_at + 32_000, "output": 32_000}
            provider["models"] = {self.model: {"limit": limit}}
        settings = {
            "model": f"anthropic/{self.model}",
            "provider": {"anthropic": provider},
            "autoupdate": False,
            "share": "disabled",
            "lsp": False,
            "snapshot": False,  # It would run git several times at every step.
        }
        write_file(self.home / ".config/opencode/opencode.json", json.dumps(settings))
        switches = {f"OPENCODE_DISABLE_{feature}": "1" for feature in _TURNED_OFF}
        return switches | {"ANTHROPIC_API_KEY": MADE_UP_KEY}

    def turn(self, is_first: bool, steps: int) -> Turn:
        return Turn(["run", *([] if is_first else ["--continue"]), request(is_first)])

    def read(self, path: str) -> Reply:
        return Reply(call=Call("read", {"filePath": str(self.project / path)}))

    def write(self, path: str, text: str) -> Reply:
        return Reply(call=Call("write", {"filePath": str(self.project / path), "content": text}))

    def load_skill(self) -> list[Call]:
        return [Call("skill", {"name": SKILL_NAME})]

    def list_tasks(self, items: list[str]) -> list[Call]:
        todos = [{"content": item, "status": "pending", "priority": "high"} for item in items]
        return [Call("todowrite", {"todos": todos})]

    def delegate(self, brief: str) -> list[Call]:
        task = {"description": "Audit a module", "prompt": brief, "subagent_type": "general"}
        return [Call("task", task)]
