"""Refuses a model of format 2 or 3 whose folds were fixed by other objects than this run's.

Such a model does not say which objects those were. Its fits do: each scores the events that it
was trained on a little too well, so the true folds are those under which that shows.
"""

from __future__ import annotations

from collections import defaultdict

import numpy as np
from numpy.typing import NDArray

from ...models.classifier import TrainedModel
from ...models.folds import fold_of
from ...processors.result import Events
from ...processors.states.bbll.fold_sampling import RIVAL, SampleFormerFolds
from ..errors import WorkflowError
from ..execution.cache import digest
from ..execution.executors import Executor
from ..inputs.survey import Survey, input_file

_FILES_PER_DATASET = 3
#: In standard deviations. Chance gives this in one of 30,000 tries.
_SIGNIFICANT = 4.0


def _advantages(
    model: TrainedModel, device: str, survey: Survey, executor: Executor
) -> dict[str, NDArray[np.float64]]:
    """Return, by rival, how much better this run's fit scores the events that it would move."""
    jobs, signs = {}, {}
    for dataset in (each for each in survey.datasets if each.kind != "data"):
        own = [s for s in survey.good(dataset) if survey.steps(s) and not survey.shard(s)]
        settings = survey.settings(dataset)
        for source in own[:_FILES_PER_DATASET]:
            key = digest(survey.facts[source].key, settings.delphes, "former folds")
            target = survey.folder / f"{key}.npz"
            jobs[target] = SampleFormerFolds(input_file(source, dataset, settings))
            signs[target] = 1 if dataset.kind == "signal" else -1
    executor.run({t: job for t, job in jobs.items() if not t.exists()}, "Checking folds")

    scorer, found = model.classifier.scorer(model, device), defaultdict(list)
    for target in (each for each in jobs if each.exists()):  # the selection names bad files
        with np.load(target) as stored:
            events = Events.of(stored, "nominal")
            rivals = {n.removeprefix(RIVAL): stored[n] for n in stored if n.startswith(RIVAL)}
        # The copies of an event would agree with each other, and so pass for evidence.
        rows = np.unique(events.identity, return_index=True)[1]
        events = events.take(rows)
        graphs, folds = events.graphs.with_features(model.feature_names), model.folds_of(events)
        scores = scorer(graphs, folds)
        for name, identity in rivals.items():
            other = fold_of(identity[rows], model.settings)
            if len(moved := np.flatnonzero(other != folds)):
                gain = scores[moved] - scorer(graphs.take(moved), other[moved])
                found[name].append(signs[target] * gain)
    return {name: np.concatenate(parts) for name, parts in found.items()}


def require_same_folds(
    model: TrainedModel, device: str, survey: Survey, executor: Executor
) -> None:
    significances = {
        name: gains.sum() / (np.linalg.norm(gains) or 1)
        for name, gains in _advantages(model, device, survey, executor).items()
    }
    if max(significances.values(), default=0) > _SIGNIFICANT:
        raise WorkflowError(
            f"The model {survey.recipe.model_file} is from version 0.7.0 or earlier, where the "
            "chosen jets and MET fixed each event's fold. It was trained on these events with "
            f"{max(significances, key=significances.__getitem__)}, so with this run's choice it "
            "would score its own training events. Choose those again, or train a new model."
        )
