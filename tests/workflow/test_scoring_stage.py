"""Scores are the same wherever they are made, and a fit to sums agrees with one to the events."""

import numpy as np
import pytest

from hh_analysis import Analysis, Executor, load_config

pytestmark = pytest.mark.filterwarnings(
    "ignore::ResourceWarning", "ignore::pytest.PytestUnraisableExceptionWarning"
)


@pytest.fixture
def frozen(tmp_path, fileset):
    def make(output, executor="iterative"):
        where = {"output": tmp_path / output, "executor": Executor(executor, workers=1)}
        return Analysis(
            load_config(input={"chunk_size": 250}), model="bundled", fileset=fileset, **where
        )

    return make


def assert_same(first, second):
    for a, b in zip(first.datasets, second.datasets, strict=True):
        assert a.variations.keys() == b.variations.keys()
        for name, events in a.variations.items():
            np.testing.assert_equal(vars(events), vars(b.variations[name]))


@pytest.mark.slow
def test_a_clusters_workers_return_scores_and_no_graphs(frozen, tmp_path, monkeypatch):
    monkeypatch.setattr("hh_analysis.workflow.execution.cluster._JOBS_AT_A_TIME", 3)
    assert_same(frozen("far", "dask").score(), frozen("here").score())
    chunks = list(tmp_path.glob("far/cache/chunks/*.npz"))
    assert len(chunks) == 8
    for chunk in chunks:
        with np.load(chunk) as stored:
            assert len(stored["nominal/nodes"]) == 0 < len(stored["nominal/score"])


@pytest.mark.slow
def test_the_fit_to_sums(frozen, monkeypatch):
    expected, whole = frozen("whole").limit(), frozen("whole").score()
    monkeypatch.setattr("hh_analysis.models.condensing.MOST_WHOLE", 10)
    monkeypatch.setattr("hh_analysis.workflow.stages.scoring._LEAST_BYTES_FOR_WORKERS", 0)
    analysis = frozen("sums", "futures")
    found = analysis.limit()
    assert found.working_point.score != expected.working_point.score
    assert found.distribution.signal.values == pytest.approx(expected.distribution.signal.values)
    assert found.limit.expected == pytest.approx(expected.limit.expected, rel=0.03)
    assert_same(analysis.score(), whole)
