"""NaN in a few events of a file."""

import awkward as ak
import hist
import numpy as np
import pytest

from hh_analysis import AnalysisError, Cut, Histogram, Region, Weight, branch
from tests.cms import loop
from tests.cms.files import as_dicts, columns_of, write
from tests.workflow.selections import analysis

COLUMNS = columns_of(100, 7) | {"n": np.arange(100)}
LEFT = loop.rows([loop.as_delphes(event, above=0.277, gap=False) for event in as_dicts(COLUMNS)])
SELECTED = [event["n"] for event in LEFT["m_bb"]]
WEIGHTS = np.array(COLUMNS["genWeight"], float)
IS_SPOILT = np.isin(COLUMNS["n"], SELECTED[:2])


def select(folder, name, definition=(), **changes):
    columns = COLUMNS | {name: COLUMNS[name] * np.where(IS_SPOILT, np.nan, 1)}
    datasets = {"d": ([write(folder / "d.root", columns)], {"xsec_fb": 1})}
    return analysis(folder, datasets, definition, **changes).select()


def collisions(events):
    return branch(events, "Pileup_nTrueInt")


@pytest.mark.parametrize(
    ("name", "item", "row", "what"),
    [
        ("MET_pt", Region("low", inverts=["met"]), "met", "MET"),
        ("MET_phi", Region("side", inverts=["m_bb"]), "met", "MET"),
        ("Jet_eta", None, "two_b_jets", "jets"),
        ("Jet_btagDeepFlavB", None, "two_b_jets", "jets"),
        ("genWeight", None, "two_b_jets", "weight"),
        ("Pileup_nTrueInt", Cut("few", collisions, below=99), "few", "Cut 'few'"),
        ("Pileup_nTrueInt", Weight("w", up=lambda e: collisions(e) / 40), "m_bb", "Weight 'w'"),
    ],
)
def test_the_events_fail_the_cut_that_reads_it(tmp_path, name, item, row, what):
    selection = select(tmp_path, name, [item] if item else [])
    (dataset,), cutflow = selection.datasets, selection.cutflow["d"]
    assert dataset.column("entry").tolist() == SELECTED[2:]
    total = WEIGHTS[~IS_SPOILT].sum() if name == "genWeight" else WEIGHTS.sum()
    assert cutflow[-1].xsec_fb == pytest.approx(WEIGHTS[SELECTED[2:]].sum() / total)
    fewer = (each.cut for each in cutflow if each.events < len(LEFT.get(each.cut, SELECTED)))
    assert next(fewer) == row
    assert f"{what} in 2 event(s)" in selection.notes[-1]
    if isinstance(item, Region):
        assert not set(SELECTED) & set(dataset.column("entry", "control.nominal"))


def test_it_fails_a_met_cut_that_is_switched_off_too(tmp_path):
    (dataset,) = select(tmp_path, "MET_pt", selection={"met": 0}).datasets
    assert set(dataset.column("entry")) & set(SELECTED) == set(SELECTED[2:])


def test_it_does_no_harm_where_no_cut_depends_on_it(tmp_path):
    assert not any("NaN" in note for note in select(tmp_path, "Pileup_nTrueInt").notes)
    items = [
        Histogram("pu", collisions, hist.axis.Regular(4, 0, 80)),
        Cut("mended", lambda e: ak.nan_to_num(collisions(e)), below=99),
    ]
    selection = select(tmp_path, "Pileup_nTrueInt", items)
    assert selection.cutflow["d"][-1].events == len(SELECTED)
    filled = selection.histograms["d"]["pu"].sum(flow=True).value
    assert filled == pytest.approx(WEIGHTS[SELECTED[2:]].sum() / WEIGHTS.sum())


def test_a_function_that_makes_its_own_nan_is_still_refused(tmp_path):
    with pytest.raises(AnalysisError, match="Cut 'root': it gives NaN"):
        select(
            tmp_path,
            "Pileup_nTrueInt",
            [Cut("root", lambda e: (collisions(e) - 40) ** 0.5, above=1)],
        )
