import json
import math

import pyhf
import pytest
from hypothesis import Phase, given, settings
from hypothesis import strategies as st
from scipy.optimize import brentq
from scipy.stats import norm

from hh_analysis.stats.errors import NoLimitError, StatsError
from hh_analysis.stats.limits import upper_limit, workspace_limit
from hh_analysis.stats.model.counting import counting_limit, counting_significance
from tests.stats.workspaces import (
    asymptotic_limit,
    counting,
    modifier,
    random_workspace,
    stock_cls,
    write,
)

BETA = modifier("beta", "normsys", {"hi": 1.1, "lo": 0.9})
SIMPLE = counting([5], [50], [53], BETA)
DOUBLE_SIGNAL = [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [10]}]


def test_eq_11_gives_the_papers_significance_and_limits():
    signal_fb = 0.0067
    background_fb = 0.0581 + 0.0180 + 0.0152 + 0.0080 + 0.0025 + 0.0018 + 0.0017
    assert round(counting_significance(3000 * signal_fb, 3000 * background_fb, 0), 2) == 1.13
    cases = (3000, 0), (3000, 0.1), (3000, 0.3), (139, 0.1), (139, 0.3)
    limits = [counting_limit(fb * signal_fb, fb * background_fb, beta) for fb, beta in cases]
    assert limits == pytest.approx([1.77, 3.61, 9.6, 8.8, 12.5], rel=0.005)


# Shrinking a seed explains nothing, and each try costs several stock fits.
@settings(max_examples=3, phases=[Phase.generate])
@given(st.integers(0, 10_000), st.integers(0, 4))
def test_random_workspaces_agree_with_stock_pyhf(seed, band):
    spec = random_workspace(seed)
    limit = upper_limit(spec, cl=0.95)
    # 1% in CLs is under 0.5% in the limit.
    assert stock_cls(spec, limit.observed)[0] == pytest.approx(0.05, rel=0.005)
    assert stock_cls(spec, limit.expected[band])[1][band] == pytest.approx(0.05, rel=0.005)


@given(st.floats(-4, 4), st.floats(0, 6), st.sampled_from([0.68, 0.9, 0.95, 0.999]))
def test_one_bin_equals_the_closed_formula_at_any_scale(log_signal, log_background, cl):
    signal, background = 10**log_signal, 10**log_background

    def expected_cls(events, sigma):
        q = 2 * (events - background * math.log1p(events / background))
        return norm.cdf(sigma - math.sqrt(q)) / norm.cdf(sigma)

    events = [brentq(lambda s, n=n: expected_cls(s, n) - (1 - cl), 1e-3, 1e5) for n in range(-2, 3)]
    limit = asymptotic_limit(counting([signal], [background], [background]), cl)
    assert [mu * signal for mu in limit.expected] == pytest.approx(events, rel=1e-4)
    assert limit.observed == pytest.approx(limit.expected[2], rel=1e-4)


@pytest.mark.parametrize(
    ("signal", "background", "observed"),
    [
        ([3, 2], [4, 1.5], [0, 0]),
        ([3, 0, 2], [20, 0, 9], [22, 0, 7]),
        ([3, 2], [20, 9], [70, 40]),
        ([3, 2], [200, 90], [130, 50]),
    ],
    ids=["no events", "empty bin", "excess", "deficit"],
)
def test_awkward_observations_agree_with_stock_pyhf(signal, background, observed):
    bounds = [{"name": "mu", "bounds": [[0, 100]]}]
    mc = modifier("mc", "staterror", [0.1 * events for events in background])
    spec = counting(signal, background, observed, BETA, mc, parameters=bounds)
    assert stock_cls(spec, upper_limit(spec, cl=0.9).observed)[0] == pytest.approx(0.1, rel=0.005)


def test_no_background_and_no_events():
    # q̃μ = 2μs, so the limit is at 1.96²/2 events.
    limit = asymptotic_limit(counting([4], [0], [0]))
    assert limit.observed == pytest.approx(norm.ppf(0.975) ** 2 / 2 / 4, rel=1e-5)


