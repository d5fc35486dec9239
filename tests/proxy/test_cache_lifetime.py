"""Which cache a request asks for, and how long a model's lasts."""

import pytest

import ctxsvc
from ctxsvc.adapters.models.table import builtin_models
from ctxsvc.history.settings import Ask, checked_settings
from ctxsvc.proxy.callers import Callers
from ctxsvc.proxy.settings import load_settings
from ctxsvc.service import fitting
from tests.proxy.histories import chat, claude, gemini, responses

HOUR = {"cache_control": {"type": "ephemeral", "ttl": "1h"}}


@pytest.mark.parametrize(
    ("body", "has_long_cache"),
    [
        (claude(2), False),
        (claude(2, **HOUR), True),
        (claude(2, system=[{"type": "text", "text": "Hello", **HOUR}]), True),
        (claude(2, tools=[{"name": "a", "input_schema": {}, **HOUR}]), True),
        (claude(2, tools=[{"name": "a", "input_schema": HOUR}]), False),
        (chat(2), None),
        (chat(2, prompt_cache_retention="in_memory"), False),
        (chat(2, prompt_cache_retention="24h", prompt_cache_options={"ttl": "30m"}), True),
        (responses(2, prompt_cache_options={"ttl": "12h"}), True),
        (responses(2, prompt_cache_options={"ttl": "30m"}), False),
        (responses(2, prompt_cache_options=7), None),
        (gemini(2), None),
    ],
)
def test_a_body_shows_which_cache_it_has(body, has_long_cache):
    selector = (
        Callers(load_settings({"upstream": "unused"}), builtin_models()).with_key(b"").selector
    )
    ask = Ask(checked_settings(save="careful"))
    asked = fitting.prepared(selector, body, None, ask, (), None, None)
    job = fitting.run(selector, asked, asked.parts.messages)
    assert job.request.saving.has_long_cache is has_long_cache


def test_a_row_can_give_its_own_lifetimes(tmp_path):
    file = tmp_path / "models.toml"
    file.write_text('[[model]]\nnames = ["mine"]\ncache_seconds = [60, 90.5]\n')
    assert ctxsvc.load_models(file).find("mine").cache_seconds == (60, 90.5)
    for bad in ("300", "[300]", "[300, 60]", '["5m", "1h"]', "[-1, 5]"):
        file.write_text(f'[[model]]\nnames = ["mine"]\ncache_seconds = {bad}\n')
        with pytest.raises(ctxsvc.InvalidArgument, match="cache_seconds"):
            ctxsvc.load_models(file)
