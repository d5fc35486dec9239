"""Runs the examples in the docs. A `text` block straight after a `python` one is its output.

A guide is followed from top to bottom, so its `sh` blocks are run too.
"""

import os
import re
import subprocess
import sys
from pathlib import Path

import pytest

from ctxsvc.base.addresses import DEFAULT_ADDRESS
from ctxsvc.testing import Server

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").rglob("*.md"))]
GUIDES = sorted((ROOT / "docs/guides").glob("*.md"))
EXAMPLE = re.compile(
    r"(?<!<!-- not run -->\n)^```(python|sh)\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S
)
SHELL_SETUP = """
ctxsvc() { "$PYTHON" -m ctxsvc "$@"; }
curl() { command curl --silent --show-error --fail --noproxy '*' "$@"; }
"""


def name_of(page):
    return str(page.relative_to(ROOT))


def examples_of(page):
    found = EXAMPLE.findall(page.read_text())
    return [example for example in found if example[0] == "python" or page in GUIDES]


def run_in_shell(code, server):
    code = code.replace("http://127.0.0.1:8080", server.url)
    environment = os.environ | {"PYTHON": sys.executable, "CTXSVC_SERVER": server.address}
    done = subprocess.run(
        ["sh", "-ec", SHELL_SETUP + code], env=environment, capture_output=True, text=True
    )
    assert (done.returncode, done.stderr) == (0, ""), code


@pytest.fixture
def pages_server(page, server, tmp_path):
    """A guide has its own, started as the guides say."""
    if page not in GUIDES:
        yield server
        return
    with Server(http="127.0.0.1:0", store=f"sqlite:///{tmp_path}/ctxsvc.db") as own:
        yield own


@pytest.mark.parametrize("page", list(filter(examples_of, PAGES)), ids=name_of)
def test_a_pages_examples_run_and_print_what_it_shows(
    page, pages_server, capsys, monkeypatch, tmp_path
):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    names = {"__name__": "example"}
    for language, code, shown in examples_of(page):
        if language == "sh":
            run_in_shell(code, pages_server)
            continue
        exec(compile(code.replace(DEFAULT_ADDRESS, pages_server.address), page.name, "exec"), names)
        assert capsys.readouterr().out == shown


@pytest.mark.parametrize("page", PAGES, ids=name_of)
def test_a_pages_links_lead_somewhere(page):
    prose = re.sub(r"```.*?```|`[^`]*`", "", page.read_text(), flags=re.S)
    for path, anchor in re.findall(r"\]\((?!https?:)([^)#]*)#?([^)]*)\)", prose):
        target = page.parent / path if path else page
        assert target.exists(), path
        if anchor:
            headings = re.findall(r"^#+ (.*)", target.read_text(), re.M)
            assert anchor in {re.sub(r"[^\w -]", "", h).lower().replace(" ", "-") for h in headings}


def test_the_readme_lists_every_page():
    readme = PAGES[0].read_text()
    assert [name for name in map(name_of, PAGES[1:]) if f"({name})" not in readme] == []


def test_the_example_agent_remembers_through_a_restart_and_fetches_what_was_cut():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/agent.py"], capture_output=True, text=True
    )
    assert done.stdout.startswith("200 turns, 700 messages stored, 50 answered from cards"), (
        done.stderr
    )
    assert re.search(r"fetching [1-9] pages of what was cut: A1008 weighed 3104 g", done.stdout)
    assert int(re.search(r"was ([\d,]+)", done.stdout)[1].replace(",", "")) <= 7800
