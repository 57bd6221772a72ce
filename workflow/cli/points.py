"""What the terminal says of a scan over points."""

from __future__ import annotations

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from ..errors import WorkflowError

if TYPE_CHECKING:
    from ...stats.scans.result import PointScan

_MAX_LISTED = 10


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
    if scan.left_out:
        say(f"Left out, since not all patchsets have them: {_listing(scan.left_out)}.")
    if toys := [point.name for point in scan.points if point.toys]:
        say(f"From toys, since their events are few: {_listing(toys)}.")
    if few := [point.name for point in scan.points if point.few_events and not point.toys]:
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
