"""Speed and accuracy of Higgsness, Topness and mT2: `python -m benchmarks.minimisers`.

It records what `select` asks of them under the `hl-lhc` preset, shifted copies included, and times
those calls. A slow search that shares no code with them then looks for lower minima.
"""

from __future__ import annotations

import importlib
import json
import subprocess
import sys
import tempfile
import time
from collections.abc import Callable
from contextlib import ExitStack
from pathlib import Path
from types import ModuleType
from typing import Any
from unittest import mock

import click
import numba
import numpy as np
from scipy.optimize import least_squares

from benchmarks.markdown import table
from hh_analysis import Analysis, Executor, load_config
from hh_analysis.processors.states.bbll import minimisers
from hh_analysis.processors.states.bbll.neutrino_fit import Array
from hh_analysis.workflow.inputs.fileset import bundle

NAMES = {"higgsness": "Higgsness", "topness": "Topness", "mt2": "four mT2"}
ROUNDS = 3
_RELEASE = "1a28fe5"
_POPULATIONS, _GENERATIONS = 12, 200

Calls = list[tuple[Any, ...]]


def recorded_calls(folder: Path) -> dict[str, Calls]:
    """Return the arguments of each call, for the last file of each dataset of hh, tt̄ and tW."""
    source, fileset = bundle("hl-lhc"), folder / "fileset.json"
    datasets = {
        name: {**dataset, "files": [str(source.parent / list(dataset["files"])[-1])]}
        for name, dataset in json.loads(source.read_text()).items()
        if dataset["metadata"]["process"] in ("hh", "tt", "tw")
    }
    fileset.write_text(json.dumps(datasets))
    config, executor = load_config(preset="hl-lhc"), Executor("iterative")
    with ExitStack() as stack:
        spies = {
            name: stack.enter_context(
                mock.patch.object(minimisers, name, wraps=getattr(minimisers, name))
            )
            for name in NAMES
        }
        Analysis(config, fileset=fileset, output=folder / "results", executor=executor).select()
    return {
        name: [(*call.args, *call.kwargs.values()) for call in spy.call_args_list]
        for name, spy in spies.items()
    }


def released_minimisers(folder: Path) -> ModuleType:
    """Return the module as release 0.7.0 had it, from the repository's history."""
    (folder / "released").mkdir()
    for name in ("minimisers.py", "neutrino_fit.py"):
        command = ["git", "show", f"{_RELEASE}:processors/features/{name}"]
        text = subprocess.check_output(command, cwd=Path(__file__).parent, text=True)
        (folder / "released" / name).write_text(text.replace("from ...", "from hh_analysis."))
    sys.path.append(str(folder))
    return importlib.import_module("released.minimisers")


def timed(function: Callable[..., Array], calls: Calls) -> tuple[float, Array]:
    """Return the least CPU time of some rounds, which leaves out compiling, and the values."""
    seconds = []
    for _ in range(ROUNDS):
        start = time.process_time()
        values = [function(*arguments) for arguments in calls]
        seconds.append(time.process_time() - start)
    return min(seconds), np.concatenate(values)


@numba.njit
def _pulls(unknowns: Array, met: Array, masses: Array) -> Array:
    """A row of `masses` is a visible four-vector, its count of either neutrino, a peak and σ."""
    x, y, u, v = unknowns
    other_x, other_y, pulls = met[0] - x, met[1] - y, np.empty(4)
    one, other = np.sqrt(x**2 + y**2 + u**2), np.sqrt(other_x**2 + other_y**2 + v**2)
    for k in range(4):
        px, py, pz, energy, a, b, peak, sigma = masses[k]
        mass2 = (energy + a * one + b * other) ** 2 - (pz + a * u + b * v) ** 2
        mass2 -= (px + a * x + b * other_x) ** 2 + (py + a * y + b * other_y) ** 2
        pulls[k] = (mass2 - peak**2) / sigma**2
    return pulls


