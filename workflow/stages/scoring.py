"""The score stage: few events are scored here, and many on the executor."""

from __future__ import annotations

from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...common.shipping import Shipped
from ...models import condensing
from ...models.classifier import TrainedModel
from ...models.result import Scores
from ...models.scoring import score
from ...processors.result import Selection
from ..execution.cache import digest
from ..execution.executors import Executor
from ..execution.scoring_jobs import Score, Scoring

#: Fewer graphs take less time to score than workers take to import torch.
_LEAST_BYTES_FOR_WORKERS = 2**27


@dataclass(frozen=True)
class ScoreStage:
    selection: Selection
    model: TrainedModel
    #: Changes with the model and with the code that runs it.
    key: str
    executor: Executor
    device: str

    def whole(self) -> Scores:
        is_large = sum(chunk.stat().st_size for chunk in self._chunks) > _LEAST_BYTES_FOR_WORKERS
        return score(self._scored if is_large else self.selection, self.model, device=self.device)

    def for_the_fit(self) -> Scores:
        if condensing.events_in_fit(self.selection) > condensing.MOST_WHOLE:
            return condensing.condensed(self._scored)
        return self.whole()

    @property
    def _chunks(self) -> list[Path]:
        return [chunk for dataset in self.selection.datasets for chunk in dataset.chunks]

    @cached_property
    def _scored(self) -> Selection:
        """With chunks that hold their scores. The cache keeps each as soon as it is done."""
        targets = {chunk: chunk.with_stem(digest(chunk.name, self.key)) for chunk in self._chunks}
        scoring = Scoring(Shipped.of(self.model), self.device)
        jobs = {t: Score(scoring, chunk) for chunk, t in targets.items() if not t.exists()}
        is_parallel = self.model.classifier.runs_in_parallel(self.device)
        (self.executor if is_parallel else Executor("iterative")).run(jobs, "Scoring")
        datasets = (
            replace(d, chunks=tuple(map(targets.__getitem__, d.chunks)))
            for d in self.selection.datasets
        )
        return replace(self.selection, datasets=tuple(datasets))
