import pytest


@pytest.fixture
def saved(tmp_path):
    """Saves text or bytes under the test's folder, and gives the path."""

    def save(content, name="file.txt"):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return save
