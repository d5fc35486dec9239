"""What the commands show of the agent strategy, and fetching what it cut."""

import re
import sys

import pytest

import ctxsvc
from ctxsvc.cli.views.explanation import REASONS
from ctxsvc.history.handles import of_text
from tests.agent_runs import FACT, NOTE, QUERY, RECALLED, handles_in, listing, places_of, run
from tests.cli.files import HOSTILE, write
from tests.cli.test_selection_page import Page

AGENT = "--strategy agent --max-tokens 4000 --option agent.refill=0.8"
ASKED = {"strategy": "agent", "max_tokens": 4000, "options": ctxsvc.AgentOptions(refill=0.8)}
MESSAGES = run()


@pytest.fixture
def expected():
    write("chat.json", MESSAGES)
    return ctxsvc.select(MESSAGES, query=QUERY, **ASKED)


def labels_of(selection, **kinds):
    """For each message to send, its index, or the kind of an added one."""
    labels = list(map(str, selection.kept))
    kinds = {"note": NOTE, "recalled": RECALLED} | kinds
    found = [(p, kind) for kind, text in kinds.items() for p in places_of(text, selection.messages)]
    for place, kind in sorted(found):
        labels.insert(place, kind)
    return labels


def legend_of(lines):
    found = (re.fullmatch(r"\S ([a-z ]+) ([\d,]+) <?\d+%", line) for line in lines)
    return {each[1]: int(each[2].replace(",", "")) for each in found if each}


def cost_of(label, selection):
    [place] = places_of(label, selection.messages)
    return ctxsvc.count_tokens(selection.messages).per_message[place]


def test_json_is_the_selection(cli, expected):
    result = cli(f"select chat.json {AGENT} --json --query", QUERY).json
    assert (result["messages"], result["kept"]) == (expected.messages, expected.kept)
    assert {"parts_cut", "recalled"} <= {each["reason"] for each in result["decisions"]}


def test_the_table_has_the_note_and_the_block_at_their_places(cli, expected):
    lines = cli(f"select chat.json {AGENT} --query", QUERY).lines[2:-1]
    assert [line.split()[0] for line in lines] == labels_of(expected)
    shortened = [str(d.index) for d in expected.decisions if d.fate == "shortened"]
    assert [x.split()[0] for x in lines if re.match(r"\d+ \w+ [\d,]+ of \d", x)] == shortened != []


@pytest.mark.parametrize("on_server", [False, True])
def test_explain_shows_what_was_added_and_sent_and_what_it_cost(cli, server, expected, on_server):
    where = f"--server {server.address}" if on_server else ""
    lines = cli(f"select chat.json {AGENT} {where} --explain --query", QUERY).lines
    legend = legend_of(lines)
    assert sum(legend.values()) == 4000 and legend["free"] == 4000 - expected.tokens
    assert legend["note"] == cost_of(NOTE, expected)
    assert legend["recalled"] == cost_of(RECALLED, expected)
    heads = [x.split() for x in lines if re.match(r"(\d+|\+) (kept|shortened|dropped|added) ", x)]
    order = [head[2].rstrip(":") if head[0] == "+" else head[0] for head in heads]
    assert order[order.index("note") + 1] == str(min({*range(len(MESSAGES))} - {*expected.kept}))
    assert order[-2:] == ["recalled", str(len(MESSAGES) - 1)]
    for reason in ("parts_cut", "recalled"):
        count = sum(each.reason == reason for each in expected.decisions)
        assert sum(line.endswith(REASONS[reason]) for line in lines) == count > 0
    sent = [line for line in lines if line.startswith("sent: ")]
    assert len(sent) == sum(each.fate == "shortened" for each in expected.decisions)
    assert all(ctxsvc.fetch(MESSAGES, handles_in(line)[0]) for line in sent)


