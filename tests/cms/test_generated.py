"""Sums of generator weights: skims, several signal points, and faulty weights."""

import numpy as np
import pytest

from hh_analysis import AnalysisError
from tests.cms import loop
from tests.cms.files import as_dicts, columns_of, write
from tests.event_files import random_events, write_shard
from tests.workflow.selections import analysis

COUNT = 100
COLUMNS = columns_of(COUNT, 7)
_EVENTS = [
    loop.as_delphes(e | {"n": n}, above=0.277, gap=False) for n, e in enumerate(as_dicts(COLUMNS))
]
PASSES = np.isin(np.arange(COUNT), [event["n"] for event in loop.rows(_EVENTS)["m_bb"]])
SIGNS = np.where(np.arange(COUNT) % 10 == 9, -1.0, 1.0)


def kept_share(folder, weights, runs=None, more=(), **metadata):
    file = write(folder / "a.root", COLUMNS | {"genWeight": weights} | dict(more), runs=runs)
    selection = analysis(folder, {"d": ([file], {"xsec_fb": 1} | metadata)}).select()
    return selection.cutflow["d"][-1].xsec_fb


def runs_of(weights):
    sums = {"genEventSumw": weights.sum(), "genEventSumw2": np.sum(weights**2)}
    return sums | {"genEventCount": len(weights)}


def test_a_skim_of_pocket_coffea_is_normalised_to_all_events(tmp_path):
    more = {"skimRescaleGenWeight": np.full(COUNT, 20.0)}
    right = SIGNS[PASSES].sum() / (20 * SIGNS.sum())
    assert kept_share(tmp_path, 3 * SIGNS, None, more, isSkim="True") == pytest.approx(right)
    with pytest.raises(AnalysisError, match=r"240 by Runs, but 4800 by skimRescale.*sum_weights"):
        kept_share(tmp_path, 3 * SIGNS, runs_of(3 * SIGNS), more)
    with pytest.raises(AnalysisError, match="has isSkim, but it has neither"):
        kept_share(tmp_path, 3 * SIGNS, isSkim="True")


def test_each_signal_point_has_its_own_events_and_sum(tmp_path):
    is_light = np.arange(COUNT) < 30
    flags = {"GenModel_X_300": is_light, "GenModel_X_900": ~is_light}
    runs = {"genEventSumw_X_300": 500, "genEventSumw_X_900": 2000}
    with pytest.raises(AnalysisError, match=r'points X_300, X_900.*"gen_model": "X_300"'):
        kept_share(tmp_path, SIGNS, runs, flags)
    with pytest.raises(AnalysisError, match="gen_model X_1, but its files have X_300, X_900"):
        kept_share(tmp_path, SIGNS, runs, flags, gen_model="X_1")
    datasets = {
        n: (["a.root"], {"xsec_fb": 1, "signal": True, "hypothesis": n, "gen_model": n})
        for n in ("X_300", "X_900")
    }
    light, heavy = analysis(tmp_path, datasets).select().cutflow.values()
    assert (light[0].events, heavy[0].events) == (30, 70)
    assert light[-1].xsec_fb == pytest.approx(SIGNS[PASSES & is_light].sum() / 500)
    assert heavy[-1].xsec_fb == pytest.approx(SIGNS[PASSES & ~is_light].sum() / 2000)
    unskimmed = kept_share(tmp_path, SIGNS, None, flags, gen_model="GenModel_X_300")
    assert unskimmed == pytest.approx(SIGNS[PASSES & is_light].sum() / SIGNS[is_light].sum())
    with pytest.raises(AnalysisError, match="no sum of weights for X_300 alone"):
        kept_share(tmp_path, SIGNS, {"genEventSumw": 2500}, flags, gen_model="X_300")


@pytest.mark.parametrize(
    ("generated", "faulty", "size", "lacks"),
    [
        pytest.param(1, 3, 1e5, None, id="whole"),
        pytest.param(1, 9, 1e5, None, id="negative"),
        pytest.param(20, 3, 1e6, None, id="kept by a skim"),
        pytest.param(20, 503, 1e6, None, id="dropped"),
        pytest.param(20, 509, 1e6, None, id="dropped and negative"),
        pytest.param(20, 503, 1e6, "genEventCount", id="dropped and uncounted"),
    ],
)
def test_a_dominant_weight_is_refused_and_signs_go_on(tmp_path, generated, faulty, size, lacks):
    weights = 2.5 * np.tile(SIGNS, generated)
    weights[faulty] *= size
    runs = {name: value for name, value in runs_of(weights).items() if name != lacks}
    with pytest.raises(AnalysisError, match=r'a.root: .* weight of about .*"gen_weights": "signs"'):
        kept_share(tmp_path, weights[:COUNT], runs)
    found = kept_share(tmp_path, weights[:COUNT], runs, gen_weights="signs")
    # The sum in Runs gives the signs to within a few events.
    assert found == pytest.approx(SIGNS[PASSES].sum() / (generated * SIGNS.sum()), rel=0.01)


def test_weights_that_are_meant_to_differ_are_kept(tmp_path):
    spread = np.random.default_rng(1).lognormal(0, 1, 50 * COUNT)
    found = kept_share(tmp_path, spread[:COUNT], runs_of(spread))
    assert found == pytest.approx(spread[:COUNT][PASSES].sum() / spread.sum())
    weights = np.where(np.arange(COUNT) == 3, 1e4, 1)
    found = kept_share(tmp_path, weights, gen_weights="stored")
    assert found == pytest.approx(weights[PASSES].sum() / weights.sum())
    events = random_events(30, 1)
    events[0]["Event"][0]["Weight"] = 1e6
    shard = write_shard(tmp_path / "shard.root", events, 1e6)
    assert (
        analysis(tmp_path, {"d": ([shard], {"xsec_fb": 1})}).select().cutflow["d"][0].events == 30
    )
