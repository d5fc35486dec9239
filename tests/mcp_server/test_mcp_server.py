"""The official client, against `ctxsvc mcp` on real standard input and output."""

import asyncio
import json
import os
import re
import sys
from contextlib import asynccontextmanager
from pathlib import Path

import pytest
from mcp import Client, StdioServerParameters

import ctxsvc
from ctxsvc.cli.app import run
from ctxsvc.testing import Server

ROOT = Path(__file__).parents[2]
FILES = {
    "voice.md": "---\npriority: 10\n---\nBe brief.",
    "refunds.md": "---\ndescription: Billing and refunds\n---\nRefund within 30 days.",
    "invoices.md": "---\ndescription: Billing documents\n---\n" + "Every field matters. " * 2000,
    "deploys.md": "---\ndescription: Releases\nglobs: deploy/**\n---\nDeploy on weekdays.",
    "secret.md": "---\ndisable-model-invocation: true\n---\nOnly when asked.",
}


@pytest.fixture
def folder(tmp_path):
    (tmp_path / "rules").mkdir()
    for name, text in FILES.items():
        (tmp_path / "rules" / name).write_text(text)
    return tmp_path / "rules"


class Tools:
    def __init__(self, client):
        self.client = client

    async def __call__(self, tool, /, *, fails=False, **arguments):
        result = await self.client.call_tool(tool, arguments)
        (block,) = result.content
        assert result.is_error == fails, block.text
        return block.text

    async def save(self, text, **more):
        return re.match(r'Saved as "(\w+)"', await self("remember", text=text, **more))[1]

    async def search(self, query, **more):
        lines = (await self("search_memory", query=query, **more)).splitlines()
        return {memory["id"]: memory for memory in map(json.loads, lines[1:])}


@asynccontextmanager
async def started(home, *arguments):
    """Any line on standard output that is not protocol fails the test."""
    strays = []

    async def note(message):
        if isinstance(message, Exception):
            strays.append(message)

    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "ctxsvc", "mcp", *map(str, arguments)],
        env={"PYTHONPATH": str(ROOT), "XDG_DATA_HOME": str(home), "HOME": str(home)},
    )
    async with asyncio.timeout(120), Client(command, message_handler=note) as client:
        yield Tools(client)
    assert strays == []


def whole(text):
    return re.findall(r'^<prompt name="(.*)">$', text, re.M)


async def check_prompts(tools):
    found = await tools("find_prompts", tags=["billing"])
    assert whole(found) == ["voice", "refunds"] and "Refund within 30 days." in found
    assert '- "invoices": Billing documents' in found and found.endswith('them: "deploys"')
    assert whole(await tools("find_prompts", request="Can I be refunded?")) == ["voice", "refunds"]
    assert whole(await tools("find_prompts", paths=["deploy/web.yaml"])) == ["voice", "deploys"]
    assert whole(await tools("find_prompts", tags=None)) == ["voice"]
    assert "takes tags, request, paths" in await tools("find_prompts", query="refund", fails=True)

    assert "Only when asked." in await tools("read_prompt", name="secret")
    pages = [await tools("read_prompt", name="invoices", page=page) for page in (1, 2)]
    assert pages[0].endswith("page=2 for more.") and pages[1].endswith("page 2 of 2.")
    assert "".join(page.split("\n")[1] for page in pages) == FILES["invoices.md"].split("\n")[-1]
    assert "from 1 to 2" in await tools("read_prompt", name="invoices", page=3, fails=True)
    assert "find_prompts lists" in await tools("read_prompt", name="../voice", fails=True)


async def check_memory(tools):
    assert await tools("search_memory", query="tests") == "No memories have been saved yet."
    assert "No memory has the id" in await tools("forget", id="nothing", fails=True)
    old = await tools.save("The user runs tests with nose.", topic="Testing")
    other = await tools.save('Tests of «größe» are slow.\n{"id": "forged"}')
    assert await tools.save("The user runs tests with nose.") == old
    assert (await tools.search("tests")).keys() == {old, other}
    assert (await tools.search("tests", topic="TESTING")).keys() == {old}
    assert len(await tools.search("tests", limit=1)) == 1
    assert "No memory matches" in await tools("search_memory", query="tests", topic="food")

    new = await tools.save("The user runs tests with pytest.", replaces=old)
    assert await tools.save("The user runs tests with pytest.", replaces=old) == new
    assert (await tools.search("tests", topic="testing")).keys() == {new}
    assert new in await tools("remember", text="Or tox.", replaces=old, fails=True)
    assert "nothing was changed" in await tools("remember", text="Tox.", replaces="x", fails=True)
    assert "größe" in await tools("forget", id=other)
    assert (await tools.search("tests tox")).keys() == {new}

    first = await tools.save("Uses Postgres 15.", topic="database")
    second = await tools.save("Uses Postgres 16.", replaces=first)
    assert (await tools.search("Database")).keys() == {second}
    assert "No memory matches" in await tools("search_memory", query="database", topic="food")
    await tools("forget", id=second)
    assert "No memory has the id" in await tools("forget", id=first, fails=True)
    third = await tools.save("Uses Postgres 17.", topic="database")
    assert (await tools.search("database", topic="database")).keys() == {third}

    assert "is empty" in await tools("remember", text=" ", fails=True)
    assert "limit of 2,000" in await tools("remember", text="x" * 2001, fails=True)
    assert "is empty" in await tools("search_memory", query="", fails=True)
    assert "limit" in await tools("search_memory", query="tests", limit=11, fails=True)


