"""The checks of a fit, against closed formulae and against cabinetry."""

import json
import math
import pickle
from dataclasses import asdict

import numpy as np
import pyhf
import pytest
from pydantic import TypeAdapter
from scipy.stats import chi2

from hh_analysis.stats.engine.loading import load
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.scans.diagnostics import FitChecks
from hh_analysis.stats.scans.labels import meanings_of
from hh_analysis.stats.scans.result import Diagnostics
from tests.stats.workspaces import counting, modifier, random_workspace, workspace


def checks_of(spec):
    return FitChecks(spec, load(spec))


def shift(name, nominal, *changes):
    up, down = np.add(nominal, changes), np.subtract(nominal, changes)
    return modifier(name, "histosys", {"hi_data": up.tolist(), "lo_data": down.tolist()})


def deviance(counts, means):
    return 2 * sum(m - n + n * math.log(n / m) for n, m in zip(counts, means, strict=True))


def test_one_bin_without_nuisances_follows_the_poisson_formula():
    found = checks_of(counting([10], [50], [70])).diagnostics()
    curve = found.curves.fitted
    assert curve.best == pytest.approx(2, abs=1e-4)
    assert curve.rise == pytest.approx(
        [deviance([70], [50 + 10 * mu]) for mu in curve.values], abs=1e-6
    )
    for (piece,), level in (curve.interval_68, 1), (curve.interval_95, 1.959964**2):
        rises = [deviance([70], [50 + 10 * mu]) for mu in (piece.low, piece.high)]
        assert rises == pytest.approx([level] * 2, abs=2e-3)
    (expected,) = found.curves.expected.interval_68
    assert deviance([60], [50 + 10 * expected.high]) == pytest.approx(1, abs=2e-3)
    assert found.channels[0].total_error == pytest.approx([math.sqrt(70)], rel=1e-4)
    assert (found.groups, found.goodness_of_fit) == ((), None)
    assert (
        TypeAdapter(Diagnostics).validate_json(json.dumps(asdict(found), allow_nan=False)) == found
    )


@pytest.mark.parametrize("unit", [1e-5, 1e5])
def test_the_intervals_follow_the_unit_of_mu(unit):
    usual, scaled = (
        checks_of(counting([10 / each], [50], [70])).diagnostics().curves.fitted.interval_95[0]
        for each in (1, unit)
    )
    assert [scaled.low / unit, scaled.high / unit] == pytest.approx(
        [usual.low, usual.high], abs=1e-3
    )


def test_with_many_events_the_groups_are_the_sizes_of_their_shifts():
    sizes = {"JET_a": 3e3, "JET_b": 4e3, "alone": 2e3}
    spec = counting([1e4], [1e6], [1.01e6], *(shift(n, [1e6], size) for n, size in sizes.items()))
    found = checks_of(spec).diagnostics()
    assert [(g.group, g.parameters) for g in found.groups] == [("JET…", 2), ("Other", 1)]
    errors = [(g.down, g.up) for g in (*found.groups, found.systematic, found.statistical)]
    assert errors == [pytest.approx([e, e], rel=2e-3) for e in (0.5, 0.2, 0.29**0.5, 0.0101**0.5)]
    assert found.correlations.names[:2] == ("mu", "JET_b")
    assert found.correlations.matrix[0][1] == pytest.approx(-0.4 / 0.3001**0.5, rel=1e-3)


def test_the_goodness_of_fit_counts_neither_fixed_nor_idle_parameters():
    nothing = modifier("frozen", "normsys", {"hi": 1, "lo": 1})
    frozen = [{"name": "frozen", "fixed": True, "inits": [2]}]
    spec = counting([10, 0, 0], [50, 40, 30], [70, 50, 22], nothing, parameters=frozen)
    empty = {"name": "e", "data": [0, 0, 0], "modifiers": [modifier("idle", "normfactor")]}
    spec["channels"][0]["samples"].append(empty)
    goodness = checks_of(spec).diagnostics().goodness_of_fit
    assert goodness.p_value == pytest.approx(chi2.sf(deviance([50, 22], [40, 30]), 2), rel=1e-5)


def test_a_pull_is_measured_from_the_constraint_and_not_from_the_start():
    settings = [{"name": "a", "auxdata": [0.5], "inits": [-1]}]
    checks = checks_of(counting([10], [50], [70], shift("a", [50], 5), parameters=settings))
    assert checks.diagnostics().parameters[1].value == pytest.approx(0.5, abs=1e-4)
    assert checks.ranking().nuisances[0].pull == pytest.approx(0, abs=1e-4)


def test_factors_that_no_bin_tells_apart_are_refused():
    factors = modifier("a", "normfactor"), modifier("b", "normfactor")
    with pytest.raises(StatsError, match="no covariance matrix"):
        checks_of(counting([10, 0], [50, 100], [70, 100], *factors)).diagnostics()


def test_a_deficit_that_empties_a_bin_is_said():
    found = checks_of(counting([10], [5], [0], shift("a", [5], 0.1))).diagnostics()
    assert found.curves.fitted.interval_68[0].open_low
    assert "at its lowest value" in found.notes[0]


