"""`limit` and `scan` for any pyhf workspace. Everything heavy is imported when it is needed."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import WorkflowError
from .options import FILE, given, take, take_executor, together

if TYPE_CHECKING:
    from ...stats.result import Limit
    from ...stats.scans.result import PointScan
    from ...stats.settings import StatsSettings
    from ..executors import Executor

_MAX_LISTED = 10
_OWN = {"workspace", "patch", "patchset", "point", "measurement"}

workspace_options = together(
    click.option(
        "--workspace",
        **FILE,
        multiple=True,
        help="Fit this pyhf workspace instead of the analysis; several are combined.",
    ),
    click.option(
        "--patch",
        **FILE,
        multiple=True,
        help="A JSON patch for the workspace; several apply in order.",
    ),
    click.option("--patchset", **FILE, help="Signal points for the workspace. scan fits them all."),
    click.option("--point", metavar="NAME", help="Take this one from the patchset."),
    click.option("--measurement", metavar="NAME", help="Of the workspace.  [default: its first]"),
)


@dataclass(frozen=True)
class _Request:
    workspace: Sequence[Path]
    patch: Sequence[Path]
    patchset: Path | None
    point: str | None
    measurement: str | None
    output: Path
    settings: StatsSettings

    @property
    def patches(self) -> list[Path]:
        return [*self.patch, *filter(None, [self.patchset])]


def _request(options: dict[str, Any]) -> _Request:
    from ...stats.settings import StatsSettings

    try:
        settings = StatsSettings(**take(options, "cl", "toys"))
    except ValueError as error:
        raise WorkflowError(str(error)) from error
    return _Request(
        workspace=[path.expanduser() for path in options["workspace"]],
        patch=[path.expanduser() for path in options.get("patch", ())],
        patchset=options["patchset"].expanduser() if "patchset" in options else None,
        point=options.get("point"),
        measurement=options.get("measurement"),
        output=options.get("output", Path("results")).expanduser().resolve(),
        settings=settings,
    )


def takes_workspace() -> bool:
    typed = given().keys() & _OWN
    if typed and "workspace" not in typed:
        raise click.UsageError(f"--{min(typed)} needs --workspace.")
    return bool(typed)


def run_workspace(command: str) -> None:
    allowed = _OWN | {"cl", "output", "executor", "workers"}
    if command == "scan" and given().keys() & {"patchset", "point"} == {"patchset"}:
        run, options = _scan_points, given(allowed | {"scheduler"}, "scan --patchset")
    else:
        run = _limit if command == "limit" else _scan_one
        options = given(allowed | {"toys"}, f"{command} --workspace")
    with take_executor(options) as executor:
        run(_request(options), executor)


@contextmanager
def _publishing(request: _Request, *names: str) -> Iterator[Path]:
    """A folder whose files then replace those of the output folder's earlier run."""
    from ..cache import files_in
    from ..publishing.output_folder import OutputFolder

    folder = OutputFolder(request.output)
    with folder.locked(names), folder.scratch("made") as made:
        yield made
        folder.publish_scan(files_in(made), [*request.workspace, *request.patches])


def _show_and_write(limit: Limit, folder: Path) -> None:
    from .. import terminal
    from ..publishing.outputs import write_limit

    terminal.say(f"Measurement: {limit.measurement}")
    terminal.show_notes(asdict(limit))
    terminal.show_limit(asdict(limit))
    write_limit(folder, limit)


def _limit(request: _Request, executor: Executor) -> None:
    from ...stats.limits import workspace_limit
    from ..terminal import progress_bar

    with _publishing(request, "limit.json") as made:
        with progress_bar("Fitting") as progress:
            limit = workspace_limit(
                request.workspace,
                request.patches,
                cl=request.settings.cl,
                measurement=request.measurement,
                toys=request.settings.toys,
                seed=request.settings.seed,
                map_jobs=executor.map,
                point=request.point,
                progress=progress,
            )
        _show_and_write(limit, made)