def test_the_limit_may_lie_beyond_the_bounds_of_the_poi():
    faint = counting([5e-3], [50], [53], BETA)
    assert upper_limit(faint, cl=0.95).observed == pytest.approx(
        1000 * upper_limit(SIMPLE, cl=0.95).observed, rel=1e-5
    )


def test_a_free_background_of_the_signals_shape_gives_no_limit():
    free = [{"name": "free", "bounds": [[-1e12, 1e12]]}]
    spec = counting([5], [50], [50], modifier("free", "normfactor"), parameters=free)
    with pytest.raises(NoLimitError, match="absorb any signal"):
        upper_limit(spec, cl=0.95)


def test_a_failed_fit_is_an_error(monkeypatch):
    monkeypatch.setattr("hh_analysis.stats.engine.fit.MAX_ITERATIONS", 1)
    with pytest.raises(StatsError, match="did not converge"):
        upper_limit(SIMPLE, cl=0.95)


def test_patches_and_patchsets_apply_whatever_the_encoding(tmp_path):
    path = tmp_path / "workspace.json"
    path.write_text(json.dumps(SIMPLE, indent=1), encoding="utf-8-sig", newline="\r\n")
    patchset = {
        "metadata": {
            "references": {"hepdata": "ins1234567"},
            "description": "",
            "digests": {"sha256": pyhf.utils.digest(SIMPLE)},
            "labels": ["mass"],
        },
        "patches": [{"metadata": {"name": "one", "values": [1]}, "patch": DOUBLE_SIGNAL}],
        "version": "1.0.0",
    }
    half = workspace_limit(path, cl=0.95).observed / 2
    for patch in DOUBLE_SIGNAL, patchset:
        patched = workspace_limit(path, write(tmp_path / "patch.json", patch), cl=0.95)
        assert patched.observed == pytest.approx(half, rel=1e-5)

    patchset["patches"].append({"metadata": {"name": "two", "values": [2]}, "patch": []})
    with pytest.raises(StatsError, match=r"patch\.json.*2 patches"):
        workspace_limit(path, write(tmp_path / "patch.json", patchset), cl=0.95)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        (None, "No such file"),
        ("{", "not valid JSON"),
        ("[]", "no channels"),
        (json.dumps(counting([5], [math.nan], [1])), "not a finite number"),
        (json.dumps({**SIMPLE, "measurements": []}), "not a valid pyhf workspace"),
        (json.dumps({**SIMPLE, "channels": 2 * SIMPLE["channels"]}), "2 channels named 'sr'"),
        (json.dumps(counting([5], [50], [1, 2])), "1 bins but 2 observations"),
        (json.dumps(counting([5], [50], [-1])), "negative observation"),
        (json.dumps(counting([5, 0], [50, 0], [50, 1])), "bin 1 of channel 'sr'"),
        (json.dumps(counting([0], [50], [50])), "changes no bin"),
        (json.dumps(SIMPLE).replace("0.9", "0"), "must be positive"),
        (json.dumps(SIMPLE).replace('"poi": "mu"', '"poi": "nu"'), "'nu'"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_bad_workspace_names_the_file_and_the_cause(tmp_path, text, cause):
    path = tmp_path / "bad.json"
    if text is not None:
        path.write_text(text)
    with pytest.raises(StatsError, match=rf"bad\.json.*{cause}"):
        workspace_limit(path, cl=0.95)


@pytest.mark.parametrize("patch", [[{"op": "remove", "path": "/nothing"}], [1], {"a": 1}])
def test_a_bad_patch_names_the_file(tmp_path, patch):
    paths = write(tmp_path / "workspace.json", SIMPLE), write(tmp_path / "bad.json", patch)
    with pytest.raises(StatsError, match=r"cannot apply .*bad\.json|bad\.json is neither"):
        workspace_limit(*paths, cl=0.95)
