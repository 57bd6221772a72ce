"""`limit` and `scan` for any pyhf workspace or datacard. Heavy imports wait until needed."""

from __future__ import annotations

import math
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import TYPE_CHECKING, Any

import click

from ..errors import WorkflowError
from .options import FILE, given, take, take_executor, together
from .points import require_every_point, show_points

if TYPE_CHECKING:
    from ...stats.engine.documents import Spec
    from ...stats.result import Limit
    from ...stats.scans.result import LikelihoodPlane
    from ...stats.settings import FitOptions
    from ..execution.executors import Executor

_OWN = {"workspace", "mass", "patch", "patchset", "point", "ignore_digest"}
_OWN |= {"measurement", "poi", "fix"}

workspace_options = together(
    click.option(
        "--engine",
        type=click.Choice(["newton", "pyhf"]),
        help="pyhf confirms the limit with stock pyhf, slowly.  [default: newton]",
    ),
    click.option(
        "--workspace",
        **FILE,
        multiple=True,
        help="Fit this pyhf workspace or Combine datacard instead; several are combined.",
    ),
    click.option(
        "--mass",
        type=float,
        metavar="M",
        multiple=True,
        help="A datacard's $MASS. scan fits several, as it does cards that differ in mass.",
    ),
    click.option(
        "--patch",
        **FILE,
        multiple=True,
        help="A JSON patch for the workspace; several apply in order.",
    ),
    click.option(
        "--patchset",
        **FILE,
        multiple=True,
        help="Signal points, at most one file for each workspace. scan fits them all.",
    ),
    click.option("--point", metavar="NAME", help="Take this one from the patchsets."),
    click.option(
        "--ignore-digest", is_flag=True, help="Take a patchset that was made for another workspace."
    ),
    click.option("--measurement", metavar="NAME", help="Of the workspace.  [default: its first]"),
    click.option(
        "--poi",
        metavar="NAME",
        multiple=True,
        help="The parameter of interest; two give their contours.  [default: the measurement's]",
    ),
    click.option(
        "--fix",
        metavar="NAME[=VALUE]",
        multiple=True,
        help="Hold a parameter, by default at its initial value. * matches any text.",
    ),
)


@dataclass(frozen=True)
class _Request:
    """What the user has asked for."""

    workspace: Sequence[Path]
    masses: Sequence[float]
    patch: Sequence[Path]
    patchset: Sequence[Path]
    point: str | None
    ignore_digest: bool
    second_poi: str | None
    options: FitOptions
    output: Path

    @property
    def files(self) -> list[Path]:
        return [*self.workspace, *self.patch, *self.patchset]

    @property
    def reading(self) -> dict[str, Any]:
        """The arguments that all readers of the workspaces take."""
        return {
            "patch_paths": self.patch,
            "patchset": self.patchset,
            "measurement": self.options.measurement,
            "ignore_digest": self.ignore_digest,
        }

    @property
    def mass(self) -> float | None:
        """The mass of a single fit."""
        if len(self.masses) > 1:
            raise click.UsageError("limit takes one --mass. For several, use scan.")
        return self.masses[0] if self.masses else None


def _fixed_values(typed: Sequence[str]) -> dict[str, float | None]:
    values: dict[str, float | None] = {}
    for text in typed:
        name, has_value, number = (part.strip() for part in text.partition("="))
        try:
            value = float(number.replace("−", "-")) if has_value else None
        except ValueError:
            value = math.nan
        if not name or not math.isfinite(value or 0):
            raise click.UsageError(f"--fix takes NAME or NAME=NUMBER, not {text!r}.")
        if values.setdefault(name, value) != value:
            raise click.UsageError(f"--fix gives {name} two values.")
    return values


def _request(options: dict[str, Any]) -> _Request:
    from pydantic import ValidationError

    from ...common.documents import explain
    from ...stats.settings import FitOptions

    def paths(name: str) -> list[Path]:
        return [path.expanduser() for path in options.get(name, ())]

    pois = options.get("poi", ())
    if len(pois) > 2 or len(set(pois)) < len(pois) or "" in pois:
        raise click.UsageError("--poi takes one name, or two different ones for their contours.")
    poi, second_poi = [*pois, None, None][:2]
    if not all(map(math.isfinite, options.get("mass", ()))):
        raise click.UsageError("--mass takes a finite number.")
    fix = _fixed_values(options.get("fix", ()))
    try:
        chosen = FitOptions(
            **take(options, "cl", "toys", "measurement", "engine"), poi=poi, fix=fix
        )
    except ValidationError as error:
        raise WorkflowError(explain(error)) from error
    return _Request(
        workspace=paths("workspace"),
        masses=options.get("mass", ()),
        patch=paths("patch"),
        patchset=paths("patchset"),
        point=options.get("point"),
        ignore_digest="ignore_digest" in options,
        second_poi=second_poi,
        options=chosen,
        output=options.get("output", Path("results")).expanduser().resolve(),
    )


def takes_workspace() -> bool:
    typed = given().keys() & _OWN
    if typed and "workspace" not in typed:
        raise click.UsageError(f"--{min(typed).replace('_', '-')} needs --workspace.")
    return bool(typed)


