"""A held block lasts the turn, but never outlasts what it shows."""

import pytest

from ctxsvc import Card, Prompt
from ctxsvc.testing import Server
from tests.sessions.talk import reply, user

SEAT = Card('seat "1"', "Prefers an aisle <card> seat.")
GUIDE = "# Seats\nSeat changes are free.\n\n# Other\n" + "More rules. " * 900
CHANGES = {
    "removed": lambda cards: cards.remove(SEAT.id),
    "replaced": lambda cards: cards.put([Card(SEAT.id, SEAT.text, replaced_by="new")]),
    "reworded": lambda cards: cards.put([Card(SEAT.id, "Prefers a window seat.")]),
    "deleted": lambda cards: cards.delete(),
}


@pytest.fixture(scope="module")
def replicas(tmp_path_factory):
    store = f"sqlite:///{tmp_path_factory.mktemp('store')}/store.db"
    with Server(store=store) as one, Server(store=store) as two:  # noqa: SIM117
        with one.client() as first, two.client() as second:
            yield first, second


@pytest.mark.parametrize("read_only", [False, True])
@pytest.mark.parametrize("change", CHANGES)
def test_a_card_that_is_gone_is_not_sent_again(replicas, name, change, read_only):
    client, other = replicas
    client.cards(name).put([SEAT])
    client.cards(f"{name}/org").put([Card("fee", "A seat costs $5.")])
    client.session(name).append(user("Book a seat."))
    asked = {"session": name, "cards": [f"{name}/org", name], "missing_ok": True}
    assert "aisle" in repr(client.assemble(**asked).messages)
    CHANGES[change](other.cards(name))
    sent = repr(client.assemble(**asked, read_only=read_only).messages)
    assert ("aisle" in sent, "$5" in sent, "window" in sent) == (False, True, change == "reworded")


@pytest.mark.parametrize("is_removed", [False, True])
@pytest.mark.parametrize("tag", ["prompt", "prompt-excerpt", "prompt-summary"])
def test_nor_is_a_prompt_that_was_removed_or_changed(client, name, tag, is_removed):
    def put(price):
        content = GUIDE.replace("free", price)
        library.put([Prompt("seats", content, summary=f"Seats are {price}.", chapters=["Seats"])])

    library, asked = client.library(name), {"session": name, "library": name}
    put("free")
    client.session(name).append(user("Book a seat."))
    asked |= {"max_tokens": None if tag == "prompt" else 500, "chapters": tag == "prompt-excerpt"}
    block = client.assemble(**asked, tags=["seats"]).messages[0]
    assert f"<{tag} " in block["content"]
    library.put([Prompt("other", "Unrelated.")])
    assert client.assemble(**asked).messages[0] == block
    library.remove("seats") if is_removed else put("not free")
    assert "are free" not in repr(client.assemble(**asked, tags=["seats"]).messages)


def test_a_compacted_card_that_comes_back_whole_leaves_the_block_alone(client, name):
    cards = client.cards(name)
    cards.put([Card("seat", "Prefers an aisle seat.", title="Seating", level="title")])
    client.session(name).append(user("Book a seat."))
    opening = client.assemble(session=name, cards=name)
    assert cards.get("seat").level == "full"
    assert client.assemble(session=name, cards=name).messages == opening.messages


def test_thinking_from_a_turn_whose_block_was_not_stored_goes(client, name):
    chat, asked = client.session(name), {"session": name, "cards": name, "missing_ok": True}
    client.cards(name).put([SEAT])
    chat.append(user("Book a seat."))
    client.assemble(**asked, read_only=True)
    thought = {"type": "thinking", "thinking": "Hm.", "signature": "signed"}
    chat.append([reply([thought, {"type": "text", "text": "Booked."}]), user("Thanks.")])
    client.cards(name).delete()
    assert "signed" not in repr(client.assemble(**asked).messages)
