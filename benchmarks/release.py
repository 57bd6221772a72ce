"""Takes release 0.7.0 from the repository's history.

The speed benchmarks read its samples, so that their figures do not move when a bundle is remade.
"""

from __future__ import annotations

import subprocess
from pathlib import Path

CHECKOUT = Path(__file__).parents[1]
_COMMIT = "1a28fe5"


def release() -> Path:
    """Return the folder of its files, which the first call unpacks."""
    if not (folder := CHECKOUT / "results" / _COMMIT).exists():
        archive = subprocess.check_output(["git", "archive", _COMMIT], cwd=CHECKOUT)
        folder.mkdir(parents=True)
        subprocess.run(["tar", "-x"], input=archive, cwd=folder, check=True)
    return folder


def release_samples() -> Path:
    """Return the folder of its bundles."""
    return release() / "simulation/samples"
