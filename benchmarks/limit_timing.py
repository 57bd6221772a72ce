"""Times one program on one workspace, in a process of its own. `limits.py` starts it.

Each finding is printed as a line of JSON at once, since the time limit may end the process.
"""

from __future__ import annotations

import json
import os
import resource
import sys
from pathlib import Path
from time import process_time
from typing import Any

import numpy as np

#: nextstat's default. Ours is 1e-6.
PEER_TOLERANCE = 1e-4
STOCK_POINTS = 10


def report(**findings: Any) -> None:
    print(json.dumps(findings), flush=True)


def ours(path: Path) -> None:
    from hh_analysis.stats.engine.loading import load, read_workspace
    from hh_analysis.stats.limits import exclusion_of

    report(imports=(start := process_time()))
    measurement = load(read_workspace(path))
    report(reading=process_time() - start)
    limit = exclusion_of(measurement, cl=0.95).limit
    report(seconds=process_time() - start, limits=[limit.observed, *limit.expected])
    report(bins=len(measurement.likelihood.bins), parameters=len(measurement.likelihood.names))


def nextstat(path: Path) -> None:
    import nextstat

    nextstat.set_threads(1)
    report(imports=(start := process_time()))
    model = nextstat.HistFactoryModel.from_workspace(path.read_text())
    observed, expected = nextstat.upper_limit(model, method="root", rtol=PEER_TOLERANCE)
    report(seconds=process_time() - start, limits=[observed, *expected])


def jax(path: Path) -> None:
    import pyhf
    from scipy.optimize import toms748

    pyhf.set_backend("jax")
    report(imports=(start := process_time()))
    workspace = pyhf.Workspace(json.loads(path.read_text()))
    model = workspace.model()
    data, times = workspace.data(model), [process_time()]
    report(reading=(reading := times[0] - start))
    for _ in range(2):
        pyhf.infer.hypotest(1.0, data, model)
        times.append(process_time())
    first, second = np.diff(times).tolist()
    report(compilation=first - second, one_cls=second)

    # pyhf 0.7's own `toms748_scan` fails on JAX's arrays. This is its method: six searches that
    # share their tests, each from the tightest bracket that is known.
    tests: dict[float, list[float]] = {}

    def excess(mu: float, index: int) -> float:
        if mu not in tests:
            observed, expected = pyhf.infer.hypotest(mu, data, model, return_expected_set=True)
            tests[mu] = [float(cls) - 0.05 for cls in (observed, *expected)]
        return tests[mu][index]

    # At μ = 0 it can fail on a NaN.
    for end in 0.01, model.config.suggested_bounds()[model.config.poi_index][1]:
        excess(end, 0)
    limits = []
    for index in range(6):
        low = max(mu for mu in tests if excess(mu, index) > 0)
        high = min(mu for mu in tests if mu > low)
        limits.append(toms748(excess, low, high, args=(index,), k=2, rtol=PEER_TOLERANCE))
    report(seconds=reading + process_time() - times[-1], limits=limits)


def our_points(workspace: Path, patchset: Path) -> None:
    from hh_analysis.stats.engine.loading import Background, read_grid
    from hh_analysis.stats.limits import exclusion_of

    start = process_time()
    points = read_grid(workspace, patchset).points
    background = Background(points[0].workspaces[0])
    found = {
        point.name: exclusion_of(background.patched(point.patches[0]), cl=0.95).cls_observed
        for point in points
    }
    report(seconds=process_time() - start, cls=found)


def stock_points(workspace: Path, patchset: Path) -> None:
    """Work out one CLs for each of a few points, spread evenly through the patchset."""
    import pyhf

    background = pyhf.Workspace(json.loads(workspace.read_text()))
    patches = pyhf.PatchSet(json.loads(patchset.read_text())).patches
    start, testing, found = process_time(), 0.0, {}
    for index in np.unique(np.linspace(0, len(patches) - 1, STOCK_POINTS).astype(int)):
        patched = pyhf.Workspace(patches[index].apply(background))
        model = patched.model()
        before = process_time()
        found[patches[index].name] = float(pyhf.infer.hypotest(1.0, patched.data(model), model))
        testing += process_time() - before
        report(seconds=process_time() - start, testing=testing, cls=found)


def main() -> None:
    name, limit, *paths = sys.argv[1:]
    if hasattr(os, "sched_setaffinity"):
        os.sched_setaffinity(0, {max(os.sched_getaffinity(0))})
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    resource.setrlimit(resource.RLIMIT_CPU, (int(limit), int(limit) + 1))
    programs = ours, nextstat, jax, our_points, stock_points
    {program.__name__: program for program in programs}[name](*map(Path, paths))
    unit = 1 if sys.platform == "darwin" else 1024
    report(megabytes=resource.getrusage(resource.RUSAGE_SELF).ru_maxrss * unit / 1e6)


if __name__ == "__main__":
    main()
