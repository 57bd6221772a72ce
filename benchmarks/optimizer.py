"""CPU time of `pyhf.infer.hypotest`, with pyhf's default optimiser and with NewtonOptimizer."""

from __future__ import annotations

import argparse
from pathlib import Path
from statistics import median
from time import process_time
from typing import Any

import pyhf
from threadpoolctl import threadpool_limits

from hh_analysis import NewtonOptimizer
from hh_analysis.stats.engine.loading import read_workspace

from .workspaces import CASES

#: Each is tested in turn on one model, as in a search for a limit.
TESTED = (1.0, 0.5, 1.5, 2.0, 2.5)


def timed(spec: dict[str, Any], optimizer: Any) -> tuple[list[float], list[float]]:
    """Return the seconds and the CLs of each test, on a model that nothing has fitted before."""
    pyhf.set_backend("numpy", optimizer)
    workspace = pyhf.Workspace(spec)
    model = workspace.model()
    data, seconds, cls = workspace.data(model), [], []
    for mu in TESTED:
        start = process_time()
        cls.append(float(pyhf.infer.hypotest(mu, data, model)))
        seconds.append(process_time() - start)
    return seconds, cls


def row(name: str, spec: dict[str, Any], repeats: int) -> str:
    """The two optimisers take turns, so that a busy machine slows both alike."""
    runs = [(timed(spec, "scipy"), timed(spec, NewtonOptimizer())) for _ in range(repeats)]
    cells = [name]
    for tests in slice(0, 1), slice(1, None):
        stock, ours = (
            median(median(seconds[tests]) for seconds, _ in own) for own in zip(*runs, strict=True)
        )
        cells += [f"{stock:.3g} s", f"{ours:.2g} s", f"{stock / ours:.0f}×"]
    (_, stock_cls), (_, our_cls) = runs[0]
    difference = max(abs(a - b) for a, b in zip(stock_cls, our_cls, strict=True))
    return f"| {' | '.join(cells)} | {difference:.1g} |"


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--bins", nargs="*", choices=list(CASES), default=["10"], help="the invented cases")
    add("--workspace", type=Path, nargs="+", action="append", default=[], help="with any patches")
    add("--repeats", type=int, default=3)
    options = parser.parse_args()
    cases = {f"invented, {bins} bins": CASES[bins]() for bins in options.bins}
    cases |= {files[-1].name: read_workspace(files[0], files[1:]) for files in options.workspace}
    columns = "Case|First test: SciPy|Newton|Ratio|Later tests: SciPy|Newton|Ratio|CLs differ by"
    print(f"| {columns.replace('|', ' | ')} |\n{'|---' * 8}|")
    with threadpool_limits(1):
        for name, spec in cases.items():
            print(row(name, spec, options.repeats), flush=True)


if __name__ == "__main__":
    main()