def test_a_blind_workspace_is_fitted_with_its_signal_and_has_readable_labels(inference):
    found = checks_of(inference.workspace).diagnostics()
    assert (found.fitted_to, found.goodness_of_fit, found.curves.expected) == ("asimov", None, None)
    assert found.best_fit.mu == pytest.approx(1, abs=1e-3)
    assert all(channel.data is None for channel in found.channels)
    labels = {each.name: (each.label, each.group) for each in found.parameters}
    assert labels["mc_bkg_all_signal[0]"] == (
        "Background MC error, all_signal bin 0",
        "MC statistics",
    )
    assert labels["mc_hh_all_signal[0]"][0] == "Signal MC error, all_signal bin 0"
    assert all(name != label for name, (label, _) in labels.items())
    assert len({label for label, _ in labels.values()}) == len(labels)


def test_a_name_that_looks_like_a_bin_of_another_is_its_own():
    spec = counting([1], [1], [1], shift("a[0]", [1], 0.1), modifier("f", "shapefactor"))
    labels = [each.label for each in meanings_of(spec, ["a[0]", "f[0]", "mu"], "mu")]
    assert labels == ["a[0]", "Free factor f, bin 0", "μ"]


def two_channels():
    def samples(channel, signal, top, other):
        errors = modifier(f"mc_{channel}", "staterror", (0.04 * np.array(top)).tolist())
        jes = shift("jes", top, *(np.array(top) * [0.05, 0, -0.08]))
        xsec = modifier("xsec", "normsys", {"hi": 1.2, "lo": 0.83})
        return [
            {"name": "s", "data": signal, "modifiers": [modifier("mu", "normfactor")]},
            {"name": "top", "data": top, "modifiers": [modifier("k", "normfactor"), errors, jes]},
            {"name": "other", "data": other, "modifiers": [xsec]},
        ]

    channels = {
        "sr": samples("sr", [5, 15, 30], [200, 90, 40], [40, 40, 30]),
        "cr": samples("cr", [1, 1, 1], [900, 700, 500], [50, 20, 10]),
    }
    return workspace(channels, {"sr": [290, 150, 130], "cr": [1080, 760, 590]})


@pytest.fixture
def cabinetry():
    backend = pyhf.get_backend()
    yield pytest.importorskip("cabinetry")
    pyhf.set_backend(*backend)


@pytest.mark.slow
def test_cabinetry_finds_the_same(cabinetry):
    spec = two_channels()
    checks = checks_of(spec)
    ours, ranking = checks.diagnostics(), checks.ranking()
    model, data = cabinetry.model_utils.model_and_data(spec)
    precise = {"strategy": 2, "tolerance": 1e-3}
    theirs = cabinetry.fit.fit(model, data, minos="mu", goodness_of_fit=True, **precise)

    order = [theirs.labels.index(each.name) for each in ours.parameters]
    assert sorted(order) == list(range(model.config.npars))
    assert [p.value for p in ours.parameters] == pytest.approx(theirs.bestfit[order], abs=2e-3)
    assert [p.error for p in ours.parameters] == pytest.approx(theirs.uncertainty[order], rel=0.01)
    (piece,) = ours.curves.fitted.interval_68
    ends = np.add(ours.best_fit.mu, theirs.minos_uncertainty["mu"])
    assert [piece.low, piece.high] == pytest.approx(ends, abs=2e-3)
    order = [theirs.labels.index(name) for name in ours.correlations.names]
    assert ours.correlations.matrix == pytest.approx(
        theirs.corr_mat[np.ix_(order, order)], abs=5e-3
    )
    assert ours.goodness_of_fit.p_value == pytest.approx(theirs.goodness_of_fit, rel=1e-3)

    yields = cabinetry.model_utils.prediction(model, fit_results=theirs)
    for channel in ours.channels:
        index = model.config.channels.index(channel.name)
        by_sample = [(channel.backgrounds | channel.signals)[s] for s in model.config.samples]
        assert by_sample == pytest.approx(np.array(yields.model_yields[index]), rel=2e-3)
        assert channel.total_error == pytest.approx(
            yields.total_stdev_model_bins[index][-1], rel=0.01
        )

    impacts = cabinetry.fit.ranking(model, data, fit_results=theirs, **precise)
    assert {each.name for each in ranking.nuisances} == set(impacts.labels)
    for each in ranking.nuisances:
        fields = impacts.postfit_up, impacts.postfit_down, impacts.prefit_up, impacts.prefit_down
        found = each.impact_up, each.impact_down, each.prefit_impact_up, each.prefit_impact_down
        index = impacts.labels.index(each.name)
        assert [f or 0 for f in found] == pytest.approx([f[index] for f in fields], abs=3e-3)


def test_a_ranking_does_not_depend_on_where_it_runs(monkeypatch):
    def in_copies(function, jobs):
        sent.extend(jobs)
        return [pickle.loads(pickle.dumps(function))(job) for job in jobs]

    spec, sent = random_workspace(1), []
    checks = FitChecks(spec, load(spec))
    monkeypatch.setattr("hh_analysis.stats.engine.ranking._WORTH_WORKERS", 0)
    assert checks.ranking(map_jobs=in_copies) == checks.ranking()
    assert sent
