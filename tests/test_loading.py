"""What is loaded at the start, and what only when it is needed."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import ctxsvc
from tests.vocabularies import left_to_load


def printed_by(code):
    done = subprocess.run([sys.executable, "-c", code], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    return done.stdout.splitlines()[-1].split()


@pytest.mark.parametrize(
    ("code", "unwanted"),
    [
        ("import ctxsvc.cli.app as a; a.run(['--help'])", "numpy grpc google.protobuf pydantic"),
        ("import ctxsvc; ctxsvc.select", "grpc markdown_it"),
        (
            "import ctxsvc.cli.commands.serve, ctxsvc.server.lifecycle",
            "ctxsvc.client dateutil httpx markdown_it prometheus_client yaml",
        ),
    ],
    ids=["help", "select", "serve"],
)
def test_what_is_not_used_is_not_imported(code, unwanted):
    loaded = printed_by(f"{code}; import sys; print(*sys.modules)")
    assert set(unwanted.split()) & set(loaded) == set()


def test_type_checkers_see_the_names_that_python_does():
    stub = ast.parse(Path(ctxsvc.__file__).with_suffix(".pyi").read_text())
    assert sorted(ast.literal_eval(stub.body[-1].value)) == ctxsvc.__all__


def test_a_server_starts_with_one_vocabulary_and_only_cl100k_is_another():
    program = """
import time, unittest.mock
from ctxsvc.server.config import load_config
from ctxsvc.server.startup import build_service
build_service(load_config({}), unittest.mock.Mock(), time.time)
"""
    assert left_to_load(program) == ["cl100k_base"]
