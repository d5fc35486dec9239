"""Installs a tool into the scratch folder. A copy elsewhere on the machine is never used."""

import shutil
import subprocess
import sys
from dataclasses import dataclass
from pathlib import Path
from typing import Literal


@dataclass(frozen=True)
class Package:
    registry: Literal["npm", "pypi"]
    name: str
    version: str
    command: str

    def program(self, scratch: Path) -> Path:
        programs = "node_modules/.bin" if self.registry == "npm" else "bin"
        return self._folder(scratch) / programs / self.command

    def install(self, scratch: Path) -> None:
        folder = self._folder(scratch)
        stamp = folder / f"installed-{self.version}"
        if stamp.exists():
            return
        print(f"Installing {self.name} {self.version} in {folder}", file=sys.stderr)
        shutil.rmtree(folder, ignore_errors=True)
        folder.mkdir(parents=True)
        if self.registry == "npm":
            wanted = f"{self.name}@{self.version}"
            _run("npm", "install", "--no-audit", "--no-fund", "--prefix", folder, wanted)
        else:
            _run(sys.executable, "-m", "venv", folder)
            wanted = f"{self.name}=={self.version}"
            _run(folder / "bin/pip", "install", "--quiet", "--no-compile", wanted)
        stamp.touch()

    def _folder(self, scratch: Path) -> Path:
        return scratch / "tools" / self.command


def _run(*command: str | Path) -> None:
    if subprocess.run(command, stdout=sys.stderr).returncode:
        sys.exit(f"This failed: {' '.join(map(str, command))}")
