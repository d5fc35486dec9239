"""`ctxsvc fit`: a body in, the same body out."""

import json
from pathlib import Path

import pytest

import ctxsvc
from tests.cli.files import write
from tests.history.sketches import says, words

TURNS = [says(("user", "assistant")[n % 2], f"{n} {words(40)}") for n in range(31)]
BODY = {"model": "claude-sonnet-4-5", "max_tokens": 99, "messages": TURNS, "seed": 2**70}


@pytest.mark.parametrize(
    ("flags", "arguments"),
    [
        ("", {}),
        ("--max-tokens 700 --pin 3", {"max_tokens": 700, "pin": [3]}),
        (
            "--max-tokens 700 --strategy stable --no-cache-breakpoints",
            {"max_tokens": 700, "strategy": "stable", "cache_breakpoints": False},
        ),
    ],
)
def test_it_prints_what_the_function_gives(cli, server, flags, arguments):
    command, expected = f"fit {write('body.json', BODY)} {flags}", ctxsvc.fit(BODY, **arguments)
    assert cli(command).json == expected.body
    assert cli(f"{command} --server {server.address}").json == expected.body
    whole = cli(f"{command} --json").json
    assert (whole["body"], whole["tokens"]) == (expected.body, expected.tokens)


def test_each_line_is_a_body_and_a_bad_one_is_named_before_anything_is_written(cli):
    Path("bodies.jsonl").write_text(f"{json.dumps(BODY)}\n" * 2)
    cli("fit bodies.jsonl --max-tokens 700 --output out.jsonl")
    written = Path("out.jsonl").read_text()
    assert list(map(json.loads, written.splitlines())) == [ctxsvc.fit(BODY, 700).body] * 2

    Path("bodies.jsonl").write_text(f'{json.dumps(BODY)}\n{{"model": "gpt-4o"}}\n')
    failed = cli("fit bodies.jsonl --output out.jsonl", code=2)
    assert "bodies.jsonl, line 2" in failed.err
    assert "no messages" in failed.err
    assert Path("out.jsonl").read_text() == written


def test_a_sessions_calibration_and_breakpoints_survive_export_and_import(cli, server, client):
    session, on = client.session("learned"), f"--server {server.address}"
    session.create(model="claude-sonnet-4-5", max_tokens=1500, cache_breakpoints=True)
    session.append(TURNS)
    session.report_usage(session.select(), 1900)
    session.append([says("assistant"), says("user")])
    cli(f"session export learned copy.json {on}")
    cli(f"session import learned-too copy.json {on}")
    copy = client.session("learned-too")
    assert copy.info().settings == session.info().settings
    assert copy.info().settings["calibration"].steps
    assert copy.select() == session.select()