def _scan_one(request: _Request, executor: Executor) -> None:
    from ...report.wording import FITTED_TO, fitted_mu
    from ...report.workspace_page import write_workspace_page
    from ...stats.engine.loading import read_workspace
    from ...stats.errors import StatsError
    from ...stats.scans.workspace import scan_workspace
    from ..publishing.outputs import write_json
    from ..terminal import progress_bar, say, show_notes

    files, settings = [*request.workspace, *request.patches], request.settings
    with _publishing(
        request, "limit.json", "scans.json", "diagnostics.json", "report.html"
    ) as made:
        spec = read_workspace(
            request.workspace, request.patches, request.measurement, request.point
        )
        try:
            with progress_bar("Fitting") as progress:
                scan = scan_workspace(
                    spec,
                    cl=settings.cl,
                    measurement=request.measurement,
                    toys=settings.toys,
                    seed=settings.seed,
                    map_jobs=executor.map,
                    progress=progress,
                )
        except StatsError as error:
            raise StatsError(f"{' + '.join(map(str, files))}: {error}") from error
        _show_and_write(scan.limit, made)
        checks = scan.diagnostics
        say(f"Fit to {FITTED_TO[checks.fitted_to]}: {fitted_mu(checks.best_fit)}")
        if checks.goodness_of_fit:
            say(f"Goodness of fit: p = {checks.goodness_of_fit.p_value:.3g}")
        show_notes(vars(checks))
        write_json(made / "scans.json", {"cls": scan.cls, "ranking": scan.ranking, "format": 1})
        write_json(made / "diagnostics.json", checks)
        source = " + ".join(path.name for path in files) + (
            f": {request.point}" if request.point else ""
        )
        write_workspace_page(scan, source, made)
    say(f"Results: {request.output / 'report.html'}")


def _scan_points(request: _Request, executor: Executor) -> None:
    from ..patchsets import scan_patchset
    from ..publishing.points import write_points
    from ..terminal import say

    assert request.patchset is not None
    with _publishing(request, "points.json", "points.csv") as made:
        scan = scan_patchset(
            request.workspace,
            request.patchset,
            cache=request.output / "cache/points",
            executor=executor,
            patch=request.patch,
            measurement=request.measurement,
            cl=request.settings.cl,
        )
        write_points(made, scan)
    show_points(scan)
    say(f"Results: {request.output / 'points.json'}")
    require_every_point(scan)


def _listing(names: Sequence[str]) -> str:
    rest = len(names) - _MAX_LISTED
    return ", ".join(names[:_MAX_LISTED]) + f" and {rest} more" * (rest > 0)


def show_points(scan: PointScan) -> None:
    from ...report.tables.points import points_summary
    from ...report.tables.table import cell_text
    from ...report.wording import percent
    from ..terminal import say, show_table

    limits = [point.limit for point in scan.points if point.limit]
    if not limits:
        return
    if len(scan.points) <= 2 * _MAX_LISTED:
        table = points_summary(scan)
        rows = [[cell_text(cell) for cell in row] for row in table.rows]
        show_table(f"Upper limits at {percent(scan.cl)} CL", list(table.columns), rows)
    counts = f"{sum(limit.expected[2] < 1 for limit in limits)} expected"
    if observed := [limit.observed for limit in limits if limit.observed is not None]:
        kind = "by pseudo-data" if scan.injected else "observed"
        counts = f"{sum(mu < 1 for mu in observed)} {kind}, {counts}"
    say(f"Excluded at {percent(scan.cl)} CL, of {len(limits)} points: {counts}.")
    if few := [point.name for point in scan.points if point.few_events]:
        say(f"Too few events for the asymptotic formulae, so check with toys: {_listing(few)}.")
    if noted := [point.name for point in scan.points if point.notes]:
        say(f"Read the notes in points.csv for {_listing(noted)}.")


def require_every_point(scan: PointScan) -> None:
    """Raise WorkflowError with the failed points and their causes, if there are any."""
    by_cause = defaultdict(list)
    for point in scan.failed:
        by_cause[point.error].append(point.name)
    if by_cause:
        raise WorkflowError(
            f"{len(scan.failed)} of {len(scan.points)} points failed, and have no result:"
            + "".join(f"\n  {_listing(names)}: {cause}" for cause, names in by_cause.items())
        )
