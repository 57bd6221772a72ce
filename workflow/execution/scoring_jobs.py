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
from numpy.typing import NDArray

from ...common.errors import DefinitionError
from ...common.shipping import Shipped
from ...models.classifier import TrainedModel
from ...models.development import is_development
from ...models.scoring import EventScorer, held_out_scorer
from ...processors.result import Events, Graphs, archive, in_control, tables_in
from ...processors.settings import SelectionSettings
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

    def scores(self, events: Events) -> NDArray[np.float64]:
        """Return the score of each event's own fold. Every score is made here."""
        return _scorer(self)(events)

    def scored(
        self, stored: Mapping[str, Any], *, without_development: bool = False
    ) -> dict[str, Events]:
        """Return a chunk's events with scores in place of graphs."""
        tables = {}
        for name in sorted(tables_in(stored)):
            events = Events.of(stored, name)
            if without_development:
                events = events.take(np.flatnonzero(~is_development(events.identity)))
            if not name.startswith(in_control("")):
                nothing = Graphs.without_nodes(len(events.weight))
                events = replace(events, graphs=nothing, score=self.scores(events))
            tables[name] = events
        return tables


def _arrays(tables: Mapping[str, Events]) -> dict[str, Any]:
    return {key: array for name, own in tables.items() for key, array in own.arrays(name).items()}


@lru_cache(maxsize=1)
def _scorer(scoring: Scoring) -> EventScorer:
    return held_out_scorer(scoring.model.open(), scoring.device)


@dataclass(frozen=True)
class Score:
    """Scores a chunk in the cache, which only workers that share that folder can see."""

    scoring: Scoring
    chunk: Path
    without_development: bool
    #: Those of the run, if its list has functions that run after the classifier.
    settings: SelectionSettings | None = None

    def __str__(self) -> str:
        return f"the scores of {self.chunk}"

    def can_run_here(self) -> bool:
        if self.settings and self.settings.added and not self.settings.added.holds_here():
            return False
        return os.access(self.chunk, os.R_OK) and self.scoring.is_possible()

    def run(self) -> bytes:
        with np.load(self.chunk) as stored:
            tables = self.scoring.scored(stored, without_development=self.without_development)
        if self.settings is None:
            return archive(_arrays(tables))
        from ...processors.definition.resolved import Definition
        from ...processors.selecting.late import settled_arrays

        return archive(settled_arrays(Definition.of(self.settings), tables))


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
            tables = self.scoring.scored(stored)
            others = {name: stored[name] for name in stored if name.partition("/")[0] not in tables}
        return archive(others | _arrays(tables))
