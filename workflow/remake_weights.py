"""Trains both presets on the bundled samples, and replaces their weights: `make weights`."""

from __future__ import annotations

import shutil
import tempfile
from pathlib import Path

from workflow.bundled_weights import FOLDER, bundled_weights
from workflow.config import PRESETS
from workflow.pipeline import Analysis


def main() -> None:
    for preset, config in PRESETS.items():
        with tempfile.TemporaryDirectory() as output:
            analysis = Analysis(config, output=output)
            analysis.run("train")
            target = bundled_weights(analysis.datasets, config)
            assert target is not None
            for outdated in FOLDER.glob(f"{preset}-*.safetensors"):
                outdated.unlink()
            FOLDER.mkdir(exist_ok=True)
            shutil.copy(Path(output) / "model.safetensors", target)


if __name__ == "__main__":
    main()
