"""Splitting and the bias of hard events must leave every mean as it is."""

import awkward as ak
import numpy as np
import pytest

from hh_analysis.simulation import chain, madgraph
from hh_analysis.simulation.definitions import load_process
from hh_analysis.simulation.detected import read_detector_output
from hh_analysis.simulation.detectors import HL_LHC
from hh_analysis.simulation.generators import Generators
from hh_analysis.simulation.importance import FEATURES, Importance, Layer
from hh_analysis.simulation.shard_job import ShardJob
from hh_analysis.simulation.shards import read_record
from tests.simulation.recipes import recipe

pytestmark = pytest.mark.generators
#: As in native/sampler.h.
EFFORT = (6, 5, 1, 1.6, 1)


def wanting(*survivals):
    """An importance that asks the same of every event, at a density of 100."""
    layers = (
        Layer(weights=[[0]] * FEATURES, biases=[2 * np.log(survival / effort / 100)])
        for survival, effort in zip(survivals, EFFORT, strict=True)
    )
    return Importance(stages=[[layer] for layer in layers])


def slice_of(name, piece, **changes):
    process = load_process(name)
    (found,) = (one for one in process.slices if one.name == piece)
    return process, found.model_copy(update=changes)


@pytest.mark.parametrize(("name", "piece"), [("tt", "rest"), ("zh", "boosted")])
def test_branches_repeat_an_event_up_to_their_fork_and_share_its_weight(tmp_path, name, piece):
    # Each stage wants far more than it may have, and so doubles the event.
    process, piece = slice_of(name, piece, events=12, copies=1, density=100, flat=1, passes=2)
    madgraph.generate(Generators(), process, piece, piece.events, 1, tmp_path)
    shower = chain.shower_card(process, piece, seed=1)
    events, counters = read_detector_output(
        chain.shower_and_detect(Generators(), tmp_path, shower, HL_LHC, wanting(*[100] * 5))
    )
    hard = counters["hard_events"]
    assert (counters["failed"], counters["showered"], counters["detected"]) == (
        0,
        8 * hard,
        16 * hard,
    )
    assert ak.sum(events.Weight) == pytest.approx(hard, rel=0.1)
    # No two branches may go on with the same random numbers.
    assert len(set(ak.flatten(events.GenMissingET.MET).tolist())) > 6 * hard


def test_copies_with_a_b_quark_are_all_detected_and_the_others_keep_their_share(tmp_path):
    process, piece = slice_of("zh_yy", "boosted", events=200, copies=10, flat=10**9)
    madgraph.generate(Generators(), process, piece, piece.events, 1, tmp_path)
    shower = chain.shower_card(process, piece, seed=1)
    events, counters = read_detector_output(
        chain.shower_and_detect(Generators(), tmp_path, shower, HL_LHC, wanting(*[1] * 5))
    )
    trials, weight = counters["trials"], ak.to_numpy(events.Weight)
    assert counters["detected"] < 0.4 * trials
    assert weight.sum() == pytest.approx(trials, rel=0.15)
    # Of the Z boson's decays, 15% are to b quarks, and most of those give two jets.
    with_pair = weight[ak.to_numpy(ak.sum(events.Jet.Flavor == 5, axis=1)) >= 2]
    assert 0.09 < with_pair.sum() / trials < 0.18
    assert np.quantile(with_pair, 0.99) <= 1


# The cross sections are MadGraph's without the bias. With it, that of tw is 16 times as large.
@pytest.mark.parametrize(("name", "piece", "plain_fb"), [("tw", "b_rest", 2154), ("yy", "z", 1.62)])
def test_biased_hard_events_give_the_cross_section_of_plain_ones(tmp_path, name, piece, plain_fb):
    sampling = {"events": 1000, "copies": 1, "density": 1e-9, "flat": 200, "bias_pt": 85}
    process, piece = slice_of(name, piece, **sampling)
    shard = ShardJob(process, piece, 0, 1000, recipe()).make(Generators(), tmp_path)
    record = read_record(shard)
    assert record["lo_xsec_fb"] == pytest.approx(plain_fb, rel=0.2)
    assert record["sum_weights"] < 0.5 * record["hard_events"]
    events, _ = read_detector_output(tmp_path / "detector.root")
    weights = ak.to_numpy(events.Weight)
    assert weights.sum() == pytest.approx(record["sum_weights"], abs=3 * np.linalg.norm(weights))
    assert np.linalg.norm(weights) < 0.3 * weights.sum()
