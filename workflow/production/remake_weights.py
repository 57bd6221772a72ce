"""Trains presets on their bundled samples, and replaces their weights: `make weights`."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

import click

from ..inputs.bundled_weights import FOLDER, bundled_weights
from ..inputs.config import PRESETS
from ..inputs.hypotheses import with_headline_only
from ..pipeline import Analysis

TRAINED_PRESETS = [preset for preset in PRESETS if preset != "blank"]


@click.command()
@click.argument("presets", nargs=-1, type=click.Choice(TRAINED_PRESETS))
def main(presets: tuple[str, ...]) -> None:
    """Remake the weights of these presets, or of all."""
    for preset in presets or TRAINED_PRESETS:
        with tempfile.TemporaryDirectory() as output:
            analysis = Analysis(PRESETS[preset], output=output)
            analysis.run("train")
            target = bundled_weights(with_headline_only(analysis.datasets), analysis.config)
            assert target is not None
            for outdated in FOLDER.glob(f"{preset}-*.safetensors"):
                outdated.unlink()
            FOLDER.mkdir(exist_ok=True)
            shutil.copy(Path(output) / "model.safetensors", target)


if __name__ == "__main__":
    main()
