"""Gives `ctxsvc replay` the log that a tool wrote."""

import subprocess
import sys
from pathlib import Path

from clients.tools.base import Tool


def replay(tool: type[Tool], kept: Path) -> str | None:
    """Leaves the output in the run's folder, and gives what went wrong, if anything did."""
    if tool.log_folder is None:
        return None
    command = [sys.executable, "-m", "ctxsvc", "replay", str(kept / "home" / tool.log_folder)]
    done = subprocess.run(command, capture_output=True, text=True)
    (kept / "replay.txt").write_text(done.stdout + done.stderr)
    if done.returncode:
        return f"its log could not be replayed: {done.stderr.strip()}"
    if not all(word in done.stdout for word in ("lossless", "careful", "bold", "$")):
        return "the replay of its log does not compare the levels in money"
    return None
