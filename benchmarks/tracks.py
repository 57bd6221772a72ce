"""What tracks gain: the background that each classifier leaves at a fixed number of signal events.

python -m benchmarks.tracks --fileset mine.json [--development] [--start-from first.safetensors]
"""

from __future__ import annotations

import time
from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks.variants import TREES
from hh_analysis import Analysis, Executor, load_config
from hh_analysis.models.builtin import CLASSIFIERS
from hh_analysis.models.development import PARTS, is_development
from hh_analysis.models.folds import recognised_folds
from hh_analysis.models.starting import started_from
from hh_analysis.models.storage import load
from hh_analysis.models.training import fit_folds
from hh_analysis.models.training_set import TrainingSet, collect
from hh_analysis.processors.settings import Variations
from hh_analysis.processors.states.bbll.defaults import FEATURE_COLUMNS, TRACK_COLUMNS

#: Each is a classifier, and a value of the config's `tracks`. Ratios are to the first.
ROWS = ("trees:none", "trees:variables", "network:none", "network:nodes", "network:both")
_REPLICAS = 200


def backgrounds(
    score: np.ndarray, is_signal: np.ndarray, weights: np.ndarray, signals: Sequence[float]
) -> np.ndarray:
    """Return the background above the scores that keep so much signal, for each row of weights."""
    order = np.argsort(-score)

    def of(weight: np.ndarray) -> np.ndarray:
        kept = np.cumsum(weight * is_signal[order]), np.cumsum(weight * ~is_signal[order])
        return np.append(kept[1], np.nan)[np.searchsorted(np.maximum.accumulate(kept[0]), signals)]

    return np.array([of(weight[order]) for weight in weights])


def _with_inputs(events: TrainingSet, tracks: str) -> TrainingSet:
    names = FEATURE_COLUMNS + TRACK_COLUMNS * (tracks in ("variables", "both"))
    leaves = events.graphs.leaves if tracks in ("nodes", "both") else None
    return replace(events, graphs=replace(events.graphs.with_features(names), leaves=leaves))


def held_out_scores(
    events: TrainingSet, row: str, seed: int, start: Path | None, executor: Executor
) -> np.ndarray:
    """Train the classifier of this row, and score each event by the fold that never saw it."""
    name, tracks, *is_started = row.split(":")
    settings = replace(events.settings, seed=seed, **{"ensemble": 1} if name == "trees" else {})
    trained = own = replace(_with_inputs(events, tracks), settings=settings)
    if is_started:
        trained = started_from(own, load(start))
    classifier = TREES if name == "trees" else CLASSIFIERS[name]
    model = fit_folds(classifier, trained, device="cpu", map_jobs=executor.map)
    folds = recognised_folds(own.graphs, own.identity, model.event_marks, settings)
    return classifier.scorer(model, "cpu")(own.graphs, folds)


@click.command()
@click.option("--fileset", multiple=True, default=["bundled"])
@click.option("--config", type=Path, help="TOML that changes the preset hl-lhc.")
@click.option("--development", is_flag=True, help="Count only the development quarter.")
@click.option("--signal", "signals", type=float, multiple=True, default=[10, 20, 40])
@click.option("--row", "rows", multiple=True, default=ROWS, help="Such as network:variables.")
@click.option("--seeds", default=1, help="The backgrounds are averaged over so many trainings.")
@click.option("--start-from", type=Path, help="It adds a network that goes on from this one.")
@click.option("--workers", type=int)
@click.option("--output", type=Path, default="results/tracks")
def main(fileset, config, development, signals, rows, seeds, start_from, workers, output) -> None:
    """Print a table. Its errors come from a bootstrap that resamples all rows alike."""
    config = load_config(config, preset="hl-lhc", tracks="both")
    config = replace(config, variations=Variations(0, 0))
    executor = Executor("iterative") if workers == 1 else Executor(workers=workers)
    selection = Analysis(config, fileset=fileset, output=output, executor=executor).select()
    events = collect(selection, config.network, FEATURE_COLUMNS + TRACK_COLUMNS)

    signal_fb = sum(
        d.weights().sum() for d in selection.for_training().datasets if d.kind == "signal"
    )
    weight = events.weight * config.stats.luminosity_fb
    weight[events.is_signal] *= signal_fb / events.weight[events.is_signal].sum()
    weight *= PARTS * is_development(events.identity) if development else 1
    _, hard_event = np.unique(events.identity, return_inverse=True)
    counts = np.random.default_rng(0).poisson(1, (_REPLICAS, hard_event.max() + 1))
    weights = np.vstack([weight, weight * counts.astype(np.int8)[:, hard_event]])
    for name, own in {"signal": events.is_signal, "background": ~events.is_signal}.items():
        print(f"{name}: {weight[own].sum():,.0f} events, from {own.sum():,} simulated ones")

    columns = [f"B at S = {signal:g} | ratio" for signal in signals]
    print(f"\n| Classifier | `tracks` | {' | '.join(columns)} | CPU s |")
    print("|---" * (3 + 2 * len(signals)) + "|")
    first = None
    for row in (*rows, *["network:nodes:started"] * bool(start_from)):
        began = time.process_time()
        with executor:
            scores = [held_out_scores(events, row, n, start_from, executor) for n in range(seeds)]
        found = np.mean(
            [backgrounds(s, events.is_signal, weights, signals) for s in scores], axis=0
        )
        first = found if first is None else first
        cells = (
            f"{b[0]:,.0f} ± {b[1:].std():,.0f} | {ratio[0]:.2f} ± {ratio[1:].std():.2f}"
            for b, ratio in zip(found.T, (found / first).T, strict=True)
        )
        seconds = f"{time.process_time() - began:.0f}" if workers == 1 else ""
        name, tracks, *started = row.split(":")
        print(
            f"| {' | '.join([', '.join([name, *started]), tracks, *cells, seconds])} |", flush=True
        )


if __name__ == "__main__":
    main()
