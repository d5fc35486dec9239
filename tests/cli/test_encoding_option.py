import json
import subprocess
import sys
import uuid
from pathlib import Path

import pytest

from ctxsvc.server.config import load_config

READERS = {
    "select chat.json --tools tools.json --models models.toml --json": None,
    "assemble chat.json --tools tools.json --max-tokens 900 --json": None,
    "rank cards.csv --json": None,
    "match prompts refund --json": None,
    "session import NAME chat.json --tools tools.json": "session export NAME",
    "cards import NAME cards.csv": "cards export NAME",
    "library import NAME prompts": "library export NAME",
    "library sync NAME prompts": "library export NAME",
}


def save_files(word, encoding):
    Path("prompts").mkdir()
    tool = {"type": "function", "function": {"name": "f", "description": word}}
    for name, text in {
        "chat.json": json.dumps([{"role": "user", "content": word}], ensure_ascii=False),
        "tools.json": json.dumps([tool], ensure_ascii=False),
        "models.toml": f"# {word}\n",
        "cards.csv": f"id,text,access_count,last_accessed,dwell\n{word},a,1,,0\n",
        "prompts/a.md": f"# Refund\n{word}\n",
    }.items():
        Path(name).write_text(text, encoding)


def outcome(served, command, *options):
    """What was read, and the warnings about encodings."""
    name = uuid.uuid4().hex
    printed = served(command.replace("NAME", name), *options)
    result = served(READERS[command].replace("NAME", name)) if READERS[command] else printed
    return str(result.json), [line for line in printed.err.splitlines() if "Unicode" in line]


@pytest.mark.parametrize("command", READERS)
def test_a_named_encoding_is_used_for_every_file(served, command):
    save_files("Привет", "cp1251")
    result, warnings = outcome(served, command, "--encoding", "windows-1251")
    assert "Привет" in result
    assert not warnings


@pytest.mark.parametrize("command", READERS)
def test_each_file_that_is_not_unicode_gets_one_warning(served, command):
    save_files("café", "cp1252")
    result, warnings = outcome(served, command)
    assert "café" in result
    assert len(warnings) == 1 + command.count("--tools") + command.count("--models")
    assert all("read as cp1252" in line for line in warnings)


@pytest.mark.parametrize(
    "command", [*READERS, "serve", "store backup b.db", "token --tenant a --access read --tokens t"]
)
def test_an_unknown_name(served, command):
    assert "'utf-9', which is not known" in served(command, "--encoding", "utf-9", code=2).err


def test_settings_in_a_named_encoding():
    Path("база.toml").touch()
    Path("server.toml").write_text('models = "база.toml"', "cp1251")
    assert load_config({"encoding": "cp1251"}, "server.toml").models == Path("база.toml")


def test_a_token_is_not_added_to_a_file_that_it_would_spoil(cli):
    Path("t.toml").write_text("# Tokens\n", "utf-16")
    assert "save it as UTF-8" in cli("token --tenant a --access read --tokens t.toml", code=2).err
    assert Path("t.toml").read_text("utf-16") == "# Tokens\n"


def test_a_pipe_is_named_in_the_warning():
    done = subprocess.run(
        [sys.executable, "-m", "ctxsvc", "rank", "-", "--json"],
        input="id,access_count,last_accessed,dwell\ncafé,1,,0\n".encode("cp1252"),
        capture_output=True,
        check=True,
    )
    assert "café" in str(json.loads(done.stdout))
    assert done.stderr.count(b"warning: standard input: is not Unicode") == 1
