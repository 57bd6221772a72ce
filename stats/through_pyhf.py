"""The limit and the significance from `pyhf.infer`, checked against those of the engine alone."""

from __future__ import annotations

import math
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any

import numpy as np
import pyhf
from pyhf.infer.calculators import AsymptoticCalculator
from pyhf.infer.intervals.upper_limits import toms748_scan

from ..common.version import VERSION
from .engine.asymptotics import band, significance_of
from .engine.documents import Spec, pyhf_errors
from .engine.loading import Measurement
from .engine.optimizer import NewtonOptimizer
from .errors import StatsError
from .result import Band, Limit, Significance
from .settings import Engine

#: Relative. A larger difference between pyhf and the engine gets a note.
_AGREEMENT = 1e-3
#: pyhf's search starts from such a factor around the engine's limits, and widens by itself.
_MARGINS = (1.1, 1.2, 1.3, 1.4)
#: By engine: how precisely the limits are searched for. SciPy's fits are too rough for more.
_PRECISION = {"newton": 1e-7, "pyhf": 1e-5}
#: Of SciPy's fits. Its default of 10⁻⁶ stops some of them early.
_STOCK_TOLERANCE = 1e-10
_BANDS = ("−2σ", "−1σ", "median", "+1σ", "+2σ")


@contextmanager
def _fitting_with(engine: Engine) -> Iterator[None]:
    """pyhf's backend is global, so the user's own is put back afterwards."""
    before = pyhf.get_backend()
    stock = pyhf.optimize.scipy_optimizer(tolerance=_STOCK_TOLERANCE)
    pyhf.set_backend("numpy", stock if engine == "pyhf" else NewtonOptimizer())
    try:
        with pyhf_errors("pyhf gives no result"), np.errstate(all="ignore"):
            yield
    finally:
        pyhf.set_backend(*before)


class _Test:
    """A workspace's pyhf model, with the measurement's parameters of interest and fixed ones."""

    def __init__(self, spec: Spec, measurement: Measurement, limit: Limit) -> None:
        if "datacards" in spec:
            raise ValueError("it cannot fit a datacard")
        likelihood, workspace = measurement.likelihood, pyhf.Workspace(spec)
        poi = likelihood.names[likelihood.poi].removesuffix("[0]")
        self.model = workspace.model(measurement.name, poi_name=poi, validate=False)
        order = [likelihood.names.index(name) for name in self.model.config.par_names]
        upper = likelihood.with_poi(max(10, 4 * limit.highest), likelihood.upper)
        self.settings = {
            "init_pars": likelihood.initial[order].tolist(),
            "par_bounds": np.column_stack([likelihood.lower, upper])[order].tolist(),
            "fixed_params": likelihood.fixed[order].tolist(),
        }
        self.is_observed = limit.observed is not None
        self.data = workspace.data(self.model)
        if measurement.data is None:
            self.data = self.model.expected_data(likelihood.with_poi(0)[order])

    def _search(self, guide: Limit, margin: float, precision: float) -> Any:
        low = min(guide.expected[0], guide.observed or math.inf) / margin
        return toms748_scan(
            self.data,
            self.model,
            low,
            guide.highest * margin,
            level=1 - guide.cl,
            atol=precision * low,
            rtol=precision,
            **self.settings,
        )

    def limits(self, guide: Limit, precision: float) -> tuple[float | None, Band]:
        if math.inf in guide.expected:
            raise ValueError("its search cannot end where an expected limit is infinite")
        # Where two limits coincide, as the observed and the median one do without data, rounding
        # can turn the search's bracket inside out. Another start meets other points.
        for margin in _MARGINS:
            try:
                observed, expected = self._search(guide, margin, precision)
                break
            except ValueError:
                if margin == _MARGINS[-1]:
                    raise
        limits = band(lambda sigma: float(expected[int(sigma) + 2]))
        return float(observed) if self.is_observed else None, limits

    def significance(self) -> Significance:
        data = self.data
        if not self.is_observed:
            truth = pyhf.infer.mle.fixed_poi_fit(0.0, data, self.model, **self.settings)
            truth[self.model.config.poi_index] = 1
            data = self.model.expected_data(truth)
        calculator = AsymptoticCalculator(data, self.model, test_stat="q0", **self.settings)
        excess, expected = float(calculator.teststatistic(0.0)), float(calculator.sqrtqmuA_v)
        if not math.isfinite(excess + expected):
            raise ValueError("its likelihood vanishes without signal")
        return significance_of(max(excess + expected, 0) if self.is_observed else None, expected)


def _differences(theirs: Limit, ours: Limit) -> Iterator[str]:
    def figures(limit: Limit) -> dict[str, Any]:
        return {
            "observed limit": limit.observed,
            **{f"{n} expected limit": mu for n, mu in zip(_BANDS, limit.expected, strict=True)},
            "observed significance": limit.significance and limit.significance.observed,
            "expected significance": limit.significance and limit.significance.expected,
        }

    for (name, one), other in zip(figures(theirs).items(), figures(ours).values(), strict=True):
        # The square root magnifies rounding near a significance of 0.
        least = _AGREEMENT * name.endswith("significance")
        if other is not None and not math.isclose(one, other, rel_tol=_AGREEMENT, abs_tol=least):
            yield f"the {name} is {one:.5g} against {other:.5g}"


def limit_from_pyhf(spec: Spec, measurement: Measurement, ours: Limit, engine: Engine) -> Limit:
    """`ours`, the engine's limit for this measurement of `spec`, with pyhf's numbers in it.

    If pyhf gives none, that is an error with the engine "pyhf", and otherwise a note on `ours`.
    """
    try:
        with _fitting_with(engine):
            test = _Test(spec, measurement, ours)
            observed, expected = test.limits(ours, _PRECISION[engine])
            significance = ours.significance and test.significance()
    except StatsError as error:
        if engine == "pyhf":
            raise
        return replace(ours, notes=(*ours.notes, f"The engine alone gave the limit, as {error}."))
    limit = replace(ours, observed=observed, expected=expected, significance=significance)
    if limit.toys:
        limit = replace(
            limit, toys=replace(limit.toys, asymptotic=Limit(ours.cl, expected, observed))
        )
    if differences := "; ".join(_differences(limit, ours)):
        note = (
            f"pyhf, whose numbers are given, and the engine alone differ by more than "
            f"{_AGREEMENT:.1%}: {differences}. Find the cause before you quote either."
        )
        limit = replace(limit, notes=(*limit.notes, note))
    optimizer = "SciPy" if engine == "pyhf" else f"the NewtonOptimizer of hh-analysis {VERSION}"
    return replace(limit, engine=f"pyhf {pyhf.__version__} with {optimizer}")


def cls_from_pyhf(
    spec: Spec, measurement: Measurement, limit: Limit, engine: Engine
) -> tuple[float | None, Band]:
    """Return the observed and the expected CLs at μ = 1."""
    with _fitting_with(engine):
        test = _Test(spec, measurement, limit)
        observed, expected = pyhf.infer.hypotest(
            1.0, test.data, test.model, return_expected_set=True, **test.settings
        )
    values = band(lambda sigma: float(expected[int(sigma) + 2]))
    return float(observed) if test.is_observed else None, values
