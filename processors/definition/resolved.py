"""A preset's list, changed by a config and by the user's items, and sorted by kind."""

from __future__ import annotations

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import TypeVar

from ...common.documents import nearest
from ...common.errors import DefinitionError
from ..cms import corrections, rows
from ..result import FitRegion, Plot
from ..settings import CUTS, Bounds, Cuts, SelectionSettings
from . import builtin
from .items import Axis, Cut, Feature, Histogram, Item, Nuisance, Region, Shift, Weight
from .variables import VARIABLES

Kind = TypeVar("Kind", bound=Item)

MAX_ITEMS = 1000
#: histograms.root has these beside the user's.
_OWN_HISTOGRAMS = ("cutflow", "cutflow_unweighted", "n_minus_1", "score", "fit")


class BoundsError(DefinitionError):
    """A fault in the table [cuts] of a config."""


@dataclass(frozen=True)
class Definition:
    cuts: tuple[Cut, ...]
    histograms: tuple[Histogram, ...]
    features: tuple[Feature, ...]
    regions: tuple[Region, ...]
    nuisances: tuple[Nuisance, ...]

    @staticmethod
    def of(settings: SelectionSettings) -> Definition:
        added = settings.added.open() if settings.added else ()
        _require_distinct(added)
        features = _by_name(Feature, [Feature(*pair) for pair in VARIABLES.items()], added)
        if missing := [name for name in settings.features if name not in features]:
            raise DefinitionError(
                f"The classifier needs the feature {missing[0]!r}, which is not built in. "
                "Give the file that defines it with --analysis."
            )
        definition = Definition(
            tuple(_cuts(settings, added, features)),
            tuple(_by_name(Histogram, added).values()),
            tuple(features[name] for name in settings.features),
            tuple(_by_name(Region, added).values()),
            tuple(_by_name(Nuisance, _preset_nuisances(settings), added).values()),
        )
        definition._require_known_names()
        return definition

    @property
    def rows(self) -> tuple[str, ...]:
        """Of the cutflow."""
        return (CUTS[0], *(cut.name for cut in self.cuts))

    @property
    def fit_regions(self) -> tuple[FitRegion, ...]:
        return tuple(
            FitRegion(r.name, bool(r.inverts), tuple(r.normalises), tuple(r.inverts))
            for r in self.regions
        )

    @property
    def plots(self) -> dict[str, Plot]:
        """By their names among the histograms."""
        plots = {}
        for cut in self.cuts:
            axis = cut.axis or self._axis_for(cut)
            above, below = (bound if math.isfinite(bound) else None for bound in cut.range)
            plots[n_minus_1_name(cut.name)] = Plot(axis.label, axis.edges, cut.name, above, below)
        for each in self.histograms:
            plots[each.name] = Plot(each.axis.label, each.axis.edges, region=each.region)
        return plots

    def weights(self, process: Collection[str] | None) -> list[Weight]:
        return [each for each in self._acting_on(process) if isinstance(each, Weight)]

    def shifts(self, process: Collection[str] | None) -> list[Shift]:
        return [each for each in self._acting_on(process) if isinstance(each, Shift)]

    def _acting_on(self, process: Collection[str] | None) -> Iterator[Nuisance]:
        """`process` holds the names that a dataset's process goes by, and is None for data."""
        for each in self.nuisances if process is not None else ():
            if each.processes is None or not set(each.processes).isdisjoint(process or ()):
                yield each

    def require_processes(self, simulated: Collection[str], backgrounds: Collection[str]) -> None:
        named: list[tuple[Item, Sequence[str], Collection[str], str]] = [
            *((n, n.processes or (), simulated, "simulated process") for n in self.nuisances),
            *((r, r.normalises, backgrounds, "background") for r in self.regions),
        ]
        for item, names, known, kind in named:
            for name in set(names) - set(known):
                raise item.fault(
                    f"no {kind} is named {name!r}; there are {', '.join(sorted(known))}"
                )

    def loosest(self, cuts: Cuts) -> Cuts:
        """The thresholds that every event of the fit is sure to pass, in whichever region."""
        inverted = {name for region in self.regions for name in region.inverts}
        original = {cut.name: cut.variable for cut in builtin.cuts(cuts)}
        held = {
            cut.name: cut
            for cut in self.cuts
            if cut.variable is original.get(cut.name) and cut.name not in inverted
        }
        low, high = (
            {name: held[name].range[side] if name in held else end for name in original}
            for side, end in enumerate((-math.inf, math.inf))
        )
        is_ours = "two_leptons" in held and held["two_leptons"].origin[0] == builtin.__file__
        return replace(
            cuts,
            b_jet_pt=cuts.b_jet_pt if "two_b_jets" in held else 0.0,
            leading_lepton_pt=cuts.leading_lepton_pt if is_ours else 0.0,
            second_lepton_pt=cuts.second_lepton_pt if is_ours else 0.0,
            **{name: max(high[name], 0.0) for name in ("dr_ll", "dr_bb", "m_ll")},  # type: ignore[arg-type]
            met=max(low["met"], 0.0),
            m_bb=(max(low["m_bb"], 0.0), max(high["m_bb"], 1.0)),
        )

    def _axis_for(self, cut: Cut) -> Axis:
        for histogram in self.histograms:
            if histogram.name == cut.name:
                return histogram.axis
        bounds = [bound for bound in cut.range if math.isfinite(bound)]
        if cut.above is None and cut.below is None:
            return Axis.even(2, 0, 2, f"{cut.name}: fails (0) or passes (1)")
        # The bounds fall on edges, a third of the way in.
        first = bounds[0] if bounds else 0.0
        third = bounds[1] - first if len(bounds) == 2 else abs(first) or 5.0
        return Axis.even(30, first - third, first + 2 * third, cut.name)

    def _require_known_names(self) -> None:
        cuts = [cut.name for cut in self.cuts]
        for cut in self.cuts:
            if cut.name in (CUTS[0], *builtin.PLOT_NAMES.values()):
                raise cut.fault("that name is taken; choose another")
        for region in self.regions:
            for name in set(region.inverts) - set(cuts):
                raise region.fault(f"there is no cut {name!r}; the cuts are {', '.join(cuts)}")
        for histogram in self.histograms:
            if histogram.name in _OWN_HISTOGRAMS:
                raise histogram.fault("that name is taken; choose another")
            if histogram.region not in (None, *(region.name for region in self.regions)):
                raise histogram.fault(f"there is no region {histogram.region!r}")


