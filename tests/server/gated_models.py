"""Models that answer only when a test lets them, and requests that wait on them."""

import json
import threading

from tests.mock_endpoint import MockEndpoint, chat_reply, embeddings_by
from tests.server.probes import MeteredServer

USES_OF_A_MODEL = {
    "embedder": {"recall": {}},
    "summarizer": {"summary": {}},
}


class GatedEndpoint(MockEndpoint):
    """Answers only while its gate is open."""

    def __init__(self):
        super().__init__(self._once_open)
        self.gate = threading.Event()

    def _once_open(self, request):
        self.gate.wait(120)
        if "input" in request.json:
            return embeddings_by(lambda text: [len(text), 1])(request)
        return chat_reply("A summary.")


def server_on(endpoint, **settings):
    return MeteredServer(
        embedder_url=endpoint.url, embedder_model="m", embedder_timeout=120, **settings
    )


def waiting_request(mark, model="embedder", padding=0):
    roles = ("assistant", "user") * 15
    messages = [{"role": role, "content": f"{mark} line {n} " * 9} for n, role in enumerate(roles)]
    return {
        "messages": {"json": json.dumps(messages) + " " * padding},
        "query": "line",
        "settings": {"max_tokens": 3000, "strategy": USES_OF_A_MODEL[model]},
    }
