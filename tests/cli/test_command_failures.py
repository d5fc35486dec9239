"""Whatever goes wrong around the command, it prints no traceback."""

import errno
import os
import resource
import signal
import socket
import subprocess
import sys
from pathlib import Path

import pytest
import trustme

from ctxsvc.cli.app import COMMANDS
from ctxsvc.testing import Server
from tests.cli.files import COMMAND, HOSTILE, MESSAGES, write


def select(words, messages=MESSAGES, **options):
    command = [*COMMAND, "select", write("chat.json", messages), *words.split()]
    options = {"stdout": subprocess.PIPE, "stderr": subprocess.PIPE, "text": True} | options
    return subprocess.run(command, **options)


@pytest.mark.parametrize("words", ["--explain", "--json"])
def test_a_closed_pipe_is_quiet(words):
    reader, writer = os.pipe()
    os.close(reader)
    with open(writer, "wb") as pipe:
        done = select(words, stdout=pipe)
    assert (done.returncode, done.stderr) == (1, "")


def test_an_unwritable_output_is_one_line():
    with open(write("out", "")) as read_only:
        done = select("", stdout=read_only)
    line = f"error: the output cannot be written: {os.strerror(errno.EBADF)}\n"
    assert (done.returncode, done.stderr) == (1, line)


def test_a_file_that_cannot_be_finished_leaves_the_old_one():
    write("page.html", "old")
    done = select(
        "--html page.html",
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (1000, 1000)),
        env=os.environ | {"PYTHONDONTWRITEBYTECODE": "1"},
    )
    assert done.stderr.startswith("error: page.html: cannot be written")
    assert sorted(os.listdir()) == ["chat.json", "page.html"]
    assert Path("page.html").read_text() == "old"


def test_an_ascii_terminal_gets_an_ascii_bar():
    done = select(
        "--explain --max-tokens 99",
        [{"role": "user", "content": HOSTILE}],
        env=os.environ | {"PYTHONIOENCODING": "ascii"},
    )
    assert (done.returncode, done.stderr) == (0, "")
    assert set(done.stdout.splitlines()[1]) == set("%=.")


def test_ctrl_c_is_quiet():
    os.mkfifo("pipe")
    with subprocess.Popen(
        [*COMMAND, "select", "pipe"],
        stderr=subprocess.PIPE,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        with open("pipe", "wb"):  # returns once the command is reading
            process.send_signal(signal.SIGINT)
        assert (process.stderr.read(), process.wait()) == (b"", 130)


def test_a_server_that_is_away_is_one_line(cli):
    with socket.socket() as silent:
        silent.bind(("127.0.0.1", 0))
        address = f"127.0.0.1:{silent.getsockname()[1]}"
        [line] = cli(f"session list --server {address}", code=1).err.splitlines()
    assert address in line


def test_a_wrong_authority_is_one_line(monkeypatch):
    certificate = trustme.CA().issue_cert("127.0.0.1")
    certificate.cert_chain_pems[0].write_to_path("cert.pem")
    certificate.private_key_pem.write_to_path("key.pem")
    trustme.CA().cert_pem.write_to_path("other.pem")
    monkeypatch.setenv("CTXSVC_CLIENT_CA", "other.pem")
    monkeypatch.delenv("GRPC_VERBOSITY", raising=False)
    with Server(tls_cert=Path("cert.pem").resolve(), tls_key=Path("key.pem").resolve()) as server:
        [line] = select(f"--server {server.address}").stderr.splitlines()
    assert "certificate" in line.lower()


def test_a_fault_of_our_own_is_one_line_unless_more_is_asked(cli, monkeypatch):
    monkeypatch.setitem(sys.modules, "ctxsvc.cli.commands.match", None)
    [line] = cli("match rules tag", code=1).err.splitlines()
    assert line.startswith("error: internal error")
    monkeypatch.setenv("CTXSVC_TRACEBACK", "1")
    with pytest.raises(ImportError):
        cli("match rules tag")


def test_every_command_has_help(cli):
    listing = cli("--help").out
    for command in [name for group in COMMANDS.values() for name in group]:
        assert f" {command} " in listing
        assert f"Usage: ctxsvc {command} " in cli(f"{command} --help").out
    assert cli("--version").out.startswith("ctxsvc ")
    assert "select" in cli("selcet", code=2).err
