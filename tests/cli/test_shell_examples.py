"""Runs the `sh` examples in the pages about the command, except those marked as not run."""

import re
import shlex
from pathlib import Path

import pytest

import ctxsvc
from ctxsvc.testing import Server
from tests.batch.card_samples import sample, save
from tests.cli.files import MESSAGES, write

DOCS = Path(__file__).parents[2] / "docs"
EXAMPLE = re.compile(r"(?<!<!-- not run -->\n)^```sh\n(.*?)^```\n", re.M | re.S)
COMMANDS = [
    shlex.split(line, comments=True)
    for page in ("cli.md", "batch.md", "replay.md")
    for block in EXAMPLE.findall((DOCS / page).read_text())
    for line in block.replace("\\\n", "").splitlines()
]


@pytest.fixture(scope="module")
def stocked_server():
    """Not the shared one, where the Python examples use the same names."""
    with Server() as server, server.client() as client:
        client.session("chat-1").append(MESSAGES)
        client.library("team").put([ctxsvc.Prompt("refunds", "In 30 days.", summary="Billing")])
        client.cards("user-7").put([ctxsvc.Card("plan", "Pays for the team plan by card.")])
        yield server


@pytest.mark.parametrize("command", list(filter(None, COMMANDS)), ids=" ".join)
def test_an_example_runs_with_no_warning(cli, stocked_server, monkeypatch, command):
    monkeypatch.setenv("CTXSVC_SERVER", stocked_server.address)
    write("chat.json", MESSAGES)
    Path("exports").mkdir()
    for name in ("cards.csv", "cards.parquet", "exports/part.parquet"):
        save(sample(60), Path(name))

    program, *arguments = command
    assert program == "ctxsvc"
    printed = cli("", *arguments)
    assert printed.out
    assert printed.err == ""
    if "--json" in arguments:
        assert printed.json
    for option in {"--output", "--html"}.intersection(arguments):
        assert Path(arguments[arguments.index(option) + 1]).stat().st_size
