"""Narrows the surface to the names, arguments and flags that the user docs show.

At a release, `python -m tests.released.documented > tests/released/surface.txt` records them.
"""

import re
from pathlib import Path

from tests.released.surface import REQUIRED, surface

ROOT = Path(__file__).parents[2]
_NOT_FOR_USERS = "architecture.md", "benchmarks.md"
# The docs describe their arguments without showing a call.
_BUILT_BY_USERS = (
    *("AsyncClient", "CardSource", "Exposure", "Message"),
    *("Shares", "Summary", "ToolCall"),
)
_LINE = re.compile(r"(?P<path>\$[^(]*|[\w.]+)(?:\((?P<argument>[^)]*)\))?")


def shown_code(root):
    """The code blocks and code spans of a checkout's user docs."""
    pages = [*root.glob("README.md"), *root.glob("CHANGELOG.md"), *root.glob("docs/**/*.md")]
    text = "\n".join(page.read_text() for page in pages if page.name not in _NOT_FOR_USERS)
    return "\n".join(re.findall(r"```.*?```|`[^`]*`", text, re.S))


def documented(lines, code):
    """Goes by words, so an argument that the docs show for one call is held for every call."""
    words, flags = set(re.findall(r"\w+", code)), set(re.findall(r"(?<![\w-])--?\w[\w-]*", code))
    called, required = set(re.findall(r"(\w+)\(", code)), {s for s in lines if s.endswith(REQUIRED)}

    def is_shown(line):
        path, argument = _LINE.match(line).group("path", "argument")
        is_required = f"{path}({argument}){REQUIRED}" in required
        if path.startswith("$"):
            # docs/settings.md lists the flags of `serve` as settings, with underscores.
            is_setting = path == "$ ctxsvc serve" and _as_setting(argument or "") in words
            return not argument or argument[0] == "#" or argument in flags or is_setting
        name = path.rpartition(".")[2]
        is_class = name[0].isupper()
        if argument is None:
            # A class that the docs do not name is exported because a call takes or returns it.
            return is_class or name in words or name.startswith("__")
        if is_class and name not in called and name not in _BUILT_BY_USERS:
            return name.endswith("Options") and argument in words
        if not (is_class or name in words or name.startswith("__")):
            return False
        return argument in words or argument[0] in "#*" or is_required

    return list(filter(is_shown, lines))


def _as_setting(flag):
    return flag.removeprefix("--").replace("-", "_")


if __name__ == "__main__":
    print("\n".join(documented(surface(), shown_code(ROOT))))
