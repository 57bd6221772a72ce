"""The analysis' limit comes from pyhf.infer, and is checked against the engine's own."""

import tomllib
from dataclasses import replace
from pathlib import Path

import pyhf
import pytest

from hh_analysis.common.version import VERSION
from hh_analysis.stats import through_pyhf
from hh_analysis.stats.engine.loading import load
from hh_analysis.stats.errors import StatsError
from hh_analysis.stats.inference import infer
from hh_analysis.stats.limits import upper_limit
from hh_analysis.stats.settings import StatsSettings
from tests.stats.workspaces import counting, modifier, random_workspace

SIMPLE = counting([9.0], [50.0], [57], modifier("xsec", "normsys", {"hi": 1.2, "lo": 0.85}))


def figures(limit):
    return [limit.observed, *limit.expected, *vars(limit.significance).values()]


def through(spec, engine="newton", **changes):
    return through_pyhf.limit_from_pyhf(
        spec, load(spec), replace(upper_limit(spec), **changes), engine
    )


@pytest.mark.parametrize("seed", range(3))
def test_pyhf_and_the_engine_agree(seed):
    spec, before = random_workspace(seed), pyhf.get_backend()
    limit = through(spec)
    assert figures(limit) == pytest.approx(figures(upper_limit(spec)), rel=1e-4, abs=1e-4)
    assert limit.engine.startswith("pyhf 0.7")
    assert pyhf.get_backend() == before


def test_stock_pyhf_makes_no_use_of_our_optimiser(monkeypatch):
    monkeypatch.delattr(through_pyhf.NewtonOptimizer, "minimize")
    stock = upper_limit(SIMPLE, engine="pyhf")
    assert figures(stock) == pytest.approx(figures(upper_limit(SIMPLE)), rel=1e-3)
    assert (stock.engine.endswith("with SciPy"), stock.notes) == (True, ())


def test_a_difference_is_named_and_pyhfs_number_given():
    right = upper_limit(SIMPLE).observed
    limit = through(SIMPLE, observed=1.002 * right)
    assert limit.observed == pytest.approx(right, rel=1e-5)
    (note,) = limit.notes
    assert "differ by more than 0.1%: the observed limit is" in note


def test_a_failure_of_pyhf_is_never_passed_over(monkeypatch):
    monkeypatch.setattr(through_pyhf, "toms748_scan", lambda *_, **__: 1 / 0)
    limit = through(SIMPLE)
    assert limit.engine == f"hh-analysis {VERSION}"
    assert "The engine alone gave the limit" in limit.notes[0]
    with pytest.raises(StatsError, match="pyhf gives no result"):
        through(SIMPLE, "pyhf")


@pytest.mark.parametrize("inject", [None, 2.0])
def test_the_analysis_quotes_what_pyhf_finds(scores, short_bootstrap, monkeypatch, inject):
    scan = through_pyhf.toms748_scan
    monkeypatch.setattr(
        through_pyhf, "toms748_scan", lambda *a, **k: (7.0, [1.0, 2.0, 3.0, 4.0, 5.0])
    )
    marked = infer(scores, StatsSettings(inject=inject))
    assert (marked.limit.expected[2], marked.expected_limit.with_systematics) == (3, 3)
    assert "differ by more than" in marked.notes[-1]

    monkeypatch.setattr(through_pyhf, "toms748_scan", scan)
    inference = infer(scores, StatsSettings(inject=inject))
    assert "NewtonOptimizer" in inference.limit.engine
    assert inference.notes == ()
    assert (inference.limit.significance.observed is None) == (inject is None)


def test_results_name_the_version_of_the_package():
    project = tomllib.loads((Path(__file__).parents[2] / "pyproject.toml").read_text())["project"]
    assert project.get("version", VERSION) == VERSION


def test_a_search_whose_bracket_rounding_has_inverted_starts_again_elsewhere(monkeypatch):
    scan, starts = through_pyhf.toms748_scan, []

    def unlucky(data, model, low, *arguments, **options):
        starts.append(low)
        if low == starts[0]:
            raise ValueError("a and b are not an interval [1.8925824282711552, 1.892582428102956]")
        return scan(data, model, low, *arguments, **options)

    monkeypatch.setattr(through_pyhf, "toms748_scan", unlucky)
    limit = through(SIMPLE)
    assert limit.engine.startswith("pyhf")
    assert figures(limit) == pytest.approx(figures(upper_limit(SIMPLE)), rel=1e-4)
