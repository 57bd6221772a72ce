"""Cross-validated training."""

from __future__ import annotations

from collections.abc import Callable, Iterable
from functools import partial
from itertools import product
from typing import Any

from ..processors.result import Selection
from .mpnn.device import choose_device, one_thread
from .mpnn.fitting import fit
from .mpnn.network import Network, restore
from .mpnn.prediction import TrainedModel
from .overtraining import training_record
from .sample import collect
from .settings import NetworkSettings


def train(
    selection: Selection,
    settings: NetworkSettings,
    *,
    device: str = "auto",
    map_jobs: Callable[..., Iterable[Any]] = map,
    progress: Callable[[int, int], object] | None = None,
) -> TrainedModel:
    """Train one ensemble for each fold, on the nominal simulated events of the other folds.

    `map_jobs` works like `map`, and may use other processes. The result depends on the events and
    the settings, but not on it or on how the events are ordered and chunked. `progress` is called
    with the networks done and their total.
    """
    chosen = choose_device(device)
    sample = collect(selection, settings)
    folds, members = zip(*product(range(settings.folds), range(settings.ensemble)), strict=True)

    ensembles: list[list[Network]] = [[] for _ in range(settings.folds)]
    curves = []
    if progress is not None:
        progress(0, len(folds))
    # Processes would only take turns on a GPU, each with its own copy of CUDA and of the events.
    run = map_jobs if chosen.type == "cpu" else map
    for weights, curve in run(partial(fit, sample, settings, device=chosen), folds, members):
        ensembles[curve.fold].append(restore(settings, len(sample.background_classes), weights))
        curves.append(curve)
        if progress is not None:
            progress(len(curves), len(folds))

    networks = tuple(map(tuple, ensembles))
    with one_thread():
        record = training_record(sample, networks, curves, settings, chosen)
    return TrainedModel(settings, networks, sample.background_classes, record)
