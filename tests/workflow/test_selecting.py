"""Normalisation, and every kind of bad file."""

import copy
import json
import shutil

import pytest
import uproot

from hh_analysis.models.errors import ModelError
from hh_analysis.processors.errors import InputError
from hh_analysis.processors.states.bbll.defaults import Cuts
from hh_analysis.stats.errors import StatsError
from hh_analysis.workflow.errors import WorkflowError
from tests import event_loop
from tests.event_files import write_delphes, write_nanoaod
from tests.workflow.selections import SKIP, analysis, selected_xsec


def test_events_are_normalised_by_the_sum_of_their_weights(tmp_path, samples):
    folder, events = samples
    empty = write_delphes(tmp_path / "empty.root", [])
    files = [folder / "b0.root", empty, folder / "b1.root"]
    selection = analysis(tmp_path, {"tt": (files, {"xsec_fb": 7.0})}, luminosity_fb=10).select()
    expected = selected_xsec(events["b0"] + events["b1"], 7.0)
    first, *_, last = json.loads((tmp_path / "results/cutflow.json").read_text())["tt"]
    assert (first["events"], first["xsec_fb"]) == (1000, pytest.approx(7.0))
    assert last["xsec_fb"] == pytest.approx(expected)
    assert sum(e.weight.sum() for e in selection.datasets[0].events()) == pytest.approx(expected)
    with uproot.open(tmp_path / "results/histograms.root") as file:
        assert file["tt/cutflow"].values()[-1] == pytest.approx(10 * expected)


def test_a_skim_is_normalised_by_its_record_or_its_metadata(tmp_path, samples):
    folder, events = samples
    skim = write_nanoaod(tmp_path / "skim.root", events["b0"], sum_weights=4000.0)
    emptied = write_nanoaod(tmp_path / "emptied.root", [], sum_weights=1000.0)
    datasets = {
        "record": ([skim, emptied], {"xsec_fb": 7.0}),
        "metadata": ([folder / "b1.root"], {"xsec_fb": 7.0, "sum_weights": 5000}),
    }
    cutflow = analysis(tmp_path, datasets, nanoaod={"cleaning_dr": 0}).select().cutflow
    for rows, name in zip(cutflow.values(), ("b0", "b1"), strict=True):
        assert rows[-1].xsec_fb == pytest.approx(selected_xsec(events[name], 7.0, 5000))


def test_datasets_of_a_process_are_added_but_other_couplings_are_not(tmp_path, samples):
    signal = {"xsec_fb": 1.0, "signal": True, "process": "hh"}
    datasets = {
        name: ([samples[0] / f"{name}.root"], signal | {"kappa_lambda": kappa})
        for name, kappa in (("s0", 1), ("s1", 1), ("b0", 5))
    }
    cutflow = analysis(tmp_path, datasets).select().cutflow
    totals = {name: rows[0].xsec_fb for name, rows in cutflow.items()}
    assert totals == pytest.approx({"hh": 2.0, "hh (κλ = 5)": 1.0})


@pytest.fixture
def bad_files(tmp_path, samples):
    folder, events = samples
    (tmp_path / "text.root").write_text("<html>Not found</html>" * 100)
    (tmp_path / "nothing.root").touch()
    (tmp_path / "cut.root").write_bytes((folder / "b1.root").read_bytes()[:-2000])
    uproot.recreate(tmp_path / "no_tree.root").close()
    write_delphes(tmp_path / "no_muons.root", events["b1"][:5], without="Muon")
    shutil.copy(folder / "b0.root", tmp_path / "copy.root")
    causes = {
        "missing.root": "no such file",
        "none_*.root": "no such file",
        "text.root": "not a ROOT file",
        "nothing.root": "not a ROOT file",
        "cut.root": "truncated",
        "no_tree.root": "no tree named Delphes",
        "no_muons.root": "lacks the branches Muon.PT",
        "copy.root": "listed twice",
    }
    return {"tt": ([folder / "b0.root", *causes], {"xsec_fb": 7.0})}, causes


