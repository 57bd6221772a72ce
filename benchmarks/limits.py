"""The observed and five expected limits from a file: our CPU time on one core, and our peers'."""

from __future__ import annotations

import argparse
import json
import os
import signal
import subprocess
import sys
import tempfile
from concurrent.futures import ProcessPoolExecutor
from pathlib import Path
from typing import Any

import numpy as np

from .workspaces import CASES

PEERS = {"nextstat": "nextstat", "jax": "pyhf with JAX"}
ONE_THREAD = dict.fromkeys(["OMP_NUM_THREADS", "OPENBLAS_NUM_THREADS", "RAYON_NUM_THREADS"], "1")

Findings = dict[str, Any]


def timed(program: str, time_limit: int, *paths: Path) -> Findings:
    command = [sys.executable, "-m", "benchmarks.limit_timing", program, str(time_limit), *paths]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | ONE_THREAD)
    found: Findings = {}
    for line in done.stdout.splitlines():
        found |= json.loads(line)
    if done.returncode == -signal.SIGXCPU:
        found["problem"] = f"not done in {time_limit} s"
    elif done.returncode:
        cause = done.stderr.strip().rpartition("\n")[2][:100] or f"exit {done.returncode}"
        found["problem"] = f"fails: {cause}"
    return found


def write_case(case: str | list[Path], path: Path) -> None:
    from hh_analysis.stats.engine.loading import read_workspace

    spec = CASES[case]() if isinstance(case, str) else read_workspace(case[0], case[1:])
    path.write_text(json.dumps(spec))


def row(case: str, program: str, found: Findings, ours: Findings) -> str:
    def shown(key: str, unit: str = "s") -> str:
        return f"{float(f'{found[key]:.3g}'):g} {unit}" if key in found else ""

    ratio = difference = ""
    if "limits" in found and "limits" in ours and found is not ours:
        ratio = f"{found['seconds'] / ours['seconds']:.1f}×"
        pairs = [(a, b) for a, b in zip(found["limits"], ours["limits"], strict=True) if b]
        difference = f"{max(abs(theirs / own - 1) for theirs, own in pairs):.3%}"
    others = map(shown, ["reading", "compilation", "one_cls", "imports"])
    limits = found.get("problem") or shown("seconds")
    cells = [case, program, limits, ratio, *others, shown("megabytes", "MB"), difference]
    return f"| {' | '.join(cells)} |"


def compare_limits(cases: list[str | list[Path]], peers: list[str], time_limit: int) -> None:
    columns = "Case|Program|Limits|Ratio|Reading|Compilation|One CLs|Imports|Memory|Difference"
    print(f"| {columns.replace('|', ' | ')} |\n{'|---' * 10}|")
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder, "workspace.json")
        for case in cases:
            # Elsewhere, since a child's peak memory starts at that of this process.
            with ProcessPoolExecutor(1) as pool:
                pool.submit(write_case, case, path).result()
            ours = timed("ours", time_limit, path)
            name = "invented" if isinstance(case, str) else case[-1].name
            name += f": {ours.get('bins')} bins, {ours.get('parameters')} parameters"
            print(row(name, "ours", ours, ours), flush=True)
            for peer in peers:
                print(row("", PEERS[peer], timed(peer, time_limit, path), ours), flush=True)


def compare_points(workspace: Path, patchset: Path, time_limit: int) -> None:
    ours, stock = (
        timed(p, time_limit, workspace, patchset) for p in ("our_points", "stock_points")
    )
    for name, found in ("Ours", ours), ("Stock pyhf", stock):
        if "cls" not in found:
            raise SystemExit(f"{name}: {found['problem']}")
    points, sampled = len(ours["cls"]), len(stock["cls"])
    whole, testing = (stock[key] * points / sampled for key in ("seconds", "testing"))
    difference = np.abs([ours["cls"][name] - cls for name, cls in stock["cls"].items()]).max()
    print(
        f"\n{points} points with CLs and all limits take {ours['seconds']:.1f} s. Scaled up from "
        f"{sampled} points, stock pyhf takes {whole:.0f} s for one CLs each "
        f"({whole / ours['seconds']:.0f}×), of which {testing:.0f} s are in hypotest "
        f"({testing / ours['seconds']:.0f}×). The CLs differ by at most {difference:.1g}."
    )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    add = parser.add_argument
    add("--bins", nargs="*", choices=list(CASES), default=list(CASES), help="the invented cases")
    add("--peers", nargs="*", choices=list(PEERS), default=list(PEERS))
    add("--workspace", type=Path, nargs="+", action="append", default=[], help="with any patches")
    add("--patchset", type=Path, nargs=2, metavar=("WORKSPACE", "PATCHSET"))
    add("--time-limit", type=int, default=120, help="CPU seconds for each program and case")
    options = parser.parse_args()
    if cases := [*options.bins, *options.workspace]:
        compare_limits(cases, options.peers, options.time_limit)
    if options.patchset:
        compare_points(*options.patchset, options.time_limit)


if __name__ == "__main__":
    main()