def test_the_page_shows_the_same(cli, expected):
    cli(f"select chat.json {AGENT} --html page.html --query", QUERY)
    page = Page("page.html")
    classes = [item["class"] for item in page.all("li")][-len(MESSAGES) - 2 :]
    assert classes.index("added note") + 1 == [each[:7] for each in classes].index("dropped")
    assert classes[-2] == "added recalled" and "dropped recalled" in classes
    assert {"note", "recalled"} <= {shape["class"] for shape in page.all("rect")}
    assert page.texts.count(("h3", "Sent as")) == classes.count("shortened") > 0
    assert sum(FACT in text for _, text in page.texts) >= 2
    assert handles_in(page.texts) == handles_in(expected.messages)


def test_a_note_that_came_back_as_input_is_not_taken_for_a_new_one(cli, expected):
    messages = expected.messages + run(turns=3)[1:]
    pin = places_of(NOTE, messages)[0]
    again = ctxsvc.select(messages, pin=[pin], **ASKED)
    places = places_of(NOTE, again.messages)
    [new] = [place for place in places if again.messages[place] is not messages[pin]]
    lines = cli(f"select {write('again.json', messages)} {AGENT} --pin {pin}").lines[2:-1]
    labels = [line.split()[0] for line in lines]
    assert len(places) == 2 and labels.pop(new) == "note"
    assert labels == list(map(str, again.kept))


def test_assemble_shows_it_too(served, client, name, expected):
    client.library(name).put([ctxsvc.Prompt("voice", "Be brief.", priority=10)])
    client.cards(name).put([ctxsvc.Card("c1", "The zeppelin service is old.")])
    served(f"session import {name} chat.json {AGENT}")
    context = client.assemble(session=name, library=name, cards=name, query=QUERY, read_only=True)
    command = f"--library {name} --cards {name} --read-only --query"
    lines = served(f"assemble --session {name} {command}", QUERY).lines
    assert lines == served(f"assemble chat.json {AGENT} {command}", QUERY).lines
    table = lines[2 : lines.index("")]
    labels = labels_of(context, system="Be brief.", reference="[Reference material")
    assert [line.split()[0] for line in table] == labels
    shortened = [line for line in table if ", shortened" in line]
    assert f"Shortened {len(shortened)}: {REASONS['parts_cut']}" in lines
    assert all(map(handles_in, shortened)) and any(REASONS["recalled"] in x for x in lines)
    legend = legend_of(lines)
    assert legend["note"] == cost_of(NOTE, context)
    assert legend["recalled"] == cost_of(RECALLED, context)
    assert legend["history"] + legend["note"] + legend["recalled"] == context.account.history


def test_an_exported_session_keeps_its_options_and_its_handles(served, client, name, expected):
    served(f"session import {name} chat.json {AGENT}")
    served(f"session export {name} export.json")
    served(f"session import {name}-copy export.json")
    assert "Strategy agent" in served(f"session show {name}-copy").lines
    copy = client.session(f"{name}-copy")
    assert copy.info().settings["options"].agent == ASKED["options"]
    assert copy.select(query=QUERY) == expected
    for handle in handles_in(expected.messages):
        text = ctxsvc.fetch(MESSAGES, handle)
        assert served(f"session fetch {name}-copy {handle}").out == text
        assert served(f"fetch export.json {handle}").out == text


def test_fetch_gives_the_text_a_page_or_a_plain_error(served, client, server, name, monkeypatch):
    text = HOSTILE + listing("f", 300)
    messages, handle = [{"role": "user", "content": text}], of_text(text)
    client.session(name).append(messages)
    file = write("chat.json", messages)
    for command in (
        f"fetch {file}",
        f"fetch --server {server.address} {file}",
        f"session fetch {name}",
    ):
        assert served(command, handle).out == text
        assert served(command, handle, "--json").json == {"text": text}
        assert served(command, handle, "--page", 2).out == ctxsvc.fetch(messages, handle, 2)
        assert "give one from 1 to" in served(command, handle, "--page", 9, code=2).err
        assert "stands for nothing" in served(command, "cut:0123456789", code=1).err
    monkeypatch.setattr(sys.stdout, "isatty", lambda: True)
    shown = served(f"fetch {file} {handle}").out
    assert "\x1b" not in shown and r"\x1b[2J" in shown
