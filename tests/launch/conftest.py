import os

import pytest


@pytest.fixture(autouse=True)
def home(tmp_path, monkeypatch):
    """An empty home with a project in it, and none of the real user's variables."""
    for name in set(os.environ) - {"PYTHONPATH", "LD_LIBRARY_PATH"}:
        monkeypatch.delenv(name)
    home = tmp_path / "home"
    for folder in home / "project/.git", tmp_path / "bin", tmp_path / "tmp":
        folder.mkdir(parents=True)
    monkeypatch.setenv("HOME", str(home))
    monkeypatch.setenv("PATH", str(tmp_path / "bin"))
    monkeypatch.setenv("TMPDIR", str(tmp_path / "tmp"))
    monkeypatch.chdir(home / "project")
    return home
