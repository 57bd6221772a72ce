"""How another colour reconnection moves the score of the network with tracks.

python -m benchmarks.colour_model reconnected/fileset.json

Counting the events at high scores would need as many as the bundle has. So this compares each
event's score with the one that it gets without tracks, which takes its momenta out of the noise.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import click
import numpy as np
from scipy.special import expit, logit

from benchmarks.markdown import table
from benchmarks.yields import Yield, development_part
from hh_analysis import Analysis, load_config
from hh_analysis.models.result import ScoredEvents, Scores
from hh_analysis.processors.settings import Variations
from hh_analysis.report.wording import with_error
from hh_analysis.stats.model.binning import requested_cut
from hh_analysis.stats.model.samples import samples_of
from hh_analysis.stats.settings import StatsSettings

#: A slice with fewer selected events is left out.
_LEAST_EVENTS = 100


@dataclass(frozen=True)
class Compared:
    """The events of one dataset, with their log-odds with and without tracks."""

    events: Yield
    tracks: np.ndarray
    plain: np.ndarray

    @staticmethod
    def of(tracks: ScoredEvents, plain: ScoredEvents) -> Compared:
        # The cap keeps the few heavy events, which have low scores, from deciding the mean.
        weight = np.minimum(plain.weight, np.median(plain.weight))
        return Compared(Yield(plain.identity, weight), logit(tracks.score), logit(plain.score))

    def mean(self, slope: float) -> tuple[float, float]:
        """Return the mean of what the tracks add to the log-odds, and its MC error."""
        return self.events.mean(self.tracks - slope * self.plain)


def shift(other: Compared, usual: Compared) -> tuple[float, float]:
    """Return the change of the log-odds of events with like momenta, and its MC error."""
    slope, _ = np.polyfit(usual.plain, usual.tracks, 1, w=np.sqrt(usual.events.weight))
    (a, a_error), (b, b_error) = other.mean(slope), usual.mean(slope)
    return a - b, np.hypot(a_error, b_error)


def steepness(scores: Scores, process: str, cut: float) -> float:
    """Return the change of the logarithm of a process' yield above a cut, for each log-odd."""
    datasets = [d for d in scores.datasets if d.process == process]
    low, high = (Yield.scored(datasets, expit(logit(cut) + step)).value for step in (-0.5, 0.5))
    return np.log(low / high)


def shifts_table(usual: Sequence[Scores], other: Sequence[Scores], stats: StatsSettings) -> str:
    """Tabulate each slice's shift. Both pairs have the scores with tracks, and then without."""
    working_point = requested_cut(samples_of(usual[0]).signal.nominal, stats)

    def compared(pair: Sequence[Scores], name: str) -> Compared:
        tables = (d.variations["nominal"] for s in pair for d in s.datasets if d.name == name)
        return Compared.of(*tables)

    rows = []
    for dataset in other[1].datasets:
        if len(dataset.variations["nominal"].score) >= _LEAST_EVENTS:
            moved = np.array(shift(compared(other, dataset.name), compared(usual, dataset.name)))
            change = 100 * moved * steepness(usual[0], dataset.process, working_point)
            rows.append([f"`{dataset.name}`", with_error(*moved), with_error(*change)])
    return table(["Slice", "Shift of the log-odds", "Yield above the working point (%)"], rows)


@click.command(help=__doc__)
@click.argument("other")
@click.option("--fileset", default="bundled", help="The samples with the usual reconnection.")
@click.option("--models", nargs=2, default=["bundled"] * 2, help="With tracks, and without.")
@click.option("--output", type=Path, default="results/colour_model")
def main(other, fileset, models, output) -> None:
    config = load_config(preset="hl-lhc", leave_out_development=False)
    configs = [replace(config, variations=Variations(0, 0), tracks=t) for t in ("nodes", "none")]
    usual, varied = (
        [
            Analysis(own, model=model, fileset=files, output=output).score()
            for own, model in zip(configs, models, strict=True)
        ]
        for files in (fileset, other)
    )
    print(shifts_table(list(map(development_part, usual)), varied, config.stats))


if __name__ == "__main__":
    main()
