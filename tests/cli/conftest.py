import json
import os
from dataclasses import dataclass

import pytest

from ctxsvc.cli.app import run
from ctxsvc.cli.common import console


@dataclass
class Printed:
    out: str
    err: str

    @property
    def json(self):
        def refuse(constant):
            raise AssertionError(f"{constant} is not JSON")

        return json.loads(self.out, parse_constant=refuse)

    @property
    def lines(self):
        return [" ".join(line.split()) for line in self.out.splitlines()]


@pytest.fixture(autouse=True)
def _own_surroundings(monkeypatch, tmp_path):
    for variable in [name for name in os.environ if name.startswith("CTXSVC_")]:
        monkeypatch.delenv(variable)
    monkeypatch.setenv("XDG_DATA_HOME", str(tmp_path / "data"))
    monkeypatch.setattr(console, "width", 80)
    monkeypatch.chdir(tmp_path)


@pytest.fixture
def cli(capsys):
    """Runs a command in process. Its first argument is split at spaces."""

    def call(words, *more, code=0):
        actual = run([*words.split(), *map(str, more)])
        printed = Printed(*capsys.readouterr())
        assert actual == code, printed
        return printed

    return call


@pytest.fixture
def served(cli, server, monkeypatch):
    """As `cli`, with the shared server as the default one."""
    monkeypatch.setenv("CTXSVC_SERVER", server.address)
    return cli
