"""The ready nuisances from stored weights, against sums over the events that a plain loop keeps."""

import awkward as ak
import hist
import numpy as np
import pytest
import uproot

from hh_analysis import AnalysisError, Histogram, PdfWeights, ScaleWeights, ShowerWeights
from tests.event_files import (
    collections,
    nanoaod_columns,
    random_events,
    write_columns,
    write_delphes,
)
from tests.workflow.selections import analysis
from tests.workflow.test_fitted_regions import ByMet
from tests.workflow.test_replacing import passing

EVENTS = random_events(600, 5)
WEIGHT = np.array([event["Event"][0]["Weight"] for event in EVENTS])
MET = np.array([event["MissingET"][0]["MET"] for event in EVENTS])
METS = hist.axis.Variable([0, 50, 10_000])
#: Whether each event is selected and in each bin.
IN_BINS = np.array([MET < 50, MET >= 50]) & np.isin(np.arange(len(MET)), list(passing(EVENTS)))
NOMINAL = IN_BINS @ WEIGHT


def table(count, *, central=None, spread=0.1):
    """Each member has a size and a slope of its own, and much noise from event to event."""
    rng = np.random.default_rng(count)
    size, slope = rng.normal(0, spread, (2, count))
    weights = 1 + size + slope * (MET[:, None] / 60 - 1) + rng.normal(0, spread, (len(MET), count))
    if central is not None:
        weights[:, central] = 1
    return weights


def write(path, branches, *, titles=None, runs=None, rows=slice(None)):
    columns = nanoaod_columns(EVENTS) | {n: ak.from_regular(t) for n, t in branches.items()}
    trees = {"Events": {name: column[rows] for name, column in columns.items()}}
    trees |= {"Runs": {name: ak.Array(each) for name, each in runs.items()}} if runs else {}
    with uproot.recreate(path) as file:
        for name, own in trees.items():
            tree = file.mktree(name, {key: column.type.content for key, column in own.items()})
            for branch in tree._cascading._branch_data:
                if branch.get("fName") in (titles or {}):
                    branch["fTitle"] = titles[branch["fName"]]
            tree._cascading.write_anew(file.file.sink)
            tree.extend(own)
    return path


@pytest.fixture
def run(tmp_path):
    def make(items, files, *, others=None, **metadata):
        datasets = {"tt": (files, {"xsec_fb": WEIGHT.sum(), **metadata}), **(others or {})}
        shown = Histogram("mets", lambda events: events.met.pt, METS)
        changes = {"nanoaod": {"cleaning_dr": 0}, "input": {"chunk_size": 400}}
        changes |= {"binning": {"edges": [0, 1 - np.exp(-1), 1]}}
        return analysis(tmp_path, datasets, [ByMet(), shown, *items], **changes)

    return make


def sides(selection, name):
    own = selection.histograms["tt"]
    return np.array([own[f"mets.{name}_{side}"].values() for side in ("up", "down")])


def sums(weights):
    """Return each member's yields, as (members, bins)."""
    return weights.T @ (IN_BINS * WEIGHT).T


@pytest.mark.parametrize(("count", "unit"), [(9, 1), (8, 1), (9, 0.5), (8, 0.5)])
def test_scales_with_or_without_the_central_one_and_when_halved(run, tmp_path, count, unit):
    whole = table(9, central=4)
    stored = unit * (whole if count == 9 else np.delete(whole, 4, axis=1))
    items = [ScaleWeights("both"), ScaleWeights("r", vary="mu_r"), ScaleWeights("f", vary="mu_f")]
    selection = run(items, [write(tmp_path / "tt.root", {"LHEScaleWeight": stored})]).select()
    seven = sums(whole)[[0, 1, 3, 4, 5, 7, 8]]
    assert sides(selection, "both") == pytest.approx(np.array([seven.max(0), seven.min(0)]))
    assert sides(selection, "r") == pytest.approx(sums(whole)[[7, 1]])
    assert sides(selection, "f") == pytest.approx(sums(whole)[[5, 3]])
    assert not any("envelope" in name for name in selection.histograms["tt"])


@pytest.mark.parametrize(
    ("count", "first_id", "vary", "is_hessian"),
    [(103, 306000, "auto", True), (102, 292201, "auto", False), (33, None, "hessian", True)],
)
def test_pdf_errors(run, tmp_path, count, first_id, vary, is_hessian):
    weights, first = table(count, spread=0.01), count % 2
    titles = {"LHEPdfWeight": f"weights for LHA IDs {first_id} - 0"} if first_id else None
    file = write(tmp_path / "tt.root", {"LHEPdfWeight": weights}, titles=titles)
    items = [PdfWeights("pdf", vary=vary), PdfWeights("coupling", vary="alpha_s")]
    selection, yields = run(items, [file]).select(), sums(weights)
    members = yields[first:-2]
    centre = yields[0] if first else members.mean(axis=0)
    error = np.linalg.norm(members - centre, axis=0) if is_hessian else members.std(axis=0, ddof=1)
    assert sides(selection, "pdf") - NOMINAL == pytest.approx(np.array([error, -error]))
    assert sides(selection, "coupling") - NOMINAL == pytest.approx(yields[[-1, -2]] - centre)


