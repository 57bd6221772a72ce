"""The signal at any κλ: every yield is a quadratic in it."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Literal

import numpy as np

from ...models.result import Scores
from ..arrays import Floats
from .channels import Binning
from .samples import Sample, fitted_events, merge
from .templates import Templates, hard_event_tables

#: σ(gg → hh)/σ_SM at leading order and 14 TeV, for samples that are too old to record their own.
LEADING_ORDER_RATIO = (2.100, -1.388, 0.287)


@dataclass(frozen=True)
class KappaSignal:
    method: Literal["event_weights", "morphing"]
    #: Independent samples, each with the (c0, c1, c2) of its events, or of all of them.
    parts: tuple[tuple[Sample, Floats], ...]
    #: The same for the cross section before any cut, over that at κλ = 1.
    ratio: Sequence[float]
    #: The cross section at κλ = 1 before any decay, if it is known.
    standard_fb: float | None

    def theory(self, kappa_lambda: float) -> float:
        """Return σ(κλ)/σ_SM as the samples predict it."""
        return max(float(np.dot(self.ratio, [1, kappa_lambda, kappa_lambda**2])), 0.0)


def kappa_signal(scores: Scores) -> KappaSignal | str:
    """How the signal follows κλ, or a sentence on why that is not known."""
    scores = scores.of()
    listed = [dataset for dataset in scores.datasets if dataset.kind == "signal"]
    fitted = {d.name: fitted_events(d, "nominal") or d.variations["nominal"] for d in listed}
    signals = [dataset for dataset in listed if len(fitted[dataset.name].score)]
    standard = [dataset for dataset in signals if dataset.kappa_lambda == 1]
    terms = [t for d in standard if (t := fitted[d.name].kappa_terms) is not None]
    stated = {d.kappa_lambda: d.cross_section for d in signals if d.cross_section}
    standard_fb = stated[1].fb if stated and stated[1].is_full else None
    if len(terms) == len(standard):
        if (ratio := stated[1].kappa_ratio if stated else LEADING_ORDER_RATIO) is None:
            return "The signal's files are skims, and do not tell its cross section at other κλ."
        parts = ((merge(standard), np.concatenate(terms)),)
        return KappaSignal("event_weights", parts, ratio, standard_fb)

    couplings = sorted({dataset.kappa_lambda for dataset in signals})
    if len(couplings) < 3:
        return (
            "A κλ scan needs κλ weights for every signal event, or selected signal events at three "
            f"values of κλ; there are only κλ = {', '.join(f'{k:g}' for k in couplings)}."
        )
    processes = {k: {d.process for d in listed if d.kappa_lambda == k} for k in couplings}
    if len(processes[1]) > 1 and any(names != processes[1] for names in processes.values()):
        return (
            "The SM signal has several processes, and the datasets at other κλ may not cover them "
            "all. If they do, give them the same process names at every κλ."
        )
    if len({tuple(each.campaigns) for each in stated.values()}) > 1:
        return "A κλ scan needs signal datasets of the same campaigns at every κλ."
    nodes = [merge([d for d in signals if d.kappa_lambda == kappa]) for kappa in couplings]
    # Exact for three samples; for more, a least-squares fit that trusts the precise ones.
    precision = np.array([node.fitted.total()[1] for node in nodes]) ** -0.5
    design = np.vander(couplings, 3, increasing=True) * precision[:, None]
    coefficients = np.linalg.pinv(design) * precision
    ratio = LEADING_ORDER_RATIO
    if stated:
        is_full = all(each.is_full and each.fb for each in stated.values())
        sizes = {k: (is_full and each.fb) or each.simulated_fb for k, each in stated.items()}
        ratio = (coefficients @ [sizes[kappa] / sizes[1] for kappa in couplings]).tolist()
    return KappaSignal(
        "morphing", tuple(zip(nodes, coefficients.T, strict=True)), ratio, standard_fb
    )


class KappaTemplates:
    """The templates at any κλ. The nuisances' relative effects stay those of the SM signal."""

    def __init__(self, signal: KappaSignal, standard: Templates) -> None:
        self._standard = standard
        moments = [_moments(sample, terms, standard.binning) for sample, terms in signal.parts]
        self._sums = np.sum([sums for sums, _ in moments], axis=0)
        self._covariance = np.sum([covariance for _, covariance in moments], axis=0)

    def at(self, kappa_lambda: float) -> Templates:
        powers = np.array([1, kappa_lambda, kappa_lambda**2], dtype=float)
        variance = np.einsum("i,j,ijb->b", powers, powers, self._covariance)
        signal = replace(
            self._standard.signal,
            xsec_fb=np.maximum(powers @ self._sums, 0),
            variance=np.maximum(variance, 0),
        )
        return replace(self._standard, signal=signal)


def _moments(sample: Sample, terms: Floats, binning: Binning) -> tuple[Floats, Floats]:
    """Each bin's three coefficients (3, bins), and their MC covariance (3, 3, bins)."""
    events = sample.fitted
    shape = binning.index(events), binning.size, sample.hard_events
    by_term = (
        hard_event_tables(replace(events, weight=events.weight * t), *shape) for t in terms.T
    )
    factors, sums, covariances = events.variance_factors(sample.hard_events), [], []
    for tables in zip(*by_term, strict=True):
        sums.append([table.sum(axis=1) for table in tables])
        covariances.append([[(a * b) @ factors for b in tables] for a in tables])
    return np.concatenate(sums, axis=1), np.concatenate(covariances, axis=2)
