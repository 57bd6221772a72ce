"""Fits of many toys at once, against single fits and against a grid."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from hh_analysis.stats.engine import many_fits
from hh_analysis.stats.engine.fit import fit
from hh_analysis.stats.engine.likelihood import Data
from hh_analysis.stats.engine.many_fits import fit_many
from hh_analysis.stats.engine.many_rates import ManyExpansions, ManyRates
from tests.stats.engine.test_sparse import both_ways, crowded
from tests.stats.test_global_minima import one_sided
from tests.stats.workspaces import counting, likelihood_and_data, modifier, random_workspace

ALMOST_EMPTY = modifier("shape", "histosys", {"hi_data": [1.8, 0.7], "lo_data": [0.3, 0.01]})


def toys_of(likelihood, count, seed):
    rng, means = np.random.default_rng(seed), likelihood.asimov(likelihood.with_poi(0.5))
    toys = [likelihood.sample(means, rng) for _ in range(count)]
    return toys, Data(np.array([t.counts for t in toys]), np.array([t.auxiliary for t in toys]))


@settings(max_examples=10)
@given(st.integers(0, 1000), st.sampled_from([0, 1]))
def test_counts_slopes_and_bends_are_those_of_each_point_alone(seed, way):
    spec = crowded(seed)
    for sample in spec["channels"][0]["samples"]:
        up, down = (list(np.multiply(sample["data"], side)) for side in (1.2, 1.1))
        sample["modifiers"] += [
            modifier("bent", "histosys", {"hi_data": up, "lo_data": down}),
            modifier("bent", "normsys", {"hi": 1 + len(sample["name"]) / 20, "lo": 1.1}),
        ]
    likelihood = both_ways(spec)[way]
    points = np.random.default_rng(seed).normal(likelihood.initial, 1, (4, len(likelihood.names)))
    points = np.clip(points, likelihood.lower, likelihood.upper)
    many = ManyExpansions(ManyRates(likelihood.rates), points)
    for point, *ours in zip(points, many.counts, many.jacobian(), many.bends(), strict=True):
        one = likelihood.rates.expand(point)
        theirs = one.counts, one.derivatives(one.counts)[0].dense(), one.bends()
        for found, expected in zip(ours, theirs, strict=True):
            assert found == pytest.approx(expected, rel=1e-9, abs=1e-9)


@pytest.mark.parametrize("held", [True, False])
@pytest.mark.parametrize(
    ("spec", "most_alone"),
    [
        (random_workspace(2), 0),
        (one_sided(7, 4, 2).spec, 1),
        # Many auxiliary counts are 0, and many fits meet the wall at no events.
        (counting([3, 2], [1, 0.3], [1, 0], modifier("mc", "shapesys", [0.7, 0.3])), 10),
        (counting([3, 2], [1, 0.3], [1, 0], ALMOST_EMPTY), 10),
        (counting([2], [0], [0]), 20),
    ],
)
def test_each_fit_ends_where_it_would_alone(monkeypatch, spec, most_alone, held):
    likelihood, _ = likelihood_and_data(spec)
    (toys, data), hold = toys_of(likelihood, 20, 0), likelihood.poi if held else None
    alone = []
    monkeypatch.setattr(many_fits, "fit", lambda *a, **k: alone.append(a) or fit(*a, **k))
    monkeypatch.setattr(many_fits, "_MAX_TABLE", 200)
    best, nll = fit_many(likelihood, data, np.tile(likelihood.initial, (20, 1)), hold=hold)
    singles = [fit(likelihood, toy, [likelihood.initial], hold=hold) for toy in toys]
    assert nll == pytest.approx([each.nll for each in singles], abs=1e-6)
    assert best == pytest.approx(np.array([each.parameters for each in singles]), abs=2e-3)
    assert len(alone) <= most_alone


def test_the_lowest_of_several_minima_is_that_of_a_grid(monkeypatch):
    model = one_sided(5, 2, 201)
    likelihood, _ = likelihood_and_data(model.spec)
    toys, data = toys_of(likelihood, 30, 1)
    shapes = [likelihood.names.index(f"shape_{number}") for number in range(2)]
    lowest = [model.nll(1, toy.counts, toy.auxiliary[shapes]).min() for toy in toys]

    def heights():
        starts = np.tile(likelihood.initial, (len(toys), 1))
        return fit_many(likelihood, data, starts, hold=likelihood.poi)[1]

    assert heights() == pytest.approx(lowest, abs=0.01)
    monkeypatch.setattr(many_fits, "starts_beyond", lambda *_: ([], []))
    assert heights() != pytest.approx(lowest, abs=0.01)
