"""`export` as a user runs it, on Delphes simulation and NanoAOD data."""

import json

import numpy as np
import pytest
import uproot
import yaml
from hepdata_validator.full_submission_validator import FullSubmissionValidator
from pyarrow import parquet

from hh_analysis import Analysis, Executor, Feature, Region, Weight, load_config
from hh_analysis.workflow.errors import WorkflowError
from tests.event_files import random_events, write_fileset, write_nanoaod
from tests.workflow.conftest import QUICK_NETWORK

pytestmark = pytest.mark.slow

GRIDS = {"luminosity_fb": [100, 200], "kappa_lambda": [0, 1], "kappa_t": [0.5, 1]}
RESONANCE = {"hypothesis": "X600", "parameters": {"mass": 600}}
DEFINITION = [
    Feature("score", lambda events: events.met.pt),
    Weight("top", up=lambda events: 1.5, processes=["tt"]),
    Region("wide", inverts=["dr_bb"]),
]


@pytest.fixture(scope="module")
def folder(tmp_path_factory, samples):
    folder = tmp_path_factory.mktemp("export")
    recorded = random_events(300, seed=9, met=50) + random_events(200, seed=10, met=150)
    numbers = [(7, n // 100, 2**40 + 3 * n) for n in range(len(recorded))]
    write_nanoaod(folder / "data.root", recorded, numbers=numbers)
    datasets = {
        "hh": ([samples[0] / "s0.root"], {"xsec_fb": 0.05, "signal": True}),
        "x": ([samples[0] / "s1.root"], {"xsec_fb": 0.1, "signal": True} | RESONANCE),
        "tt": ([samples[0] / "b*.root"], {"xsec_fb": 2.0}),
        "data": (["data.root"], {"data": True}),
    }
    write_fileset(folder / "fileset.json", **datasets)
    write_fileset(folder / "data.json", data=datasets["data"])
    return folder


@pytest.fixture(scope="module")
def analysis(folder):
    def make(fileset="fileset.json", model=None, executor="iterative", **changes):
        changes = {"luminosity_fb": 200, "scans": GRIDS, "input": {"chunk_size": 300}} | changes
        return Analysis(
            load_config(network=QUICK_NETWORK, **changes),
            definition=DEFINITION[:1] if model else DEFINITION,
            model=model,
            fileset=folder / fileset,
            output=folder / "results",
            executor=Executor(executor, workers=1),
        )

    return make


def events_of(analysis):
    (path,) = analysis.export("parquet").files
    return parquet.read_table(path).to_pandas()


def test_the_rows_are_the_events_of_the_fit_and_join_back_to_the_files(analysis, folder):
    run = analysis(unblind=True)
    rows, scores = events_of(run), run.score()
    for dataset in scores.datasets:
        own, scale = rows[rows.dataset == dataset.name], 1 if dataset.kind == "data" else 200
        fitted = dataset.variations["nominal"]
        assert own[own.selected].score.to_numpy() == pytest.approx(fitted.score, abs=1e-6)
        assert own[own.selected].weight.to_numpy() == pytest.approx(scale * fitted.weight)
        controls = own[~own.selected]
        assert len(controls) == len(dataset.controls["nominal"].weight) > 0
        assert (controls.region == "wide").all() and controls.score.isna().all()
    for process, factor in (("tt", 1.5), ("hh", 1)):
        own = rows[rows.process == process]
        assert own.weight_top_up.to_numpy() == pytest.approx(factor * own.weight.to_numpy())
        assert own.run.isna().all()

    for file, own in rows[rows.selected].groupby("file"):
        with uproot.open(file) as stored:
            branch = (
                stored["Events/MET_pt"]
                if "Events" in stored
                else stored["Delphes"]["MissingET.MET"]
            )
            met = np.ravel(branch.array().to_numpy())[own.entry.to_numpy()]
        assert own.met.to_numpy() == pytest.approx(met)
        assert own.score_.to_numpy() == pytest.approx(met)
    data = rows[rows.kind == "data"]
    assert (data.run == 7).all() and (data.luminosity_block == data.entry // 100).all()
    assert (data.event == 2**40 + 3 * data.entry).all()


@pytest.mark.parametrize("changes", [{}, {"inject": 1.0}, {"signal_efficiency": 0.1}], ids=str)
def test_blind_rows_are_exactly_the_data_that_the_results_show(analysis, changes):
    run = analysis(**changes)
    rows, shown = events_of(run), run.limit().distribution
    counts, _ = np.histogram(rows.score[(rows.kind == "data") & rows.selected], shown.edges)
    assert counts.tolist() == [count or 0 for count in shown.data]
    assert 0 < counts.sum() < len(run.score().datasets[-1].variations["nominal"].score)
    groups = parquet.read_metadata(run.output / "export/events.parquet")
    assert all(groups.row_group(n).num_rows for n in range(groups.num_row_groups))


def test_a_frozen_model_exports_data_alone_only_when_unblinded(analysis, folder):
    model = analysis().run("score")["train"] / "outputs/model.safetensors"
    assert events_of(analysis("data.json", model)).empty
    # A cluster's workers score a frozen model's events themselves, and return no variables.
    here, far = (
        events_of(analysis("data.json", model, name, unblind=True))
        for name in ("iterative", "dask")
    )
    assert len(here) and here.equals(far)
    with pytest.raises(WorkflowError, match="no dataset with"):
        analysis("data.json", model).export("hepdata")


@pytest.mark.filterwarnings("ignore:unclosed file.*yaml:ResourceWarning")  # the validator's
@pytest.mark.parametrize("unblind", [True, False])
def test_the_submission_is_valid_and_holds_our_numbers(analysis, unblind, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run = analysis(unblind=unblind)
    archive, inference = run.export("hepdata").files[-1], run.limit()
    assert FullSubmissionValidator(autoload_remote_schemas=False).validate(archive=str(archive))
    assert not list(tmp_path.iterdir())

    def columns(name):
        table = yaml.safe_load(archive.with_name(f"{name}.yaml").read_text())
        return [column["values"] for column in table["dependent_variables"]]

    limit = inference.limit
    band = limit.toys.expected_band if limit.quoted == "toys" else limit.expected
    (expected,), *observed = columns("limit")
    one, two = (error["asymerror"] for error in expected["errors"])
    steps = [two["minus"], one["minus"], 0, one["plus"], two["plus"]]
    assert np.add(expected["value"], steps) == pytest.approx(band, rel=1e-3)
    assert len(observed) == unblind
    data = [cell["value"] for cell in columns("yields_1")[-1]]
    assert data == ["-" if count is None else count for count in inference.categories[0].data]
    assert (data[-1] == "-") != unblind
    assert len(columns("cutflow")) == 3
    in_fb = [point.limit_fb.expected[2] for point in run.hypotheses().points]
    assert [cell["value"] for cell in columns("limit_by_hypothesis")[0]] == pytest.approx(
        in_fb, rel=1e-4
    )
    attached = json.loads(archive.with_name("background.json").read_text())
    assert (attached["measurements"][0]["name"] == "data") == unblind


def test_exports_stay_with_the_results_of_their_run_and_go_with_them(analysis):
    run = analysis()
    run.scan()
    files = [*run.export("parquet").files, *run.export("histfactory", "datacard").files]
    run.limit()
    assert all(path.exists() for path in (*files, run.output / "scans.json"))
    analysis(beta=0.2).limit()
    assert not any(path.exists() for path in (*files, run.output / "scans.json"))


@pytest.mark.parametrize("name", ["export", "export/hepdata", "export/background.json"])
def test_a_users_file_in_the_way_stops_the_export(main, fileset, tmp_path, name):
    mine = tmp_path / "results" / name
    mine.parent.mkdir(parents=True)
    mine.write_text("mine")
    status, printed = main("export", "--fileset", fileset)
    assert (status, mine.read_text()) == (1, "mine")
    assert str(mine) in printed
