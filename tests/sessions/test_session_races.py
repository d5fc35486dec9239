"""What was worked out from a session is stored only if the session has not moved."""

from concurrent.futures import ThreadPoolExecutor

import pytest

from ctxsvc import AlreadyExists, Card, RevisionConflict
from ctxsvc.testing import Server
from tests.sessions.talk import reply, user


def edit(chat, message):
    chat.edit("request", message)


def delete_and_append(chat, message):
    chat.delete()
    chat.append([message], ids=["request"])


@pytest.mark.parametrize("change", [edit, delete_and_append])
def test_the_block_for_a_request_that_has_changed_is_not_held(client, name, change):
    client.cards(name).put([Card("old", "Aardvarks dig."), Card("new", "Zebras graze.")])
    with ThreadPoolExecutor(1) as pool:
        for number in range(20):
            chat = client.session(f"{name}{number}")
            chat.append([user("aardvarks " * 3600)], ids=["request"])
            racing = pool.submit(client.assemble, session=chat.name, cards=name)
            chat.info()  # gives it a start
            change(chat, user("zebras"))
            racing.exception()  # it may have come between the delete and the append
            assert client.assemble(session=chat.name, cards=name).cards == ["new", "old"]


def test_unpinning_a_dict_that_is_read_as_a_message(client, name):
    chat = client.session(name)
    messages = [user("a") | {"pinned": True}, reply("b"), user("c"), reply("d"), user("e")]
    ids = chat.append([message | {"token_count": 100} for message in messages]).ids
    assert (chat.select().format, chat.info().format) == ("message", None)
    window = {"strategy": "sliding_window", "options": {"sliding_window": {"window_size": 1}}}
    assert chat.select(**window).kept == [0, 4]
    chat.pin(ids[:1], pinned=False)
    assert chat.select(**window).kept == [4]


def test_a_write_is_judged_by_what_another_process_wrote(tmp_path):
    """A first try is drafted on the copy in memory, which here is always behind."""
    store = f"sqlite:///{tmp_path}/store.db"
    with (
        Server(store=store) as one,
        Server(store=store) as other,
        one.client() as near,
        other.client() as far,
    ):

        def behind(name):
            near.session(name).append(user("a"), ids=["a"])
            far.session(name).append(reply("b"), ids=["b"])
            return near.session(name)

        assert behind("guarded").append(user("c"), expected_revision=2).revision == 3
        assert behind("edited").edit("b", reply("B")) == 3
        with pytest.raises(AlreadyExists):
            behind("repeated").append(user("c"), ids=["b"])
        with pytest.raises(RevisionConflict):
            behind("overtaken").append(user("c"), expected_revision=1)
        with behind("streamed").stream() as live:
            assert live.select(append=user("c")).messages == [user("a"), reply("b"), user("c")]
            far.session("streamed").append(reply("d"))
            assert live.select().messages[-1] == reply("d")
