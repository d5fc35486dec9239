"""Where `ctxsvc serve` keeps its store when none is named, and who can read it."""

import os
import stat
import subprocess
import sys

import pytest

import ctxsvc
from tests.cli.files import COMMAND

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="the paths are those of Linux")


@pytest.mark.parametrize(
    ("data_home", "folder"),
    [(None, "home/.local/share/ctxsvc"), ("elsewhere", "elsewhere/ctxsvc")],
    ids=["HOME", "XDG_DATA_HOME"],
)
def test_it_is_in_the_data_folder_for_its_owner_alone(tmp_path, monkeypatch, data_home, folder):
    (tmp_path / "home").mkdir()
    monkeypatch.setenv("HOME", str(tmp_path / "home"))
    monkeypatch.delenv("XDG_DATA_HOME")
    if data_home:
        monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / data_home))
    command = [*COMMAND, "serve", "--listen", "127.0.0.1:0"]
    # With no umask, whatever is private was made so by the server.
    with subprocess.Popen(command, stdout=subprocess.PIPE, text=True, umask=0) as process:
        try:
            with ctxsvc.Client(process.stdout.readline().split()[-1]) as client:
                client.session("chat").append({"role": "user", "content": "A secret."})
            files = [path for path in tmp_path.rglob("*") if path.is_file()]
            modes = {
                os.path.relpath(path, tmp_path): stat.S_IMODE(path.stat().st_mode)
                for path in (tmp_path / folder, *files)
            }
        finally:
            process.terminate()
    private = {f"{folder}/ctxsvc.db{suffix}": 0o600 for suffix in ("", "-wal", "-shm")}
    assert modes == {folder: 0o700, **private}
    assert b"A secret." in (tmp_path / folder / "ctxsvc.db").read_bytes()
