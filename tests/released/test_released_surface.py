"""A program written from a release's docs finds every name, parameter and flag that it used."""

from pathlib import Path

import pytest

import ctxsvc
from tests.released.documented import documented
from tests.released.surface import REQUIRED, surface

RELEASED = set(Path(__file__).with_name("surface.txt").read_text().splitlines())


def _is_class(line):
    return line.rpartition(".")[2][:1].isupper()


def broken_promises():
    current = set(surface())
    lost = {line for line in RELEASED - current if not line.endswith(REQUIRED)}
    # The constructor of a result is not held, so it may gain a field.
    called = {line.partition("(")[0] for line in RELEASED if "(" in line or not _is_class(line)}
    newly_required = {
        line
        for line in current - RELEASED
        if line.endswith(REQUIRED) and line.partition("(")[0] in called
    }
    return sorted(lost | newly_required)


def test_nothing_released_is_gone_or_changed():
    assert broken_promises() == []


@pytest.mark.parametrize(
    ("changed", "line"),
    [
        (lambda count, *, strategy="adaptive", options=None: 0, "(message_count)"),
        (lambda message_count, *, strategy="adaptive": 0, "(options)"),
        (lambda message_count, *, strategy="auto", options=None: 0, "(strategy) defaults to"),
        (lambda *, message_count, strategy="adaptive", options=None: 0, "(message_count) is at 0"),
        (lambda message_count, *, strategy="adaptive", options=None, new: 0, "(new) is required"),
    ],
)
def test_a_break_is_noticed(monkeypatch, changed, line):
    monkeypatch.setattr(ctxsvc, "should_compress", changed)
    assert any(each.startswith(f"ctxsvc.should_compress{line}") for each in broken_promises())


def test_a_new_optional_parameter_is_no_break(monkeypatch):
    def grown(message_count, *, strategy="adaptive", options=None, new=None):
        return 0

    monkeypatch.setattr(ctxsvc, "should_compress", grown)
    assert broken_promises() == []


def test_only_what_the_docs_show_is_held():
    held = ["ctxsvc.fit", "ctxsvc.fit(query)", "ctxsvc.fit(body)", "ctxsvc.fit(body) is required"]
    held += ["ctxsvc.Fitted", "ctxsvc.Fitted.kept", "$ ctxsvc fit", "$ ctxsvc fit(--json)"]
    free = ["ctxsvc.fit(other)", "ctxsvc.other", "ctxsvc.other(query)", "ctxsvc.Fitted.other"]
    free += ["ctxsvc.Fitted(kept)", "$ ctxsvc fit(--other)"]
    assert documented(held + free, "ctxsvc.fit({}, query='a').kept; ctxsvc fit --json") == held
