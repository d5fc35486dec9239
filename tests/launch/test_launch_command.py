"""The real command, with small programs under the tools' names."""

import json
import os
import pty
import signal
import subprocess
import sys
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from pathlib import Path

import pytest

LAUNCH = [sys.executable, "-m", "ctxsvc", "launch"]
PRELUDE = """
import json, os, re, signal, sys, urllib.request

def call(base, path):
    body = {"model": "gpt-5", "messages": [{"role": "user", "content": "Hello"}]}
    with urllib.request.urlopen(base + path, json.dumps(body).encode()) as reply:
        return "x-ctxsvc" in reply.headers
"""
CLAUDE_URL = "json.load(open(sys.argv[2]))['env']['ANTHROPIC_BASE_URL']"
OPENCODE_URL = (
    "json.loads(os.environ['OPENCODE_CONFIG_CONTENT'])['provider']['openai']['options']['baseURL']"
)


@pytest.fixture
def upstream():
    class Handler(BaseHTTPRequestHandler):
        def do_POST(self):
            self.rfile.read(int(self.headers["content-length"]))
            server.paths.append(self.path)
            self.send_response(200)
            self.end_headers()
            self.wfile.write(b"{}")

        def log_message(self, *_):
            pass

    with ThreadingHTTPServer(("127.0.0.1", 0), Handler) as server:
        server.paths, server.url = [], f"http://127.0.0.1:{server.server_port}"
        threading.Thread(target=server.serve_forever, args=[0.01]).start()
        yield server
        server.shutdown()


@pytest.fixture(autouse=True)
def importable(home, monkeypatch):
    monkeypatch.setenv("PYTHONPATH", str(Path(__file__).parents[2]))


def install(name, code):
    program = Path(os.environ["PATH"], name)
    program.write_text(f"#!{sys.executable}\n{PRELUDE}\n{code}")
    program.chmod(0o755)


def launch(*words, **more):
    return subprocess.run([*LAUNCH, *words], capture_output=True, text=True, timeout=60, **more)


def contents(folder):
    return {path: path.is_file() and path.read_bytes() for path in folder.rglob("*")}


@pytest.mark.parametrize(
    ("command", "file", "text", "base_url"),
    [
        ("claude", ".claude/settings.json", '{"env": {"ANTHROPIC_BASE_URL": "%s"}}', CLAUDE_URL),
        ("codex", ".codex/config.toml", 'openai_base_url = "%s"', "sys.argv[2].split('\"')[1]"),
        (
            "gemini --skip-trust",
            ".env",
            "GOOGLE_GEMINI_BASE_URL=%s",
            "os.environ['GOOGLE_GEMINI_BASE_URL']",
        ),
        (
            "opencode",
            "project/opencode.json",
            '{"provider": {"openai": {"options": {"baseURL": "%s"}}}}',
            OPENCODE_URL,
        ),
        ("aider --4o", ".aider.conf.yml", "openai-api-base: %s", "os.environ['OPENAI_BASE_URL']"),
    ],
    ids=["claude", "codex", "gemini", "opencode", "aider"],
)
def test_a_tool_reaches_its_own_upstream_through_the_proxy(
    home, upstream, command, file, text, base_url
):
    (home / file).parent.mkdir(exist_ok=True)
    (home / file).write_text(text % f"{upstream.url}/team/v1")
    install(command.split()[0], f"print(call({base_url}, '/chat/completions'))")
    before = contents(home)
    done = launch(*command.split())
    assert (done.returncode, done.stdout) == (0, "True\n"), done.stderr
    assert upstream.paths == ["/team/v1/chat/completions"]
    assert contents(home) == before
    assert [each for each in Path(os.environ["TMPDIR"]).iterdir() if each.suffix != ".log"] == []


def test_all_after_the_name_is_the_tools_and_so_are_the_streams_and_the_exit_code(upstream):
    install("gemini", "print(json.dumps([input(), *sys.argv[1:]])); sys.exit(7)")
    theirs = ["--help", "--save", "x", "--", "-h", "two words", ""]
    done = launch("--save", "bold", "--upstream", upstream.url, "gemini", *theirs, input="typed\n")
    assert (done.returncode, json.loads(done.stdout)) == (7, ["typed", *theirs])
    assert done.stderr.startswith("ctxsvc ")


