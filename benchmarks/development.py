"""The fixed part of the events on which variants are chosen."""

from __future__ import annotations

from dataclasses import replace

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import logit

from hh_analysis.models.result import ScoredEvents, Scores

#: One hard event in this many is for choosing among variants, and never enters a quoted figure.
DEVELOPMENT_PARTS = 4


def part(scores: Scores, *, development: bool) -> Scores:
    """The development events or all the others, reweighted to the full cross section."""
    share = 1 / DEVELOPMENT_PARTS if development else 1 - 1 / DEVELOPMENT_PARTS

    def restricted(events: ScoredEvents) -> ScoredEvents:
        keep = ((events.identity >> 32) % DEVELOPMENT_PARTS == 0) == development
        kept = {name: None if a is None else a[keep] for name, a in vars(events).items()}
        return ScoredEvents(**kept | {"weight": events.weight[keep] / share})

    return Scores(
        tuple(
            replace(d, variations={name: restricted(e) for name, e in d.variations.items()})
            for d in scores.datasets
        )
    )


def development_loss(scores: Scores) -> float:
    """The balanced cross-entropy. With few events it is steadier than a significance.

    The logits may shift by a constant first, since that changes no bin.
    """
    datasets, classes = part(scores, development=True).datasets, []
    for kind, sign in (("signal", -1), ("background", 1)):
        events = [d.variations["nominal"] for d in datasets if d.kind == kind]
        logits = logit(np.concatenate([e.score for e in events]).clip(1e-6, 1 - 1e-6))
        classes.append((sign, logits, np.concatenate([e.weight for e in events])))

    def loss(shift: float) -> float:
        return np.mean(
            [np.average(np.logaddexp(0, sign * (x + shift)), weights=w) for sign, x, w in classes]
        )

    return float(minimize_scalar(loss).fun)
