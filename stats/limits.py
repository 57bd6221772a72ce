"""The CLs limit of any pyhf workspace: asymptotic, and from toys where that is not enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Any

from .engine.asymptotics import Cls
from .engine.documents import Spec
from .engine.loading import Measurement, Paths, as_paths, load, read_workspace
from .errors import StatsError
from .result import Band, Limit
from .settings import require_confidence_level
from .toys import MapJobs, deciding_background, require_enough_toys, run_toys

#: With less background than this in the deciding bins, the asymptotic formulae fail. It is
#: three less a tenth, so that a bin made to hold three still passes when a fit lowers it a little.
_FEW_EVENTS = 2.7
#: They give a limit to about 2%.
_UNASKED_TOYS = 500

#: Is told the steps that are done, and their total so far.
Progress = Callable[[int, int], None]


def _unwatched(done: int, total: int) -> None:
    pass


class _Steps:
    """The best fit, six limits, and then any batches of toys."""

    def __init__(self, progress: Progress) -> None:
        self._progress, self._done, self._total = progress, 0, 7
        progress(self._done, self._total)

    def advance(self) -> None:
        self._done += 1
        self._progress(self._done, self._total)

    def counting(self, map_jobs: MapJobs) -> MapJobs:
        def counted(function: Callable[[Any], Any], jobs: Sequence[Any]) -> Iterator[Any]:
            self._total += len(jobs)
            self._progress(self._done, self._total)
            for result in map_jobs(function, jobs):
                self.advance()
                yield result

        return counted


@dataclass(frozen=True)
class Exclusion:
    """What the asymptotic formulae say of one signal."""

    #: CLs at μ = 1. The observed one is None without data.
    cls_observed: float | None
    cls_expected: Band
    limit: Limit
    #: The bins that decide the limit hold too little background for the formulae.
    few_events: bool


def _asymptotic_limit(measurement: Measurement, cl: float, steps: _Steps) -> tuple[Cls, Limit]:
    test = Cls(measurement.likelihood, measurement.data)
    steps.advance()
    limit = test.limit(cl, observed=not measurement.asimov_channels, after_each=steps.advance)
    fitted = [each.parameters for each in test.deciding_fits(limit)]
    bounds = tuple(dict.fromkeys(b for at in fitted for b in test.likelihood.bounds_at(at)))
    notes = []
    if bounds:
        listing = ", ".join(f"{bound.parameter!r} at {bound.value:g}" for bound in bounds)
        notes.append(f"Fits stopped at a bound, and a wider one may change the limit: {listing}.")
    if negative := dict.fromkeys(b for at in fitted for b in test.likelihood.negative_bins(at)):
        notes.append(
            f"Fits take the expected events below zero in {', '.join(negative)}. "
            "They count as zero there."
        )
    if measurement.asimov_channels and measurement.data is not None:
        notes.append(
            "There is no observed limit, since these channels hold the expected background in "
            f"place of data: {', '.join(map(repr, measurement.asimov_channels))}."
        )
    limit = replace(limit, measurement=measurement.name, bounds_reached=bounds, notes=tuple(notes))
    return test, limit


def exclusion_of(
    measurement: Measurement, *, cl: float, progress: Progress = _unwatched
) -> Exclusion:
    """CLs at μ = 1 and the limits. It never runs toys."""
    require_confidence_level(cl)
    test, limit = _asymptotic_limit(measurement, cl, _Steps(progress))
    observed = None if limit.observed is None else math.exp(test.log_observed(1))
    few = deciding_background(test, limit) < _FEW_EVENTS
    return Exclusion(observed, test.expected(1), limit, few)


def limit_of(
    measurement: Measurement,
    *,
    cl: float,
    toys: int,
    seed: int,
    map_jobs: MapJobs,
    progress: Progress = _unwatched,
) -> Limit:
    require_confidence_level(cl)
    if toys:
        require_enough_toys(toys, cl)
    steps = _Steps(progress)
    test, limit = _asymptotic_limit(measurement, cl, steps)
    notes = limit.notes
    background = deciding_background(test, limit)
    few = background < _FEW_EVENTS
    if few:
        notes += (
            f"The bins that decide the limit expect {background:.1f} background events, too few "
            "for the asymptotic formulae. Quote the limit from toys.",
        )
        toys = toys or _UNASKED_TOYS
    bare = Limit(cl, limit.expected, limit.observed)
    map_jobs = steps.counting(map_jobs)
    return replace(
        limit,
        toys=run_toys(test, bare, toys=toys, seed=seed, map_jobs=map_jobs) if toys else None,
        quoted="toys" if few else "asymptotic",
        notes=notes,
    )


def upper_limit(
    workspace: Spec,
    *,
    cl: float,
    measurement: str | None = None,
    toys: int = 0,
    seed: int = 0,
    map_jobs: MapJobs = map,
    progress: Progress = _unwatched,
) -> Limit:
    """Of a workspace in memory, for the measurement of that name, or else the first.

    Toys run if `toys` asks for them or the limit needs them. `map_jobs` works like `map`.
    """
    return limit_of(
        load(workspace, measurement),
        cl=cl,
        toys=toys,
        seed=seed,
        map_jobs=map_jobs,
        progress=progress,
    )


def workspace_limit(
    workspace_path: Paths,
    patch_path: Paths | None = None,
    *,
    cl: float,
    measurement: str | None = None,
    toys: int = 0,
    seed: int = 0,
    map_jobs: MapJobs = map,
    point: str | None = None,
    progress: Progress = _unwatched,
) -> Limit:
    """The CLs limits of any pyhf workspace files, combined, and then changed by each patch in turn.

    `point` names the patch to take from a patchset.

    >>> import json, pyhf
    >>> from hh_analysis import workspace_limit
    >>> model = pyhf.simplemodels.uncorrelated_background([10.0], [50.0], [7.0])
    >>> workspace = pyhf.Workspace.build(model, [52.0, *model.config.auxdata])
    >>> _ = Path("workspace.json").write_text(json.dumps(workspace))
    >>> round(workspace_limit("workspace.json", cl=0.95).observed, 1)
    2.1
    """
    workspace = read_workspace(workspace_path, patch_path, measurement, point)
    try:
        return upper_limit(
            workspace,
            cl=cl,
            measurement=measurement,
            toys=toys,
            seed=seed,
            map_jobs=map_jobs,
            progress=progress,
        )
    except StatsError as error:
        parts = (" + ".join(map(str, as_paths(paths))) for paths in (workspace_path, patch_path))
        raise type(error)(f"{' with '.join(filter(None, parts))}: {error}") from error
