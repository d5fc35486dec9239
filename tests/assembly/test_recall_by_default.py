"""Assemble searches what its budget cut, with no query."""

from tests.history.test_default_recall import FACT, QUESTION, blocks, chat


def test_from_a_list_and_from_a_session(client, name):
    messages = chat().say("user", QUESTION).messages
    client.session(name).append(messages)
    for history in ({"messages": messages}, {"session": name}):
        context = client.assemble(**history, max_tokens=3000)
        [block] = blocks(context.messages)
        assert FACT in block["content"] and context.tokens <= 3000
    assert not blocks(client.session(name).select(max_tokens=3000).messages)
