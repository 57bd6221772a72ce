"""The limit at each value of one setting. Every stage of every point is kept in the cache."""

from __future__ import annotations

import json
import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import Any

from pydantic import TypeAdapter

from ...common.errors import AnalysisError
from ...report.settings import FigureSettings
from ...stats.scans.result import Point, PointScan, Value
from ...stats.settings import StatsSettings
from ..errors import DeadWorkerError, WorkflowError
from ..execution.cache import StageCache, code_digest, digest
from ..execution.executors import Executor
from ..outputs.writing import read_json, write_json
from ..terminal import progress_bar, say
from .chain import Stages

MAX_VALUES = 200
OPTIMISTIC = (
    "The best of many points on the same events is optimistic, since part of its lead is chance. "
    "Choose by the expected limit, and quote a result from other events."
)
_ALL_ALIKE = "Every value gives exactly the same limit: this key changes nothing in this analysis."
_NEVER_VARIED = {
    "unblind": "only the option --unblind shows the data",
    "fit_control_regions": "the points of a blind scan use no data",
    "cl": "the limits of one scan have one confidence level",
    "toys": "the points use the asymptotic formulae",
    "figures": "it has no effect on a limit",
    "scans": "it has no effect on a limit",
}


def changes_of(key: str, value: Any) -> dict[str, Any]:
    """Nest a dotted key as in a config file. Only a process can have a dot in its own name."""
    for name in reversed(key.split(".", 2)):
        value = {name: value}
    return dict(value)


def _as_value(value: Any) -> Value:
    is_number = type(value) in (int, float) and abs(value) < math.inf
    return value if is_number or isinstance(value, str) else json.dumps(value, default=str)


def _unfitted_points(key: str, values: Sequence[Any]) -> list[Point]:
    if reason := _NEVER_VARIED.get(key.partition(".")[0]):
        raise WorkflowError(f"{key} cannot be varied: {reason}.")
    if not 0 < len(values) <= MAX_VALUES:
        raise WorkflowError(f"{key} needs 1 to {MAX_VALUES} values, not {len(values)}.")
    shown = list(map(_as_value, values))
    for value in (value for value in shown if shown.count(value) > 1):
        raise WorkflowError(f"{key} has the value {value} twice.")
    return [Point(f"{key}={value}", (value,)) for value in shown]


def _fit(cache: StageCache, name: str, scores: Path, settings: StatsSettings) -> Point:
    """It runs on a worker, and stores its result there and then."""

    def fill(folder: Path) -> None:
        from ...models.storage import load_scores
        from ...stats.hypotheses import hypothesis_limits

        (point,) = hypothesis_limits(load_scores(scores / "scores.npz").of(), settings).points
        write_json(folder / "point.json", point)

    folder = cache.stage(name, digest(code_digest("stats"), code_digest("workflow")), fill)
    return TypeAdapter(Point).validate_json((folder / "point.json").read_bytes())


def _fit_all(
    scored: Sequence[tuple[Path, StatsSettings]], cache: StageCache, executor: Executor
) -> list[Point]:
    # Each fit is a stage of its own name, since several are being filled at once.
    names = [f"point-{digest(scores.name, settings)}" for scores, settings in scored]
    jobs, fits = dict(zip(names, scored, strict=True)), dict[str, Point]()
    with progress_bar("Fitting points") as progress:
        progress(0, len(jobs))
        results = executor.map(partial(_fit, cache), jobs, *zip(*jobs.values(), strict=True))
        for name, fit in zip(jobs, results, strict=True):
            fits[name] = fit
            progress(len(fits), len(jobs))
    return [fits[name] for name in names]


def _selection_notes(stages: Stages) -> list[str]:
    summary = read_json(stages.select / "outputs/selection.json")
    return [*summary["notes"], *(f"Skipped {Path(file).name}." for file in summary["skipped"])]


def _require_any_good(points: Sequence[Point]) -> None:
    if all(point.error for point in points):
        causes = {point.error: point.name for point in reversed(points)}
        listing = "".join(f"\n  {name}: {cause}" for cause, name in reversed(causes.items()))
        raise WorkflowError(f"Every point failed:{listing}")


def _with_best_marked(points: Sequence[Point]) -> tuple[Point, ...]:
    limits = {point.name: point.limit.expected[2] for point in points if point.limit}
    best = min(limits, key=limits.__getitem__) if len(limits) > 1 else None
    note = _ALL_ALIKE if len(set(limits.values())) == 1 else OPTIMISTIC
    return tuple(replace(p, notes=(*p.notes, note)) if p.name == best else p for p in points)


def scan_setting(
    key: str,
    values: Sequence[Any],
    stages_at: Callable[[Any], Stages],
    cache: StageCache,
    executor: Executor,
) -> PointScan:
    """Hold the output folder's lock. It raises only if no point is left."""
    points, ready = _unfitted_points(key, values), dict[int, Stages]()
    # All settings are checked first, since a point can take hours.
    for place, value in enumerate(values):
        try:
            ready[place] = stages_at(value)
        except AnalysisError as error:
            points[place] = replace(points[place], error=str(error))
    _require_any_good(points)

    scored = dict[int, tuple[Path, StatsSettings]]()
    for place, point in enumerate(points):
        say(f"Point {place + 1} of {len(points)}: {point.name}", stderr=True)
        if stages := ready.pop(place, None):
            try:
                points[place] = replace(point, notes=tuple(_selection_notes(stages)))
                # Settings are chosen on simulation, and the data have only one luminosity.
                blind = replace(stages.config.stats, fit_control_regions=False)
                scored[place] = stages.score, blind
            except DeadWorkerError:
                raise
            except AnalysisError as error:
                points[place] = replace(point, error=str(error))
        if points[place].error:
            say(f"It failed: {points[place].error}", stderr=True)
    _require_any_good(points)

    for place, fit in zip(scored, _fit_all(list(scored.values()), cache, executor), strict=True):
        own = points[place]
        notes = (*own.notes, *fit.notes)
        points[place] = replace(fit, name=own.name, values=own.values, limit_fb=None, notes=notes)
    _require_any_good(points)
    settings = [own for _, own in scored.values()]
    injected = any(each.inject is not None for each in settings)
    return PointScan((key,), _with_best_marked(points), settings[0].cl, injected)


def write_variation(
    folder: Path, scan: PointScan, settings: StatsSettings, look: FigureSettings
) -> None:
    """The figure's heading leaves out a setting that is not the same for all points."""
    from ...report.figures.canvas import luminosity_label
    from ..outputs.points import write_points

    (key,) = scan.labels
    conditions = luminosity_label(settings.luminosity_fb, None if key == "beta" else settings.beta)
    right = "" if key == "luminosity_fb" else conditions
    write_points(folder, scan, left="The best point is optimistic", right=right, look=look)
