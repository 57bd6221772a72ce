"""Cross-validated training."""

from __future__ import annotations

from collections.abc import Callable, Iterator
from concurrent.futures import BrokenExecutor
from contextlib import contextmanager
from functools import partial
from itertools import product
from typing import Any

import loky

from models.device import choose_device, one_thread
from models.errors import ModelError
from models.fitting import fit
from models.network import Network, restore
from models.overtraining import training_record
from models.prediction import TrainedModel
from models.sample import collect
from models.settings import NetworkSettings
from processors.result import Selection


def train(
    selection: Selection,
    settings: NetworkSettings,
    *,
    device: str = "auto",
    workers: int = 1,
    progress: Callable[[int, int], object] | None = None,
) -> TrainedModel:
    """Train one ensemble for each fold, on the nominal simulated events of the other folds.

    The result depends on the events and the settings, but not on `workers` or on how the events
    are ordered and chunked. `progress` is called with the networks done and their total.
    """
    if workers < 1:
        raise ModelError(f"workers must be at least 1, not {workers}")
    chosen = choose_device(device)
    sample = collect(selection, settings)
    folds, members = zip(*product(range(settings.folds), range(settings.ensemble)), strict=True)

    ensembles: list[list[Network]] = [[] for _ in range(settings.folds)]
    curves = []
    if progress is not None:
        progress(0, len(folds))
    # Processes would only take turns on a GPU, each with its own copy of CUDA and of the events.
    with _mapper(min(workers, len(folds)) if chosen.type == "cpu" else 1) as map_jobs:
        for weights, curve in map_jobs(
            partial(fit, sample, settings, device=chosen), folds, members
        ):
            ensembles[curve.fold].append(restore(settings, len(sample.background_classes), weights))
            curves.append(curve)
            if progress is not None:
                progress(len(curves), len(folds))

    networks = tuple(map(tuple, ensembles))
    with one_thread():
        record = training_record(sample, networks, curves, settings, chosen)
    return TrainedModel(settings, networks, sample.background_classes, record)


@contextmanager
def _mapper(workers: int) -> Iterator[Callable[..., Iterator[Any]]]:
    if workers == 1:
        yield map
        return
    # OpenMP does not survive a fork, and Python's own spawning would run the user's script again.
    pool = loky.ProcessPoolExecutor(workers)
    try:
        yield pool.map
    except BrokenExecutor as error:
        raise ModelError("a training worker died, perhaps for lack of memory") from error
    finally:
        pool.shutdown(kill_workers=True)
