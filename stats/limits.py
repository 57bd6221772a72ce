"""The CLs limit of any pyhf workspace: asymptotic, and from toys where that is not enough."""

from __future__ import annotations

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

from ..common.version import VERSION
from .engine.asymptotics import Cls
from .engine.documents import Spec
from .engine.fixing import with_fixed
from .engine.loading import Measurement, Paths, as_paths, load, read_workspace
from .errors import NegativeBackgroundError, StatsError
from .result import Band, Limit
from .settings import Engine, FitOptions, require_confidence_level, require_enough_toys
from .toys import MapJobs, deciding_background, run_toys

#: With less background than this in the deciding bins, the asymptotic formulae fail. It is
#: three less a tenth, so that a bin made to hold three still passes when a fit lowers it a little.
_FEW_EVENTS = 2.7
#: They give a limit to about 2%.
_UNASKED_TOYS = 500
#: How the note on channels without data starts.
NO_OBSERVED_LIMIT = "There is no observed limit"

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
    """What is known of one signal: from the asymptotic formulae, and maybe in `limit.toys`."""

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
            f"{NO_OBSERVED_LIMIT}, since these channels hold the expected background in "
            f"place of data: {', '.join(map(repr, measurement.asimov_channels))}."
        )
    limit = replace(limit, measurement=measurement.name, bounds_reached=bounds, notes=tuple(notes))
    return test, limit


def _bare(limit: Limit) -> Limit:
    return Limit(limit.cl, limit.expected, limit.observed)


def exclusion_of(
    measurement: Measurement,
    *,
    cl: float,
    toys: int = 0,
    seed: int = 0,
    progress: Progress = _unwatched,
) -> Exclusion:
    """CLs at μ = 1 and the limits. Any `toys` run only if the events are too few for formulae."""
    require_confidence_level(cl)
    test, limit = _asymptotic_limit(measurement, cl, _Steps(progress))
    observed = None if limit.observed is None else math.exp(test.log_observed(1))
    few = deciding_background(test, limit) < _FEW_EVENTS
    if few and toys:
        from_toys = run_toys(test, _bare(limit), toys=toys, seed=seed, map_jobs=map)
        limit = replace(limit, toys=from_toys, quoted="toys")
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
    """Return the engine's own limits and significance, with toys if asked for or needed."""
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
    bare, significance = _bare(limit), test.significance(observed=limit.observed is not None)
    map_jobs = steps.counting(map_jobs)
    return replace(
        limit,
        toys=run_toys(test, bare, toys=toys, seed=seed, map_jobs=map_jobs) if toys else None,
        quoted="toys" if few else "asymptotic",
        notes=notes,
        significance=significance,
        engine=f"hh-analysis {VERSION}",
    )


def measurement_of(spec: Spec, options: FitOptions) -> Measurement:
    """Return the workspace's likelihood and data, with the user's choice of parameters."""
    return with_fixed(load(spec, options.measurement, options.poi), options.fix)


def limit_with(
    spec: Spec,
    measurement: Measurement,
    options: FitOptions,
    *,
    map_jobs: MapJobs = map,
    progress: Progress = _unwatched,
) -> Limit:
    """`limit_of` a measurement of `spec`, from the engine that the options name."""
    toys = {"toys": options.toys, "seed": options.seed}
    limit = limit_of(measurement, cl=options.cl, **toys, map_jobs=map_jobs, progress=progress)
    if options.engine == "pyhf":
        from .through_pyhf import limit_from_pyhf

        return limit_from_pyhf(spec, measurement, limit, options.engine)
    return limit


def exclusion_with(spec: Spec, measurement: Measurement, options: FitOptions) -> Exclusion:
    """`exclusion_of` a measurement of `spec`, from the engine that the options name."""
    found = exclusion_of(measurement, cl=options.cl, toys=options.toys, seed=options.seed)
    if options.engine == "pyhf":
        from .through_pyhf import cls_from_pyhf, limit_from_pyhf

        limit = limit_from_pyhf(spec, measurement, found.limit, options.engine)
        cls = cls_from_pyhf(spec, measurement, limit, options.engine)
        return Exclusion(*cls, limit, found.few_events)
    return found


def upper_limit(
    workspace: Spec, *, map_jobs: MapJobs = map, progress: Progress = _unwatched, **options: Any
) -> Limit:
    """Find the limit of a workspace in memory. `options` are those of `FitOptions`.

    Toys run if `toys` asks for them or the limit needs them. `map_jobs` works like `map`.
    """
    chosen = FitOptions(**options)
    measurement = measurement_of(workspace, chosen)
    try:
        return limit_with(workspace, measurement, chosen, map_jobs=map_jobs, progress=progress)
    except NegativeBackgroundError as error:
        raise NegativeBackgroundError(f"{error}; `scan` fits the signal all the same") from error


def workspace_limit(
    workspace_path: Paths,
    patch_path: Paths | None = None,
    *,
    cl: float,
    measurement: str | None = None,
    poi: str | None = None,
    fix: Mapping[str, float | None] | None = None,
    toys: int = 0,
    seed: int = 0,
    engine: Engine = "newton",
    patchset: Paths | None = None,
    point: str | None = None,
    ignore_digest: bool = False,
    mass: float | None = None,
    map_jobs: MapJobs = map,
    progress: Progress = _unwatched,
) -> Limit:
    """Return the CLs limits and significance of workspaces and datacards, combined and patched.

    The arguments are the options of `limit --workspace`. `fix` gives each parameter to hold a
    value, or None for its initial one. `point` names the patch to take from each patchset.

    >>> import json, pyhf
    >>> from hh_analysis import workspace_limit
    >>> model = pyhf.simplemodels.uncorrelated_background([10.0], [50.0], [7.0])
    >>> workspace = pyhf.Workspace.build(model, [52.0, *model.config.auxdata])
    >>> _ = Path("workspace.json").write_text(json.dumps(workspace))
    >>> round(workspace_limit("workspace.json", cl=0.95).observed, 1)
    2.1
    """
    workspace = read_workspace(
        workspace_path,
        patch_path,
        measurement,
        point,
        patchset=patchset,
        ignore_digest=ignore_digest,
        mass=mass,
    )
    try:
        return upper_limit(
            workspace,
            cl=cl,
            measurement=measurement,
            poi=poi,
            fix=fix or {},
            toys=toys,
            seed=seed,
            engine=engine,
            map_jobs=map_jobs,
            progress=progress,
        )
    except StatsError as error:
        files = workspace_path, patch_path, patchset
        parts = (" + ".join(map(str, as_paths(paths))) for paths in files)
        raise type(error)(f"{' with '.join(filter(None, parts))}: {error}") from error
