from clients.job import SKILL_NAME
from clients.packages import Package
from clients.provider.anthropic import Anthropic
from clients.provider.api import Call, Reply
from clients.tools.base import MADE_UP_KEY, Tool, Turn, request


class ClaudeCode(Tool):
    name = "claude"
    title = "Claude Code"
    package = Package("npm", "@anthropic-ai/claude-code", "2.1.358", "claude")
    api = Anthropic
    model = "claude-opus-5-6"
    window = 1_000_000
    skill_path = f".claude/skills/{SKILL_NAME}/SKILL.md"
    summary_phrase = "create a detailed summary of"
    small_window = 100_000  # the least that it takes
    log_folder = ".claude/projects"
    background_notice = "<status>completed</status>"

    def configure(self, url: str) -> dict[str, str]:
        environment = {
            "ANTHROPIC_BASE_URL": url,
            "ANTHROPIC_API_KEY": MADE_UP_KEY,
            "CLAUDE_CODE_ENABLE_TODO_TOOLS": "1",
            "CLAUDE_CODE_DISABLE_NONESSENTIAL_TRAFFIC": "1",
            "DISABLE_TELEMETRY": "1",
            "DISABLE_AUTOUPDATER": "1",
            "DISABLE_ERROR_REPORTING": "1",
        }
        if self.compact_at:
            environment["CLAUDE_CODE_AUTO_COMPACT_WINDOW"] = str(self.compact_at)
        return environment

    def turn(self, is_first: bool, steps: int) -> Turn:
        arguments = ["-p", request(is_first), "--model", self.model]
        arguments += ["--permission-mode", "acceptEdits", "--allowedTools", "Bash,Skill,Agent"]
        return Turn(arguments if is_first else [*arguments, "--continue"])

    def read(self, path: str) -> Reply:
        return Reply(call=Call("Read", {"file_path": str(self.project / path)}))

    def write(self, path: str, text: str) -> Reply:
        return Reply(call=Call("Write", {"file_path": str(self.project / path), "content": text}))

    def load_skill(self) -> list[Call]:
        return [Call("Skill", {"skill": SKILL_NAME})]

    def list_tasks(self, items: list[str]) -> list[Call]:
        return [
            Call("ToolSearch", {"query": "select:TaskCreate,TaskUpdate"}),
            *(Call("TaskCreate", {"subject": item, "description": "As it says"}) for item in items),
            Call("TaskUpdate", {"taskId": "1", "status": "in_progress"}),
        ]

    def delegate(self, brief: str) -> list[Call]:
        task = {"description": "Audit a module", "prompt": brief, "run_in_background": False}
        return [Call("Agent", task | {"subagent_type": "general-purpose"})]

    def run_in_background(self, command: str) -> list[Call]:
        # The wait makes the notice come at the same step of every run.
        return [
            Call("Bash", {"command": command, "run_in_background": True}),
            Call("Bash", {"command": "true && sleep 3"}),
        ]
