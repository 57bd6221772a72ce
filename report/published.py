"""The results of a published analysis, which figures and tables can show beside ours."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass
from typing import NamedTuple


class QuotedLimit(NamedTuple):
    luminosity_fb: float
    beta: float
    #: On σ_hh/σ_SM.
    limit: float


class QuotedInterval(NamedTuple):
    luminosity_fb: float
    beta: float
    low: float
    high: float


@dataclass(frozen=True)
class Published:
    """Its limits and intervals are those of the counting formula, at 2σ."""

    #: A noun for legends, which starts with a capital.
    name: str
    #: That of its significances.
    luminosity_fb: float
    #: At β = 0: the significance at its working point, and the highest at any score.
    significance: float
    best_significance: float
    #: The shares of the selected background and signal that its working point keeps.
    efficiencies: tuple[float, float]
    limits: Sequence[QuotedLimit]
    #: The allowed values of κλ. Figures show the first.
    kappa_intervals: Sequence[QuotedInterval]
