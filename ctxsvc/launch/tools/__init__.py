from ctxsvc.launch.tools.aider import Aider
from ctxsvc.launch.tools.base import Tool
from ctxsvc.launch.tools.claude import ClaudeCode
from ctxsvc.launch.tools.codex import Codex
from ctxsvc.launch.tools.gemini import GeminiCli
from ctxsvc.launch.tools.opencode import OpenCode

TOOLS: dict[str, type[Tool]] = {
    "claude": ClaudeCode,
    "codex": Codex,
    "gemini": GeminiCli,
    "opencode": OpenCode,
    "aider": Aider,
}
