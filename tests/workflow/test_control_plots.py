"""Plots without a fit, the blind fit of control regions, and how figures look."""

import json
import re
from dataclasses import replace

import hist
import numpy as np
import pyhf
import pytest
import uproot

from hh_analysis import AnalysisError, Histogram, Region, workspace_limit
from hh_analysis.workflow.outputs.writing import read_json
from tests import event_loop
from tests.event_files import random_events, write_nanoaod
from tests.processors.running import PAPER
from tests.workflow.selections import analysis
from tests.workflow.test_fitted_regions import (
    EVENTS,
    ByMet,
    counted,
    datasets,  # noqa: F401
    m_bb,
)
from tests.workflow.test_replacing import SAME_SIGN, of_same_sign, passing

MASS = hist.axis.Regular(9, 95, 140, label=r"$m_{b\bar{b}}$ [GeV]")
SHOWN = [
    replace(SAME_SIGN[0], normalises=["tt"]),
    Histogram("mass", lambda e: e.bb.mass, MASS),
    Histogram("alike", lambda e: e.bb.mass, MASS, region="same_sign"),
]
SETTINGS = {"nanoaod": {"cleaning_dr": 0}, "luminosity_fb": 300}


def at_300(*arguments, **options):
    return np.array(counted(*arguments, **options)) / 10


def first_figure(page):
    return re.search(r'<figure id="figure-(.*?)"', page)[1]


def test_without_a_signal_the_histograms_are_drawn_with_all_nuisances(tmp_path, datasets):  # noqa: F811
    own = {name: datasets[name] for name in ("tt", "b")}
    sizes = {"variations": {"b_tag": 0}, "uncertainties": {"cross_sections": {"tt": 0.2}}}
    page = (
        analysis(
            tmp_path, own, [SAME_SIGN[0].changed(normalises=()), *SHOWN[1:]], **SETTINGS, **sizes
        )
        .report()
        .read_text()
    )

    assert first_figure(page) == "alike"
    assert "so there is no fit" in page
    assert "The analysis is blind" in page
    assert (tmp_path / "results/figures/n_minus_1_m_bb.pdf").exists()
    with uproot.open(tmp_path / "results/histograms.root") as file:
        assert set(file["run"].keys(cycle=False)) == {"cutflow", "cutflow_unweighted", "alike"}
        variance = file["tt/alike"].variances()
    up, down, nominal = (
        at_300("tt", of_same_sign(moved), m_bb, MASS.edges, events=moved)
        for factor in (1.02, 0.98, 1)
        for moved in [[event_loop.with_scaled_jets(e, factor, PAPER) for e in EVENTS["tt"]]]
    )
    shift = (abs(up - nominal) + abs(down - nominal)) / 2
    band = np.sqrt(variance + shift**2 + nominal**2 * (0.2**2 + 0.1**2 + 0.01**2))
    found = read_json(tmp_path / "results/predictions.json")["uncertainties"]["alike"]
    assert found == pytest.approx(band)


@pytest.mark.parametrize("only", ["hh", "b"])
def test_select_draws_a_signal_or_data_alone(main, tmp_path, datasets, only):  # noqa: F811
    analysis(tmp_path, {only: datasets[only]})
    status, printed = main("select", "--fileset", "fileset.json", "--executor", "iterative")
    assert status == 0, printed
    assert (tmp_path / "results/figures/n_minus_1_met.png").exists() == (only == "hh")
    assert "table-cutflow" in (tmp_path / "results/report.html").read_text()