@pytest.mark.parametrize(
    ("title", "widest", "order"),
    [
        ("", 3, [2, 0, 3, 1]),
        ("", 1, [0, 2, 1, 3]),
        ("[0] is ISR=2 FSR=1", 1, [2, 0, 3, 1]),
        ("[0] is ISR=0.5 FSR=1", 3, [0, 2, 1, 3]),
    ],
)
def test_up_is_more_radiation_in_both_orders_of_the_shower(run, tmp_path, title, widest, order):
    weights = table(4, spread=0.05)
    weights[:, widest] **= 5
    file = write(tmp_path / "tt.root", {"PSWeight": weights}, titles={"PSWeight": title})
    selection = run([ShowerWeights(n, vary=n) for n in ("isr", "fsr")], [file]).select()
    found = np.vstack([sides(selection, "isr"), sides(selection, "fsr")])
    assert found == pytest.approx(sums(weights)[order])


def test_the_shower_of_shards(run, tmp_path):
    weights, columns = table(2), collections(EVENTS)
    for side, own in zip(("Up", "Down"), weights.T, strict=True):
        columns["Event"] = ak.with_field(columns["Event"], own.copy(), f"ShowerQuarkPair{side}")
    write_columns(tmp_path / "tt.root", columns)
    item = ShowerWeights("pairs", vary="quark_pair", acceptance_only=True)
    plain = write_delphes(tmp_path / "ww.root", random_events(50, 6))
    others = {"ww": ([plain], {"xsec_fb": 1})}
    selection = run([item], [tmp_path / "tt.root"], others=others).select()
    assert sides(selection, "pairs") == pytest.approx(sums(weights))
    assert any("the files of ww lack" in note for note in selection.notes)
    with pytest.raises(AnalysisError, match="the files of ww lack"):
        run([item.changed(processes=["ww"])], [tmp_path / "tt.root"], others=others).select()


@pytest.mark.parametrize("form", ["whole", "skims", "merged"])
def test_acceptance_only_keeps_the_cross_section_in_plots_and_fit(run, tmp_path, form):
    weights, files = table(9, central=4), []
    for number, part in enumerate(np.split(np.arange(len(EVENTS)), [100])):
        halves = np.array_split(part, 2)
        means = [np.average(weights[rows], axis=0, weights=WEIGHT[rows]) for rows in halves]
        runs = {
            "genEventSumw_": [WEIGHT[rows].sum() for rows in halves],
            "LHEScaleSumw_": [(each * (43 if form == "merged" else 1)).tolist() for each in means],
        }
        skim = {"rows": part[IN_BINS.any(axis=0)[part]], "runs": runs}
        path, branches = tmp_path / f"{number}.root", {"LHEScaleWeight": weights}
        files.append(write(path, branches, **({"rows": part} if form == "whole" else skim)))
    signal = write_delphes(tmp_path / "hh.root", random_events(300, 7, met=150))
    others = {"hh": ([signal], {"xsec_fb": 1, "signal": True})}
    item = ScaleWeights("scale", processes=["tt"], acceptance_only=True)
    made = run([item], files, others=others)
    seven = sums(weights / np.average(weights, axis=0, weights=WEIGHT))[[0, 1, 3, 4, 5, 7, 8]]
    expected = np.array([seven.max(axis=0), seven.min(axis=0)])
    assert sides(made.select(), "scale") == pytest.approx(expected)
    if form == "skims":
        fitted = [
            [modifier["data"]["hi"], modifier["data"]["lo"]]
            for channel in made.limit().workspace["channels"]
            for modifier in channel["samples"][1]["modifiers"]
            if modifier["name"].startswith("scale")
        ]
        assert pytest.approx(expected / NOMINAL) == np.array(fitted).T


@pytest.mark.parametrize(
    ("item", "stored", "metadata", "message"),
    [
        (ScaleWeights("x"), [{}], {}, "the files of tt lack the weights"),
        (ScaleWeights("x"), [{"LHEScaleWeight": table(18)}], {}, "not the usual 8 or 9"),
        (ScaleWeights("x"), [{"LHEScaleWeight": table(9)}, {}], {}, "as two datasets"),
        (
            ScaleWeights("x", acceptance_only=True),
            [{"LHEScaleWeight": table(9)}],
            {"sum_weights": 1e4},
            "is a skim",
        ),
        (PdfWeights("x"), [{"LHEPdfWeight": table(103)}], {}, "differ tenfold"),
        (PdfWeights("x"), [{"LHEPdfWeight": table(57)}], {}, "has 57 weights"),
        (ShowerWeights("x", vary="isr"), [{"PSWeight": table(1)}], {}, "lack the weights"),
        (ShowerWeights("x", vary="hard"), [{"PSWeight": table(4)}], {}, "lack the weights"),
        (ShowerWeights("x", vary="isr"), [{"PSWeight": 70 * table(4)}], {}, "not around 1"),
    ],
)
def test_refusals_name_the_item_and_its_line(run, tmp_path, item, stored, metadata, message):
    files = [write(tmp_path / f"{n}.root", branches) for n, branches in enumerate(stored)]
    with pytest.raises(AnalysisError, match=rf"test_generator_weights.py, line \d+: .*{message}"):
        run([item], files, **metadata).select()
