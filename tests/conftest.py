import os

import pytest
from hypothesis import settings

os.environ["DENN_OFFLINE"] = "1"
settings.register_profile("denn", derandomize=True, deadline=None, database=None)
settings.load_profile("denn")


@pytest.fixture
def project_directory(tmp_path, monkeypatch):
    """An empty working directory, with DENN_DATA unset."""
    from denn.data import search

    monkeypatch.chdir(tmp_path)
    monkeypatch.delenv("DENN_DATA", raising=False)
    search.clear_cache()
    return tmp_path


def pytest_collection_modifyitems(items):
    """Schedule the longest files first, which balances the workers."""
    items.sort(key=lambda item: item.path.parent.name != "workflow")
