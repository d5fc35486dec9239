"""Sample files, and the command as a process."""

import json
import sys
from pathlib import Path

from ctxsvc.cli.commands.demo_samples import MESSAGES

COMMAND = [sys.executable, "-m", "ctxsvc"]
HOSTILE = '</p><script>alert("x")</script>[bold]\x1b[2J\u202e é中'
LONG_RESULT = [
    *MESSAGES,
    {"role": "assistant", "tool_calls": [{**MESSAGES[2]["tool_calls"][0], "id": "c2"}]},
    {"role": "tool", "tool_call_id": "c2", "content": "a line of the log\n" * 400},
]


def write(name, value):
    path = Path(name)
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_text(value if isinstance(value, str) else json.dumps(value), encoding="utf-8")
    return name


def write_prompts(folder):
    write(f"{folder}/tone.md", "---\nalwaysApply: true\n---\nBe brief.\n")
    write(f"{folder}/refunds.md", "About refunds.\n\n# Invoices\nQuote the id.\n")
    write(f"{folder}/tax.md", f"About tax.\n\n# Invoices\nShow it.\n\n# Rates\n{'x ' * 5000}")
    write(f"{folder}/outages.md", "When a site is down.\n")
    return folder
