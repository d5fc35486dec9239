import random

import pytest

from ctxsvc import Card, Prompt
from tests.conversations import WORDS


@pytest.fixture
def sources(client, name):
    """A library and a collection that have something on every word, as arguments of `assemble`."""
    chance = random.Random(0)

    def text(most):
        return " ".join(chance.choices(WORDS.split(), k=chance.randint(3, most)))

    prompts = [Prompt(name="rules", content="Never guess a price.", priority=10)]
    for number in range(12):
        chapters = text(3).split()
        content = "".join(f"# {heading}\n{text(40)}\n" for heading in chapters)
        prompts.append(
            Prompt(name=f"p{number}", content=content, summary=text(12), chapters=chapters)
        )
    client.library(name).put(prompts)
    client.cards(name).put([Card(f"c{number}", text(30)) for number in range(40)])
    return {"library": name, "tags": ["refund", "seat", "index", "Oslo"], "cards": name}
