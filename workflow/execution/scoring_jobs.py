"""The tasks that score chunks. They return events with scores, and without their graphs."""

from __future__ import annotations

import io
import os
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import lru_cache
from pathlib import Path
from typing import Any

import numpy as np

from ...common.errors import DefinitionError
from ...common.shipping import Shipped
from ...models.classifier import TrainedModel
from ...models.development import is_development
from ...models.scoring import EventScorer, held_out_scorer
from ...processors.result import Events, Graphs, archive, in_control
from .runnable import Runnable


@dataclass(frozen=True)
class Scoring:
    model: Shipped[TrainedModel]
    device: str

    def is_possible(self) -> bool:
        """Say whether this worker has the classifier's files, and libraries such as DGL."""
        try:
            return self.model.holds_here() and bool(_scorer(self))
        except (ImportError, DefinitionError):
            return False

    def scored(
        self, stored: Mapping[str, Any], *, events_only: bool, without_development: bool = False
    ) -> bytes:
        """Return a chunk's archive with scores in place of graphs. Every score is made here."""
        tables = {name.partition("/")[0] for name in stored if name.endswith("/feature_names")}
        others = () if events_only else (n for n in stored if n.partition("/")[0] not in tables)
        arrays = {name: stored[name] for name in others}
        for name in sorted(tables):
            events = Events.of(stored, name)
            if without_development:
                events = events.take(np.flatnonzero(~is_development(events.identity)))
            if not name.startswith(in_control("")):
                nothing = Graphs.without_nodes(len(events.weight))
                events = replace(events, graphs=nothing, score=_scorer(self)(events))
            arrays |= events.arrays(name)
        return archive(arrays)


@lru_cache(maxsize=1)
def _scorer(scoring: Scoring) -> EventScorer:
    return held_out_scorer(scoring.model.open(), scoring.device)


@dataclass(frozen=True)
class Score:
    """Scores a chunk in the cache, which only workers that share that folder can see."""

    scoring: Scoring
    chunk: Path
    without_development: bool

    def __str__(self) -> str:
        return f"the scores of {self.chunk}"

    def can_run_here(self) -> bool:
        return os.access(self.chunk, os.R_OK) and self.scoring.is_possible()

    def run(self) -> bytes:
        with np.load(self.chunk) as stored:
            return self.scoring.scored(
                stored, events_only=True, without_development=self.without_development
            )


@dataclass(frozen=True)
class SelectAndScore:
    """Keeps the graphs from ever leaving the worker, if it can score them."""

    scoring: Scoring
    select: Runnable

    def __str__(self) -> str:
        return str(self.select)

    def can_run_here(self) -> bool:
        return self.select.can_run_here()

    def run(self) -> bytes | str:
        outcome = self.select.run()
        if isinstance(outcome, str) or not self.scoring.is_possible():
            return outcome
        with np.load(io.BytesIO(outcome)) as stored:
            return self.scoring.scored(stored, events_only=False)
