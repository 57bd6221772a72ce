"""Our CLs limits against stock pyhf's, in CPU time.

Run it with OMP_NUM_THREADS=1, which stock pyhf needs for a fair time.
"""

from __future__ import annotations

import argparse
import json
import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import pyhf
from pyhf.infer.intervals.upper_limits import toms748_scan

from hh_analysis.stats.engine.asymptotics import Cls
from hh_analysis.stats.engine.likelihood import likelihood_of
from hh_analysis.stats.engine.loading import read_workspace

BINS = {"small": 10, "large": 100}
SAMPLES = 8

#: Everything after importing pyhf, in a fresh process: our imports, reading, checking and fitting.
FROM_FILE = """
import sys, time, pyhf
start = time.process_time()
from hh_analysis.stats.limits import workspace_limit
workspace_limit(sys.argv[1], cl=0.95)
print(time.process_time() - start)
"""


def synthetic_workspace(bins: int) -> dict[str, Any]:
    """A rising signal on falling backgrounds, with normalisation, shape and MC uncertainties."""
    rng = np.random.default_rng(0)
    x = np.linspace(0, 1, bins)
    signal = (1 + 7 * x**2) * (10 / bins) ** 0.5
    poi = {"name": "mu", "type": "normfactor", "data": None}
    samples: list[dict[str, Any]] = [
        {"name": "signal", "data": signal.tolist(), "modifiers": [poi]}
    ]
    for number in range(1, SAMPLES):
        events = 300 / number**2 * np.exp(-rng.uniform(2, 4) * x)
        tilt = events * rng.uniform(0.02, 0.1) * (x - 0.3)
        shape = {"hi_data": (events + tilt).tolist(), "lo_data": (events - 0.8 * tilt).tolist()}
        modifiers = [
            {"name": "beta", "type": "normsys", "data": {"hi": 1.1, "lo": 0.9}},
            {"name": f"xsec_{number}", "type": "normsys", "data": {"hi": 1.2, "lo": 0.8}},
            {"name": "jes", "type": "histosys", "data": shape},
            {"name": "mc", "type": "staterror", "data": (0.1 * events).tolist()},
        ]
        samples.append({"name": f"bkg_{number}", "data": events.tolist(), "modifiers": modifiers})
    observed = rng.poisson(np.sum([sample["data"] for sample in samples[1:]], axis=0))
    return {
        "channels": [{"name": "score", "samples": samples}],
        "observations": [{"name": "score", "data": observed.tolist()}],
        "measurements": [{"name": "benchmark", "config": {"poi": "mu", "parameters": []}}],
        "version": "1.0.0",
    }


def compare(name: str, spec: dict[str, Any]) -> str:
    """One row of the table. Both sides start from the same pyhf model."""
    workspace = pyhf.Workspace(spec)
    model = workspace.model()

    start = time.process_time()
    likelihood = likelihood_of(model)
    counts = np.array(workspace.data(model, include_auxdata=False), dtype=float)
    limit = Cls(likelihood, likelihood.data(counts)).limit(0.95)
    ours = time.process_time() - start

    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workspace.json")
        path.write_text(json.dumps(spec))
        from_file = float(subprocess.check_output([sys.executable, "-c", FROM_FILE, path]))

    # This is what `upper_limit` runs, but from a small positive μ: at 0 it can fail on a NaN.
    highest = model.config.suggested_bounds()[model.config.poi_index][1]
    start = time.process_time()
    observed, expected = toms748_scan(workspace.data(model), model, 0.01, highest, rtol=1e-4)
    stock = time.process_time() - start

    difference = np.array([limit.observed, *limit.expected]) / [observed, *expected] - 1
    return (
        f"| {name} | {model.config.nmaindata} | {model.config.npars} | {stock:.1f} s "
        f"| {ours:.3f} s | {stock / ours:.0f}× | {from_file:.3f} s | {stock / from_file:.0f}× "
        f"| {np.abs(difference).max():.4%} |"
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--cases", nargs="*", choices=list(BINS), default=list(BINS))
    parser.add_argument("--workspace", type=Path, help="also time this pyhf workspace")
    parser.add_argument("--patch", type=Path, help="a patch for --workspace")
    options = parser.parse_args()
    cases = {name: synthetic_workspace(BINS[name]) for name in options.cases}
    if options.workspace:
        cases[options.workspace.name] = read_workspace(options.workspace, options.patch)

    print("| Case | Bins | Parameters | Stock | Ours | Ratio | From file | Ratio | Difference |")
    print("|---" * 9 + "|")
    for name, spec in cases.items():
        print(compare(name, spec), flush=True)


if __name__ == "__main__":
    main()
