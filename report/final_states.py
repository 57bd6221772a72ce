"""What each preset's final state adds to the report."""

from __future__ import annotations

from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from typing import Any

from .bbll import paper, tables
from .published import Published
from .saved import Results
from .tables.table import Table


@dataclass(frozen=True)
class Additions:
    """What one final state adds to the general report. By default it is nothing."""

    #: The page's template, which may extend the general one, and more values for it.
    template: str = "page.html.j2"
    values: Mapping[str, Any] = field(default_factory=dict)
    #: An analysis of this final state, for the figures to compare with.
    published: Published | None = None
    #: Given results.json and the detector: whether the run is that very analysis.
    repeats_it: Callable[[Mapping[str, Any], str | None], bool] = lambda record, detector: False
    tables: Callable[[Results], Sequence[Table]] = lambda results: ()


_BY_STATE = {
    "bbll": Additions(
        "bbll/page.html.j2",
        {"paper": paper, "comparing": tables},
        paper.PUBLISHED,
        tables.is_the_papers,
        tables.comparisons,
    )
}


def additions_for(final_state: str) -> Additions:
    """Return what the final state of this name adds, which may be nothing."""
    return _BY_STATE.get(final_state, Additions())


def published_for(record: Mapping[str, Any], detector: str | None) -> Published | None:
    """Return the published results that figures may mark, which only that same analysis has."""
    additions = additions_for(record.get("final_state", "bbll"))
    return additions.published if additions.repeats_it(record, detector) else None