def test_the_blind_fit_scales_the_signal_region_by_the_control_regions_data(tmp_path, datasets):  # noqa: F811
    run = analysis(tmp_path, datasets, [ByMet(), *SHOWN], **SETTINGS)
    inference, recorded = run.limit(), len(of_same_sign(EVENTS["run"]))
    factor = recorded / at_300("tt", of_same_sign(EVENTS["tt"]), m_bb, (0, 1))[0]
    assert abs(factor - 1) > 0.2
    observed = {each["name"]: each["data"] for each in inference.workspace["observations"]}
    assert observed.pop("same_sign_control") == [recorded]
    selected = at_300("tt", passing(EVENTS["tt"]), m_bb, MASS.edges)
    assert sum(map(sum, observed.values())) == pytest.approx(factor * selected.sum(), rel=1e-4)
    assert (inference.fitted_regions, inference.limit.observed) == (("same_sign",), None)
    assert inference.best_fit is None

    after = read_json(run.output / "predictions.json")
    assert after["histograms"]["mass"]["backgrounds"]["tt"] == pytest.approx(
        factor * selected, rel=1e-3
    )
    # A free factor leaves its one bin with the Poisson error of the data.
    assert after["categories"]["same_sign"]["uncertainty"] == pytest.approx([recorded**0.5], 1e-3)

    workspace, median = pyhf.Workspace(inference.workspace), inference.limit.expected[2]
    model = workspace.model()
    _, cls = pyhf.infer.hypotest(median, workspace.data(model), model, return_expected=True)
    assert cls == pytest.approx(0.05, rel=0.03)
    assert run.hypotheses().points[0].limit.expected[2] == pytest.approx(median, rel=1e-3)
    card = run.export("datacard").files[0]
    for path in (run.output / "workspace.json", card):
        again = workspace_limit(path, cl=0.95)
        assert (again.observed, again.expected[2]) == (None, pytest.approx(median, rel=0.03))

    nominal = analysis(tmp_path, datasets, [ByMet(), *SHOWN], **SETTINGS, fit_control_regions=False)
    assert nominal.limit().limit.expected[2] == pytest.approx(
        inference.expected_limit.with_systematics
    )
    assert nominal.limit().limit.expected[2] != pytest.approx(median, rel=0.03)


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:unclosed file.*yaml:ResourceWarning")  # the validator's
def test_no_output_changes_with_the_blinded_data(tmp_path, datasets):  # noqa: F811
    """Events in a blind region and at high scores are added to the data."""
    near = Region("near", inverts=["m_ll", "dr_ll"])
    definition = [ByMet(), *SHOWN, near, Histogram("close", lambda e: e.score, MASS, region="near")]
    more = random_events(300, 7, met=400)
    more = [e for e in more if e["MissingET"][0]["MET"] > 300]
    wide = replace(PAPER, m_ll=1e9, dr_ll=1e9)
    hidden = [more[n] for n in sorted(passing(more, wide))]
    assert 5 < len(passing(hidden)) < len(hidden)
    found = []
    for name, added in (("few", []), ("many", hidden)):
        (folder := tmp_path / name).mkdir()
        data = write_nanoaod(folder / "run.root", [*EVENTS["run"], *added])
        own = {n: datasets[n] for n in ("hh", "tt")} | {"run": ([data], {"data": True})}
        run = analysis(folder, own, definition, **SETTINGS)
        page = run.report().read_text()
        run.export("datacard", "histfactory", "hepdata")
        assert first_figure(page) == "score_distribution"
        assert "figure-alike.postfit" in page
        assert run.limit().fitted_regions == ("same_sign",)
        found.append(contents_of(run.output))
    assert len(found[0]) > 100
    assert [name for name, own in found[0].items() if own != found[1][name]] == []


def contents_of(folder):
    """All outputs but those that hold the first rows of the cutflow, or name the input files."""
    contents = {}
    for path in folder.rglob("*.*"):
        name = path.relative_to(folder).as_posix()
        if re.search(r"^cache|^\.hh|cutflow|^results.json|report.html|\.gz$", name):
            continue
        if name.endswith(".root"):
            with uproot.open(path) as file:
                own = (n for n in file.keys(filter_classname="TH*") if "cutflow" not in n)
                contents |= {f"{name}:{n}": file[n].values(flow=True).tobytes() for n in own}
        else:
            contents[name] = path.read_bytes()
    return contents


@pytest.mark.slow
def test_a_new_style_only_draws_and_select_keeps_the_whole_report(tmp_path, datasets):  # noqa: F811
    def made(**figures):
        own = [ByMet(), *SHOWN]
        return analysis(tmp_path, datasets, own, **SETTINGS, unblind=True, figures=figures)

    before, picture = made().run(), tmp_path / "results/figures/cls.png"
    plain = picture.read_bytes()
    look = {"style": "CMS", "experiment": "CMS", "label": "Work in progress", "energy_tev": 13.6}
    styled = made(**look, labels={"tt": r"$t\bar{t}$ + jets", "same_sign": r"$\ell^\pm\ell^\pm$"})
    changed = {stage for stage, folder in styled.run().items() if folder != before[stage]}
    assert changed == {"limit_figures", "scan_figures", "report"}
    assert picture.read_bytes() != plain
    assert look.items() <= json.loads((styled.output / "figures.json").read_text()).items()

    after = read_json(styled.output / "predictions.json")
    channels = read_json(styled.output / "diagnostics.json")["channels"]
    fitted = sum(sum(c["total"]) for c in channels if c["name"].startswith("all_"))
    mass = after["histograms"]["mass"]
    assert sum(mass["backgrounds"]["tt"]) + sum(mass["signal"]) == pytest.approx(fitted, rel=1e-3)
    errors = [e for c in channels if c["name"].startswith("all_") for e in c["total_error"]]
    assert after["categories"]["all"]["uncertainty"] == pytest.approx(errors, rel=1e-2)
    page = (styled.output / "report.html").read_bytes()
    assert styled.plots().read_bytes() == page


@pytest.mark.parametrize(
    ("label", "figures", "cause"),
    [
        (r"$m_{bb$", {}, r"test_control_plots.py, line \d+: Histogram 'a': the LaTeX \$m_\{bb\$"),
        (r"$\nosuch$", {}, "Unknown symbol"),
        ("$\tau$", {}, "control character"),
        ("$" + "{" * 40 + "x" + "}" * 40 + "$", {}, "levels of braces"),
        ("", {"labels": {"tt": "$x_$"}}, "labels.tt: the LaTeX"),
        ("", {"labels": {"ttt": "top"}}, "did you mean 'tt'"),
        ("", {"style": "cms"}, "figures.style"),
    ],
)
def test_a_bad_label_is_refused_before_any_event_is_read(tmp_path, datasets, label, figures, cause):  # noqa: F811
    shown = Histogram("a", lambda e: e.bb.mass, hist.axis.Regular(2, 0, 1, label=label))
    with pytest.raises(AnalysisError, match=cause):
        analysis(tmp_path, datasets, [shown], figures=figures)
