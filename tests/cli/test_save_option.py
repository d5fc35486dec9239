import json

import ctxsvc
from tests.proxy import histories

BODY = histories.claude(60)
CAREFUL = {"model": BODY["model"], "save": "careful"}


def cut_at(length):
    messages = ctxsvc.select(BODY["messages"], cold_at=[length], **CAREFUL).messages
    assert messages != ctxsvc.select(BODY["messages"], **CAREFUL).messages
    return messages


def test_each_command_makes_the_cold_cut(cli, server, tmp_path):
    (file := tmp_path / "body.json").write_text(json.dumps(BODY))
    asked = "--save careful --cold-at 113"
    for command in ("select", "fit --no-cache-breakpoints", f"assemble --server {server.address}"):
        assert json.loads(cli(f"{command} {asked} --json", file).out)["messages"] == cut_at(113)
    assert "shortened" in cli(f"select {asked} --explain", file).out
    for command in ("select", "fit"):
        assert "use one of off, lossless" in cli(f"{command} --save all", file, code=2).err
        assert "cold_at: is -1" in cli(f"{command} --cold-at -1", file, code=2).err


def test_an_export_keeps_the_level_and_the_cuts(served, client, name, tmp_path):
    chat, file = client.session(name), tmp_path / "chat.json"
    chat.create(**CAREFUL)
    chat.append(BODY["messages"][:112], times="2025-03-10T09:00Z")
    chat.append(BODY["messages"][112:], times="2025-03-12T09:00Z")
    served(f"session export {name}", file)
    served(f"session import {name}-copy", file)
    served(f"session import {name}-whole --save off", file)
    assert client.session(f"{name}-copy").select().messages == cut_at(113)
    assert client.session(f"{name}-whole").select().messages == BODY["messages"]