def run_workspace(command: str) -> None:
    from ...stats.engine.datacard.masses import files_by_mass

    allowed = _OWN | {"cl", "toys", "engine", "output", "executor", "workers"}
    request = _request(given())
    by_mass = files_by_mass(request.workspace, request.masses) if command == "scan" else None
    if by_mass or (command == "scan" and request.patchset and request.point is None):
        name = "scan --workspace" if by_mass else "scan --patchset"
        with take_executor(given(allowed | {"scheduler"}, name)) as executor:
            _scan_points(request, executor, by_mass)
    else:
        with take_executor(given(allowed, f"{command} --workspace")) as executor:
            (_limit if command == "limit" else _scan_one)(request, executor)


@contextmanager
def _publishing(request: _Request, *names: str) -> Iterator[Path]:
    """Give a folder whose files then replace those of the output folder's earlier run."""
    from ..execution.cache import files_in
    from ..outputs.folder import OutputFolder

    folder = OutputFolder(request.output)
    with folder.locked(names), folder.scratch("made") as made:
        yield made
        folder.publish_scan(files_in(made), request.files)


@contextmanager
def _fitting(request: _Request) -> Iterator[Spec]:
    """Give the one workspace that the files make. An error in its fit names them."""
    from ...stats.engine.loading import read_workspace
    from ...stats.errors import StatsError

    spec = read_workspace(
        request.workspace, point=request.point, mass=request.mass, **request.reading
    )
    try:
        yield spec
    except StatsError as error:
        raise StatsError(f"{' + '.join(map(str, request.files))}: {error}") from error


def _show_and_write(limit: Limit, request: _Request, folder: Path) -> None:
    from .. import terminal
    from ..outputs.writing import write_limit

    terminal.say(f"Measurement: {limit.measurement}")
    terminal.show_notes(asdict(limit))
    terminal.show_limit(asdict(limit), request.options.poi or "μ")
    write_limit(folder, limit)


def _plane(
    spec: Spec, request: _Request, executor: Executor, folder: Path
) -> LikelihoodPlane | None:
    """Fit, show and write the regions of two parameters of interest, if there are two."""
    if request.second_poi is None:
        return None
    from ...report.wording import rounded
    from ...stats.scans.plane import likelihood_plane
    from ..outputs.points import write_plane
    from ..terminal import say, show_notes

    plane = likelihood_plane(spec, request.options, request.second_poi, map_jobs=executor.map)
    write_plane(folder, plane)
    pairs = zip(plane.parameters, plane.best, strict=True)
    say("Best fit of both: " + ", ".join(f"{name} = {rounded(value)}" for name, value in pairs))
    show_notes(vars(plane))
    say(f"Their 68% and 95% contours: {request.output / 'figures/regions.pdf'}")
    return plane


def _limit(request: _Request, executor: Executor) -> None:
    from ...stats.limits import upper_limit
    from ..terminal import progress_bar

    with _publishing(request, "limit.json") as made, _fitting(request) as spec:
        with progress_bar("Fitting") as progress:
            options = vars(request.options)
            limit = upper_limit(spec, **options, map_jobs=executor.map, progress=progress)
        _show_and_write(limit, request, made)
        _plane(spec, request, executor, made)


def _scan_one(request: _Request, executor: Executor) -> None:
    from ...report.wording import FITTED_TO, fitted_mu
    from ...report.workspace_page import write_workspace_page
    from ...stats.scans.workspace import scan_workspace
    from ..outputs.writing import write_json
    from ..terminal import progress_bar, say, show_notes

    names = "limit.json", "scans.json", "diagnostics.json", "report.html"
    with _publishing(request, *names) as made, _fitting(request) as spec:
        with progress_bar("Fitting") as progress:
            options = vars(request.options)
            scan = scan_workspace(spec, **options, map_jobs=executor.map, progress=progress)
        if scan.limit:
            _show_and_write(scan.limit, request, made)
        else:
            say(f"Measurement: {scan.measurement}\n{scan.why_no_limit}")
        checks = scan.diagnostics
        say(f"Fit to {FITTED_TO[checks.fitted_to]}: {fitted_mu(checks.best_fit)}")
        if checks.goodness_of_fit:
            say(f"Goodness of fit: p = {checks.goodness_of_fit.p_value:.3g}")
        show_notes(vars(checks))
        plane = _plane(spec, request, executor, made)
        write_json(made / "scans.json", {"cls": scan.cls, "ranking": scan.ranking, "format": 1})
        write_json(made / "diagnostics.json", checks)
        source = " + ".join(path.name for path in request.files) + (
            f": {request.point}" if request.point else ""
        )
        write_workspace_page(scan, source, made, plane)
    say(f"Results: {request.output / 'report.html'}")


def _scan_points(
    request: _Request, executor: Executor, by_mass: dict[float, list[Path]] | None
) -> None:
    """Fit the points of the patchsets, or else the files of each mass."""
    from ...stats.engine.loading import read_grid, read_masses
    from ..outputs.points import write_points
    from ..stages.patchsets import fit_points
    from ..terminal import say

    if request.second_poi:
        raise click.UsageError("A second --poi needs one fit: choose it with --point or --mass.")
    with _publishing(request, "points.json", "points.csv") as made:
        if by_mass:
            for mass, paths in by_mass.items():
                say(f"Mass {mass:g}: {' + '.join(map(str, paths))}")
            grid = read_masses(by_mass, point=request.point, **request.reading)
        else:
            grid = read_grid(request.workspace, mass=request.mass, **request.reading)
        scan = fit_points(
            grid, request.options, cache=request.output / "cache/points", executor=executor
        )
        write_points(made, scan)
    show_points(scan)
    say(f"Results: {request.output / 'points.json'}")
    require_every_point(scan)
