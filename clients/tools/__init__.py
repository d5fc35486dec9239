from clients.tools.aider import Aider
from clients.tools.base import Tool
from clients.tools.claude import ClaudeCode
from clients.tools.codex import Codex
from clients.tools.gemini import GeminiCli
from clients.tools.opencode import OpenCode

_ALL: list[type[Tool]] = [ClaudeCode, Codex, GeminiCli, OpenCode, Aider]
TOOLS = {tool.name: tool for tool in _ALL}