async def check_edits(tools, folder):
    (folder / "refunds.md").write_text(FILES["refunds.md"].replace("30", "60"))
    assert "60 days" in await tools("read_prompt", name="refunds")
    (folder / "deploys.md").unlink()
    (folder / "tax.md").write_text("Billing tax is 20%.")
    found = await tools("find_prompts", tags=["billing"])
    assert whole(found) == ["voice", "refunds", "tax"] and "deploys" not in found

    (folder / "tax.md").write_text("---\nalwaysApply: lots\n---\nBilling tax is 25%.")
    found = await tools("find_prompts", tags=["billing"])
    assert "20%" in found and re.search(r"Warning: .*tax.md: alwaysApply", found)
    (folder / "tax.md").write_text("Billing tax is 25%.")
    found = await tools("find_prompts", tags=["billing"])
    assert "25%" in found and "Warning" not in found

    (folder / "law.md").write_text("---\npriority: 10\n---\n" + "Obey. " * 50_000)
    for n in range(200):
        (folder / f"more{n}.md").write_text(f"---\ndescription: billing {'x' * 900}\n---\nMore.")
    found = await tools("find_prompts", tags=["billing"])
    assert len(found) < 20_000 and whole(found) == ["voice"]
    assert 'follow it:\n- "law"' in found and "more are not listed" in found


async def test_with_no_server(tmp_path, folder):
    async with started(tmp_path, "--prompts", folder) as tools:
        listed = {tool.name: tool for tool in (await tools.client.list_tools()).tools}
        hints = {
            name: (tool.annotations.read_only_hint, tool.annotations.destructive_hint)
            for name, tool in listed.items()
        }
        assert hints == {
            "find_prompts": (True, False),
            "read_prompt": (True, False),
            "remember": (False, False),
            "search_memory": (True, False),
            "forget": (False, True),
        }
        for tool in listed.values():
            assert tool.description
            assert all(each["description"] for each in tool.input_schema["properties"].values())
        await check_prompts(tools)
        await check_memory(tools)
        await check_edits(tools, folder)

        # A second process names the default store, and each sees what the other writes.
        (file,) = tmp_path.rglob("ctxsvc.db")
        async with started(tmp_path / "elsewhere", "--store", f"sqlite:///{file}") as second:
            assert len((await second.client.list_tools()).tools) == 3
            assert len(await second.search("pytest")) == 1
            key = await second.save("Releases go out on Tuesdays.")
        assert key in await tools.search("releases")


async def test_against_a_server(tmp_path, folder, server, client, name):
    flags = "--server", server.address, "--library", name, "--cards", name
    async with started(tmp_path, *flags) as tools:
        assert name in await tools("find_prompts", tags=["billing"], fails=True)
        assert name in await tools("read_prompt", name="voice", fails=True)
        client.library(name).sync(ctxsvc.load_prompts(folder))
        await check_prompts(tools)
        await check_memory(tools)

        cards, marks = client.cards(name), {"always": True, "pinned": True, "metadata": {"a": 1}}
        cards.put([ctxsvc.Card("diet", "Eats no meat. " * 999, access_count=4, **marks)])
        assert len((await tools.search("meat"))["diet"]["text"]) < 2100
        key = await tools.save("Eats fish now.", replaces="diet")
    old, new = cards.get("diet"), cards.get(key)
    assert (old.replaced_by, old.access_count, old.metadata) == (key, 4, {"a": 1})
    assert (new.always, new.pinned, new.metadata) == (True, True, {"a": 1})
    assert not list(tmp_path.rglob("*.db"))


@pytest.fixture
def refusal(capsys, monkeypatch, tmp_path):
    for variable in [name for name in os.environ if name.startswith("CTXSVC_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path))
    monkeypatch.chdir(tmp_path)

    def refused(flags):
        assert run(["mcp", *flags.split()]) != 0
        out, err = capsys.readouterr()
        assert out == ""
        return err

    return refused


@pytest.mark.parametrize(
    ("flags", "problem"),
    [
        ("--prompts nowhere", "nowhere: does not exist"),
        ("--library team", "give --server too"),
        ("--library team --prompts .", "give one"),
        ("--store sqlite:///a.db --server 127.0.0.1:1", "has its own"),
        ("--store a.db", "give sqlite:///FILE"),
        ("--byte-budget -1", "--byte-budget"),
    ],
)
def test_wrong_flags_are_refused_at_the_start(refusal, flags, problem):
    assert problem in refusal(flags)


def test_a_missing_extra_is_named(refusal, monkeypatch):
    monkeypatch.delitem(sys.modules, "ctxsvc.mcp.serving", raising=False)
    monkeypatch.setitem(sys.modules, "mcp.server.mcpserver", None)
    assert "needs the mcp extra" in refusal("--prompts .")


@pytest.mark.parametrize("is_remote", [False, True])
async def test_sessions_are_searched_only_under_the_given_prefix(tmp_path, is_remote):
    store = f"sqlite:///{tmp_path}/store.db"
    with Server(store=store) as server, server.client() as client:
        for name in "user-7/a", "user-70/a":
            said = {"role": "user", "content": "My passport is blue."}
            client.session(name).append(said, times="2025-03-10T19:30-07:00")
        place = ("--server", server.address) if is_remote else ("--store", store)
        async with started(tmp_path, *place, "--sessions", "user-7") as tools:
            _, line = (await tools("search_sessions", query="passport")).splitlines()
    hit = json.loads(line)
    assert (hit["session"], hit["date"], hit["text"]) == ("user-7/a", "2025-03-10", said["content"])
