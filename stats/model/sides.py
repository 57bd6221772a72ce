"""Finds the shifts whose sides move the same way, so that half their difference would cancel."""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from ...models.result import ScoredEvents
from ..arrays import Floats

#: Of one dataset: its nominal events, and those at +1σ and at −1σ.
Variations = tuple[ScoredEvents, ScoredEvents, ScoredEvents]

_SIGNIFICANT = 3.0
_QUANTILES = np.arange(1, 10) / 10


@dataclass(frozen=True)
class _Comparison:
    move_the_same_way: bool
    #: For up and for down: the relative changes of the yields, added in quadrature.
    sizes: Floats


def _values(events: ScoredEvents, column: str) -> Floats:
    values = getattr(events, column)
    return np.full(len(events.score), np.nan) if values is None else np.asarray(values)


def _tenths(datasets: Sequence[Variations], column: str) -> Floats:
    values = np.concatenate([_values(nominal, column) for nominal, _, _ in datasets])
    finite = values[np.isfinite(values)]
    return np.quantile(finite if len(finite) else [0.0], _QUANTILES)


def _compared(datasets: Sequence[Variations]) -> _Comparison:
    """Compare the yields in all, and those above each tenth of the nominal events.

    The tenths are those of the score, and those of any variable that a region is fitted in.
    """
    parts = [events for variations in datasets for events in variations]
    if not sum(len(nominal.score) for nominal, _, _ in datasets):
        return _Comparison(False, np.zeros(2))
    columns = ["score", *["fit_value"] * any(each.fit_value is not None for each in parts)]
    hard_events = np.unique(np.concatenate([events.identity for events in parts]))
    tables = np.zeros((3, len(hard_events), len(columns), len(_QUANTILES) + 1))
    multiplicity, cuts = np.ones(len(hard_events)), [_tenths(datasets, name) for name in columns]
    for place, events in enumerate(parts):
        hard = np.searchsorted(hard_events, events.identity)
        for column, name in enumerate(columns):
            tenth = np.sum(~(_values(events, name)[:, None] >= cuts[column]), axis=1)
            np.add.at(tables[place % 3, :, column], (hard, tenth), events.weight)
        if events.multiplicity is not None:
            multiplicity[hard] = events.multiplicity
    nominal, up, down = np.cumsum(tables, axis=3, out=tables).reshape(3, len(hard_events), -1)
    (opposite, opposite_variance), (alike, alike_variance) = (
        (table.sum(axis=0), (1 / multiplicity) @ table**2)
        for table in ((up - down) / 2, (up + down) / 2 - nominal)
    )
    yields = np.abs(nominal).sum(axis=0)
    is_significant = np.abs(alike) > _SIGNIFICANT * np.sqrt(alike_variance) + 1e-9 * yields
    is_large = is_significant & (2 * np.abs(alike) > np.abs(opposite))
    # The variance of the difference is the smaller one if both sides move the same events.
    move_the_same_events = alike_variance.sum() > 2 * opposite_variance.sum()
    changes = np.array([alike + opposite, alike - opposite]) / np.where(yields, yields, np.inf)
    return _Comparison(
        bool(is_large.any() or move_the_same_events), np.linalg.norm(changes, axis=1)
    )


def sides_to_drop(groups: Sequence[Sequence[Variations]]) -> list[str | None]:
    """For each group of datasets, return the weaker side of a shift if both move it the same way.

    The fit then mirrors the stronger side. All groups keep the same one, so that they stay
    correlated, unless the other side moves a group more than twice as far.
    """
    comparisons = [_compared(datasets) for datasets in groups]
    up, down = sum((each.sizes for each in comparisons if each.move_the_same_way), np.zeros(2))
    preference = np.array([2, 1] if up >= down * (1 - 1e-9) else [1, 2])
    return [
        ("down", "up")[np.argmax(each.sizes * preference)] if each.move_the_same_way else None
        for each in comparisons
    ]
