import pytest
from langsmith import tracing_context


@pytest.fixture(autouse=True)
def no_tracing():
    """Whatever the environment says, nothing is sent to LangSmith."""
    with tracing_context(enabled=False):
        yield
