"""The paper's training cycle on a GPU and on one core: `python -m benchmarks.gpu`."""

from __future__ import annotations

import time
from collections.abc import Callable
from copy import deepcopy

import numpy as np
import torch

from benchmarks.network import EVENTS, require_agreement, textbook_passes
from benchmarks.random_events import random_graphs
from hh_analysis.models.mpnn.batching import make_batcher
from hh_analysis.models.mpnn.device import fixed_rounding
from hh_analysis.models.mpnn.inputs import Inputs, prepare
from hh_analysis.models.mpnn.learner import Learner
from hh_analysis.models.mpnn.network import Network
from hh_analysis.models.mpnn.prediction import probabilities
from hh_analysis.models.settings import EXTENDED, NetworkSettings

CPU, GPU = torch.device("cpu"), torch.device("cuda")
#: The paper's events for training and for validation.
TRAINING, VALIDATION = 300_000, 100_000
ROUNDS = 3


def seconds(run: Callable[[], object]) -> float:
    """Return the median wall time. Every run ends by fetching its result, so the GPU is done."""
    marks = [time.perf_counter()]
    for _ in range(ROUNDS):
        run()
        marks.append(time.perf_counter())
    return float(np.median(np.diff(marks)))


def cycle(start: Network, inputs: Inputs, device: torch.device) -> tuple[float, float]:
    """Return the seconds for one pass of training, and for one of validation."""
    network, size = deepcopy(start).to(device), start.settings.batch_size
    batcher = make_batcher(inputs, device)
    learner = Learner(network, batcher, np.arange(len(inputs)) % 2)
    events = np.resize(np.random.default_rng(0).permutation(TRAINING), (-(-TRAINING // size), size))
    weights, rates = np.full(events.shape, 1 / size), np.full(len(events), 1e-3)
    validation = TRAINING + np.arange(VALIDATION)
    return (
        seconds(lambda: learner.epoch(events, weights, rates)),
        seconds(lambda: probabilities([network.eval()], batcher, validation)),
    )


def show(name: str, training: float, validation: float) -> None:
    rates = f"{TRAINING / training:12,.0f}{VALIDATION / validation:12,.0f}"
    print(f"{name:16}{rates}{training + validation:12.2f}", flush=True)


def main() -> None:
    if not torch.cuda.is_available():
        raise SystemExit(f"torch {torch.__version__} finds no CUDA device")
    print(f"{torch.cuda.get_device_name()}, torch {torch.__version__}")
    graphs = random_graphs(TRAINING + VALIDATION, seed=0)
    few = graphs.take(np.arange(EVENTS))
    torch.manual_seed(0)
    networks = {"paper": Network(NetworkSettings()), "extended": Network(EXTENDED)}
    networks["extended"].standardise(prepare(few, EXTENDED))

    training, scoring = textbook_passes(networks["paper"], few)
    on_gpu = deepcopy(networks["paper"]).to(GPU)
    ours = probabilities(
        [on_gpu], make_batcher(prepare(few, on_gpu.settings), GPU), np.arange(EVENTS)
    )
    require_agreement(torch.from_numpy(ours[:, 0]), scoring())

    print(f"{'':16}{'trained/s':>12}{'scored/s':>12}{'cycle (s)':>12}")
    show(
        "textbook, CPU",
        seconds(training) * TRAINING / EVENTS,
        seconds(scoring) * VALIDATION / EVENTS,
    )
    for name, network in networks.items():
        inputs = prepare(graphs, network.settings)
        show(f"{name}, CPU", *cycle(network, inputs, CPU))
        show(f"{name}, GPU", *cycle(network, inputs, GPU))
    print(f"peak GPU memory: {torch.cuda.max_memory_reserved() / 2**30:.1f} GiB")


if __name__ == "__main__":
    with fixed_rounding():
        main()
