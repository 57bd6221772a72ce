"""Draws weighted hard events from the channels of an integrated MadGraph process.

MadGraph's own script makes events of equal weight. It keeps about one point in a hundred for that,
and starts again with twice as many until it has enough. The sampler can take weights.
"""

from __future__ import annotations

import gzip
import math
import re
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from ..common.sampling import least_weight
from .constants import BEAM_ENERGY_GEV
from .errors import SimulationError
from .generators import Generators

#: Of the points that pass the cuts: the most for each event, and the least in a channel.
_MOST_POINTS_PER_EVENT, _LEAST_POINTS = 5.0, 100
#: As in its unwgt.f.
_FUDGE = 10.0
#: The share of the cross section that negative weights may have, and be dropped.
_NEGLIGIBLE = 1e-6
_INIT = f"<init>\n2212 2212 {BEAM_ENERGY_GEV} {BEAM_ENERGY_GEV} 0 0 0 0 3 1\n1 0 1 1\n</init>\n"


@dataclass(frozen=True)
class _Event:
    """The text of a Les Houches event, on either side of its weight."""

    before: str
    after: str


def _picobarns(results: Path) -> float:
    return float(results.read_text().split()[0])


def _set_up(channel: Path, events: float) -> None:
    """Prepare one iteration on the grid of the integration."""
    results = (channel / "default_results.dat").read_text().split()
    picobarns, error, _, tried = map(float, results[:4])
    # The more their weights vary, the more points are worth one event.
    per_event = min(1 + tried * (error / picobarns) ** 2, _MOST_POINTS_PER_EVENT)
    points = max(math.ceil(per_event * events), _LEAST_POINTS)

    survey = (channel / "default_log.txt").read_text(errors="replace")
    asked, _, _, *choices = (channel / "input_app.txt").read_text().splitlines()
    passing = max(float(re.findall(r"Fluctuation:.*?([\d.]+)%", survey)[-1]), 0.1) / 100
    # Some channels add iterations to those asked for, and divide their weights among them all.
    planned = int(re.findall(r"about to integrate +\d+ +\d+ +(\d+)", survey)[-1])
    iterations = 1 + planned - int(asked.split()[1])
    mean_weight = picobarns / (passing * points * iterations)

    grid = gzip.decompress((channel / "default_ftn26.gz").read_bytes()).decode()
    # One line holds two thresholds. madevent thins out lighter points, since writing one is slow.
    thresholds = f" {per_event / 2 * mean_weight / _FUDGE:e} 0.0"
    (channel / "ftn25").write_text(re.sub(r"(?m)^ +\S+ +-1\.0+ *$", thresholds, grid, count=1))
    # A negative accuracy is a luminosity, which any event meets. The mode −2 keeps the grid fixed.
    (channel / "input").write_text("\n".join([f"{points} 1 1", "-1e-30", "-2", *choices, ""]))


def _run(
    generators: Generators, channel: Path, count: float, log: Path
) -> tuple[list[_Event], NDArray[np.float64]]:
    """Return the events, with weights in pb."""
    _set_up(channel, count)
    generators.run(["sh", "-c", "../madevent < input"], channel, log)
    if not (channel / "events.lhe").exists():
        raise SimulationError(f"MadGraph made no event in {channel.name}; see {log}")
    text = (channel / "events.lhe").read_text()
    found = re.findall(r"(<event>\s+\d+ +\d+ +)(\S+)(.*?</event>\n)", text, flags=re.DOTALL)
    weights = np.array([weight for _, weight, _ in found], dtype=float)
    events = [_Event(before, after) for before, _, after in found]
    return events, weights * _picobarns(channel / "results.dat") / weights.sum()


def positive(weights: NDArray[np.float64]) -> NDArray[np.intp]:
    """Return the places of the positive weights, or refuse if the others matter."""
    # The interpolated parton densities dip just below zero where they vanish, near x = 1.
    if -weights[weights < 0].sum() > _NEGLIGIBLE * weights.sum():
        raise SimulationError("The matrix element is negative in places, which is not supported.")
    return np.flatnonzero(weights > 0)


def thin(
    weights: NDArray[np.float64], count: int, random: np.random.Generator
) -> NDArray[np.float64]:
    """Weights with the same expectation, of which at most `count` are not zero."""
    if len(weights) <= count:
        return weights
    chance = np.minimum(weights / least_weight(weights, count), 1)
    # Evenly spaced draws, so that their number does not vary.
    is_kept = np.diff(np.floor(np.cumsum([random.random(), *chance]))) > 0
    return is_kept * weights / chance


def write_hard_events(
    generators: Generators, subprocesses: Path, count: int, seed: int, folder: Path
) -> float:
    """Write `folder/events.lhe`, with weights of mean 1. Returns the cross section in pb."""
    (subprocesses / "randinit").write_text(f"r={seed}\n")
    total = _picobarns(subprocesses / "results.dat")
    events, parts = [], []
    for results in sorted(subprocesses.glob("P*/G*/default_results.dat")):
        if share := _picobarns(results) / total:
            own, weights = _run(generators, results.parent, count * share, folder / "log")
            events += own
            parts.append(weights)
    random = np.random.default_rng(seed)
    weights = np.concatenate(parts)
    drawn = positive(weights)
    events, weights = [events[i] for i in drawn], thin(weights[drawn], count, random)
    kept = random.permutation(np.flatnonzero(weights))
    weights /= weights[kept].mean()
    with (folder / "events.lhe").open("w") as file:
        file.write(_INIT)
        file.writelines(f"{events[i].before}{weights[i]:.9e}{events[i].after}" for i in kept)
    return total
