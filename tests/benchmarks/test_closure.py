"""A background from data closes on planted fakes, and the fit then finds the injected signal."""

import numpy as np
import pytest

from benchmarks.estimates import METHODS, experiments


@pytest.mark.parametrize("method", METHODS)
def test_it_closes_and_the_limit_covers_the_signal(tmp_path, method):
    (found,) = experiments(tmp_path, method, 1, luminosity=10)
    pulls = (found.estimate - found.planted) / np.hypot(found.error, np.sqrt(found.planted))
    assert np.abs(pulls).max() < 3.5
    assert found.estimate.sum() == pytest.approx(found.planted.sum(), rel=0.04)
    assert abs(found.mu - 1) < 3 * found.mu_error < 0.6
    assert found.limit > 1


def test_without_it_the_fakes_pass_for_signal(tmp_path):
    (found,) = experiments(tmp_path, METHODS[0], 1, with_estimate=False)
    assert found.mu > 1 + 3 * found.mu_error
