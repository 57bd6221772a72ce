"""The CPU time of a datacard's limit: the whole command, and its reading and fits alone."""

from __future__ import annotations

import argparse
import os
import subprocess
import sys
import tempfile
from pathlib import Path
from statistics import median
from time import process_time

from hh_analysis.stats.engine.loading import load, read_workspace
from hh_analysis.stats.limits import limit_of
from hh_analysis.workflow.outputs.formats.datacard import write_datacard

from .limits import ONE_THREAD
from .workspaces import CASES

SCRIPT = Path(__file__).parents[1] / "analysis.py"
REPEATS = 5


def seconds(card: Path, mass: float | None, output: Path) -> tuple[float, float, float]:
    """Time the whole command in a new process, and the reading and the fits in this one."""
    command = [sys.executable, SCRIPT, "limit", "--workspace", card, "--output", output]
    command += ["--executor", "iterative", *([] if mass is None else ["--mass", str(mass)])]
    before = os.times()
    subprocess.run(command, check=True, stdout=subprocess.DEVNULL, env=os.environ | ONE_THREAD)
    after, start = os.times(), process_time()
    measurement = load(read_workspace(card, mass=mass))
    read = process_time()
    limit_of(measurement, cl=0.95, toys=0, seed=0, map_jobs=map)
    whole = after.children_user + after.children_system
    return (
        whole - before.children_user - before.children_system,
        read - start,
        process_time() - read,
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("card", type=Path, nargs="?", help="by default an invented one of 100 bins")
    parser.add_argument("--mass", type=float)
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        if not options.card:
            write_datacard(Path(folder), CASES["100"](), 0.95)
        card = options.card or Path(folder, "card.txt")
        runs = [seconds(card, options.mass, Path(folder, "results")) for _ in range(REPEATS)]
    whole, reading, fits = map(median, zip(*runs, strict=True))
    print(
        f"The datacard {options.card or 'of 100 invented bins'}, median of {REPEATS} runs: "
        f"{whole:.2f} s for the command, {reading:.2f} s for reading, {fits:.2f} s for the fits."
    )


if __name__ == "__main__":
    main()