@numba.njit
def _evolved(met: Array, masses: Array, rng: np.random.Generator) -> Array:
    """Return the best point that differential evolution finds. It uses no derivatives."""
    scale = 10 ** rng.uniform(1.3, 2.7)
    points, trial = rng.normal(0.0, scale, (20, 4)), np.empty(4)
    values = np.full(len(points), np.inf)
    for _ in range(_GENERATIONS):
        for i in range(len(points)):
            a, b, c = int(20 * rng.random()), int(20 * rng.random()), int(20 * rng.random())
            step = rng.uniform(0.4, 1.0)
            for k in range(4):
                trial[k] = points[a, k] + step * (points[b, k] - points[c, k])
            pulls = _pulls(trial, met, masses)
            value = pulls[0] ** 2 + pulls[1] ** 2 + pulls[2] ** 2 + pulls[3] ** 2
            if b != c and value < values[i]:
                points[i], values[i] = trial, value
        if values.max() - values.min() < 1e-6 * (1 + values.min()):
            break
    return np.asarray(points[values.argmin()])


def searched(name: str, *event: Array) -> float:
    """Return one event's least χ², from the formulas of arXiv:1807.11498."""
    *jets, l1, l2, met = event
    rng = np.random.default_rng(0)
    if name == "topness":
        w_bosons = [[*l1, 1, 0, 80.4, 5], [*l2, 0, 1, 80.4, 5]]
        cases = [
            [[*(a + l1), 1, 0, 173, 5], [*(b + l2), 0, 1, 173, 5], *w_bosons]
            for a, b in (jets, jets[::-1])
        ]
    else:
        pairs = [[*(l1 + l2), 1, 1, 125, 2], [0, 0, 0, 0, 1, 1, 37, 10]]
        cases = [[*pairs, [*a, 1, 0, 80.4, 5], [*b, 0, 1, 30, 5]] for a, b in ((l1, l2), (l2, l1))]
    fits = (
        least_squares(_pulls, _evolved(met, masses, rng), method="lm", args=(met, masses))
        for masses in map(np.array, cases)
        for _ in range(_POPULATIONS)
    )
    return float(min(2 * fit.cost for fit in fits))


def accuracy(calls: dict[str, Calls], count: int) -> str:
    rows = []
    for name in ("higgsness", "topness"):
        columns = [np.concatenate(each) for each in zip(*calls[name], strict=True)]
        drawn = np.random.default_rng(0).choice(len(columns[0]), count, replace=False)
        columns = [column[drawn] for column in columns]
        slow = [searched(name, *event) for event in zip(*columns, strict=True)]
        excess = np.log1p(getattr(minimisers, name)(*columns)) - np.log1p(slow)
        rows.append([NAMES[name], count, np.sum(excess > 0.01), np.sum(excess < -0.01)])
    return table(["log(1 + χ²), to 0.01", "Events", "The slow search is lower", "Ours is"], rows)


def speed(calls: dict[str, Calls], released: ModuleType | None) -> str:
    count, seconds, differing = sum(len(call[0]) for call in calls["topness"]), {}, {}
    for name, label in NAMES.items():
        modules = filter(None, (minimisers, released))
        results = [timed(getattr(module, name), calls[name]) for module in modules]
        seconds[label], values = zip(*results, strict=True)
        if name == "mt2":
            differing[label] = np.sum(np.ptp(values, axis=0) > 1e-4)
        else:
            differing[label] = np.sum(np.ptp(np.log1p(values), axis=0) > 0.01)
    seconds["all"], differing["all"] = np.sum([*seconds.values()], axis=0), sum(differing.values())
    header = [f"{count:,} events", "µs per event", "In 0.7.0", "Ratio", "Values that differ"]
    rows = [
        [label, *(f"{1e6 * each / count:.1f}" for each in own)]
        + ([f"{own[1] / own[0]:.1f}", differing[label]] if released else [])
        for label, own in seconds.items()
    ]
    return table(header[: len(rows[0])], rows)


@click.command()
@click.option("--compare", is_flag=True, help="Also time release 0.7.0. It needs a git clone.")
@click.option("--check", default=100, type=click.IntRange(1, 10_000), help="Events to search.")
def main(compare: bool, check: int) -> None:
    with tempfile.TemporaryDirectory() as folder:
        calls = recorded_calls(Path(folder))
        print(speed(calls, released_minimisers(Path(folder)) if compare else None), flush=True)
    print(f"\n{accuracy(calls, check)}")


if __name__ == "__main__":
    main()
