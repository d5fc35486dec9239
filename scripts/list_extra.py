"""Prints the requirements of one extra, with those of the extras that it includes."""

import sys
import tomllib
from pathlib import Path


def requirements(extras: dict[str, list[str]], name: str) -> list[str]:
    found = []
    for requirement in extras[name]:
        if requirement.startswith("ctxsvc["):
            for included in requirement.removeprefix("ctxsvc[").removesuffix("]").split(","):
                found += requirements(extras, included)
        else:
            found.append(requirement)
    return found


project = tomllib.loads(Path("pyproject.toml").read_text())["project"]
print(*requirements(project["optional-dependencies"], sys.argv[1]), sep="\n")
