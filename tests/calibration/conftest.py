import pytest


@pytest.fixture(autouse=True)
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("WEBPACK_LORA_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def chats(tmp_path):
    """Few, and with their replies, so that the model has none to write."""
    path = tmp_path / "chats.csv"
    path.write_text("prompt,completion\nWhat is a fox?,It is known for a blue background.\nAnd France?,A capital.\n")
    return path
