"""The exported datacard, read back and compared with the workspace that it was made from."""

import copy
import re
from dataclasses import replace

import numpy as np
import pyhf
import pytest

from hh_analysis.models.result import Scores
from hh_analysis.stats.engine.datacard.reading import read_card
from hh_analysis.stats.engine.loading import load
from hh_analysis.stats.inference import infer
from hh_analysis.stats.limits import upper_limit
from hh_analysis.stats.settings import StatsSettings
from hh_analysis.workflow.outputs.formats.datacard import write_datacard
from tests.stats.datacard.cards import at
from tests.stats.synthetic import paper_like


@pytest.fixture(scope="module")
def blind():
    signal, tt, tw = paper_like(3000).datasets
    scores = Scores((replace(signal, process="hh + x"), tt, replace(tw, process="data_obs")))
    return infer(scores, StatsSettings(categories=True)).workspace


@pytest.fixture
def with_data(blind):
    """It also has a free factor with the name of Combine's signal strength, and a negative bin."""
    spec = copy.deepcopy(blind)
    spec["measurements"][0]["name"] = "data"
    for channel, observed in zip(spec["channels"], spec["observations"], strict=True):
        channel["samples"][1]["modifiers"].append({"name": "r", "type": "normfactor", "data": None})
        observed["data"] = [float(round(1.05 * count)) for count in observed["data"]]
    cancelled = spec["channels"][0]["samples"][2]
    cancelled["data"][0] = -0.5
    cancelled["modifiers"] = [m for m in cancelled["modifiers"] if m["type"] != "histosys"]
    return spec


def exported(folder, workspace):
    notes = write_datacard(folder, workspace, 0.95)
    return read_card(folder / "card.txt"), notes


def test_a_blind_card_gives_our_expected_limit_and_no_observed_one(tmp_path, blind):
    card, (note,) = exported(tmp_path, blind)
    ours, theirs = (upper_limit(spec, cl=0.95) for spec in (blind, card))
    assert theirs.expected == pytest.approx(ours.expected, rel=0.02)
    assert theirs.observed is None
    (percent,) = re.findall(r"\((.*?)%\)", note)
    assert float(percent) == pytest.approx(
        100 * (theirs.expected[2] / ours.expected[2] - 1), abs=0.01
    )
    assert (tmp_path / "card.txt").read_text().startswith(f"# {note}\n")


def test_a_card_with_data_gives_our_observed_limit(tmp_path, with_data):
    card, (note, renamed) = exported(tmp_path, with_data)
    ours, theirs = (upper_limit(spec, cl=0.95).observed for spec in (with_data, card))
    assert theirs == pytest.approx(ours, rel=0.03)
    assert f"observed {theirs:.4g} where ours is {ours:.4g}" in note
    assert "'r' is 'r_'" in renamed


def test_each_nuisance_at_one_sigma_gives_the_counts_of_stock_pyhf(tmp_path, blind):
    likelihood, model = load(exported(tmp_path, blind)[0]).likelihood, pyhf.Workspace(blind).model()
    shared = [name for name in model.config.par_names if not name.startswith(("mu", "mc_"))]
    assert {"jes", "btag", "luminosity"} < set(shared) < set(likelihood.names)
    for name in shared:
        for side in -1, 1:
            point = np.array(model.config.suggested_init())
            point[model.config.par_slice(name)] = side
            stock, counts = (
                model.expected_actualdata(point),
                likelihood.rates(at(likelihood, **{name: side})),
            )
            for channel, bins in model.config.channel_slices.items():
                assert counts[likelihood.channels[channel]] == pytest.approx(stock[bins], rel=1e-3)


def test_a_negative_bin_leaves_the_sum_of_the_backgrounds(tmp_path, with_data):
    theirs, ours = (load(spec).likelihood for spec in (exported(tmp_path, with_data)[0], with_data))
    for channel, bins in ours.channels.items():
        assert theirs.background[theirs.channels[channel]] == pytest.approx(ours.background[bins])
