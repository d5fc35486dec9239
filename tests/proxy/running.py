"""The real command in a process of its own, and a plain HTTP client that adds nothing."""

import http.client
import json
import re
import signal
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import closing
from typing import NamedTuple
from urllib.request import urlopen


class Reply(NamedTuple):
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    @property
    def report(self):
        return self.headers["x-ctxsvc"]


class Proxy:
    def __init__(self, upstream, *flags, environment=None, is_faulty=False):
        self._is_faulty = is_faulty
        with socket.create_server(("127.0.0.1", 0)) as probe:
            self._metrics = f"127.0.0.1:{probe.getsockname()[1]}"
        command = [sys.executable, "-m", "ctxsvc", "proxy", "--upstream", upstream]
        command += ["--listen", "127.0.0.1:0", "--metrics", self._metrics, "--log-level", "debug"]
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        self.process = subprocess.Popen(
            [*command, *map(str, flags)],
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env=environment,
        )
        line = self.process.stdout.readline()
        assert line.startswith("ctxsvc is proxying on "), self.log
        self.url = line.split()[-1]
        self.port = int(self.url.rpartition(":")[2])

    def __enter__(self):
        return self

    def __exit__(self, *_):
        with self.process, self._log:
            self.process.kill()
            assert ("internal error" in self.log) == self._is_faulty, self.log
            assert "Error handling request" not in self.log

    @property
    def log(self):
        with open(self._log.name) as file:
            return file.read()

    def stop(self):
        self.process.send_signal(signal.SIGTERM)

    def metric(self, series):
        with urlopen(f"http://{self._metrics}/metrics", timeout=10) as reply:
            found = re.search(rf"^ctxsvc_{re.escape(series)} (.*)", reply.read().decode(), re.M)
        return float(found[1]) if found else 0

    def begin(self, target, body=b"", headers=(), method="POST"):
        """Sends a request, and gives its connection. A list as the body is sent in chunks."""
        body = json.dumps(body).encode() if isinstance(body, dict) else body
        connection = http.client.HTTPConnection("127.0.0.1", self.port, timeout=20)
        headers = list(headers.items() if isinstance(headers, dict) else headers)
        has_host = any(name == "Host" for name, _ in headers)
        connection.putrequest(method, target, skip_host=has_host, skip_accept_encoding=True)
        if is_chunked := isinstance(body, list):
            headers.append(("Transfer-Encoding", "chunked"))
        elif body:
            headers.append(("Content-Length", len(body)))
        for name, value in headers:
            connection.putheader(name, value)
        connection.endheaders(body or None, encode_chunked=is_chunked)
        return connection

    def call(self, *request, **more):
        with closing(self.begin(*request, **more)) as connection:
            reply = connection.getresponse()
            return Reply(reply.status, reply.headers, reply.read())


def eventually(condition):
    deadline = time.monotonic() + 10
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)
