"""The networks trained on the bundled samples. `make weights` remakes them."""

from __future__ import annotations

import shutil
import tempfile
from collections.abc import Sequence
from pathlib import Path

from workflow.cache import digest, file_digest
from workflow.config import PRESETS, Config
from workflow.fileset import BUNDLE, Dataset

FOLDER = Path(__file__).parents[1] / "models" / "weights"


def bundled_weights(datasets: Sequence[Dataset], config: Config) -> Path | None:
    """Where weights for exactly these events and settings would be; None outside the bundle."""
    paths = {d.name: [Path(source.location) for source in d.sources] for d in datasets}
    inside = BUNDLE.parent.resolve()
    if not all(p.is_relative_to(inside) and p.is_file() for own in paths.values() for p in own):
        return None
    events = {d.name: (d.metadata, sorted(map(file_digest, paths[d.name]))) for d in datasets}
    key = digest(events, config.selection, config.network)
    return FOLDER / f"{config.preset}-{key}.safetensors"


def main() -> None:
    from workflow.pipeline import Analysis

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
