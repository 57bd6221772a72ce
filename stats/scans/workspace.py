"""Every scan that applies to any pyhf workspace."""

from __future__ import annotations

from typing import Any

from ..engine.asymptotics import Cls
from ..engine.documents import Spec
from ..errors import NegativeBackgroundError, NoLimitError
from ..limits import Progress, limit_with, measurement_of
from ..settings import FitOptions
from ..toys import MapJobs
from .curves import cls_curve
from .diagnostics import FitChecks
from .result import WorkspaceScan


def scan_workspace(
    spec: Spec,
    *,
    map_jobs: MapJobs = map,
    progress: Progress = lambda done, total: None,
    **options: Any,
) -> WorkspaceScan:
    """Return the limit, CLs against μ, and the checks. `options` are those of `FitOptions`.

    `progress` counts the ranked nuisances, which take most of the time.
    """
    chosen = FitOptions(**options)
    loaded = measurement_of(spec, chosen)
    limit = cls = why_no_limit = None
    try:
        limit = limit_with(spec, loaded, chosen, map_jobs=map_jobs)
        cls = cls_curve(Cls(loaded.likelihood, loaded.data), limit)
    except (NegativeBackgroundError, NoLimitError) as error:
        why_no_limit = f"There is no limit: {error}."
    checks = FitChecks(spec, loaded)
    diagnostics = checks.diagnostics()
    ranking = checks.ranking(progress, map_jobs)
    return WorkspaceScan(limit, cls, ranking, diagnostics, loaded.name, why_no_limit)
