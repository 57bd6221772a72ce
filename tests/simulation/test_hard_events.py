"""Weighted hard events must describe what MadGraph's unweighted ones do."""

import gzip
import re
import shutil

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hh_analysis.simulation import madgraph
from hh_analysis.simulation.definitions import load_process
from hh_analysis.simulation.errors import SimulationError
from hh_analysis.simulation.generators import Generators
from hh_analysis.simulation.hard_events import positive, thin


@given(st.lists(st.floats(1e-6, 1e3), min_size=1, max_size=30), st.integers(1, 40))
def test_thinning_keeps_the_number_asked_for_and_the_total(weights, count):
    thinned = thin(np.array(weights), count, np.random.default_rng(0))
    assert np.count_nonzero(thinned) == min(count, len(weights))
    assert thinned.sum() == pytest.approx(sum(weights))


def test_thinning_keeps_the_mean_of_every_weight():
    weights, rng = np.array([0.1, 0.2, 5, 0.4, 1, 0.3]), np.random.default_rng(0)
    thinned = np.array([thin(weights, 3, rng) for _ in range(4000)])
    assert thinned.mean(axis=0) == pytest.approx(weights, rel=0.15)


def test_a_negative_weight_is_dropped_only_if_it_is_negligible():
    # A b quark with 97% of its proton's momentum had this one, and its shard failed.
    assert positive(np.array([8.7e-5, -3.5e-20, 2e-4, 0])).tolist() == [0, 2]
    with pytest.raises(SimulationError, match="negative in places"):
        positive(np.array([8.7e-5, -3.5e-8, 2e-4]))


def means(text):
    """With their errors: of the scale, of the first parton's energy, and of its being a gluon."""
    head = r"<event>\s+\S+ +\S+ +(\S+) +(\S+).*\n *(\S+)(?: +\S+){8} +(\S+)"
    weight, scale, first, energy = np.array(re.findall(head, text), dtype=float).T
    values, weight = np.array([scale, energy, first == 21]), weight / weight.sum()
    mean = values @ weight
    return mean, np.linalg.norm((values - mean[:, None]) * weight, axis=1)


@pytest.mark.generators
def test_weighted_events_agree_with_those_of_madgraphs_own_script(tmp_path):
    generators, process = Generators(), load_process("tt")
    piece = process.slices[-1]
    madgraph.generate(generators, process, piece, 3000, 1, tmp_path)
    ours, our_errors = means((tmp_path / "events.lhe").read_text())

    stock = tmp_path / "stock"
    shutil.copytree(madgraph.gridpack(generators, process, piece), stock, symlinks=True)
    generators.run(["./run.sh", 3000, 500], stock, tmp_path / "log")
    theirs, errors = means(gzip.decompress((stock / "events.lhe.gz").read_bytes()).decode())
    assert (our_errors < 0.04 * ours).all()
    assert (np.abs(ours - theirs) < 3.5 * np.hypot(our_errors, errors)).all()
