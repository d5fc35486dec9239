import json

import tomlkit

from clients.job import SKILL_NAME
from clients.packages import Package
from clients.provider.api import Call, Json, Reply
from clients.provider.openai_responses import OpenAIResponses
from clients.tools.base import MADE_UP_KEY, Tool, Turn, request, write_file


class Codex(Tool):
    name = "codex"
    title = "Codex"
    package = Package("npm", "@openai/codex", "0.177.4", "codex")
    api = OpenAIResponses
    model = "gpt-6.3-astra"
    window = 922_000
    skill_path = f".agents/skills/{SKILL_NAME}/SKILL.md"
    summary_phrase = "CONTEXT CHECKPOINT COMPACTION"
    log_folder = ".codex/sessions"

    def configure(self, url: str) -> dict[str, str]:
        provider = {
            "name": "stand-in",
            "base_url": f"{url}/v1",
            "env_key": "OPENAI_API_KEY",
            "wire_api": "responses",
            "supports_websockets": False,
        }
        settings: Json = {
            "model": self.model,
            "model_provider": "stand-in",
            "model_providers": {"stand-in": provider},
            "approval_policy": "never",
            "sandbox_mode": "workspace-write",
            "check_for_update_on_startup": False,
            "analytics": {"enabled": False},
            "features": {"plugins": False},
            "tools": {"update_plan": {"enabled": True}},
        }
        if self.compact_at:
            settings["model_auto_compact_token_limit"] = self.compact_at
        write_file(self.home / ".codex/config.toml", tomlkit.dumps(settings))
        return {"OPENAI_API_KEY": MADE_UP_KEY}

    def turn(self, is_first: bool, steps: int) -> Turn:
        return Turn(["exec", *([] if is_first else ["resume", "--last"]), request(is_first)])

    def read(self, path: str) -> Reply:
        return Reply(call=_cat(path))

    def write(self, path: str, text: str) -> Reply:
        added = "".join(f"+{line}\n" for line in text.splitlines())
        patch = f"*** Begin Patch\n*** Add File: {path}\n{added}*** End Patch"
        return Reply(call=Call("exec", f"text(await tools.apply_patch({json.dumps(patch)}))"))

    def load_skill(self) -> list[Call]:
        return [_cat(self.skill_path)]

    def list_tasks(self, items: list[str]) -> list[Call]:
        plan = {"plan": [{"step": item, "status": "pending"} for item in items]}
        return [Call("exec", f"text(await tools.update_plan({json.dumps(plan)}))")]

    def delegate(self, brief: str) -> list[Call]:
        task = {"task_name": "audit", "message": brief, "fork_turns": "none"}
        return [Call("spawn_agent", task, "collaboration"), Call("wait_agent", {}, "collaboration")]


def _cat(path: str) -> Call:
    command = json.dumps({"cmd": f"cat {path}", "login": False})
    return Call("exec", f"text((await tools.exec_command({command})).output)")
