import pytest

from tests.stored.scripted_memory import learning_server


@pytest.fixture(scope="module")
def learning():
    with learning_server() as running:
        yield running


@pytest.fixture
def model(learning):
    learning[0].__init__()
    return learning[0]


@pytest.fixture
def memory(learning, model):
    """A client of a server that learns."""
    with learning[1].client() as client:
        yield client


@pytest.fixture
def new_chat(memory, name):
    """Makes a session of the user `name` that learns into their cards."""

    def make(ending="chat", into=f"{name}/cards", **settings):
        chat = memory.session(f"{name}/{ending}")
        chat.create(learn_into=into, **settings)
        return chat

    return make


@pytest.fixture(params=["sqlite", "postgres"])
def store_url(request, tmp_path):
    if request.param == "sqlite":
        return f"sqlite:///{tmp_path}/store.db"
    return request.getfixturevalue("postgres_url")
