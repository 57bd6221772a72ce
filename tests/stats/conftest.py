import pytest

from hh_analysis.stats.inference import infer
from hh_analysis.stats.settings import StatsSettings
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
    monkeypatch.setattr("hh_analysis.stats.model.bootstrap._REPLICAS", 4)
