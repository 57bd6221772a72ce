"""Fits every point of a patchset on the executor, and keeps each result as it comes."""

from __future__ import annotations

import hashlib
import zlib
from pathlib import Path

from pydantic import TypeAdapter

from ..stats.engine.loading import Paths, as_paths, read_workspace
from ..stats.errors import StatsError
from ..stats.scans.patchset import read_patchset
from ..stats.scans.result import Point, PointScan
from ..stats.settings import require_confidence_level
from .cache import code_digest, digest
from .executors import Executor
from .parallel.point_job import PointJob, background_of, pack, unpack

_POINT = TypeAdapter(Point)


def _stored(path: Path) -> Point | None:
    """None if it is missing or damaged."""
    try:
        return _POINT.validate_python(unpack(path.read_bytes()))
    except (OSError, EOFError, ValueError, zlib.error):
        return None


def scan_patchset(
    workspace: Paths,
    patchset: str | Path,
    *,
    cache: str | Path,
    executor: Executor,
    patch: Paths | None = None,
    measurement: str | None = None,
    cl: float = 0.95,
) -> PointScan:
    """CLs at μ = 1 and the limits of each point. Those in the folder `cache` are not fitted again.

    The workspaces are combined and changed by each `patch` before a point is applied.
    """
    require_confidence_level(cl)
    files, folder = as_paths(workspace), Path(cache)
    background = pack(read_workspace(files, patch, measurement))
    points = read_patchset(Path(patchset), files[0])
    code = code_digest("stats"), code_digest("workflow")
    shared = digest(hashlib.sha256(background).hexdigest(), measurement, cl, code)
    patches = {folder / f"{digest(shared, each)}.json.gz": each for each in points.patches}
    found = {target: point for target in patches if (point := _stored(target))}
    jobs = {
        target: PointJob(p.name, p.values, pack(p.operations), background, measurement, cl)
        for target, p in patches.items()
        if target not in found
    }
    if jobs:
        try:
            background_of(background, measurement)
        except StatsError as error:
            raise StatsError(f"{' + '.join(map(str, files))}: {error}") from error
        folder.mkdir(parents=True, exist_ok=True)
        title = f"Fitting points ({len(found)} done before)" if found else "Fitting points"
        faults = executor.run(jobs, title)
        for target, job in jobs.items():
            cause = faults.get(target, f"its result in {target} was damaged")
            found[target] = _stored(target) or Point(job.name, job.values, cause)
    return PointScan(points.labels, tuple(found[target] for target in patches), cl)
