"""The page of `scan --workspace`, with its figures and tables as files beside it."""

from __future__ import annotations

from collections.abc import Iterator
from functools import partial
from pathlib import Path

from ..stats.scans.result import LikelihoodPlane, WorkspaceScan
from .assembly import Drawings, fill_template, pictures_in, write_figures, write_tables
from .figures.diagnostics import diagnostic_figures
from .figures.ranking import nuisance_ranking
from .figures.scans import cls_figure
from .tables import results
from .tables.diagnostics import diagnostic_tables
from .tables.table import Table


def _figures(scan: WorkspaceScan) -> Drawings:
    if scan.limit and scan.cls:
        sparse = scan.limit.quoted == "toys"
        yield "cls", partial(cls_figure, scan.cls, scan.limit.cl, "μ", "data", sparse=sparse)
    yield "ranking", partial(nuisance_ranking, scan.ranking)
    yield from diagnostic_figures(scan.diagnostics)


def _tables(scan: WorkspaceScan) -> Iterator[Table]:
    if scan.limit:
        yield results.limit_band(scan.limit, scan.diagnostics.fitted_to)
    if scan.limit and scan.limit.toys:
        yield results.toy_check(scan.limit.toys, "data")
    yield results.nuisance_ranking(scan.ranking)
    yield from diagnostic_tables(scan.diagnostics)


def write_workspace_page(
    scan: WorkspaceScan, source: str, folder: Path, plane: LikelihoodPlane | None = None
) -> None:
    """Write report.html, figures/ and tables/. `source` names the files that were fitted.

    The figure of a `plane` must already be in the folder.
    """
    tables = {table.name: table for table in _tables(scan)}
    write_tables(tables.values(), folder / "tables")
    write_figures(_figures(scan), folder / "figures")
    pictures = pictures_in(folder / "figures")
    page = fill_template(
        "workspace.html.j2", pictures, scan=scan, source=source, plane=plane, tables=tables
    )
    (folder / "report.html").write_bytes(page.encode(errors="replace"))
