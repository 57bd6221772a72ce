"""Compares lists for the preset hl-lhc, on the development quarter alone.

python -m benchmarks.development examples/three_regions.py examples/normalising_regions.py

The quarter has √3 times the MC errors of the other events. The binning rule allows for that, so
it gives about as many bins, and the full model is fitted with and without those errors.
"""

from __future__ import annotations

import math
from dataclasses import replace
from pathlib import Path

import click

from benchmarks.markdown import table
from benchmarks.yields import development_part
from hh_analysis import Analysis, load_config, load_definition
from hh_analysis.models.development import PARTS
from hh_analysis.stats.sensitivity import sensitivity


@click.command(help=__doc__)
@click.argument("files", nargs=-1)
@click.option("--config", type=Path, help="TOML that changes the preset.")
@click.option("--fileset", default="bundled")
@click.option("--model", default="bundled")
@click.option("--output", type=Path, default="results/development")
def main(files: tuple[str, ...], config: Path | None, **where) -> None:
    whole, rows = load_config(config, preset="hl-lhc", leave_out_development=False), []
    rule, sizes = whole.stats.binning, whole.stats.uncertainties
    looser = replace(rule, max_mc_error=rule.max_mc_error * math.sqrt(PARTS - 1))
    settings = replace(whole.stats, binning=looser)
    choices = settings, replace(settings, uncertainties=replace(sizes, mc_errors=False))
    for name, items in {"the preset": [], **{f: load_definition(f) for f in files}}.items():
        scores = development_part(Analysis(whole, definition=items, **where).score())
        found = [sensitivity(scores, each, kappa=False).significance for each in choices]
        answers = found[0].stat_only, *(each.with_systematics for each in found)
        rows.append([name, *(f"{each:.2f}" for each in answers)])
    print(table(["List", "Z, statistics only", "Z, full model", "without MC errors"], rows))


if __name__ == "__main__":
    main()
