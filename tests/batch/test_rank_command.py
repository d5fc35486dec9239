"""`ctxsvc rank`, from its arguments to what it prints."""

import json
import os
import pty
import subprocess
import sys
from contextlib import suppress

import pytest
import typer
from typer.testing import CliRunner

import ctxsvc
from ctxsvc.cli.commands.rank import rank
from tests.batch.card_samples import NOW, expected, expected_rows, sample, save, sliced, with_users

CARDS = sample(1200)
app = typer.Typer()
app.command()(rank)


@pytest.fixture
def path(tmp_path):
    return save(CARDS, tmp_path / "cards.csv")


def run(*arguments, **options):
    arguments = ["--now", f"{NOW:.0f}", *map(str, arguments)]
    return CliRunner().invoke(app, arguments, catch_exceptions=False, **options)


def cards_of(result):
    return [(c["index"], c["id"], c["score"]) for c in json.loads(result.stdout)["cards"]]


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ("", {}),
        ("--limit 70", {"limit": 70}),
        ("--low", {"below": 1.0}),
        ("--below 0.3 --limit 1100", {"below": 0.3, "limit": 1100}),
        ("--now 2027-01-15T09:00:00+01:00", {}),
        (
            "--frequency-weight 1 --recency-weight 2 --dwell-weight 0 --half-life 1.5h "
            "--frequency-half-life 90000",
            {
                "exposure": ctxsvc.Exposure(
                    frequency_weight=1,
                    recency_weight=2,
                    dwell_weight=0,
                    half_life=5400,
                    frequency_half_life=90000,
                )
            },
        ),
    ],
)
def test_json_is_complete_and_in_rank_order_here_and_on_a_server(path, arguments, options, server):
    result = run(path, "--json", *arguments.split())
    assert cards_of(result) == expected(CARDS, **options)
    assert result.stderr == ""
    assert run(path, "--json", *arguments.split(), "--server", server.address).stdout == (
        result.stdout
    )


def test_scores_are_in_input_order_here_and_on_a_server(tmp_path, server):
    path = save(CARDS, tmp_path / "cards.parquet")
    assert cards_of(run(path, "--json", "--scores")) == sorted(expected(CARDS))
    result = run(path, "--json", "--scores", "--server", server.address)
    assert cards_of(result) == sorted(expected(CARDS))


@pytest.mark.parametrize(
    ("arguments", "rows", "is_cut"),
    [
        ("", 50, True),
        ("--scores", 50, True),
        ("--limit 60", 60, False),
        ("--limit 1100", 1000, True),
        ("--below 0", 0, False),
    ],
)
def test_the_table_says_when_it_leaves_cards_out(path, arguments, rows, is_cut):
    lines = run(path, *arguments.split()).stdout.splitlines()
    cards = sorted(expected(CARDS)) if arguments == "--scores" else expected(CARDS)
    assert [line.split()[:2] for line in lines[2:-1]] == [
        [card_id, f"{score:.4f}"] for _, card_id, score in cards[:rows]
    ]
    assert lines[-1].startswith(f"Showing {rows:,} of 1,200 cards.")
    assert ("--output" in lines[-1]) == is_cut


def test_standard_input_with_a_missing_column_and_ids_that_stay_text():
    text = "id;hits;last used\n[red]a\x1b[2J;0;\nb;1.200;01/02/2024\n"
    result = run("-", "--date-order", "dmy", "--decimal", ",", input=text)
    first, second = (line.split() for line in result.stdout.splitlines()[2:4])
    assert first == [r"[red]a\x1b[2J", "0.0000", "0", "never", "0"]
    assert second[2:4] == ["1,200", "2024-02-01"]
    assert result.stderr == "warning: no dwell column, so it is taken as 0\n"
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^standard input, line 3: .*--date-order"):
        run("-", input=text)


def test_ids_that_are_row_numbers_come_with_a_warning():
    result = run("-", "--json", input="name,hits,last_used,dwell\n3,5,,0\n1,0,,0\n")
    assert result.stderr.startswith("warning: no id column, so ids are row numbers from 1; ")
    assert "'name'" in result.stderr