def test_every_bad_file_is_named_before_any_event_is_read(tmp_path, bad_files):
    datasets, causes = bad_files
    with pytest.raises(WorkflowError) as raised:
        analysis(tmp_path, datasets).select()
    lines = str(raised.value).splitlines()
    for name, cause in causes.items():
        assert any(f"/{name}: " in line and cause in line for line in lines), name
    assert not list(tmp_path.rglob("*.npz"))


def test_skipping_normalises_to_the_events_read(tmp_path, samples, bad_files):
    datasets, causes = bad_files
    selection = analysis(tmp_path, datasets, **SKIP).select()
    assert selection.cutflow["tt"][-1].xsec_fb == pytest.approx(selected_xsec(samples[1]["b0"], 7))
    assert set(selection.skipped) == {str(tmp_path / name) for name in causes}


@pytest.mark.parametrize(
    ("metadata", "cause"),
    [({"xsec_fb": 1, "sum_weights": 9}, "only its total"), ({"data": True}, "the luminosity")],
)
def test_no_file_is_skipped_where_the_normalisation_would_be_wrong(
    tmp_path, samples, metadata, cause
):
    with pytest.raises(WorkflowError, match=cause):
        analysis(
            tmp_path, {"a": ([samples[0] / "b0.root", "gone.root"], metadata)}, **SKIP
        ).select()


@pytest.mark.parametrize(
    ("name", "leaf"), [("Jet", "Eta"), ("MissingET", "MET"), ("Event", "Weight")]
)
def test_a_branch_full_of_nan_is_named_and_its_whole_file_skipped(tmp_path, samples, name, leaf):
    folder, events = samples
    spoilt = copy.deepcopy(events["b1"])
    for event in spoilt[300:]:
        for each in event[name]:
            each[leaf] = float("nan")
    files = [folder / "b0.root", write_delphes(tmp_path / "nan.root", spoilt)]
    datasets = {"tt": (files, {"xsec_fb": 7.0})}
    with pytest.raises(WorkflowError, match=r"nan.root: it gives \w+ NaN or infinity in \d+ of"):
        analysis(tmp_path, datasets, input={"chunk_size": 250}).select()
    selection = analysis(tmp_path, datasets, input={"chunk_size": 250, **SKIP["input"]}).select()
    assert selection.cutflow["tt"][-1].xsec_fb == pytest.approx(selected_xsec(events["b0"], 7.0))


def test_weights_that_sum_to_nothing_are_refused(tmp_path, samples):
    events = [event | {"Event": [{"Weight": -1.0}]} for event in samples[1]["b0"][:9]]
    with pytest.raises(InputError, match="weights of dataset tt sum to -9"):
        analysis(
            tmp_path, {"tt": ([write_delphes(tmp_path / "a.root", events)], {"xsec_fb": 1})}
        ).select()


def test_too_few_events_to_train_are_counted(tmp_path, samples):
    folder, events = samples
    few = write_delphes(tmp_path / "few.root", event_loop.selected(events["b0"], Cuts())[:7])
    datasets = {
        "hh": ([folder / "s0.root"], {"xsec_fb": 1, "signal": True}),
        "tt": ([few], {"xsec_fb": 1}),
    }
    with pytest.raises(ModelError, match=r"\b7\b"):
        analysis(tmp_path, datasets).limit()


def test_later_stages_need_a_signal(tmp_path, samples):
    with pytest.raises(WorkflowError, match="only select and report can run"):
        analysis(tmp_path, {"tt": ([samples[0] / "b0.root"], {"xsec_fb": 1})}).limit()


def test_an_uncertainty_for_no_process_is_refused_before_any_work(tmp_path):
    datasets = {"hh": (["s"], {"xsec_fb": 1, "signal": True}), "ttbar": (["b"], {"xsec_fb": 1})}
    with pytest.raises(StatsError, match=r"'tt', but no background .* 'ttbar'"):
        analysis(tmp_path, datasets, uncertainties={"cross_sections": {"tt": 0.0}}).limit()
