"""A server that learns through a scripted model, to which "home=Denver" states a fact."""

import json
import re
from contextlib import contextmanager

from tests.mock_endpoint import MockEndpoint, facts_reply
from tests.server.probes import MeteredServer, eventually


class Model:
    """It does as a good model would. `answer` may be a reply, or make one from what was asked."""

    def __init__(self):
        self.asked, self.answer = [], facts_of

    def __call__(self, request):
        self.asked.append(asked := json.loads(request.json["messages"][1]["content"]))
        return self.answer(asked) if callable(self.answer) else self.answer

    @property
    def read(self):
        """The users' messages, as often as each was paid for."""
        said = [each for asked in self.asked for each in asked["conversation"]]
        return [each["text"] for each in said if "message" in each]


def facts_of(asked):
    """A fact replaces a card on its topic, whichever of the two is newer."""
    cards = {card["text"].partition("=")[0]: card for card in asked["cards"]}
    facts, earlier = [], {}
    for each in asked["conversation"]:
        for text, topic in re.findall(r"((\w+)=\w+)", each["text"] if "message" in each else ""):
            fact, card = {"text": text, "message": each["message"]}, cards.get(topic)
            if topic in earlier:
                fact["updates"] = earlier[topic]
            elif card:
                fact |= {"action": "known" if card["text"] == text else "replace"}
                fact["card"] = card["card"]
            facts.append(fact)
            earlier[topic] = len(facts)
    return facts_reply(*facts)


@contextmanager
def learning_server(model=None, **settings):
    model = model or Model()
    with MockEndpoint(model, records=False) as endpoint:
        chat = {"summarizer_url": endpoint.url, "summarizer_model": "gpt-4o"}
        with MeteredServer(**chat, **settings) as server:
            yield model, server
            assert "internal error" not in server.log and "Traceback" not in server.log


def caught_up(*chats):
    eventually(lambda: not any(chat.info().backlog for chat in chats))


def say(chat, text, key=None, **options):
    """Appends a user's message, and waits until it is learned."""
    chat.append({"role": "user", "content": text}, ids=[key] if key else (), **options)
    caught_up(chat)


def told(client, name):
    """The facts that another chat would be told."""
    asked = [{"role": "user", "content": "Hello."}]
    context = client.assemble(asked, cards=name, missing_ok=True, max_cards=1000, read_only=True)
    return sorted(client.cards(name).get(key).text for key in context.cards)
