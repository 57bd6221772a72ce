import pytest

from stats.inference import infer
from stats.settings import StatsSettings
from tests.stats.synthetic import paper_like


@pytest.fixture(scope="session")
def scores():
    return paper_like()


@pytest.fixture(scope="session")
def inference(scores):
    return infer(scores, StatsSettings())


@pytest.fixture
def short_bootstrap(monkeypatch):
    """For tests that do not look at MC errors."""
    monkeypatch.setattr("stats.bootstrap._REPLICAS", 4)
