"""Conversations with long arguments and pasted text, and ways to read what agent made of them."""

import random
import re

from ctxsvc import Message
from ctxsvc.base.jsontext import convert
from ctxsvc.history.message import message_from
from tests import conversations

HANDLE = re.compile(r"cut:[0-9a-f]+")
MARKER = re.compile(r"\[… (\d+) (chars|items|keys) in (cut:[0-9a-f]+)(?: page (\d+))? …\]")


def bulky(format, seed, make=conversations.generate, **shape):
    """One text in eight is made long, wherever it stands."""
    chance = random.Random(seed)

    def lengthened(found):
        if chance.random() > 0.125:
            return found[0]
        names = [f"item_{chance.randrange(300)}" for _ in range(chance.choice((70, 200, 500)))]
        return f"{found[0]} {' '.join(names)}"

    def walk(value):
        if isinstance(value, Message):
            return message_from(walk(convert(value)))
        if isinstance(value, dict):
            is_prose = value.get("role") in ("system", "developer") or "thinking" in value
            return value if is_prose else {key: walk(item) for key, item in value.items()}
        if isinstance(value, list | tuple):
            return list(map(walk, value))
        if hasattr(value, "arguments"):
            return walk(vars(value))
        return re.sub(r"note_\d+", lengthened, value) if isinstance(value, str) else value

    return walk(make(format, seed, **shape))


def strings(value):
    """Every string in a message."""
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict) or hasattr(value, "__dict__"):
        members = vars(value) if hasattr(value, "__dict__") else value
        for member in members.values() if isinstance(members, dict) else members:
            yield from strings(member)
