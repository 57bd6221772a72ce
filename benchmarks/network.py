"""Speed and memory of the network on random graphs: `python -m benchmarks.network`."""

from __future__ import annotations

import multiprocessing
import tempfile
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from copy import deepcopy
from dataclasses import replace
from pathlib import Path

import numpy as np
import torch

from benchmarks.random_events import random_events, random_graphs, write_dataset
from benchmarks.textbook import TextbookNetwork, event_graphs
from hh_analysis.models.mpnn.batching import DGL_EVENTS, DglBatcher
from hh_analysis.models.mpnn.device import fixed_rounding
from hh_analysis.models.mpnn.dgl_library import dgl
from hh_analysis.models.mpnn.inputs import prepare
from hh_analysis.models.mpnn.learner import Learner
from hh_analysis.models.mpnn.network import Network
from hh_analysis.models.mpnn.prediction import probabilities
from hh_analysis.models.scoring import score
from hh_analysis.models.settings import EXTENDED, NetworkSettings
from hh_analysis.models.storage import load, save
from hh_analysis.models.training import train
from hh_analysis.processors.result import Graphs, Kind, Selection

EVENTS = 3072
ROUNDS = 11
CHUNK = 2500
KINDS: tuple[Kind, ...] = ("signal", "background")
LABELS = np.arange(EVENTS) % 2
TRAINING_BATCHES = np.random.default_rng(0).permutation(EVENTS).reshape(-1, 128)
SCORING_BATCHES = np.arange(EVENTS).reshape(-1, DGL_EVENTS)

#: One pass of training, and one of scoring.
Passes = tuple[Callable[[], object], Callable[[], torch.Tensor]]


def textbook_passes(start: Network, graphs: Graphs) -> Passes:
    """The per-event DGL graphs are built outside the timing, which favours the textbook."""
    network, per_event = TextbookNetwork(start), event_graphs(graphs)
    optimiser = torch.optim.Adam(network.parameters(), lr=1e-3)
    is_signal = torch.tensor(LABELS == 0).float()

    def training() -> None:
        for events in TRAINING_BATCHES:
            scores = network(dgl.batch([per_event[event] for event in events]))
            optimiser.zero_grad()
            torch.nn.functional.binary_cross_entropy(scores, is_signal[events]).backward()
            optimiser.step()

    @torch.inference_mode()
    def scoring() -> torch.Tensor:
        batches = (dgl.batch([per_event[event] for event in events]) for events in SCORING_BATCHES)
        return torch.cat([network(batch) for batch in batches])

    return training, scoring


def our_passes(start: Network, graphs: Graphs) -> Passes:
    network = deepcopy(start)
    learner = Learner(network, DglBatcher(prepare(graphs, start.settings)), LABELS)
    weights, rates = np.full(TRAINING_BATCHES.shape, 1 / 128), np.full(len(TRAINING_BATCHES), 1e-3)

    def scoring() -> torch.Tensor:
        fresh = DglBatcher(prepare(graphs, start.settings))
        answers = probabilities([network.eval()], fresh, np.arange(EVENTS))
        return torch.from_numpy(answers[:, 0])

    return lambda: learner.epoch(TRAINING_BATCHES, weights, rates), scoring


def require_agreement(ours: torch.Tensor, textbook: torch.Tensor) -> None:
    difference = (ours - textbook).abs().max().item()
    print(f"scores differ from the textbook's by at most {difference:.1e}")
    if not difference < 1e-5:
        raise SystemExit("the networks disagree, so their speeds cannot be compared")


def rate(run: Callable[[], object]) -> float:
    start = time.process_time()
    run()
    return EVENTS / (time.process_time() - start)


def report_speed() -> None:
    graphs = random_graphs(EVENTS, seed=0)
    torch.manual_seed(0)
    paper, extended = Network(NetworkSettings()), Network(EXTENDED)
    extended.standardise(prepare(graphs, EXTENDED))
    passes = {
        "textbook": textbook_passes(paper, graphs),
        "paper": our_passes(paper, graphs),
        "extended": our_passes(extended, graphs),
    }
    print(f"{EVENTS} random graphs with {graphs.sizes.mean():.1f} nodes on average, one thread")
    require_agreement(passes["paper"][1](), passes["textbook"][1]())

    # Taking turns gives every contender the same machine load.
    rounds = [[[rate(run) for run in both] for both in passes.values()] for _ in range(ROUNDS)]
    rates = np.median(rounds, axis=0)
    print(f"\n{'events per CPU second':22}{'training':>18}{'scoring':>18}")
    for name, row in zip(passes, rates, strict=True):
        cells = (f"{r:10,.0f} ({r / base:4.1f}×)" for r, base in zip(row, rates[0], strict=True))
        print(f"{name:22}{''.join(cells)}")


def scoring_peak_mb(selection: Selection, model_path: Path) -> float:
    score(selection, load(model_path), device="cpu")
    # Linux only. `getrusage` would not do: a child inherits its parent's peak.
    lines = Path("/proc/self/status").read_text().splitlines()
    return next(int(line.split()[1]) for line in lines if line.startswith("VmHWM")) / 1024


def report_memory(folder: Path) -> None:
    datasets = tuple(
        write_dataset(folder, kind, kind, [random_events(CHUNK, seed)])
        for seed, kind in enumerate(KINDS)
    )
    brief = NetworkSettings(max_epochs=1)
    model_path = folder / "model.safetensors"
    save(train(Selection(datasets, {}, {}, {}), brief, device="cpu"), model_path)
    print()
    for repeats in (2, 20):
        repeated = tuple(replace(d, chunks=d.chunks * repeats) for d in datasets)
        with ProcessPoolExecutor(1, mp_context=multiprocessing.get_context("spawn")) as fresh:
            peak = fresh.submit(scoring_peak_mb, Selection(repeated, {}, {}, {}), model_path)
        print(f"scoring {2 * repeats * CHUNK:7,} events: peak memory {peak.result():.0f} MB")


if __name__ == "__main__":
    with fixed_rounding(), tempfile.TemporaryDirectory() as temporary:
        report_speed()
        report_memory(Path(temporary))
