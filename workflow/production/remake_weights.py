"""Trains presets on their bundled samples, and replaces their weights: `make weights`."""

from __future__ import annotations

import tempfile
from dataclasses import replace
from pathlib import Path

import click

from ..inputs.bundled_weights import FOLDER, all_weights_of, bundled_weights
from ..inputs.config import PRESETS, Config
from ..inputs.fileset import BUNDLE_FOLDERS
from ..inputs.hypotheses import with_headline_only
from ..pipeline import Analysis

TRAINED_PRESETS = list(BUNDLE_FOLDERS)


def _trained(config: Config, start_from: str | None) -> tuple[Path, bytes]:
    """Return where the weights of this config belong, and the weights."""
    with tempfile.TemporaryDirectory() as output:
        analysis = Analysis(config, output=output, start_from=start_from)
        if config.tracks != "none" and (lacking := analysis._survey().without_tracks):
            raise click.ClickException(f"{config.preset} uses tracks, which {lacking[0]} lacks.")
        analysis.run("train")
        target = bundled_weights(with_headline_only(analysis.datasets), analysis.config)
        assert target is not None
        return target, (Path(output) / "model.safetensors").read_bytes()


@click.command()
@click.argument("presets", nargs=-1, type=click.Choice(TRAINED_PRESETS))
@click.option("--start-from", metavar="FILE", help="A network without tracks to train further.")
def main(presets: tuple[str, ...], start_from: str | None) -> None:
    """Remake the weights of these presets, or of all. One with tracks gets a set without too."""
    for preset in presets or TRAINED_PRESETS:
        config = PRESETS[preset]
        uses = dict.fromkeys([config.tracks, "none"])
        made = dict(_trained(replace(config, tracks=use), start_from) for use in uses)
        for outdated in all_weights_of(preset):
            outdated.unlink()
        FOLDER.mkdir(exist_ok=True)
        for target, content in made.items():
            target.write_bytes(content)


if __name__ == "__main__":
    main()
