"""Stands on PATH under a tool's name, and puts the tap between the tool and its proxy.

Wherever `ctxsvc launch` wrote the proxy's address, it writes the tap's. So the tool is still led by
the variable, option or file that `launch` chose, and one that it ignored would bypass the tap.
"""

import os
import re
import sys
from pathlib import Path

_LOOPBACK_URL = re.compile(r"http://127\.0\.0\.1:\d+")


def main(program: str, provider: str, tap: str, proxy_file: str, *arguments: str) -> None:
    def replaced(found: re.Match[str]) -> str:
        if found[0] == provider:
            return provider
        Path(proxy_file).write_text(found[0])
        return tap

    def tapped(text: str) -> str:
        return _LOOPBACK_URL.sub(replaced, text)

    for file in Path(os.environ["TMPDIR"]).glob("ctxsvc-*/*"):
        file.write_text(tapped(file.read_text()))
    environment = {name: tapped(value) for name, value in os.environ.items()}
    del environment["PYTHONPATH"]  # It was for ctxsvc.
    os.execve(program, [program, *map(tapped, arguments)], environment)


if __name__ == "__main__":
    main(*sys.argv[1:])
