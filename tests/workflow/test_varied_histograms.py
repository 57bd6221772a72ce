"""Histograms under each side of each nuisance, against a plain loop."""

import awkward as ak
import hist
import numpy as np
import pytest
import uproot

from hh_analysis import Histogram, Weight
from tests import event_loop
from tests.processors.running import PAPER
from tests.workflow.test_fitted_regions import (
    EVENTS,
    SCORES,
    counted,
    datasets,  # noqa: F401
    m_bb,
    run,  # noqa: F401
    score,
)
from tests.workflow.test_replacing import SAME_SIGN, of_same_sign, passing

MASS = hist.axis.Regular(3, 95, 140, label="$m_{bb}$ [GeV]")
SHOWN = [
    *SAME_SIGN[:1],
    Histogram("mass", lambda e: e.bb.mass, MASS),
    Histogram("alike", lambda e: e.bb.mass, MASS, region="same_sign"),
    Histogram("scores", lambda e: e.score, SCORES),
    Weight("soft", up=lambda e: ak.where(e.bb.mass < 110, 1.5, 1.0), processes=["tt"]),
]


@pytest.mark.parametrize("together", [0, 100_000])
def test_shifts_and_weights_fill_every_kind_of_histogram(run, tmp_path, monkeypatch, together):  # noqa: F811
    monkeypatch.setattr("hh_analysis.processors.selecting.chunk._MOST_TOGETHER", together)
    run(SHOWN).score()
    with uproot.open(tmp_path / "results/histograms.root") as file:
        for side, factor in (("up", 1.02), ("down", 0.98)):
            moved = [event_loop.with_scaled_jets(event, factor, PAPER) for event in EVENTS["tt"]]
            for name, chosen, variable, axis in (
                ("mass", passing, m_bb, MASS),
                ("alike", of_same_sign, m_bb, MASS),
            ):
                expected = counted("tt", chosen(moved), variable, axis.edges, events=moved)
                assert file[f"tt/{name}.jes_{side}"].values() == pytest.approx(expected)
            expected = counted("tt", passing(moved), score, SCORES.edges, events=moved)
            assert file[f"tt/scores.jes_{side}"].values() == pytest.approx(expected)
            masses = file[f"tt/n_minus_1/m_bb.jes_{side}"].to_hist()
            assert masses[95j:140j].sum().value == pytest.approx(sum(expected))
        for name in ("mass", "alike"):
            ratio = file[f"tt/{name}.soft_up"].values() / file[f"tt/{name}"].values()
            assert ratio == pytest.approx([1.5, 1, 1])
        assert np.sum(file["tt/scores.soft_up"].values()) == pytest.approx(
            np.sum(file["tt/mass.soft_up"].values())
        )
        assert "mass.soft_up" not in file["hh"]
        assert not [name for name in file["run"].keys(cycle=False) if "." in name]
