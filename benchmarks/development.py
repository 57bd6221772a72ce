"""The development part of scored events, or the rest."""

from __future__ import annotations

from collections.abc import Mapping
from dataclasses import replace

from hh_analysis.models.development import PARTS, is_development
from hh_analysis.models.result import ScoredEvents, Scores


def part(scores: Scores, *, development: bool) -> Scores:
    """Scaled up to the whole cross section."""
    share = 1 / PARTS if development else 1 - 1 / PARTS

    def restricted(table: Mapping[str, ScoredEvents]) -> dict[str, ScoredEvents]:
        kept = {}
        for name, events in table.items():
            keep = is_development(events.identity) == development
            columns = {key: None if a is None else a[keep] for key, a in vars(events).items()}
            kept[name] = ScoredEvents(**columns | {"weight": events.weight[keep] / share})
        return kept

    datasets = (
        replace(d, variations=restricted(d.variations), controls=restricted(d.controls))
        for d in scores.datasets
    )
    return replace(scores, datasets=tuple(datasets))
