"""What a simulated NanoAOD file says of its generator's weights, before and after any skim."""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Any

import numpy as np

from ..cms.objects import POINT

if TYPE_CHECKING:
    from .trees import Tree

#: A weight this many times the typical one is an outlier.
OUTLYING = 20
_POINT_SUM = "genEventSumw_"
#: PocketCoffea's factor from the weights that a skim has kept to those that it was given.
_RESCALE = "skimRescaleGenWeight"


@dataclass(frozen=True)
class Generated:
    """The weights of one file, or of one signal point in it. NaN among them is passed over."""

    #: All the signal points that the file names, and those whose events it has flags for.
    points: list[str]
    flagged: list[str]
    #: Of the stored events: their number, and the sum of their weights.
    entries: int
    total: float
    has_negative: bool
    #: Of the sizes of those weights: the median, the mean without outliers, and the largest.
    typical: float
    mean: float
    largest: float
    #: The sum of the outliers.
    outliers: float
    #: Before any skim, where the file tells: the sum of weights, of their squares, and of events.
    before: float | None = None
    squares: float | None = None
    count: float | None = None
    #: Why `before` cannot be used, as the end of a sentence.
    doubt: str | None = None

    @property
    def is_whole(self) -> bool:
        """Whether nothing shows that a skim has dropped events."""
        if self.before is None:
            return self.doubt is None
        # A huge weight hides all the others in the sum.
        if self.outliers or not math.isfinite(self.before):
            return self.count == self.entries
        return math.isclose(self.before, self.total, rel_tol=1e-5)


def _suffixes(names: Iterable[str], prefix: str) -> list[str]:
    return sorted(n.removeprefix(prefix) for n in names if n.startswith(prefix) and n != prefix)


def _recorded(runs: Mapping[str, Any], suffixes: Iterable[str]) -> dict[str, Any]:
    """Return the sums in the tree `Runs` under the first of these endings that it has."""
    keys = {"before": "genEventSumw", "squares": "genEventSumw2", "count": "genEventCount"}
    for suffix in suffixes:
        if keys["before"] + suffix in runs:
            found = {
                key: runs[name + suffix] for key, name in keys.items() if name + suffix in runs
            }
            return {key: float(np.sum(np.asarray(b.array(), float))) for key, b in found.items()}
    return {}


def _stored(weights: Any, points: list[str], flagged: list[str]) -> Generated:
    finite = weights[np.isfinite(weights)]
    sizes = np.abs(finite[finite != 0])
    typical = float(np.median(sizes)) if len(sizes) else 0.0
    return Generated(
        points,
        flagged,
        entries=len(weights),
        total=float(finite.sum()),
        has_negative=bool((finite < 0).any()),
        typical=typical,
        mean=float(sizes[sizes <= OUTLYING * typical].mean()) if len(sizes) else 0.0,
        largest=float(sizes.max(initial=0)),
        outliers=float(finite[np.abs(finite) > OUTLYING * typical].sum()),
    )


def runs_of(tree: Tree) -> Any:
    """Return the tree `Runs` beside the events, or nothing."""
    return next((folder["Runs"] for folder in tree.folders if "Runs" in folder), {})


def recorded_sum(tree: Tree) -> float | None:
    """Return the sum of weights of a Delphes file, if it has been given a tree `Runs`."""
    return _recorded(runs_of(tree), ["", "_"]).get("before")


def generated(tree: Tree, point: str | None) -> Generated:
    """Read the weights of a file: those of one signal point, or for None those of all events."""

    def column(name: str) -> Any:
        return tree.column(name).astype(np.float64) if tree.entries else np.empty(0)

    runs = runs_of(tree)
    flagged, summed = _suffixes(tree.names, POINT), _suffixes(runs.keys(), _POINT_SUM)
    points, weights = sorted({*flagged, *summed}), column("genWeight")
    # NanoAODv6 ends these names in an underscore.
    whole = _recorded(runs, ["", "_", *(f"_{name}" for name in points if len(points) == 1)])
    of_all = replace(_stored(weights, points, flagged), **whole)
    if _RESCALE in tree.names:
        rescaled = float(np.sum(weights * column(_RESCALE)))
        if of_all.before is None:
            of_all = replace(of_all, before=rescaled)
        elif tree.entries and not math.isclose(of_all.before, rescaled, rel_tol=0.01):
            sums = f"{of_all.before:g} by Runs, but {rescaled:g} by {_RESCALE}"
            of_all = replace(of_all, doubt=f"its sum of weights before the skim is {sums}")
    if point is None or points == [point]:
        return of_all

    own = weights[column(POINT + point) != 0] if point in flagged else weights[:0]
    of_point = replace(_stored(own, points, flagged), **_recorded(runs, [f"_{point}"]))
    is_skim = bool(summed) or not of_all.is_whole
    if point in flagged and of_point.before is None and is_skim and (len(own) or not summed):
        return replace(of_point, doubt=f"it is a skim, and has no sum of weights for {point} alone")
    return of_point
