"""The score stage: jobs score each chunk, and the fit's scores are gathered from their results.

Scores are kept by the content of the events, so a new histogram or weight scores nothing again.
"""

from __future__ import annotations

import os
from collections.abc import Collection, Iterator
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ...common.files import write_whole
from ...common.shipping import Shipped
from ...models import condensing
from ...models.classifier import TrainedModel, require_same_features
from ...models.result import ClassifierSummary, Scores
from ...models.scoring import score_with
from ...processors.result import Events, Selection, archive
from ..execution.cache import StageCache, code_up_to, digest, value_digest
from ..execution.executors import Executor
from ..execution.scoring_jobs import Score, Scoring
from ..inputs.recipe import RunRecipe
from ..outputs.blinding import with_blind_regions
from ..outputs.writing import write_json

#: Fewer graphs take less time to score than workers take to import torch.
_LEAST_BYTES_FOR_WORKERS = 2**27


def _stored(events: Events) -> NDArray[np.float64]:
    return np.empty(0) if events.score is None else events.score


def _for_classifier(events: Events) -> Events:
    """Return the events without what nuisances, regions and hypotheses add to them."""
    return replace(events, varied_weights={}, region=None, factors=None, fit_value=None, kept={})


@dataclass(frozen=True)
class _RememberedScoring(Scoring):
    """Scores only the events whose scores are not yet in its folder."""

    folder: Path
    #: Changes with the model and with all code that bears on a score.
    key: str

    def is_possible(self) -> bool:
        return os.access(self.folder, os.W_OK) and super().is_possible()

    def scores(self, events: Events) -> NDArray[np.float64]:
        if events.score is not None or not len(events.weight):
            return _stored(events)
        events = replace(_for_classifier(events), weight=np.ones(len(events.weight)))
        path = self.folder / f"{value_digest(self.key, events)}.npz"
        if path.exists():
            with np.load(path) as stored:
                return np.asarray(stored["score"])
        scores = super().scores(events)
        write_whole(path, archive({"score": scores}))
        return scores


def _simulation_digests(selection: Selection) -> Iterator[str]:
    """Yield digests of the nominal events of the simulation, wherever they are kept."""
    for dataset in selection.for_training().datasets:
        yield value_digest(dataset.kind, dataset.hypothesis, dataset.kappa_lambda, dataset.scale)
        yield from (value_digest(_for_classifier(events)) for events in dataset.events())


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
        model = self.model
        require_same_features(
            model.feature_names, model.feature_marks, self.selection.feature_marks
        )
        return score_with(self.scored, _stored)

    def summary(self, selection: Selection) -> Path:
        """Return the folder with classifier.json, which describes the model's inputs."""
        is_frozen = self.recipe.model_file is not None

        def fill(folder: Path) -> None:
            from ...models.explaining import explain
            from ...models.input_shapes import input_shapes

            found = input_shapes(selection, self.model), explain(selection, self.model)
            summary = ClassifierSummary(self.model.classifier.name, is_frozen, *found)
            write_json(folder / "outputs/classifier.json", summary)

        key = digest(
            self.key, is_frozen, list(_simulation_digests(selection)), code_up_to("models")
        )
        return self.cache.stage("summary", key, fill)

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
        jobs, datasets = dict[Path, Score](), []
        late = self.recipe.selection_settings if self.recipe.definition.has_late_items else None
        with self.cache.chunks("scores") as folder:
            key = digest(self.key, code_up_to("models"))
            scoring = _RememberedScoring(Shipped.of(self.model), self.device, folder, key)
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
