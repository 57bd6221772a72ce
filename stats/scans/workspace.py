"""Every scan that applies to any pyhf workspace."""

from __future__ import annotations

from ..engine.asymptotics import Cls
from ..engine.documents import Spec
from ..engine.loading import load
from ..limits import Progress, limit_of
from ..toys import MapJobs
from .curves import cls_curve
from .diagnostics import FitChecks
from .result import WorkspaceScan


def scan_workspace(
    spec: Spec,
    *,
    cl: float = 0.95,
    measurement: str | None = None,
    toys: int = 0,
    seed: int = 0,
    map_jobs: MapJobs = map,
    progress: Progress = lambda done, total: None,
) -> WorkspaceScan:
    """The limit, CLs against μ, and the checks of the fit. The options are `upper_limit`'s.

    `progress` counts the ranked nuisances, which take most of the time.
    """
    loaded = load(spec, measurement)
    limit = limit_of(loaded, cl=cl, toys=toys, seed=seed, map_jobs=map_jobs)
    checks = FitChecks(spec, loaded)
    diagnostics = checks.diagnostics()
    cls = cls_curve(Cls(loaded.likelihood, loaded.data), limit)
    return WorkspaceScan(limit, cls, checks.ranking(progress), diagnostics)
