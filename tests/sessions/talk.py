"""Short conversations, and ways to wait for a server."""

import time
from itertools import islice


def user(text):
    return {"role": "user", "content": text}


def reply(text):
    return {"role": "assistant", "content": text}


def turns(count, start=0, padding=""):
    """Requests and replies in turn, which say m0, m1 and so on."""
    return [(reply if n % 2 else user)(f"m{n}{padding}") for n in range(start, start + count)]


def first(count, events):
    try:
        return list(islice(events, count))
    finally:
        events.close()


def eventually(look):
    """The first true value that `look` gives."""
    deadline = time.monotonic() + 120
    while not (found := look()):
        assert time.monotonic() < deadline, "it never happened"
        time.sleep(0.02)
    return found
