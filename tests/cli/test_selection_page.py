"""The page that `ctxsvc select --html` writes."""

import base64
import hashlib
from html.parser import HTMLParser
from pathlib import Path

import pytest

from tests.cli.files import HOSTILE, LONG_RESULT, write


class Page(HTMLParser):
    def __init__(self, path):
        super().__init__()
        self.elements, self.texts = [], []
        self.feed(Path(path).read_text(encoding="utf-8"))

    def handle_starttag(self, tag, attributes):
        self.elements.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.texts.append((self.lasttag, data))

    def all(self, tag):
        return [attributes for name, attributes in self.elements if name == tag]


def page_with(cli, text):
    turns = [{"role": "user", "content": text}, {"role": "assistant", "content": text * 500}]
    file = write(text.replace("/", ""), turns)
    cli("select --html page.html", file, "--query", text, "--model", text)
    return Page("page.html")


def test_text_adds_no_element_or_attribute(cli):
    hostile, harmless = page_with(cli, HOSTILE), page_with(cli, "word " * 10)
    assert [(tag, list(named)) for tag, named in hostile.elements] == [
        (tag, list(named)) for tag, named in harmless.elements
    ]
    assert ("p", r'</p><script>alert("x")</script>[bold]\x1b[2J\u202e é中') in hostile.texts


def test_the_policy_allows_the_one_style_sheet_and_nothing_else(cli):
    page = page_with(cli, "word")
    [policy] = [each["content"] for each in page.all("meta") if "http-equiv" in each]
    style = next(text for tag, text in page.texts if tag == "style")
    digest = base64.b64encode(hashlib.sha256(style.encode()).digest()).decode()
    assert policy.split("; ")[:2] == ["default-src 'none'", f"style-src 'sha256-{digest}'"]
    assert not page.all("script")
    assert not any({"style", "src", "href"} & named.keys() for _, named in page.elements)


def test_it_has_every_fate_and_bars_that_are_full(cli):
    write("chat.json", LONG_RESULT)
    result = cli("select chat.json --max-tokens 400 --json --html page.html").json
    page, fates = Page("page.html"), [decision["fate"] for decision in result["decisions"]]
    assert [item["class"] for item in page.all("li")][-len(fates) :] == fates
    assert {box["id"] for box in page.all("input")} == {"kept", "shortened", "dropped"}
    widths = [float(shape["width"].rstrip("%")) for shape in page.all("rect")]
    assert sum(widths) == pytest.approx(200, abs=0.01)
    assert ("h3", "Sent as") in page.texts


def test_an_empty_conversation_has_a_page_too(cli):
    write("chat.json", {"messages": []})
    assert "<h1>Kept 0 of 0 messages</h1>" in cli("select chat.json --html -").out
