"""Fits every point of a patchset on the executor, and keeps each result as it comes."""

from __future__ import annotations

import hashlib
import zlib
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ...stats.engine.loading import Grid, Paths, read_grid
from ...stats.scans.result import Point, PointScan
from ...stats.settings import FitOptions
from ..execution.cache import code_digest, digest
from ..execution.executors import Executor
from ..execution.point_job import PointJob, pack, unpack

_POINT = TypeAdapter(Point)


def _stored(path: Path) -> Point | None:
    """Read a point's result, or return None if it is missing or damaged."""
    try:
        return _POINT.validate_python(unpack(path.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return None


def fit_points(
    grid: Grid, options: FitOptions, *, cache: str | Path, executor: Executor
) -> PointScan:
    """Find CLs at μ = 1 and the limits of each point. Those in `cache` are not fitted again."""
    folder, code = Path(cache), (code_digest("stats"), code_digest("workflow"))
    # Most points share their workspaces, which are large.
    packed: dict[tuple[int, ...], bytes] = {}
    jobs = {}
    for point in grid.points:
        if (key := tuple(map(id, point.workspaces))) not in packed:
            packed[key] = pack(point.workspaces)
        job = PointJob(point.name, point.values, packed[key], pack(point.patches), options)
        content = hashlib.sha256(job.workspaces + job.patches).hexdigest()
        jobs[folder / f"{digest(content, job.name, job.values, options, code)}.json.gz"] = job
    found = {target: done for target in jobs if (done := _stored(target))}
    if left := {target: job for target, job in jobs.items() if target not in found}:
        folder.mkdir(parents=True, exist_ok=True)
        title = f"Fitting points ({len(found)} done before)" if found else "Fitting points"
        faults = executor.run(left, title)
        for target, job in left.items():
            cause = faults.get(target, f"its result in {target} was damaged")
            found[target] = _stored(target) or Point(job.name, job.values, cause)
    points = tuple(found[target] for target in jobs)
    return PointScan(grid.labels, points, options.cl, left_out=grid.left_out)


def scan_patchset(
    workspace: Paths,
    patchset: Paths,
    *,
    cache: str | Path,
    executor: Executor,
    patch: Paths | None = None,
    ignore_digest: bool = False,
    **options: Any,
) -> PointScan:
    """Find the limit at every point of a pyhf patchset. Points in `cache` are not fitted again.

    `options` are those of `workspace_limit`, such as `cl` and `measurement`.

    >>> import json, pyhf
    >>> from hh_analysis import Executor, scan_patchset
    >>> model = pyhf.simplemodels.uncorrelated_background([1], [50], [7])
    >>> workspace = pyhf.Workspace.build(model, [50])
    >>> patch = [{"op": "replace", "path": "/channels/0/samples/0/data", "value": [40]}]
    >>> about = {"references": {"hepdata": "ins1234567"}, "description": "", "labels": ["mass"]}
    >>> patchset = {
    ...     "metadata": {**about, "digests": {"sha256": pyhf.utils.digest(workspace)}},
    ...     "patches": [{"metadata": {"name": "light", "values": [100]}, "patch": patch}],
    ...     "version": "1.0.0",
    ... }
    >>> _ = Path("w.json").write_text(json.dumps(workspace))
    >>> _ = Path("p.json").write_text(json.dumps(patchset))
    >>> scan = scan_patchset("w.json", "p.json", cache="cache", executor=Executor("iterative"))
    >>> [point.name for point in scan.points if point.limit.observed < 1]
    ['light']
    """
    chosen = FitOptions(**options)
    grid = read_grid(workspace, patchset, patch, chosen.measurement, ignore_digest=ignore_digest)
    return fit_points(grid, chosen, cache=cache, executor=executor)
