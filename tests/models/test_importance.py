import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.models.importance import PairRows, fit_mean, predict


def test_the_fit_finds_the_mean_of_a_target_that_is_mostly_tiny():
    """A fit of the logarithm would give its typical value, 10⁴ times less."""
    random = np.random.default_rng(0)
    features = random.normal(size=(20_000, 2)).astype(np.float32)
    chance = np.where(features[:, 0] > 0, 0.3, 0.03)
    target = np.where(random.random(len(chance)) < chance, 0.1, 1e-6)
    layers = fit_mean(PairRows(features, np.ones(len(target), dtype=int)), target)
    probes = PairRows(np.float32([[-1, 0], [1, 0]]), np.array([1, 1]))
    assert predict(layers, probes) == pytest.approx([0.003, 0.03], rel=0.3)


@given(st.lists(st.integers(1, 6), min_size=1, max_size=8), st.randoms())
def test_an_event_sums_its_own_pairs(pairs, random):
    values = [[random.uniform(-6, 0) for _ in range(count)] for count in pairs]
    rows = PairRows(np.float32(np.concatenate(values))[:, None], np.array(pairs))
    order = random.sample(range(len(pairs)), len(pairs))
    identity = [(np.float32([[1]]), np.float32([0]))]
    expected = [min(1, np.exp(values[event]).sum()) for event in order]
    assert predict(identity, rows.take(np.array(order))) == pytest.approx(expected, rel=1e-5)
