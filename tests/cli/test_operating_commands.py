"""`ctxsvc serve`, `token`, `store`, `protos` and `demo`."""

import json
import os
import re
import subprocess
from contextlib import contextmanager
from pathlib import Path

import ctxsvc
from ctxsvc.server.config import Config
from ctxsvc.wire.service_config import service_config
from tests.cli.files import COMMAND, MESSAGES, write

PROTOS = Path(__file__).parents[2] / "protos"


@contextmanager
def serving(*words):
    command = [*COMMAND, "serve", "--listen", "127.0.0.1:0", *words]
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True) as process:
        try:
            yield re.fullmatch(r"ctxsvc is serving on (\S+)\n", process.stdout.readline())[1]
        finally:
            process.terminate()
        assert (process.stdout.read(), process.wait()) == ("", 0)


def test_serve_takes_a_flag_then_a_variable_then_the_file(cli, monkeypatch):
    token = cli("token --tenant team --access write --tokens tokens.toml").out.strip()
    assert token not in Path("tokens.toml").read_text()
    write("ctxsvc.toml", 'tokens = "tokens.toml"\nmax_messages = 1\nstore = "sqlite:///own.db"')
    monkeypatch.setenv("CTXSVC_CONFIG", "ctxsvc.toml")
    monkeypatch.setenv("CTXSVC_MAX_MESSAGES", "2")
    with serving("--max-messages", "3", "--cache-bytes", "8MiB") as address:
        command = f"select {write('chat.json', MESSAGES)} --server {address}"
        assert "needs a token; set CTXSVC_CLIENT_TOKEN" in cli(command, code=1).err
        monkeypatch.setenv("CTXSVC_CLIENT_TOKEN", "ctx_other")
        assert "does not know the token in CTXSVC_CLIENT_TOKEN" in cli(command, code=1).err
        monkeypatch.setenv("CTXSVC_CLIENT_TOKEN", token)
        assert "limit of 3" in cli(command, code=2).err
    cli("store backup backup.db")
    assert {"own.db", "backup.db"} <= set(os.listdir())


def test_the_store_of_several_workers_is_backed_up_and_copied(cli):
    with serving("--workers", "2", "--store", "sqlite:///live.db") as address:
        cli(f"session import chat {write('chat.json', MESSAGES)} --server {address}")
        cli("store backup backup.db --store sqlite:///live.db")
    counts = cli("store copy sqlite:///backup.db sqlite:///new.db --json").json
    assert (counts["things"], counts["items"] >= len(MESSAGES)) == (1, True)
    cli("store copy sqlite:///backup.db sqlite:///new.db", code=1)


def test_serve_has_a_flag_for_every_setting(cli):
    flags = set(re.findall(r"--([a-z-]+)", cli("serve --help").out))
    assert {name.replace("_", "-") for name in Config.model_fields} <= flags
    assert cli("serve --workers 0", code=2).err.startswith("error: workers: ")


def test_serve_warns_of_a_mistyped_variable(cli, monkeypatch):
    monkeypatch.setenv("CTXSVC_STOR", "sqlite:///own.db")
    assert cli("serve --workers 0", code=2).err.startswith("warning: CTXSVC_STOR is not a setting")


def test_token_spoils_no_other_file(cli):
    write("ctxsvc.toml", "workers = 2\n")
    cli("token --tenant team --access read --tokens ctxsvc.toml", code=2)
    assert Path("ctxsvc.toml").read_text() == "workers = 2\n"
    assert "read or write" in cli("token --tenant team --access all --tokens new", code=2).err
    command = "token --tenant team --access read --tokens new"
    assert cli(command).out != cli(command).out


def test_protos_are_written_where_their_imports_expect(cli):
    cli("protos out")
    written = {str(path.relative_to("out")) for path in Path("out").rglob("*") if path.is_file()}
    contract = {str(path.relative_to(PROTOS)) for path in PROTOS.rglob("*.proto")}
    assert written == contract | {"ctxsvc_service_config.json"}
    assert json.loads(Path("out/ctxsvc_service_config.json").read_text()) == service_config()
    assert "service SessionService" in Path("out/ctxsvc/v1/session.proto").read_text()
    assert "cannot be made" in cli(f"protos {write('file', 'text')}", code=2).err


def test_demo_starts_a_server_of_its_own_and_leaves_nothing(tmp_path):
    settings = {"TMPDIR": str(tmp_path), "CTXSVC_STORE": "sqlite:///mine.db", "COLUMNS": "80"}
    done = subprocess.run(
        [*COMMAND, "demo"], capture_output=True, text=True, env=os.environ | settings
    )
    assert (done.returncode, done.stderr, os.listdir()) == (0, "", [])
    assert "reply reserve" in done.stdout.splitlines()[-1]
    assert max(map(len, done.stdout.splitlines())) <= 80


def test_demo_leaves_a_given_server_as_it_was(cli, client, server, name):
    def stored():
        return client.list_sessions(), client.list_collections(), client.list_libraries()

    client.cards(name).put([ctxsvc.Card("a", "text")])
    before = stored()
    assert "Cards payment, plan, region" in cli(f"demo --server {server.address}").lines
    assert stored() == before
