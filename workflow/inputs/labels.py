"""Checks the user's labels before any event is read, and finds the energy that figures state."""

from __future__ import annotations

from collections.abc import Collection, Sequence
from dataclasses import replace

from ...common.documents import nearest
from ...processors.definition.items import Item
from ...report.mathtext import fault_of
from ...report.settings import FigureSettings
from ..errors import WorkflowError
from .fileset import Dataset

#: Of everything that `simulate` makes, in TeV.
_SIMULATED_TEV = 14.0
#: By the year with which the name of a campaign starts.
_LHC_TEV = {
    **dict.fromkeys(("2015", "2016", "2017", "2018"), 13.0),
    **dict.fromkeys(("2022", "2023", "2024", "2025", "2026"), 13.6),
}


def require_labels(
    items: Sequence[Item], look: FigureSettings, datasets: Sequence[Dataset], more: Collection[str]
) -> None:
    """Refuse LaTeX that cannot be typeset, and a label for nothing. `more` are further names."""
    for item in items:
        for part in (item, getattr(item, "fit", None), *getattr(item, "replaces", ())):
            if (axis := getattr(part, "axis", None)) and (fault := fault_of(axis.label)):
                raise item.fault(fault)
    known = {*(d.process for d in datasets), *(item.name for item in items), *more}
    for name in sorted(look.labels.keys() - known):
        raise WorkflowError(
            f"The config's figures.labels has {name!r}, but no process or region has that name; "
            f"did you mean {nearest(name, sorted(known))!r}?"
        )


def with_energy(
    look: FigureSettings, campaigns: Collection[str], detector: str | None
) -> FigureSettings:
    """Fill in √s if the inputs tell it. `detector` is that of any samples from `simulate`."""
    energies = {_LHC_TEV.get(name[:4]) for name in campaigns}
    energies |= {_SIMULATED_TEV} if detector else set()
    is_known = look.energy_tev is None and len(energies) == 1
    return replace(look, energy_tev=energies.pop()) if is_known else look
