"""Runs the examples in the docs. A `text` block straight after a `python` one is its output."""

import re
import subprocess
import sys
from pathlib import Path

import pytest

from ctxsvc.base.addresses import DEFAULT_ADDRESS

ROOT = Path(__file__).parents[1]
PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", *sorted((ROOT / "docs").glob("*.md"))]
EXAMPLE = re.compile(
    r"(?<!<!-- not run -->\n)^```python\n(.*?)^```\n(?:\n```text\n(.*?)^```\n)?", re.M | re.S
)


@pytest.mark.parametrize(
    "page", [page for page in PAGES if EXAMPLE.search(page.read_text())], ids=lambda page: page.name
)
def test_a_pages_examples_run_and_print_what_it_shows(page, server, capsys, monkeypatch, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("LANGSMITH_TRACING", "false")
    names = {"__name__": "example"}
    for code, shown in EXAMPLE.findall(page.read_text()):
        exec(compile(code.replace(DEFAULT_ADDRESS, server.address), page.name, "exec"), names)
        assert capsys.readouterr().out == shown


@pytest.mark.parametrize("page", PAGES, ids=lambda page: page.name)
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
    assert [page.name for page in PAGES[1:] if f"({page.relative_to(ROOT)})" not in readme] == []


def test_the_example_agent_remembers_through_a_restart_and_fetches_what_was_cut():
    done = subprocess.run(
        [sys.executable, ROOT / "examples/agent.py"], capture_output=True, text=True
    )
    assert done.stdout.startswith("200 turns, 700 messages stored, 50 answered from cards"), (
        done.stderr
    )
    assert re.search(r"fetching [1-9] pages of what was cut: A1008 weighed 3104 g", done.stdout)
    assert int(re.search(r"was ([\d,]+)", done.stdout)[1].replace(",", "")) <= 7800
