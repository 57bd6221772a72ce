"""NewtonOptimizer under pyhf, against pyhf's own optimisers and closed formulae."""

import math

import numpy as np
import pyhf
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pyhf.exceptions import FailedMinimization, InvalidPdfData, Unsupported
from pyhf.infer import hypotest, mle
from pyhf.infer.intervals.upper_limits import upper_limit

from hh_analysis import NewtonOptimizer
from tests.stats.workspaces import counting, modifier, random_workspace, stock_model

NORMSYS = modifier("xsec", "normsys", {"hi": 1.2, "lo": 0.85})
HISTOSYS = modifier("jes", "histosys", {"hi_data": [55.0], "lo_data": [47.0]})


@pytest.fixture(autouse=True)
def newton():
    before = pyhf.get_backend()
    pyhf.set_backend("numpy", NewtonOptimizer())
    yield
    pyhf.set_backend(*before)


def both(compute):
    """With NewtonOptimizer, and with SciPy's at a tight tolerance."""
    for optimizer in NewtonOptimizer(), pyhf.optimize.scipy_optimizer(tolerance=1e-11):
        pyhf.set_backend("numpy", optimizer)
        yield compute()


@settings(max_examples=8, deadline=None, derandomize=True)
@given(st.integers(0, 10**6), st.floats(0, 3))
def test_fits_end_at_pyhfs_minimum_for_any_auxiliary_data(seed, mu):
    model, data = stock_model(random_workspace(seed))
    data = np.array(data) * np.random.default_rng(seed).uniform(0.97, 1.03, len(data))
    (ours, value), (theirs, reference) = both(
        lambda: mle.fixed_poi_fit(mu, data, model, return_fitted_val=True)
    )
    assert value == mle.twice_nll(ours, data, model)[0]
    assert reference - 1e-4 < value < reference + 1e-8
    assert ours == pytest.approx(theirs, abs=5e-3)


@pytest.mark.parametrize(("statistic", "mu"), [("qtilde", 1.5), ("q", 1.5), ("q0", 0.0)])
def test_hypotest_agrees_with_scipy(statistic, mu):
    model, data = stock_model(counting([9.0], [50.0], [57], NORMSYS, HISTOSYS))
    bounds = model.config.suggested_bounds()
    bounds[model.config.poi_index] = (-3 if statistic == "q" else 0, 10)
    options = {"par_bounds": bounds, "test_stat": statistic, "return_expected_set": True}
    ours, theirs = both(lambda: np.hstack(hypotest(mu, data, model, **options)))
    assert ours == pytest.approx(theirs, rel=1e-4)


def test_toys_and_upper_limits_agree_with_scipy():
    model, data = stock_model(counting([9.0], [50.0], [53], NORMSYS))

    def compute():
        np.random.seed(0)  # noqa: NPY002, pyhf draws from the global generator
        options = {"ntoys": 20, "track_progress": False, "return_expected": True}
        from_toys = hypotest(1.0, data, model, calctype="toybased", **options)
        return np.hstack([*from_toys, *upper_limit(data, model, np.linspace(0.5, 5.5, 5))])

    ours, theirs = both(compute)
    assert ours == pytest.approx(theirs, rel=1e-4)


def test_errors_and_correlations_are_those_of_an_on_off_experiment():
    # 125 events on, and 100 off: μ = (on − off)/50 and γ = off/100.
    model = pyhf.simplemodels.uncorrelated_background([50.0], [100.0], [10.0])
    options = {"return_uncertainties": True, "return_correlations": True}
    fitted, correlations = mle.fit([125, 100], model, **options)
    assert fitted == pytest.approx(np.array([[0.5, 15 / 50], [1, 0.1]]))
    assert correlations == pytest.approx(np.array([[1, -2 / 3], [-2 / 3, 1]]))

    fitted, correlations = mle.fit([125, 100], model, [1, 0.9], None, [False, True], **options)
    assert fitted == pytest.approx(np.array([[0.7, math.sqrt(125) / 50], [0.9, 0]]))
    assert correlations.tolist() == [[1, 0], [0, 0]]


def test_each_fit_keeps_its_own_bounds():
    model, data = stock_model(counting([10.0], [50.0], [40]))
    for bounds, best in ((0, 10), 0), ((-3, 10), -1), ((-3, -2), -2), ((-0.5, 10), -0.5):
        assert mle.fit(data, model, [bounds[1]], [bounds]) == pytest.approx([best])


def test_a_start_that_expects_a_negative_count_still_reaches_the_minimum():
    model, data = stock_model(counting([10.0], [50.0], [40]))
    assert mle.fit(data, model, [-8], [(-10, 10)]) == pytest.approx([-1])


def test_a_model_needs_no_parameter_of_interest():
    spec = counting([10.0], [50.0], [70])
    assert mle.fit([70], pyhf.Model({"channels": spec["channels"]}, poi_name=None)) == (
        pytest.approx([2])
    )


def interpolations(normsys="code4", histosys="code4p"):
    codes = {"normsys": {"interpcode": normsys}, "histosys": {"interpcode": histosys}}
    return {"modifier_settings": codes}


@pytest.mark.parametrize(
    ("options", "named"),
    [
        (interpolations(normsys="code1"), "'code1' of normsys"),
        (interpolations(histosys="code0"), "'code0' of histosys"),
        ({"clip_bin_data": 1.0}, "clip_bin_data"),
        ({"batch_size": 2}, "batch_size"),
    ],
)
def test_another_likelihood_is_refused_by_name(options, named):
    workspace = pyhf.Workspace(counting([9.0], [50.0], [57], NORMSYS, HISTOSYS))
    model = workspace.model(**options)
    with pytest.raises(Unsupported, match=named):
        mle.fit(workspace.data(model), model)


def test_a_custom_modifier_is_refused_by_name():
    builder, applier = pyhf.modifiers.histfactory_set["normsys"]
    custom = pyhf.modifiers.histfactory_set | {"normsys": (builder, type("Mine", (applier,), {}))}
    workspace = pyhf.Workspace(counting([9.0], [50.0], [57], NORMSYS))
    model = workspace.model(modifier_set=custom)
    with pytest.raises(Unsupported, match="custom modifier 'xsec'"):
        mle.fit(workspace.data(model), model)


def test_a_model_with_a_term_of_its_own_is_refused():
    class Penalised(pyhf.Model):
        def logpdf(self, pars, data):
            return super().logpdf(pars, data) - pars[0] ** 2

    model = Penalised({"channels": counting([10.0], [50.0], [70])["channels"]}, poi_name="mu")
    with pytest.raises(Unsupported, match="differs from its spec"):
        mle.fit([70], model)


@pytest.mark.parametrize(
    ("data", "options", "error"),
    [
        ([57], {}, InvalidPdfData),
        ([math.nan, 0], {}, FailedMinimization),
        ([90, 0], {"maxiter": 1}, FailedMinimization),
        ([57, 0], {"strategy": 2}, Unsupported),
    ],
)
def test_faults_raise_pyhfs_own_errors(data, options, error):
    model, _ = stock_model(counting([9.0], [50.0], [57], NORMSYS))
    with pytest.raises(error):
        mle.fit(data, model, **options)
