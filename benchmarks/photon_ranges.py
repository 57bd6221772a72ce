"""Compares ranges of the score for the preset bbyy, on the development quarter alone.

python -m benchmarks.photon_ranges 0,0.5,0.7/0,0.6,0.8,0.9 [--config other.toml]

Each choice lists where the ranges start, for light pairs and then for heavy ones.
"""

from __future__ import annotations

from collections.abc import Sequence
from dataclasses import replace
from pathlib import Path

import click
import numpy as np

from benchmarks.markdown import table
from benchmarks.yields import development_part, in_regions
from hh_analysis import Analysis, load_config
from hh_analysis.models.result import ScoredEvents, Scores
from hh_analysis.report.wording import allowed_values
from hh_analysis.stats.sensitivity import sensitivity


def in_ranges(scores: Scores, light: Sequence[float], heavy: Sequence[float]) -> Scores:
    """Return the same events, in regions that start at these scores."""
    was_heavy = np.array([False, *(each.name.startswith("heavy") for each in scores.regions)])

    def regrouped(own: ScoredEvents) -> ScoredEvents:
        region = np.where(
            was_heavy[own.region],
            len(light) + np.digitize(own.score, heavy),
            np.digitize(own.score, light),
        )
        return replace(own, region=region.astype(np.int16))

    datasets = (
        replace(d, variations={name: regrouped(e) for name, e in d.variations.items()})
        for d in scores.datasets
    )
    regions = (replace(scores.regions[0], name=f"r{n}") for n in range(len(light) + len(heavy)))
    return replace(scores, datasets=tuple(datasets), regions=tuple(regions))


@click.command(help=__doc__)
@click.argument("choices", nargs=-1, required=True)
@click.option("--config", type=Path, help="TOML that changes the preset.")
@click.option("--fileset", default="bundled")
@click.option("--output", type=Path, default="results/photon_ranges")
def main(choices: tuple[str, ...], config: Path | None, fileset: str, output: Path) -> None:
    whole = load_config(config, preset="bbyy", leave_out_development=False)
    scores, rows = Analysis(whole, fileset=fileset, output=output).score(), []
    for choice in choices:
        light, heavy = ([float(edge) for edge in own.split(",")] for own in choice.split("/"))
        part = in_ranges(development_part(scores), light, heavy)
        found = sensitivity(part, whole.stats)
        best, _ = in_regions(part, whole.stats.continuum, [part.regions[-1].name])
        rows.append(
            [
                choice,
                f"{found.significance.stat_only:.2f}",
                f"{found.significance.with_systematics:.2f}",
                allowed_values(found.kappa_likelihood.interval_95),
                f"{best.value * whole.stats.luminosity_fb:.0f}",
                f"{best.effective:.0f}",
            ]
        )
    header = "Ranges", "Z, statistics only", "Z, full model", "κλ", "Best range's continuum"
    print(table([*header, "Effective events"], rows))


if __name__ == "__main__":
    main()