def n_minus_1_name(cut: str) -> str:
    return f"n_minus_1/{builtin.PLOT_NAMES.get(cut, cut)}"


def _by_name(kind: type[Kind], *lists: Sequence[Item]) -> dict[str, Kind]:
    """A later item takes the place of an earlier one of its name."""
    return {item.name: item for items in lists for item in items if isinstance(item, kind)}


def _require_distinct(added: Sequence[Item]) -> None:
    if len(added) > MAX_ITEMS:
        raise DefinitionError(f"The definition has {len(added)} items, of at most {MAX_ITEMS}.")
    seen: dict[tuple[type, str], Item] = {}
    for item in added:
        kind = Nuisance if isinstance(item, Nuisance) else type(item)
        # Some file systems do not tell Figure.png from figure.png.
        if (earlier := seen.get((kind, item.name.lower()))) is not None:
            raise item.fault(f"the list has that name already, on line {earlier.origin[1]}")
        seen[kind, item.name.lower()] = item
        if isinstance(item, Cut) and item.name == "two_b_jets":
            raise item.fault(
                "it chooses the b pair, so it cannot be replaced; set selection.b_jets and "
                "selection.b_jet_pt, or add a cut of another name"
            )


def _preset_nuisances(settings: SelectionSettings) -> list[Item]:
    assumed = builtin.uncertainties(settings.variations)
    if settings.campaign is None:
        return assumed
    kept = [item for item in assumed if item.name not in corrections.replaced(settings.campaign)]
    return [*kept, *corrections.nuisances(settings.campaign, settings)]


def _cuts(
    settings: SelectionSettings, added: Sequence[Item], features: Mapping[str, Feature]
) -> Iterator[Cut]:
    """A config's new cuts come after the preset's, and before those of the user's list."""
    preset = builtin.cuts(settings.cuts)
    after_leptons = [cut.name for cut in preset].index("two_leptons") + 1
    preset[after_leptons:after_leptons] = rows.cuts(settings.campaign_rows, settings.campaign)
    defined = _by_name(Cut, preset, added)
    known = sorted((defined.keys() | features.keys()) - builtin.PLOT_NAMES.keys())
    for name in settings.bounds.keys() - set(known):
        raise BoundsError(f"unknown variable cuts.{name}; did you mean {nearest(name, known)}?")
    new = [Cut(name, features[name].variable) for name in settings.bounds if name not in defined]
    for cut in new:
        object.__setattr__(cut, "origin", features[cut.name].origin)
    for cut in _by_name(Cut, preset, new, added).values():
        yield _bounded(cut, settings.bounds[cut.name]) if cut.name in settings.bounds else cut


def _bounded(cut: Cut, bounds: Bounds) -> Cut:
    given = {side: bound for side, bound in vars(bounds).items() if bound is not None}
    try:
        bounded = replace(cut, **given)
    except DefinitionError as error:
        raise BoundsError(f"cuts.{cut.name}: {str(error).rpartition(': ')[2]}") from error
    object.__setattr__(bounded, "origin", cut.origin)
    return bounded