def test_output_is_saved_and_reported(path, tmp_path):
    output = tmp_path / "low.jsonl"
    assert run(path, "--limit", 60, "-o", output).stdout == f"Wrote 60 of 1,200 cards to {output}\n"
    assert len(output.read_text().splitlines()) == 60
    report = json.loads(run(path, "-o", output, "--json").stdout)
    assert report == {"output": str(output), "written": 1200, "read": 1200}


def test_groups_and_kept_columns_here_and_on_a_server(tmp_path, server):
    cards = with_users(CARDS)
    paths = [save(sliced(cards, at, at + 600), tmp_path / f"{at}.csv") for at in (0, 600)]
    rows = expected_rows(cards, group_by="user_id", keep=["text"], limit=2)
    arguments = [*paths, "--group-by", "user_id", "--keep", "text", "--limit", 2]
    assert json.loads(run(*arguments, "--json").stdout)["cards"] == rows
    result = run(*arguments, "--json", "--server", server.address)
    assert json.loads(result.stdout)["cards"] == rows
    header, _, first, *_, last = run(*arguments).stdout.splitlines()
    assert header.split() == ["Id", "Score", "user_id", "text"]
    assert first.split()[0] == rows[0]["id"]
    assert last.startswith("Showing 50 of 1,200 cards. For the rest")
    scored = json.loads(run(*paths, "--scores", "--keep", "text", "--json").stdout)["cards"]
    assert [card["text"] for card in scored] == cards["text"]


def test_a_bound_spares_cards_and_a_full_ranking_does_not():
    text = "id,hits,last_used,dwell,pinned,created\n"
    text += f"a,0,,0,yes,\nb,0,,0,,\nc,0,,0,,{NOW - 7200:.0f}\n"

    def ids(options):
        listed = run("-", "--json", *options.split(), input=text)
        assert listed.stderr == ""
        return "".join(card[1] for card in cards_of(listed))

    assert ids("--low") == ids("--limit 3") == ids("--below 1 --spare-pinned") == "b"
    assert ids("") == ids("--scores") == ids("--low --include-spared") == "abc"
    assert ids("--low --grace-period 1h") == ids("--spare-pinned") == "bc"
    assert "Showing 3 of 3 cards" in run("-", input=text).stdout


def test_a_dash_for_the_output_prints_json(path):
    assert cards_of(run(path, "-o", "-")) == expected(CARDS)


def test_a_late_fault_prints_no_json(path):
    path.write_text(path.read_text() + "late,-1,,0\n")
    result = CliRunner().invoke(app, [str(path), "--scores", "--json"])
    assert "line 1202" in str(result.exception)
    assert result.stdout == ""


@pytest.mark.parametrize(
    ("arguments", "said"),
    [
        ("--low --below 2", "--low: cannot be used with --below"),
        ("--scores --limit 0", "--scores: cannot be used with --limit"),
        ("--scores --group-by id", "--scores: cannot be used with --group-by"),
        ("--scores --spare-pinned", "--scores: cannot be used with --spare-pinned"),
        ("--limit -1", "limit: is -1"),
        ("--below nan", "below: is nan"),
        ("--now never", "--now: is 'never'; give a time"),
        ("--now soon", "--now: is 'soon'; give a time"),
        ("--half-life 7y", "--half-life: is '7y'; give seconds"),
        ("--half-life 0d", "half_life: is 0"),
        ("--dwell-weight -1", "dwell_weight: is -1"),
        ("--date-order ymd", "date_order: is 'ymd'"),
    ],
)
def test_bad_options_are_named(path, arguments, said):
    with pytest.raises(ctxsvc.InvalidArgument, match=said):
        run(path, *arguments.split())


def test_a_terminal_gets_a_progress_bar_that_stays_out_of_the_json(path):
    program = "import typer, ctxsvc.cli.commands.rank as r; typer.run(r.rank)"
    screen, terminal = pty.openpty()
    command = [sys.executable, "-c", program, path, "--json", "--limit", "3", "--now", str(NOW)]
    environment = {**os.environ, "TERM": "xterm"}
    with subprocess.Popen(command, stdout=subprocess.PIPE, stderr=terminal, env=environment) as job:
        os.close(terminal)
        shown = b""
        with suppress(OSError):
            while more := os.read(screen, 4096):
                shown += more
        os.close(screen)
        assert len(json.loads(job.stdout.read())["cards"]) == 3
    assert b"Scoring" in shown
