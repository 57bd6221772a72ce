"""Numbers and results as text, the same on the page, in tables and in figures."""

from __future__ import annotations

import math
from collections.abc import Sequence

from ..stats.result import AllowedKappa, BestFit, Category, Inference, Interval
from .bbll.labels import CATEGORIES

#: By `Inference.observations`. Asimov data has no such result, and so no entry.
RESULT_LABELS = {"data": "Observed", "injected": "Pseudo-data"}
FITTED_TO = {"data": "data", "injected": "pseudo-data", "asimov": "Asimov data with signal"}
METHODS = {
    "stat_only": "Statistics only",
    "with_systematics": "Full model",
    "single_bin": "Single bin",
    "counting": "Counting formula",
}
#: By the key of a coupling's scan: its symbol, its value in the Standard Model, and its decimals.
COUPLINGS = {"kappa": ("κλ", 1, 1), "c2": ("c₂", 0, 2)}
_CATEGORIES = {
    "all": "All events",
    **CATEGORIES,
    "other": "Other events",
}


def category(bins: Category) -> str:
    name = _CATEGORIES.get(bins.name, bins.name)
    return f"Control region {name}" if bins.is_control_region else name


def fit_name(inference: Inference) -> str:
    """Say which fit a figure comes after."""
    if inference.fitted_regions:
        return "after the control regions' fit"
    return "post-fit" if inference.observations == "data" else "after the fit to pseudo-data"


def _decimals(value: float, digits: int) -> int:
    return max(0, digits - 1 - int(f"{value:.{digits - 1}e}".partition("e")[2]))


def _fixed(value: float, decimals: int) -> str:
    grouping = "," if abs(value) >= 10_000 else ""
    return f"{value:z{grouping}.{decimals}f}".replace("-", "−")


def rounded(value: float) -> str:
    """Three significant digits, and all those before the point."""
    if value == math.inf:
        return "∞"
    if value and not 1e-6 <= abs(value) < math.inf:
        return f"{value:.2e}".replace("-", "−")
    return _fixed(value, _decimals(value, 3) if value else 0)


def exact(value: float) -> str:
    """Return a setting, a count or a quoted number, without added or dropped digits."""
    return f"{value:z{',' if abs(value) >= 10_000 else ''}.12g}".replace("-", "−")


def with_error(value: float, error: float) -> str:
    """Two significant digits of the error set the precision. Rounding noise is no error."""
    if error <= 1e-9 * abs(value):
        return rounded(value)
    if error == math.inf:
        return f"{rounded(value)} ± ∞"
    decimals = _decimals(error, 2)
    return f"{_fixed(value, decimals)} ± {_fixed(error, decimals)}"


def percent(fraction: float) -> str:
    return f"{exact(100 * fraction)}%"


def conditions(luminosity_fb: float, beta: float | None) -> str:
    return f"{exact(luminosity_fb)} fb⁻¹" + ("" if beta is None else f", β = {percent(beta)}")


def bin_edges(edges: Sequence[float]) -> list[str]:
    """Write the edges with enough decimals to tell all of them apart."""
    decimals = next(n for n in range(3, 18) if len({f"{e:.{n}f}" for e in edges}) == len(edges))
    return [f"{edge:.{decimals}f}" for edge in edges]


def fitted_mu(fit: BestFit) -> str:
    decimals = _decimals(fit.error_up, 2)
    up = f"μ = {_fixed(fit.mu, decimals)} +{_fixed(fit.error_up, decimals)}"
    if fit.error_down is None:
        return f"{up} (no lower error)"
    return f"{up} / −{_fixed(fit.error_down, decimals)}"


def allowed_by_method(allowed: AllowedKappa, observations: str) -> dict[str, tuple[Interval, ...]]:
    methods = ("with_systematics", "stat_only", "counting")
    labelled = {METHODS[method]: getattr(allowed, method) for method in methods}
    if allowed.observed is not None:
        labelled[RESULT_LABELS[observations]] = allowed.observed
    return labelled


def allowed_values(pieces: Sequence[Interval], decimals: int = 1) -> str:
    """Write the intervals. At an open end, the true end lies beyond the scan."""

    def piece(interval: Interval) -> str:
        low, high = _fixed(interval.low, decimals), _fixed(interval.high, decimals)
        return f"[{'≤ ' * interval.open_low}{low}, {'≥ ' * interval.open_high}{high}]"

    return " and ".join(map(piece, pieces)) or "none"


def interval_remark(pieces: Sequence[Interval]) -> str:
    if not pieces:
        return "every scanned value is excluded"
    remarks = {
        f"in {len(pieces)} pieces": len(pieces) > 1,
        "open below": pieces[0].open_low,
        "open above": pieces[-1].open_high,
    }
    return ", ".join(remark for remark, holds in remarks.items() if holds)


def code_point(character: str) -> str:
    """Stands in for a character that cannot be typeset, and keeps names distinct."""
    return f"<U+{ord(character):04X}>"
