"""Settings by flag, variable and TOML file. Nothing here starts a server or binds an address."""

import os

import pytest

import ctxsvc
from ctxsvc.base.addresses import is_local
from ctxsvc.server.config import load_config, variable_warnings
from ctxsvc.server.tokens import Tokens
from ctxsvc.testing import Server


@pytest.fixture(autouse=True)
def no_variables(monkeypatch):
    for name in [name for name in os.environ if name.startswith("CTXSVC_")]:
        monkeypatch.delenv(name)


@pytest.fixture
def file(tmp_path):
    (tmp_path / "file.toml").touch()
    return tmp_path / "file.toml"


def test_the_defaults_are_loopback_and_the_stated_limits():
    config = load_config({})
    assert (config.listen, config.max_request_bytes) == ("127.0.0.1:50051", 64 * 2**20)
    assert (config.max_messages, config.max_json_depth) == (200_000, 128)
    assert (config.max_tags, config.max_tag_bytes) == (256, 256)
    assert (config.max_prompts, config.max_cards) == (100_000, 10_000_000)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_a_flag_beats_a_variable_which_beats_the_file(file, monkeypatch, encoding):
    lines = "max_calls = 1", "max_tags = 1", "max-cards = 1", 'cache_bytes = "2MiB"', "grace = 1"
    file.write_bytes("\r\n".join(lines).encode(encoding))
    for name, value in {"MAX_CALLS": "2", "MAX_TAGS": "2", "GRACE": ""}.items():
        monkeypatch.setenv(f"CTXSVC_{name}", value)
    config = load_config({"max_calls": "3", "max_tags": None}, file)
    assert (config.max_calls, config.max_tags, config.max_cards) == (3, 2, 1)
    assert (config.cache_bytes, config.grace) == (2 * 2**20, 1)


@pytest.mark.parametrize(
    ("line", "field"),
    [
        ('lisen = "127.0.0.1:1"', "lisen"),
        ('_env_prefix = "OTHER_"', "_env_prefix"),
        ('listen = "127.0.0.1"', "listen"),
        ('listen = "127.0.0.1:65536"', "listen"),
        ('listen = "127.0.0.1:٥٠"', "listen"),
        ('listen = "::1:5000"', "listen"),
        ('listen = "unix:a.sock"\nworkers = 2', "workers"),
        ("workers = 0", "workers"),
        ("workers = 257", "workers"),
        ("max_json_depth = 201", "max_json_depth"),
        ("max_messages = 16777216", "max_messages"),
        ("max_prompts = 16777216", "max_prompts"),
        ("max_cards = 14000001", "max_cards"),
        ('max_request_bytes = "2GiB"', "max_request_bytes"),
        ("max_streams = 2147483647", "max_streams"),
        ('cache_bytes = "plenty"', "cache_bytes"),
        ("grace = nan", "grace"),
        ('grace = "hunter2"', "grace"),
        ('retention = "0d"', "retention"),
        ('log_level = "loud"', "log_level"),
        ('metrics = "127.0.0.1:0"', "metrics"),
        ('tokens = "no/such/file"', "tokens"),
        ('embedder_key = "hunter2"', "embedder_key"),
        ('summarizer_url = "http://hunter2@127.0.0.1"', "summarizer_url"),
        ('store = ["hunter2"]', "store"),
    ],
)
def test_a_bad_setting_is_named_and_no_secret_is_quoted(file, line, field):
    file.write_text(line, encoding="utf-8")
    with pytest.raises(ctxsvc.InvalidArgument, match=f"^{field}: .*; ") as raised:
        load_config({}, file)
    assert "hunter2" not in str(raised.value)


def test_lengths_of_time_take_units(file, monkeypatch):
    file.write_text('grace = "2m"')
    monkeypatch.setenv("CTXSVC_EMBEDDER_TIMEOUT", "1.5s")
    config = load_config({"retention": "7d", "summarizer_timeout": "30"}, file)
    assert (config.retention, config.grace) == (604_800, 120)
    assert (config.embedder_timeout, config.summarizer_timeout) == (1.5, 30)
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^retention: is not a length of time.*7d"):
        load_config({"retention": "7y"})


@pytest.mark.parametrize(
    ("typed", "mend"),
    [
        ("TOKEN", "did you mean CTXSVC_TOKENS?"),
        ("STOR", "did you mean CTXSVC_STORE?"),
        ("METRICS_PORT", "did you mean CTXSVC_METRICS?"),
        ("XYZZY", "see ctxsvc serve --help"),
    ],
)
def test_a_mistyped_variable_is_named_without_its_value(monkeypatch, typed, mend):
    monkeypatch.setenv(f"CTXSVC_{typed}", "hunter2")
    assert variable_warnings() == [f"CTXSVC_{typed} is not a setting, and is ignored; {mend}"]


def test_the_variables_of_kubernetes_and_of_our_other_programs_are_quiet(monkeypatch):
    names = ["PORT", "PORT_50051_TCP_ADDR", "SERVICE_HOST", "DB_SERVICE_PORT", "DB_PORT", "store"]
    names += ["CONFIG", "SERVER", "CLIENT_TOKEN", "SOAK", "BENCHMARK_DISK", "BENCH_CARDS"]
    for name in names:
        monkeypatch.setenv(f"CTXSVC_{name}", "tcp://127.0.0.1:1")
    assert variable_warnings() == []


def test_a_file_that_is_not_toml_is_named_with_its_line(file):
    file.write_text("workers = 1\nlisten = 127.0.0.1:1\n")
    with pytest.raises(ctxsvc.InvalidArgument, match=r"file\.toml.*line 2"):
        load_config({}, file)


@pytest.mark.parametrize("listen", ["0.0.0.0:1", "[::]:1", "192.0.2.1:1", "localhost.invalid:1"])
def test_an_address_beyond_loopback_needs_tls_and_tokens_or_the_flag(listen, file):
    tls = {"tls_cert": file, "tls_key": file}
    for too_little in ({}, tls, {"tokens": file}, {"insecure": "false"}):
        with pytest.raises(ctxsvc.InvalidArgument, match="--insecure"):
            load_config({"listen": listen} | too_little)
    for enough in (tls | {"tokens": file}, {"insecure": True}):
        assert load_config({"listen": listen} | enough).listen == listen


@pytest.mark.parametrize("listen", ["127.0.0.2:1", "[::1]:1", "localhost:1", "unix:a.sock"])
def test_a_local_address_needs_neither(listen):
    assert load_config({"listen": listen}).listen == listen


def test_a_list_of_addresses_is_local_only_if_each_is():
    assert is_local("ipv4:127.0.0.1:1,127.0.0.1:2")
    assert not is_local("ipv4:192.0.2.1:1,127.0.0.1:2")


@pytest.mark.parametrize(
    "text",
    [
        "",
        "token = [1]",
        '[[token]]\ntenant = "a"\naccess = "read"\nsha256 = "ctx_hunter2"',
        f'[[token]]\ntenant = "a"\naccess = "admin"\nsha256 = "{"0" * 64}"',
        f'[[token]]\naccess = "read"\nsha256 = "{"0" * 64}"',
    ],
)
def test_a_bad_token_file_is_refused(file, text):
    file.write_text(text)
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^tokens: .*file\.toml") as raised:
        Tokens(file)
    assert "hunter2" not in str(raised.value)


def test_a_test_server_does_not_pretend_to_have_workers():
    with pytest.raises(ctxsvc.InvalidArgument, match=r"^workers"):
        Server(workers=2)
