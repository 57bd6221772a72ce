"""The score stage: jobs score each chunk, and the fit's scores are gathered from their results."""

from __future__ import annotations

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

from ...common.shipping import Shipped
from ...models import condensing
from ...models.classifier import TrainedModel
from ...models.result import Scores
from ...models.scoring import score
from ...processors.result import Selection
from ..execution.cache import StageCache, digest
from ..execution.executors import Executor
from ..execution.scoring_jobs import Score, Scoring
from ..inputs.recipe import RunRecipe
from ..outputs.blinding import with_blind_regions

#: Fewer graphs take less time to score than workers take to import torch.
_LEAST_BYTES_FOR_WORKERS = 2**27


@dataclass(frozen=True)
class ScoreStage:
    selection: Selection
    #: The datasets whose development part enters no result, and so needs no scores.
    left_out: Collection[str]
    model: TrainedModel
    #: Changes with the model and with the code that runs it.
    key: str
    cache: StageCache
    executor: Executor
    device: str
    recipe: RunRecipe

    def whole(self) -> Scores:
        """Return the score of every event."""
        return score(self.scored, self.model, device=self.device)

    def for_the_fit(self) -> Scores:
        """Return the scores, condensed into sums if there are too many to fit one by one."""
        if condensing.events_in_fit(self.scored) > condensing.MOST_WHOLE:
            return condensing.condensed(self.scored, self.recipe.config.stats.binning.edges or ())
        return self.whole()

    @cached_property
    def settled(self) -> Selection:
        """The selection with the regions and the histograms that need scores."""
        from ...processors.selecting.late import with_late_histograms

        return with_late_histograms(self.scored, self.recipe.definition)

    @cached_property
    def scored(self) -> Selection:
        """The selection with chunks that hold their scores, each cached as soon as it is done."""
        scoring = Scoring(Shipped.of(self.model), self.device)
        jobs, datasets = dict[Path, Score](), []
        late = self.recipe.selection_settings if self.recipe.definition.has_late_items else None
        with self.cache.chunks("scores") as folder:
            for dataset in self.selection.datasets:
                is_cut = dataset.source in self.left_out
                own = {
                    folder / f"{digest(c.name, self.key, is_cut)}.npz": Score(
                        scoring, c, is_cut, late
                    )
                    for c in dataset.chunks
                }
                jobs |= {target: job for target, job in own.items() if not target.exists()}
                datasets.append(replace(dataset, chunks=tuple(own)))
            self._executor_for(jobs.values()).run(jobs, "Scoring")
        scored = replace(self.selection, datasets=tuple(datasets))
        return with_blind_regions(scored) if self.recipe.definition.late_regions else scored

    def _executor_for(self, jobs: Collection[Score]) -> Executor:
        is_large = sum(job.chunk.stat().st_size for job in jobs) > _LEAST_BYTES_FOR_WORKERS
        if is_large and self.model.classifier.runs_in_parallel(self.device):
            return self.executor
        return Executor("iterative")
