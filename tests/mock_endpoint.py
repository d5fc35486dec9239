"""An OpenAI-compatible server on loopback that plays a script and records what it is sent.

with MockEndpoint(Reply(status=429), chat_reply("A summary.")) as server:
    EndpointSummarizer(server.url, "model").summarize(["text"], 50)
assert len(server.requests) == 2
"""

import json
import threading
import time
from collections import deque
from dataclasses import dataclass, field
from email.message import Message
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer


@dataclass
class Reply:
    body: object = b""  # Bytes go as they are, and anything else as JSON.
    status: int = 200
    headers: dict = field(default_factory=dict)
    delay: float = 0  # Seconds before the first byte.
    drip: float = 0  # Seconds between the bytes of the body,
    drip_headers: bool = False  # and of the headers too.
    hang_up: bool = False  # Close the connection without a word.


@dataclass
class Request:
    path: str
    headers: Message
    json: dict
    time: float


def chat_reply(content, finish_reason="stop", **options):
    choice = {"message": {"role": "assistant", "content": content}, "finish_reason": finish_reason}
    return Reply({"choices": [choice]}, **options)


def facts_reply(*facts):
    """Each is a text to add, from the first message, or a fact's fields."""
    listed = [{"text": each} if isinstance(each, str) else each for each in facts]
    return chat_reply(json.dumps({"facts": [{"action": "add", "message": 1} | f for f in listed]}))


def embeddings_by(vector_of):
    """A script step that answers each input text with `vector_of(text)`."""

    def step(request):
        texts = enumerate(request.json["input"])
        return Reply({"data": [{"index": i, "embedding": vector_of(text)} for i, text in texts]})

    return step


class MockEndpoint:
    """Each step is a `Reply`, or a function from a `Request` to one. The last step repeats."""

    def __init__(self, *script, records=True):
        self.requests = [] if records else deque(maxlen=0)
        self.client_left = threading.Event()  # Set when a client goes in the middle of a reply.
        self._script = script
        self._lock = threading.Lock()
        self._closing = threading.Event()

    def __enter__(self):
        self._server = _Server(("127.0.0.1", 0), _Handler)
        self._server.mock = self
        self.url = f"http://127.0.0.1:{self._server.server_port}/v1"
        self._thread = threading.Thread(target=self._server.serve_forever, args=(0.01,))
        self._thread.start()
        return self

    def __exit__(self, *error):
        self._closing.set()
        self._server.shutdown()
        self._server.server_close()
        self._thread.join()

    def _answer(self, request, send):
        """False if the connection should now be closed."""
        with self._lock:
            step = self._script[min(len(self.requests), len(self._script) - 1)]
            self.requests.append(request)
        reply = step(request) if callable(step) else step
        if self._closing.wait(reply.delay) or reply.hang_up:
            return False
        body = reply.body if isinstance(reply.body, bytes) else json.dumps(reply.body).encode()
        headers = {"Content-Type": "application/json", "Content-Length": len(body)} | reply.headers
        lines = [f"HTTP/1.1 {reply.status} Scripted", *(f"{k}: {v}" for k, v in headers.items())]
        data = "\r\n".join([*lines, "", ""]).encode() + body
        at_once = len(data)
        if reply.drip:
            at_once = 0 if reply.drip_headers else len(data) - len(body)
        try:
            send(data[:at_once])
            for byte in data[at_once:]:
                if self._closing.wait(reply.drip):
                    return False
                send(bytes([byte]))
        except OSError:
            self.client_left.set()
            return False
        return True


class _Server(ThreadingHTTPServer):
    request_queue_size = 128


class _Handler(BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def do_POST(self):
        if not (body := self.rfile.read(int(self.headers["Content-Length"]))):
            return  # the client gave up
        request = Request(self.path, self.headers, json.loads(body), time.monotonic())
        self.close_connection = not self.server.mock._answer(request, self.connection.sendall)