def test_a_tool_may_be_given_by_its_path(upstream, tmp_path):
    install("claude", f"print(call({CLAUDE_URL}, '/v1/messages'))")
    program = Path(os.environ["PATH"], "claude").rename(tmp_path / "claude")
    assert launch("--upstream", upstream.url, str(program)).stdout == "True\n"


@pytest.mark.parametrize(
    ("code", "theirs", "is_told"),
    [(1, "--max-tokens=9000", True), (0, "--max-tokens=9000", False), (1, "--model=x", False)],
)
def test_a_tool_that_fails_with_one_of_our_options_gets_a_hint(upstream, code, theirs, is_told):
    install("claude", f"sys.exit({code})")
    done = launch("--upstream", upstream.url, "claude", theirs)
    hint = "--max-tokens was passed to claude. If you meant it for ctxsvc, put it before claude."
    assert (done.returncode, done.stderr.splitlines()[1:]) == (code, [hint] * is_told)


def test_an_upstream_that_is_only_a_host_gets_the_apis_path(upstream):
    install("aider", "call(os.environ['OPENAI_API_BASE'], '/chat/completions')")
    assert launch("--upstream", upstream.url, "aider", "--model", "gpt-5").returncode == 0
    assert upstream.paths == ["/v1/chat/completions"]


def test_a_networks_proxy_is_not_asked_for_ours(upstream, monkeypatch):
    monkeypatch.setenv("http_proxy", upstream.url)
    install("claude", f"print(call({CLAUDE_URL}, '/v1/messages'))")
    assert launch("--upstream", upstream.url, "claude").stdout == "True\n"
    assert upstream.paths == ["/v1/messages"]


def test_the_log_stays_off_the_screen_and_is_named(upstream):
    install("claude", f"call({CLAUDE_URL}, '/api/chat'); print('ended', file=sys.stderr)")
    first, second, *_ = launch("--upstream", upstream.url, "claude").stderr.splitlines()
    assert first == "ended"
    assert "Ollama" in Path(second.removeprefix("The proxy's log is in ")).read_text()


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGHUP, signal.SIGINT])
def test_a_signal_is_passed_on(upstream, number):
    install("claude", "signal.signal(2, signal.SIG_DFL); print(flush=True); input()")
    command = [*LAUNCH, "--upstream", upstream.url, "claude"]
    pipes = dict.fromkeys(["stdin", "stdout", "stderr"], subprocess.PIPE)

    def heeding():  # The tests themselves may run under nohup.
        signal.signal(number, signal.SIG_DFL)

    with subprocess.Popen(command, start_new_session=True, preexec_fn=heeding, **pipes) as running:
        running.stdout.readline()
        running.send_signal(number)
        assert running.wait(60) == 128 + number
        assert running.stderr.read().startswith(b"ctxsvc ")


def test_ctrl_c_reaches_the_tool_once_and_the_proxy_goes_on(upstream):
    code = f"""
signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGINT])
signal.signal(signal.SIGINT, signal.SIG_DFL)
print("ready", os.isatty(0), os.isatty(1), flush=True)
signal.sigwait([signal.SIGINT])
print("proxied", call({CLAUDE_URL}, "/v1/messages"), "again", bool(signal.sigpending()))
"""
    install("claude", code)
    ours, theirs = pty.openpty()
    command = [*LAUNCH, "--upstream", upstream.url, "claude"]
    with (
        subprocess.Popen(command, preexec_fn=lambda: os.login_tty(theirs)) as running,
        open(ours, "r+b", buffering=0) as terminal,
    ):
        os.close(theirs)
        assert terminal.readline() == b"ready True True\r\n"
        terminal.write(b"\x03")
        assert terminal.readline().endswith(b"proxied True again False\r\n")
        assert running.wait(60) == 0


@pytest.mark.parametrize(
    ("words", "code", "message"),
    [
        (["codex"], 1, "codex is not on PATH"),
        (["./claude"], 1, "./claude is not a program that can be run"),
        (["vim"], 2, "choose one of claude, codex"),
        (["--save", "most", "claude"], 2, "lossless"),
        (["--upstream", "nowhere", "claude"], 2, "not an http or https URL"),
        (["claude", "--bg"], 2, "cannot go through the proxy"),
    ],
)
def test_a_fault_is_told_before_the_tool_starts(words, code, message):
    install("claude", "print('started')")
    done = launch(*words)
    assert (done.returncode, done.stdout) == (code, "")
    assert message in " ".join(done.stderr.split())
