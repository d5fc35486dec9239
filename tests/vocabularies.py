"""Tells which vocabularies a program has loaded, by whether using each takes more memory."""

import subprocess
import sys

import pytest

_THEN = """
import resource
from ctxsvc.adapters.models.tokenizers import ENCODINGS, openai_encoding

def resident():
    with open("/proc/self/statm") as pages:
        return int(pages.read().split()[1]) * resource.getpagesize()

for name in ENCODINGS:
    before = resident()
    openai_encoding(name).count("text")
    if resident() - before > 4 * 2**20:
        print(name)
"""


def left_to_load(program):
    if sys.platform != "linux":
        pytest.skip("reads /proc")
    return subprocess.check_output([sys.executable, "-c", program + _THEN], text=True).split()
